"""Makes a model that reads single steps copy their words, also words that it has never seen."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from tokenizers import Tokenizer

from wmgym.core.episode import Episode
from wmgym.prompts.episode_tokenizer import EpisodeTokenizer
from wmgym.training.corpus import Row

SCRAMBLED_SHARE = 0.6
INVENTED_SHARE = 0.15
"""Of the replaced words. An invented one takes several tokens, as does any word that training never saw."""
_COPIED_SHARE = 0.9
_EPISODES = 1000
_WORD = re.compile(r" ?[A-Za-z]{2,}|\d+")


def find_copied(samples: Sequence[tuple[Sequence[Episode], EpisodeTokenizer]]) -> list[int]:
    """The words and numbers that an answer hardly ever has unless its question does."""
    written, copied = Counter[int](), Counter[int]()
    for episodes, episode_tokenizer in samples:
        for [turn] in (
            own for episode in episodes[:_EPISODES] for own in episode_tokenizer.context_config.lessons(episode.turns)
        ):
            written.update(answer := set(episode_tokenizer.answer(turn)))
            copied.update(answer.intersection(episode_tokenizer.question(turn.action, turn.notes)))
    return sorted(
        token
        for token, times in copied.items()
        if times >= _COPIED_SHARE * written[token] and _WORD.fullmatch(samples[0][1].tokenizer.decode([token]))
    )


def scrambled(copied: list[int], tokenizer: Tokenizer, rows: Sequence[Row], rng: np.random.Generator) -> list[Row]:
    """The rows, in most of which each word that the answer copies is replaced all through."""
    texts = tokenizer.decode_batch([[token] for token in range(tokenizer.get_vocab_size())])
    shapes = {token: _shape(text) for token, text in enumerate(texts) if _WORD.fullmatch(text)}
    alike = {shape: [token for token in shapes if shapes[token] == shape] for shape in set(shapes.values())}
    syllables = [token for token, text in enumerate(texts) if re.fullmatch("[a-z]{1,3}", text)]
    free = set(copied)

    def another(token: int) -> list[int]:
        tail = rng.integers(1, 4) if not texts[token].isdigit() and rng.random() < INVENTED_SHARE else 0
        return [own[rng.integers(len(own))] for own in (alike[shapes[token]], *[syllables] * tail)]

    def scramble(row: Row) -> Row:
        tokens = row.tolist()
        present = set(tokens)
        table = {token: another(token) for token in sorted(present & free) if ~token in present}
        table |= {~token: [~part for part in parts] for token, parts in table.items()}
        return np.array([part for token in tokens for part in table.get(token, (token,))], dtype=np.int16)

    return [scramble(row) if rng.random() < SCRAMBLED_SHARE else row for row in rows]


def _shape(word: str) -> tuple[bool, int]:
    """Whether it starts with a space, and its digits."""
    return word.startswith(" "), len(word) * word.isdigit()
