"""Episode files as batches of tokens."""

from __future__ import annotations

import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wmgym.core.episode import Episode, read_episodes
from wmgym.core.errors import DataError
from wmgym.core.records import digest_of
from wmgym.prompts.episode_tokenizer import EpisodeTokenizer
from wmgym.training.texts import passages

BAND = 32
"""Batches are padded to a multiple of this, so that there are few shapes."""
MAX_TOKENS = 2048
STEP_TOKENS = 768
"""The most for a step that is read alone."""
HELD_OUT_EVERY = 100

Row = NDArray[np.int16]
"""An episode's tokens, or a lone step's. Those that the model only reads are stored as `~token`, which is negative."""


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
        episode_tokenizer: EpisodeTokenizer,
        cache: Path,
        *,
        others: Mapping[str, EpisodeTokenizer] | None = None,
        limit: int | None = None,
        texts: Sequence[Path] = (),
    ) -> Corpus:
        """Tokenize the files, or take their tokens from `cache`.

        Args:
            others: The dialogues of further targets, by name.
            limit: How many episodes of each file are trained on. Those held out come from the whole file.
            texts: Files of plain text, all of which is trained on.
        """
        corpus, dialogues = cls(training=[], held_out=[]), {target: episode_tokenizer, **(others or {})}
        cache.mkdir(parents=True, exist_ok=True)
        for file in files:
            rows, places, held_out, left_out = _tokenized(file, dialogues, cache)
            if cut := sum(len(row) == MAX_TOKENS for row in rows):
                warnings.warn(f"{cut:,} episodes of {file} are cut at {MAX_TOKENS:,} tokens", stacklevel=2)
            if left_out:
                warnings.warn(
                    f"{left_out:,} steps of {file} are over {STEP_TOKENS:,} tokens, and left out", stacklevel=2
                )
            for row, place, held in zip(rows, places, held_out, strict=True):
                if row.max() >= 0 and (held or limit is None or place < limit):
                    (corpus.held_out if held else corpus.training).append(row)
        for tokens in passages(texts, lambda text: episode_tokenizer.tokenizer.encode(text).ids, episode_tokenizer.end):
            corpus.training.append(np.array(tokens, dtype=np.int16))
        if not corpus.training:
            raise DataError(f"no turns to train on in {', '.join(map(str, files))}")
        return corpus


def tokenize(episode: Episode, episode_tokenizer: EpisodeTokenizer) -> Iterator[Row]:
    """An episode's rows, each up to `MAX_TOKENS`."""
    opening = [~token for token in episode_tokenizer.opening(episode.scenario)]
    for lesson in episode_tokenizer.context_config.lessons(episode.turns):
        tokens = opening.copy()
        for turn in lesson:
            tokens += [~token for token in episode_tokenizer.question(turn.action, turn.notes)]
            tokens += episode_tokenizer.answer(turn)
        yield np.array(tokens[:MAX_TOKENS], dtype=np.int16)


def batches(rows: Sequence[Row], tokens: int, rng: np.random.Generator) -> list[list[Row]]:
    """One pass over the rows, in shuffled batches of about `tokens` tokens and of similar length."""
    groups: list[list[Row]] = [[]]
    for row in sorted((rows[i] for i in rng.permutation(len(rows))), key=_padded):
        if groups[-1] and (len(groups[-1]) + 1) * _padded(row) > tokens:
            groups.append([])
        groups[-1].append(row)
    return [groups[i] for i in rng.permutation(len(groups)) if groups[i]]


def endless(
    rows: Sequence[Row],
    tokens: int,
    seed: int,
    vary: Callable[[Sequence[Row], np.random.Generator], Sequence[Row]] | None = None,
) -> Iterator[list[Row]]:
    """Pass after pass over the rows, or over what `vary` makes of them each time."""
    for epoch in count():
        rng = np.random.default_rng((seed, epoch))
        yield from batches(vary(rows, rng) if vary else rows, tokens, rng)


def stack(batch: Sequence[Row], device: str) -> tuple[Tensor, Tensor]:
    """The input tokens, and for each the next token if the model must write it, else a negative number."""
    padded = np.full((len(batch), max(map(_padded, batch)) + 1), -1, dtype=np.int64)
    for i, row in enumerate(batch):
        padded[i, : len(row)] = row
    marked = torch.from_numpy(padded).to(device)
    return torch.where(marked < 0, ~marked, marked)[:, :-1], marked[:, 1:]


def _padded(row: Row) -> int:
    return -((1 - len(row)) // BAND) * BAND


def _tokenized(file: Path, dialogues: Mapping[str, EpisodeTokenizer], cache: Path) -> tuple[list[Row], Any, Any, int]:
    """The rows, the place of each one's episode, whether each is held out, and how many steps were too long."""
    stat, tokenizer = file.stat(), next(iter(dialogues.values())).tokenizer
    stored = cache / f"rows-{digest_of(str(file.resolve()), stat.st_size, stat.st_mtime_ns, tokenizer.to_str())}.npz"
    if stored.exists():
        with np.load(stored) as own:
            return np.split(own["tokens"], own["ends"])[:-1], own["places"], own["held_out"], int(own["left_out"])
    rows, places, held_out, steps, left_out = [], [], [], set(), 0
    for place, episode in enumerate(read_episodes(file)):
        if (episode_tokenizer := dialogues.get(episode.target)) is None:
            raise DataError(f"{file} has episodes of {episode.target}, and this model is for {', '.join(dialogues)}")
        for row in tokenize(episode, episode_tokenizer):
            if not episode_tokenizer.context_config.history:
                left_out += len(row) > STEP_TOKENS
                # Steps recur far more than episodes do, and a repeat teaches nothing.
                if len(row) > STEP_TOKENS or row.tobytes() in steps:
                    continue
                steps.add(row.tobytes())
            rows.append(row)
            places.append(place)
            held_out.append(zlib.crc32(episode.task.encode(errors="replace")) % HELD_OUT_EVERY == 0)
    if rows:
        part, ends = stored.with_suffix(".part.npz"), np.cumsum([len(row) for row in rows])
        np.savez(part, tokens=np.concatenate(rows), ends=ends, places=places, held_out=held_out, left_out=left_out)
        part.replace(stored)
    return rows, places, held_out, left_out
