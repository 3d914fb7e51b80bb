"""Turns a command into an action, a refusal or a question, as Inform's parser does.

The replies are those of Inform 7's Standard Rules (Graham Nelson; Artistic License 2.0).
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from wmgym.envs.textworld.messages import NO_VERB
from wmgym.envs.textworld.rules.game import PLAYER
from wmgym.envs.textworld.rules.grammar import DIRECTIONS, MANY, Pattern, Slot, dictionary_word
from wmgym.envs.textworld.rules.nouns import ALL, NUMBERS, SEVERAL, Ambiguous, Error, NounReader
from wmgym.envs.textworld.rules.state import Question, State
from wmgym.envs.textworld.texts import join_phrases

_WORD = re.compile(r'"|[^ "]+')
_MAX_WORDS = 15
_MAX_CHARACTERS = 120
_VERB_NAMES = {"i": "take inventory", "inv": "take inventory", "inventory": "take inventory"}
_VERB_NAMES |= {"l": "look", "x": "examine", "z": "wait"}
_PLAIN_REFUSALS = {
    Error.NOT_UNDERSTOOD: "I didn't understand that sentence.",
    Error.NOT_A_PERSON: "You can only do that to something animate.",
    Error.NOT_SEEN: "You can't see any such thing.",
    Error.ONLY_ONE: "You can't use multiple objects with that verb.",
    Error.WRONG_KIND: "That noun did not make sense in this context.",
}
_WORD_MARK = "="
"""Marks a fixed word among the ids of things in what has been understood."""


class Command(NamedTuple):
    """A command that was understood.

    Attributes:
        several: The things to act on one after another, in the place of `noun`.
        note: What the parser prints first, to say what it guessed.
        words: The dictionary words of the command.
    """

    action: str
    noun: str | None = None
    second: str | None = None
    several: tuple[str, ...] = ()
    note: str = ""
    words: tuple[str, ...] = ()


def parse(state: State, text: str) -> tuple[State, Command | str]:
    """Return the state with what the parser remembers, and the command or else the parser's reply."""
    text = text.strip().lower()[:_MAX_CHARACTERS]
    if not text:
        return state, "I beg your pardon?"
    question = state.question
    if question is None:
        return _Parser(state, text).run()
    first = dictionary_word(_WORD.findall(text)[0])
    if first in ALL and question.reply_to_all == "refused":
        return state, "Sorry, you can only have one item here. Which exactly?"
    state = state.replace(question=None)
    if first in ALL and question.reply_to_all == "accepted":
        return _Parser(state, question.command, question.partners_before, question.all_count + 1).run()
    if first not in state.game.grammar.verbs:
        head, tail = question.command[: question.position], question.command[question.position :]
        text = f"{head}{text} {tail}"[:_MAX_CHARACTERS]
    return _Parser(state, text, question.partners).run()


