"""A tokenizer in which a name and the fixed phrase before it, such as "You pick up the mug 1", are one token."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers

from wmgym.prompts.episode_tokenizer import END, REPLY, reply_text
from wmgym.prompts.prompt_file import PromptFile, split_pieces
from wmgym.training.plays import Play

SUBWORDS = 500
MAX_PHRASES = 16_000
_MIN_COUNT = 12
"""How often agents must type a phrase before it gets a token. A phrase that the env wrote needs to occur only once."""
_MAX_STEP_CHARACTERS = 3000
"""A model without history is almost never trained on a longer step, so the words of such a step need no tokens."""
_NAME_PARTS = re.compile(r"(\s*[^\s⟧]+)(.*?)(⟧?)", re.DOTALL)


class Parts(NamedTuple):
    """A piece of text in three parts: the phrase around its name, the name's first word, and the rest of the name.

    The phrase is `lead`, and also `tail` if the name ends a symbol.
    """

    lead: str
    noun: str = ""
    number: str = ""
    tail: str = ""

    @classmethod
    def of(cls, text: str, names: str) -> Self:
        """Split a piece. If it does not end in a name, the whole piece is the lead."""
        name = re.search(names, text)
        if name and name.end() == len(text) and (words := _NAME_PARTS.fullmatch(name[0])):
            return cls(text[: name.start()], *words.groups())
        return cls(text)


def count_texts(plays: Iterable[Play], prompt: PromptFile) -> tuple[Counter[str], Counter[str]]:
    """Count how often the env wrote each opening, answer and scratchpad, and how often agents typed each action."""
    written, typed, config = Counter[str](), Counter[str](), prompt.context_config
    for play in plays:
        steps = play.steps
        if not config.history:
            steps = [step for step in steps if len(step.turn.notes) + len(step.turn.reply) <= _MAX_STEP_CHARACTERS]
        written[config.opening(play.scenario, prompt.scenario)] += 1
        written.update([*(reply_text(step.turn) for step in steps), *(step.facts for step in steps if step.facts)])
        typed.update(config.question(step.turn.action, step.turn.notes) for step in steps)
    return written, typed


def train_tokenizer(
    written: Counter[str], typed: Counter[str], names: str, cut: Callable[[str], list[str]] | None = None
) -> Tokenizer:
    """Make tokens of the texts' common pieces, and subwords and bytes for the rest.

    A text is encoded with the fewest tokens, so a fixed phrase keeps its token next to a name that training never saw.

    Args:
        written: How often the environment wrote each scenario and answer.
        typed: How often agents typed each action.
        names: A regular expression that matches a name.
        cut: Splits a text into pieces. The default splits after each name.
    """
    pieces: Counter[str] = Counter()
    for texts, weight in ((written, _MIN_COUNT), (typed, 1)):
        for text, count in texts.items():
            for piece in cut(text) if cut else split_pieces(text, names):
                pieces[piece.encode(errors="replace").decode()] += count * weight
    for piece, count in list(pieces.items()):
        # So a symbol or a name is one token after any words.
        lead, noun, number, _ = Parts.of(piece, names)
        if (start := piece.rfind("⟦")) > 0:
            pieces[piece[start:]] += count
        elif lead.endswith(" ") and noun[:1].isalpha():
            pieces.update({f" {noun}{number}": count, lead[:-1]: count} if lead[:-1] else {})
    phrases = _select_phrases(pieces, names)
    subwords = Tokenizer(models.BPE())
    subwords.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=SUBWORDS, initial_alphabet=alphabet, show_progress=False)
    subwords.train_from_iterator(sorted(pieces), trainer)

    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    # Scores only break ties. A phrase beats a subword, and a more common phrase beats a rarer one.
    scores = dict.fromkeys(sorted(subwords.get_vocab()), -1.1)
    for phrase in sorted(phrases):
        scores[as_bytes.pre_tokenize_str(phrase)[0][0]] = -1 - 0.1 / math.log(3 + pieces[phrase])
    tokenizer = Tokenizer(models.Unigram(list(scores.items())))
    tokenizer.pre_tokenizer = as_bytes
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([AddedToken(token, special=True) for token in (END, REPLY)])
    return tokenizer


def _select_phrases(pieces: Counter[str], names: str) -> set[str]:
    """Choose the phrases to make tokens of. "take mug 3" counts if "take mug", "take ... 3" and "mug 3" occur."""
    pairs, numbered = Counter[tuple[str, str, str]](), set()
    numbers: dict[str, Counter[str]] = defaultdict(Counter)
    for piece, weight in pieces.items():
        lead, noun, number, tail = Parts.of(piece, names)
        pairs[lead, noun, tail] += weight
        numbers[noun][number] += weight
        numbered.add((lead, number))
    phrases = [
        lead + noun + number + tail
        for (lead, noun, tail), weight in pairs.most_common()
        for number, name_weight in numbers[noun].items()
        if weight >= _MIN_COUNT and name_weight >= 3 * _MIN_COUNT and (lead, number) in numbered
    ]
    return set(phrases[:MAX_PHRASES])


def part_ids(tokenizer: Tokenizer, names: str) -> list[list[int]]:
    """Return the ids of each token's lead, noun and number. No two tokens have the same three ids."""
    known: list[dict[object, int]] = [{}, {}, {}]
    table = []
    for token in range(tokenizer.get_vocab_size()):
        text = tokenizer.decode([token])
        parts = Parts.of(text, names)
        # A token that has no name, or that is only a part of a character, gets a separate lead.
        keys: tuple[object, str, str] = (token, "", "")
        if parts.noun and "\ufffd" not in text:
            keys = (parts.lead, parts.tail), parts.noun, parts.number
        table.append([ids.setdefault(key, len(ids)) for ids, key in zip(known, keys, strict=True)])
    return table
