"""Makes a model copy from the scenario, where it has so few tasks that it could learn them by heart.

Names are swapped for others or for invented ones all through an episode, and drills teach copying itself.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
from tokenizers import Tokenizer

from wmgym.core.episode import Episode
from wmgym.prompts.episode_tokenizer import EpisodeTokenizer, ScenarioTemplate
from wmgym.training.corpus import Row

SWAPPED_SHARE = 0.6
"""Of the episodes. The others keep what real names tell, such as their place in a sorted list."""
INVENTED_SHARE = 0.1
"""Of the names in such an episode. An invented one takes several tokens, as does any name that training never saw."""
_COMMON_SHARE = 0.25
_SHORTEST = 3
FIRST_DRILLS = 150
_DRILL_EVERY = 30
_DRILL_TEXT, _DRILL_QUOTES, _QUOTE = 33, 8, 8

Swaps = list[list[int]]
"""Groups of tokens that can stand in for each other."""
Sample = tuple[Sequence[Episode], EpisodeTokenizer, Sequence[ScenarioTemplate]]


def find_swaps(samples: Sequence[Sample]) -> Swaps:
    """Group tokens by the first of a target's templates that writes them, and by whether they take "a" or "an".

    A token is left alone if it is a letter or two, if a quarter of a target's tasks have it, or if an answer has it and
    that episode's scenario does not.
    """
    if not any(templates for _, _, templates in samples):
        return []
    groups: dict[int, tuple[int, int]] = {}
    fixed: set[int] = set()
    for place, (episodes, episode_tokenizer, templates) in enumerate(samples):
        scenarios = {episode.scenario.digest: episode.scenario for episode in episodes}
        openings = {digest: set(episode_tokenizer.opening(scenario)) for digest, scenario in scenarios.items()}
        tasks = Counter(token for opening in openings.values() for token in opening)
        for rank, template in enumerate(templates):
            for scenario in scenarios.values():
                for token in openings[scenario.digest].intersection(
                    episode_tokenizer.question(template.render(scenario))
                ):
                    groups.setdefault(token, (place, rank))
        fixed.update(token for token, seen in tasks.items() if seen > _COMMON_SHARE * len(scenarios) or not templates)
        for episode in episodes:
            told = openings[episode.scenario.digest]
            fixed.update(
                token for turn in episode.turns for token in episode_tokenizer.answer(turn) if token not in told
            )
    alike = defaultdict(list)
    for token in sorted(groups.keys() - fixed):
        text = samples[0][1].tokenizer.decode([token])
        if len(word := text.lstrip()) >= _SHORTEST:
            alike[groups[token], text.removesuffix(word), word[0].lower() in "aeiou"].append(token)
    return [tokens for tokens in alike.values() if len(tokens) > 1]


def for_copying(
    stream: Iterator[list[Row]], swaps: Swaps, tokenizer: Tokenizer, tokens: int, seed: int, drills: int = FIRST_DRILLS
) -> Iterator[list[Row]]:
    """The batches with their tokens swapped, after a course of drills and with a drill among them now and then."""
    rng = np.random.default_rng(seed)
    vocabulary = tokenizer.get_vocab_size()

    def swapped(row: Row) -> Row:
        present, table = set(np.maximum(row, ~row).tolist()), {}
        for group in swaps:
            for token, other in zip(group, rng.permutation(group).tolist(), strict=True):
                if token in present:
                    table[token] = _blend(tokenizer, other, token) if rng.random() < INVENTED_SHARE else [other]
        table |= {~token: [~part for part in parts] for token, parts in table.items()}
        return np.array([part for token in row.tolist() for part in table.get(token, (token,))], dtype=np.int16)

    for step in count():
        if step < drills or step % _DRILL_EVERY == 0:
            yield [_drill(rng, vocabulary) for _ in range(max(1, tokens // (_DRILL_TEXT + _DRILL_QUOTES * _QUOTE)))]
        else:
            yield [swapped(row) if swaps and rng.random() < SWAPPED_SHARE else row for row in next(stream)]


def _blend(tokenizer: Tokenizer, first: int, second: int) -> list[int]:
    """The tokens of a word that starts as one token does and ends as another."""
    start, end = tokenizer.decode([first]), tokenizer.decode([second])
    return list(tokenizer.encode(start[: len(start) // 2 + 1] + end[len(end) // 2 :]).ids)


def _drill(rng: np.random.Generator, vocabulary: int) -> Row:
    """Random tokens, then quotes from them, each to be written from its first token."""
    text = rng.integers(vocabulary, size=_DRILL_TEXT, dtype=np.int16)
    quotes = text[rng.integers(_DRILL_TEXT - _QUOTE + 1, size=(_DRILL_QUOTES, 1)) + np.arange(_QUOTE)]
    quotes[:, 0] = ~quotes[:, 0]
    return np.concatenate((~text, quotes.ravel()))