class _Parser:
    """Tries the patterns of one command's verb in order.

    Attributes:
        parts: The things and fixed words that the current pattern has matched.
        guessed_from: The position in `parts` from which the parser guessed.
        pronoun: The pronoun that the best error is about.
        source: The second noun of a `take ... from` that found nothing to take.
    """

    def __init__(
        self, state: State, text: str, partners: tuple[str | None, ...] | None = None, all_count: int = 0
    ) -> None:
        self.state, self.text, self.partners, self.all_count = state, text, partners, all_count
        words = _WORD.findall(text)
        seen = text if len(words) <= _MAX_WORDS else text[: self._offset(_MAX_WORDS)]
        self.reader = NounReader(state, seen.strip(), words[:_MAX_WORDS])
        self.reader.partners, self.reader.all_count = partners, all_count
        self.understood, self.directions_only = state.understood, state.directions_only
        self.parts: list[str] = []
        self.guessed_from: int | None = None
        self.pronoun = ""
        self.source: str | None = None

    def run(self) -> tuple[State, Command | str]:
        reader = self.reader
        patterns = self.state.game.grammar.verbs.get(reader.words[0])
        if patterns is None:
            return self._go_without_verb()
        for pattern in patterns:
            last = pattern.tokens[-1] if pattern.tokens else None
            if isinstance(last, tuple) and (len(reader.words) == 1 or reader.words[-1] not in last):
                continue
            try:
                fits = self._fits(pattern)
            except Ambiguous as ambiguity:
                return self._ask(ambiguity)
            if fits:
                return self._finish(pattern)
            if reader.error in (Error.UNSET_PRONOUN, Error.PRONOUN_GONE):
                self.pronoun = reader.pronoun
            reader.best_error = max(reader.best_error, reader.error)
            if reader.error is Error.NONE_AVAILABLE and pattern.action == "take" and reader.said_all:
                break
        return self._refuse(reader.best_error)

    def _go_without_verb(self) -> tuple[State, Command | str]:
        reader, self.directions_only = self.reader, False
        try:
            direction = reader.read_first_words()
        except Ambiguous as ambiguity:
            return self._ask(ambiguity)
        if direction is None:
            return self._remember(), NO_VERB
        if reader.word(reader.at):
            return (
                self._remember(),
                f"I only understood you as far as wanting to (go) {self._sentence(self.understood)}.",
            )
        return self._remember(), Command("go", direction)

    def _fits(self, pattern: Pattern) -> bool:
        reader, tokens = self.reader, pattern.tokens
        reader.start_pattern(pattern.action, pattern.reverse)
        self.parts, self.guessed_from, reader.said_all = [], None, False
        if tokens and tokens[0] in (Slot.OTHERS, Slot.CONTENTS) and not self._look_ahead(pattern):
            return False
        for index, token in enumerate(tokens):
            self.directions_only = token is Slot.DIRECTION
            reader.is_last = index == len(tokens) - 1 and (isinstance(token, Slot) or len(token) == 1)
            if isinstance(token, tuple):
                word = reader.word(reader.at)
                if not word and self.guessed_from is None and index < len(tokens) - 1:
                    self.guessed_from = len(self.parts)
                if word not in token and (word or self.guessed_from is None):
                    return False
                reader.at += bool(word)
                self.parts.append(_WORD_MARK + (word or token[0]))
            elif not (self._read_text if token is Slot.TEXT else self._read_noun)(pattern, index):
                return False
        reader.is_last = True
        if reader.word(reader.at):
            self.understood, reader.error = tuple(self.parts), Error.WORDS_LEFT
            return False
        if SEVERAL in reader.nouns:
            second = reader.nouns[-1]
            if reader.list_slot is Slot.OTHERS:
                reader.chosen = [thing for thing in reader.chosen if thing != second]
            elif reader.list_slot is Slot.CONTENTS:
                reader.chosen = [thing for thing in reader.chosen if self.state.holders.get(thing) == second]
            if not reader.chosen:
                reader.error, self.source = Error.NONE_AVAILABLE, second if pattern.action == "remove" else None
                return False
        return True

    def _look_ahead(self, pattern: Pattern) -> bool:
        """Find the second noun before the first. Return false if the pattern's preposition cannot be there."""
        reader, preposition = self.reader, pattern.tokens[1]
        assert isinstance(preposition, tuple)
        inner = reader.words[1:-1]
        if self.state.game.grammar.prepositions.isdisjoint(inner):
            return True
        for position, word in enumerate(inner, 1):
            if word in preposition:
                reader.look_ahead(position + 1, Slot.DIRECTION if self.directions_only else Slot.THING)
                return True
        return reader.words[-1] in preposition and inner[-1] in self.state.game.grammar.prepositions

    def _read_noun(self, pattern: Pattern, index: int) -> bool:
        reader, (slot, *rest) = self.reader, pattern.tokens[index:]
        assert isinstance(slot, Slot)
        reader.following = rest[-1] if rest and isinstance(rest[-1], Slot) else None
        noun = reader.read(slot)
        if noun is None:
            return False
        if reader.guessed and self.guessed_from is None:
            self.guessed_from = len(self.parts)
        reader.nouns.append(noun)
        self.parts.append(noun)
        return True

    def _read_text(self, pattern: Pattern, index: int) -> bool:
        reader, start = self.reader, self.reader.at
        ends = next((token for token in pattern.tokens[index:] if isinstance(token, tuple)), ())
        while reader.word(reader.at) not in ("", *ends):
            reader.at += 1
        if pattern.action in ("answer", "tell"):
            self.parts.append(f"{_WORD_MARK}that")
            return reader.at > start
        return reader.at > start and (not ends or reader.at < len(reader.words))

    def _finish(self, pattern: Pattern) -> tuple[State, Command | str]:
        reader, state = self.reader, self.state
        noun, second = (*reader.nouns, None, None)[:2]
        if noun and second and noun != SEVERAL:
            apart = state.holders.get(noun) != second and state.holders.get(second) != noun
            if (reader.list_slot is Slot.OTHERS and noun == second) or (reader.list_slot is Slot.CONTENTS and apart):
                self.source = second if pattern.action == "remove" else None
                return self._refuse(Error.NONE_AVAILABLE)
        if noun == PLAYER and pattern.action == "take" and reader.said_all:
            return self._refuse(Error.NONE_AVAILABLE)
        note = "" if self.guessed_from is None else f"({self._phrase(self.parts[self.guessed_from :])})\n"
        if pattern.reverse and second:
            noun, second = second, noun
        several = tuple(reader.chosen) if noun == SEVERAL else ()
        command = Command(pattern.action, None if several else noun, second, several, note, tuple(reader.words))
        return self._remember(it=state.it if command.noun in (None, PLAYER) else noun), command

    def _ask(self, ambiguity: Ambiguous) -> tuple[State, str]:
        text, it = self.text, self.state.it
        if ambiguity.choices:
            names = [self.state.the(thing) for thing in ambiguity.choices]
            reply = f"Which do you mean, {join_phrases(names, 'or')}?"
            position, reply_to_all = (
                self._offset(ambiguity.position),
                "accepted" if ambiguity.slot in MANY else "refused",
            )
        else:
            reply = (
                f"{'Whom' if ambiguity.slot is Slot.PERSON else 'What'} do you want to {self._sentence(self.parts)}?"
            )
            for part in () if self.guessed_from is None else self.parts[self.guessed_from :]:
                if part.startswith(_WORD_MARK):
                    text += f" {part[1:]}"
                elif part not in (PLAYER, SEVERAL):
                    text, it = f"{text} it", part
            text, position, reply_to_all = f"{text} ", len(text) + 1, "inserted"
        question = Question(text, position, reply_to_all, self.all_count, self.partners, self.reader.partners)
        return self._remember(question=question, it=it), reply

    def _refuse(self, error: Error) -> tuple[State, str]:
        state = self._remember()
        if error is Error.WORDS_LEFT:
            return state, f"I only understood you as far as wanting to {self._sentence(self.understood)}."
        if error is Error.UNSET_PRONOUN or (error is Error.PRONOUN_GONE and self.pronoun == "her"):
            return state, f"I'm not sure what '{self.pronoun}' refers to."
        if error is Error.PRONOUN_GONE:
            name = state.the(state.last_source) if state.last_source else "nothing"
            return state, f"You can't see '{self.pronoun}' ({name}) at the moment."
        if error is Error.TOO_FEW:
            count = self.reader.found_count
            amount = f"Only {number_in_words(count)}" if count else "None"
            return state, f"{amount} of those {'are' if count > 1 else 'is'} available."
        if error is Error.NONE_AVAILABLE:
            return state.replace(last_source=self.source or state.last_source), self._why_none_is_available()
        return state, _PLAIN_REFUSALS[error]

    def _why_none_is_available(self) -> str:
        state, source = self.state, self.source
        if source == PLAYER:
            return "You seem to belong to yourself."
        if source and state.game.things[source].kind not in ("container", "supporter"):
            return "That can't contain things."
        if source and not state.shows_contents(source):
            return f"The {state.name(source)} isn't open."
        if source and not state.contents[source]:
            return f"The {state.name(source)} is empty."
        return "There are none at all available!"

    def _remember(self, **changes: object) -> State:
        return self.state.replace(
            understood=self.understood,
            directions_only=self.directions_only,
            at_pattern_end=self.reader.is_last,
            **changes,
        )

    def _offset(self, position: int) -> int:
        """Return where in the text the word at this position starts."""
        return [word.start() for word in _WORD.finditer(self.text)][position]

    def _sentence(self, parts: Sequence[str]) -> str:
        verb = self.reader.words[0]
        return f"{_VERB_NAMES.get(verb, verb)} {self._phrase(parts)}".rstrip()

    def _phrase(self, parts: Sequence[str]) -> str:
        def in_words(part: str) -> str:
            if part.startswith(_WORD_MARK) or part in DIRECTIONS:
                return part.removeprefix(_WORD_MARK)
            return "those things" if part == SEVERAL else self.state.the(part)

        return " ".join(map(in_words, parts))


def number_in_words(number: int) -> str:
    """Return a number as Inform writes it in words."""
    if number < 0:
        return f"minus {number_in_words(-number)}"
    for size, name in ((1000, "thousand"), (100, "hundred")):
        if number >= size:
            count, rest = divmod(number, size)
            tail = f"{', ' if rest >= 100 else ' and '}{number_in_words(rest)}" if rest else ""
            return f"{number_in_words(count)} {name}{tail}"
    if number < len(NUMBERS):
        return NUMBERS[number]
    tens = ("thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")[number // 10 - 3]
    return f"{tens}-{NUMBERS[number % 10]}" if number % 10 else tens
