"""Data augmentation that makes a model copy names from its input, instead of memorising the few that it trains on.

- Swapping replaces a scenario's names throughout an episode.
- Scrambling does the same for a model without history: it replaces the words that a step's answer copies.
- Copy batches consist of random tokens, and teach copying itself.

A replacement is sometimes an invented word. That takes several tokens, like any word that training never saw.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count

import numpy as np
from tokenizers import Tokenizer

from wmgym.core.episode import Episode
from wmgym.prompts.episode_tokenizer import EpisodeTokenizer, ScenarioTemplate
from wmgym.training.corpus import Row

AUGMENTED_SHARE = 0.6
"""The share of rows that are changed. The others keep what real names reveal, such as their order in a sorted list."""
INVENTED_NAME_SHARE = 0.1
INVENTED_WORD_SHARE = 0.15
FIRST_COPY_BATCHES = 150
_COPY_BATCH_EVERY = 30
_TEXT_LENGTH, _QUOTES, _QUOTE_LENGTH = 33, 8, 8
_COMMON_SHARE = 0.25
_MIN_NAME_LENGTH = 3
_COPIED_SHARE = 0.9
_SAMPLED_EPISODES = 1000
_WORD = re.compile(r" ?[A-Za-z]{2,}|\d+")

Swaps = list[list[int]]
"""Groups of tokens that can replace each other."""


def find_swaps(samples: Sequence[tuple[Sequence[Episode], EpisodeTokenizer, Sequence[ScenarioTemplate]]]) -> Swaps:
    """Group tokens by the first of a target's templates that writes them, and by whether they take "a" or "an".

    A token is never swapped if it has only one or two letters, if a quarter of a target's tasks have it, or if an
    answer has it and that episode's scenario does not.
    """
    if not any(templates for _, _, templates in samples):
        return []
    sources: dict[int, tuple[int, int]] = {}
    fixed: set[int] = set()
    for target_index, (episodes, tokenizer, templates) in enumerate(samples):
        scenarios = {episode.scenario.digest: episode.scenario for episode in episodes}
        openings = {digest: set(tokenizer.opening(scenario)) for digest, scenario in scenarios.items()}
        for template_index, template in enumerate(templates):
            for digest, scenario in scenarios.items():
                for token in openings[digest].intersection(tokenizer.question(template.render(scenario))):
                    sources.setdefault(token, (target_index, template_index))
        task_counts = Counter(token for opening in openings.values() for token in opening)
        max_tasks = _COMMON_SHARE * len(scenarios) if templates else 0
        fixed.update(token for token, tasks in task_counts.items() if tasks > max_tasks)
        for episode in episodes:
            turns = map(tokenizer.context_config.symbols_of(episode.scenario).encode_turn, episode.turns)
            answered = {token for turn in turns for token in tokenizer.answer(turn)}
            fixed |= answered - openings[episode.scenario.digest]
    groups = defaultdict(list)
    for token in sorted(sources.keys() - fixed):
        text = tokenizer.tokenizer.decode([token])
        if len(word := text.lstrip()) >= _MIN_NAME_LENGTH:
            groups[sources[token], text.removesuffix(word), word[0].lower() in "aeiou"].append(token)
    return [tokens for tokens in groups.values() if len(tokens) > 1]


def augment_batches(
    stream: Iterator[list[Row]], swaps: Swaps, tokenizer: Tokenizer, batch_tokens: int, seed: int, copy_batches: int
) -> Iterator[list[Row]]:
    """Yield `copy_batches` copy batches, and then the stream with swapped names and an occasional copy batch."""
    rng = np.random.default_rng(seed)
    vocab_size = tokenizer.get_vocab_size()
    copy_rows = max(1, batch_tokens // (_TEXT_LENGTH + _QUOTES * _QUOTE_LENGTH))

    def swap_names(row: Row) -> Row:
        present = set(np.maximum(row, ~row).tolist())
        replacements = {}
        for group in swaps:
            for token, other in zip(group, rng.permutation(group).tolist(), strict=True):
                if token in present:
                    invent = rng.random() < INVENTED_NAME_SHARE
                    replacements[token] = _blend(tokenizer, other, token) if invent else [other]
        return _replace_tokens(row, replacements)

    for step in count():
        if step < copy_batches or step % _COPY_BATCH_EVERY == 0:
            yield [_make_copy_row(rng, vocab_size) for _ in range(copy_rows)]
        else:
            yield [swap_names(row) if swaps and rng.random() < AUGMENTED_SHARE else row for row in next(stream)]


def find_copied(samples: Mapping[str, Sequence[Episode]], tokenizers: Mapping[str, EpisodeTokenizer]) -> list[int]:
    """Return the words and numbers that answers almost always copy from their question, in targets without history."""
    written, copied = Counter[int](), Counter[int]()
    for target, tokenizer in tokenizers.items():
        if tokenizer.context_config.history:
            continue
        for episode in samples.get(target, ())[:_SAMPLED_EPISODES]:
            for [turn] in tokenizer.context_config.examples(episode):
                answer = set(tokenizer.answer(turn))
                written.update(answer)
                copied.update(answer.intersection(tokenizer.question(turn.action, turn.notes)))
    usually_copied = (token for token, times in copied.items() if times >= _COPIED_SHARE * written[token])
    return sorted(token for token in usually_copied if _WORD.fullmatch(tokenizer.tokenizer.decode([token])))


def scramble_rows(copied: list[int], tokenizer: Tokenizer, rows: Sequence[Row], rng: np.random.Generator) -> list[Row]:
    """In most rows, replace each word that the answer copies, in both the question and the answer."""
    texts = tokenizer.decode_batch([[token] for token in range(tokenizer.get_vocab_size())])
    kinds = {token: _word_kind(text) for token, text in enumerate(texts) if _WORD.fullmatch(text)}
    by_kind = {kind: [token for token in kinds if kinds[token] == kind] for kind in set(kinds.values())}
    syllables = [token for token, text in enumerate(texts) if re.fullmatch("[a-z]{1,3}", text)]
    replaceable = set(copied)

    def draw_word(token: int) -> list[int]:
        pools = [by_kind[kinds[token]]]
        if not texts[token].isdigit() and rng.random() < INVENTED_WORD_SHARE:
            pools += [syllables] * rng.integers(1, 4)
        return [pool[rng.integers(len(pool))] for pool in pools]

    def scramble(row: Row) -> Row:
        present = set(row.tolist())
        replacements = {token: draw_word(token) for token in sorted(present & replaceable) if ~token in present}
        return _replace_tokens(row, replacements)

    return [scramble(row) if rng.random() < AUGMENTED_SHARE else row for row in rows]


def _replace_tokens(row: Row, replacements: dict[int, list[int]]) -> Row:
    """Replace tokens throughout a row. The replacement of a token that has no loss also has none."""
    table = replacements | {~token: [~part for part in parts] for token, parts in replacements.items()}
    return np.array([part for token in row.tolist() for part in table.get(token, (token,))], dtype=np.int16)


def _blend(tokenizer: Tokenizer, first: int, second: int) -> list[int]:
    """Return the tokens of an invented word that starts like the token `first` and ends like `second`."""
    start, end = tokenizer.decode([first]), tokenizer.decode([second])
    return list(tokenizer.encode(start[: len(start) // 2 + 1] + end[len(end) // 2 :]).ids)


def _make_copy_row(rng: np.random.Generator, vocab_size: int) -> Row:
    """Return a random text and quotes from it. The model must complete each quote from its first token."""
    text = rng.integers(vocab_size, size=_TEXT_LENGTH, dtype=np.int16)
    quotes = text[rng.integers(_TEXT_LENGTH - _QUOTE_LENGTH + 1, size=(_QUOTES, 1)) + np.arange(_QUOTE_LENGTH)]
    quotes[:, 0] = ~quotes[:, 0]
    return np.concatenate((~text, quotes.ravel()))


def _word_kind(word: str) -> tuple[bool, int]:
    """Return whether a word starts with a space, and its number of digits."""
    return word.startswith(" "), len(word) if word.isdigit() else 0
