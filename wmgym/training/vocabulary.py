"""A tokenizer in which a name and the stock phrase before it, such as "You pick up the mug 1", are one token."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers

from wmgym.core.episode import Episode
from wmgym.prompts.episode_tokenizer import END, REPLY, reply_text
from wmgym.prompts.prompt_file import PromptFile, pieces_of

SUBWORDS = 500
MAX_PHRASES = 16_000
_COMMON = 12
"""How often a phrase must be typed by agents to get a token. Once is enough for one that the environment wrote."""
_STEP_CHARACTERS = 3000
"""A longer step that is read alone is hardly ever trained on, so its words need no tokens."""


class Parts(NamedTuple):
    """A piece of text as the phrase that leads to its name, the name's first word, and the rest of the name."""

    lead: str
    noun: str = ""
    number: str = ""

    @classmethod
    def of(cls, text: str, names: str) -> Parts:
        """Take a piece apart. One that does not end in a name is all lead."""
        name = re.search(names, text)
        words = name and name.end() == len(text) and re.fullmatch(r"(\s*\S+)(.*)", name[0], re.DOTALL)
        return cls(text[: name.start()], *words.groups()) if name and words else cls(text)


def count_texts(episodes: Iterable[Episode], prompt: PromptFile) -> tuple[Counter[str], Counter[str]]:
    """How often each scenario and answer was written, and how often each action was typed."""
    written, typed, openings = Counter[str](), Counter[str](), dict[str, str]()
    for episode in episodes:
        if (digest := episode.scenario.digest) not in openings:
            openings[digest] = prompt.scenario.render(episode.scenario)
        turns = [turn for lesson in prompt.context_config.lessons(episode.turns) for turn in lesson]
        if not prompt.context_config.history:
            turns = [turn for turn in turns if len(turn.notes) + len(turn.reply) <= _STEP_CHARACTERS]
        written.update([openings[digest], *map(reply_text, turns)])
        typed.update(prompt.context_config.question(turn.action, turn.notes) for turn in turns)
    return written, typed


def train_tokenizer(
    written: Counter[str], typed: Counter[str], names: str, cut: Callable[[str], list[str]] | None = None
) -> Tokenizer:
    """Make tokens of the texts' common pieces, and subwords and bytes for the rest.

    A text is spelled with the fewest tokens, so a stock phrase keeps its own beside a name that training never saw.

    Args:
        written: How often the environment wrote each scenario and answer.
        typed: How often agents typed each action.
        names: A regular expression.
        cut: Gives the pieces of a text. The default cuts after each name.
    """
    pieces: Counter[str] = Counter()
    for texts, weight in ((written, _COMMON), (typed, 1)):
        for text, count in texts.items():
            for piece in cut(text) if cut else pieces_of(text, names):
                pieces[piece.encode(errors="replace").decode()] += count * weight
    phrases = _phrases(pieces, names)
    subwords = Tokenizer(models.BPE())
    subwords.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=SUBWORDS, initial_alphabet=alphabet, show_progress=False)
    subwords.train_from_iterator(sorted(pieces), trainer)

    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    # Scores only break ties: for a phrase against a subword, and for the commoner of two phrases.
    scores = dict.fromkeys(sorted(subwords.get_vocab()), -1.1)
    for phrase in sorted(phrases):
        scores[as_bytes.pre_tokenize_str(phrase)[0][0]] = -1 - 0.1 / math.log(3 + pieces[phrase])
    tokenizer = Tokenizer(models.Unigram(list(scores.items())))
    tokenizer.pre_tokenizer = as_bytes
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([AddedToken(token, special=True) for token in (END, REPLY)])
    return tokenizer


def _phrases(pieces: Counter[str], names: str) -> set[str]:
    """The pieces that get a token, seen or not: "take mug 3" does if "take mug", "take ... 3" and "mug 3" are known."""
    pairs, numbered = Counter[tuple[str, str]](), set()
    numbers: dict[str, Counter[str]] = defaultdict(Counter)
    for piece, weight in pieces.items():
        lead, noun, number = Parts.of(piece, names)
        pairs[lead, noun] += weight
        numbers[noun][number] += weight
        numbered.add((lead, number))
    phrases = [
        lead + noun + number
        for (lead, noun), weight in pairs.most_common()
        for number, name_weight in numbers[noun].items()
        if weight >= _COMMON and name_weight >= 3 * _COMMON and (lead, number) in numbered
    ]
    return set(phrases[:MAX_PHRASES])


def part_numbers(tokenizer: Tokenizer, names: str) -> list[list[int]]:
    """For each token, the numbers of its lead, noun and number. No two tokens have the same three."""
    known: list[dict[str | int, int]] = [{}, {}, {}]
    table = []
    for token in range(tokenizer.get_vocab_size()):
        text = tokenizer.decode([token])
        parts = Parts.of(text, names)
        # A token that is no name, or is only a part of a character, is a lead of its own.
        keys: tuple[str | int, str, str] = parts if parts.noun and "\ufffd" not in text else (token, "", "")
        table.append([seen.setdefault(key, len(seen)) for seen, key in zip(known, keys, strict=True)])
    return table
