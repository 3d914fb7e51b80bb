"""Episode files as batches of tokens."""

from __future__ import annotations

import warnings
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wmgym.core.episode import Episode, read_episodes
from wmgym.core.errors import DataError
from wmgym.core.records import digest_of
from wmgym.models.dialogue import Dialogue

BAND = 32
"""Batches are padded to a multiple of this, so that there are few shapes."""
MAX_TOKENS = 2048
HELD_OUT_EVERY = 100

Row = NDArray[np.int16]
"""An episode's tokens. Those that the model only reads are stored as `~token`, which is negative."""


@dataclass(frozen=True, kw_only=True)
class Corpus:
    """Tokenized episodes. One task in a hundred is held out, to score the model on."""

    training: list[Row]
    held_out: list[Row]

    @classmethod
    def read(
        cls,
        files: Sequence[Path],
        target: str,
        dialogue: Dialogue,
        cache: Path,
        *,
        others: Mapping[str, Dialogue] | None = None,
        limit: int | None = None,
    ) -> Corpus:
        """Tokenize the files, or take their tokens from `cache`.

        Args:
            others: The dialogues of further targets, by name.
            limit: How many episodes of each file are trained on. Those held out come from the whole file.
        """
        corpus, dialogues = cls(training=[], held_out=[]), {target: dialogue, **(others or {})}
        cache.mkdir(parents=True, exist_ok=True)
        for file in files:
            rows, held_out = _tokenized(file, dialogues, cache)
            if cut := sum(len(row) == MAX_TOKENS for row in rows):
                warnings.warn(f"{cut:,} episodes of {file} are cut at {MAX_TOKENS:,} tokens", stacklevel=2)
            corpus.training.extend(
                row for row, held in zip(rows[:limit], held_out, strict=False) if not held and row.max() >= 0
            )
            corpus.held_out.extend(row for row, held in zip(rows, held_out, strict=True) if held and row.max() >= 0)
        if not corpus.training:
            raise DataError(f"no turns to train on in {', '.join(map(str, files))}")
        return corpus


def tokenize(episode: Episode, dialogue: Dialogue) -> Row:
    """An episode's tokens, up to `MAX_TOKENS`. Screened turns never reach a model, so they are left out."""
    tokens = [~token for token in dialogue.opening(episode.scenario)]
    for turn in episode.turns:
        if not turn.screened:
            tokens += [~token for token in dialogue.question(turn.action, turn.notes)]
            tokens += dialogue.answer(turn)
    return np.array(tokens[:MAX_TOKENS], dtype=np.int16)


def batches(rows: Sequence[Row], tokens: int, rng: np.random.Generator) -> list[list[Row]]:
    """One pass over the rows, in shuffled batches of about `tokens` tokens and of similar length."""
    groups: list[list[Row]] = [[]]
    for row in sorted((rows[i] for i in rng.permutation(len(rows))), key=_padded):
        if groups[-1] and (len(groups[-1]) + 1) * _padded(row) > tokens:
            groups.append([])
        groups[-1].append(row)
    return [groups[i] for i in rng.permutation(len(groups)) if groups[i]]


def endless(rows: Sequence[Row], tokens: int, seed: int) -> Iterator[list[Row]]:
    """Pass after pass over the rows."""
    for epoch in count():
        yield from batches(rows, tokens, np.random.default_rng((seed, epoch)))


def stack(batch: Sequence[Row], device: str) -> tuple[Tensor, Tensor]:
    """The input tokens, and for each the next token if the model must write it, else a negative number."""
    padded = np.full((len(batch), max(map(_padded, batch)) + 1), -1, dtype=np.int64)
    for i, row in enumerate(batch):
        padded[i, : len(row)] = row
    marked = torch.from_numpy(padded).to(device)
    return torch.where(marked < 0, ~marked, marked)[:, :-1], marked[:, 1:]


def _padded(row: Row) -> int:
    return -((1 - len(row)) // BAND) * BAND


def _tokenized(file: Path, dialogues: Mapping[str, Dialogue], cache: Path) -> tuple[list[Row], list[bool]]:
    stat = file.stat()
    key = digest_of(
        str(file.resolve()), stat.st_size, stat.st_mtime_ns, next(iter(dialogues.values())).tokenizer.to_str()
    )
    stored = cache / f"{key}.npz"
    if stored.exists():
        with np.load(stored) as arrays:
            return np.split(arrays["tokens"], arrays["ends"])[:-1], arrays["held_out"].tolist()
    rows, held_out = [], []
    for episode in read_episodes(file):
        if episode.target not in dialogues:
            raise DataError(f"{file} has episodes of {episode.target}, and this model is for {', '.join(dialogues)}")
        rows.append(tokenize(episode, dialogues[episode.target]))
        held_out.append(zlib.crc32(episode.task.encode(errors="replace")) % HELD_OUT_EVERY == 0)
    if rows:
        part = cache / f"{key}.part.npz"
        np.savez(part, tokens=np.concatenate(rows), ends=np.cumsum([len(row) for row in rows]), held_out=held_out)
        part.replace(stored)
    return rows, held_out
