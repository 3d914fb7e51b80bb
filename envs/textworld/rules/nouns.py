"""Reads noun phrases as Inform's parser does: articles, partial names, pronouns, "all", lists and ambiguity."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from wmgym.envs.textworld.rules.game import PLAYER
from wmgym.envs.textworld.rules.grammar import DIRECTIONS, MANY, Slot, dictionary_word
from wmgym.envs.textworld.rules.state import State

ALL = frozenset(map(dictionary_word, ("all", "each", "every", "everything", "both")))
SEVERAL = "*"
"""Stands for a noun that is a list. The list is in `NounReader.chosen`."""
_NUMBERS = """
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen
    eighteen nineteen twenty twenty-one twenty-two twenty-three twenty-four twenty-five twenty-six twenty-seven
    twenty-eight twenty-nine thirty
"""
NUMBERS = _NUMBERS.split()

_EVERY = 32767
_NUMBER_WORDS = {dictionary_word(word): number for number, word in reversed(list(enumerate(NUMBERS))) if number}
_ME = ("me", "myself", "self")
_CONNECTIVES = ("and", "but", "except")
_FILTERS = {
    **dict.fromkeys(("my", "this", "these"), "held"),
    **dict.fromkeys(("that", "those"), "here"),
    **dict.fromkeys(("his", "her", "their", "lit", "lighted"), "nothing"),
    "its": "its",
}
_ARTICLES = frozenset(("the", "a", "an", "some", "unlit", *_FILTERS))
_DETERMINERS = frozenset((*_ARTICLES, *ALL, *_NUMBER_WORDS, "other", "another"))
_TAKING = ("take", "remove", "take_off")


class Error(IntEnum):
    """Why a pattern did not fit. Of all the patterns of a verb, the highest error is reported."""

    NOT_UNDERSTOOD = 1
    WORDS_LEFT = 2
    NOT_A_PERSON = 3
    NOT_SEEN = 4
    ONLY_ONE = 5
    UNSET_PRONOUN = 6
    PRONOUN_GONE = 7
    TOO_FEW = 8
    NONE_AVAILABLE = 9
    WRONG_KIND = 10


class Ambiguous(Exception):
    """The player must be asked. `choices` is empty if the noun is missing. `position` is that of its first word."""

    def __init__(self, slot: Slot, choices: Sequence[str], position: int) -> None:
        self.slot, self.choices, self.position = slot, choices, position


@dataclass(kw_only=True, slots=True)
class _Determiners:
    """What the words before a name say.

    Attributes:
        indefinite: Whether any fitting thing will do, so that the parser need not ask.
        count: How many things are wanted, if more than one.
        number_at: The position of a number, which may turn out to be part of the name.
        may_be_name: Whether there is an article, which may turn out to be part of the name.
    """

    indefinite: bool = False
    count: int = 0
    number_at: int | None = None
    may_be_name: bool = False
    filters: tuple[str, ...] = ()


class NounReader:
    """A cursor over the words of one command. The parser sets the fields that describe the pattern being tried.

    Attributes:
        at: The position of the next word.
        following: The next slot of the pattern.
        is_last: Whether nothing follows this slot in the pattern. A look ahead sees the value of the pattern before.
        nouns: The nouns of the pattern that have been read.
        holder: The second noun, if the parser has looked ahead to it.
        chosen: The things in a list, or those that "all" covers.
        list_slot: The slot in which several things were asked for.
        guessed: Whether the last noun was chosen among several, which the game then announces.
        partners: The second nouns with which a first noun is tried when the best is chosen. The game works them out
            once, and keeps them for later patterns, and even for a new command that interrupts a question.
        all_count: How many questions to answer with "all".
    """

    def __init__(self, state: State, command: str, raw_words: Sequence[str]) -> None:
        self.state, self.command, self.raw_words = state, command, raw_words
        self.words = list(map(dictionary_word, raw_words))
        self.room = state.holders[PLAYER]
        self.partners: tuple[str | None, ...] | None = None
        self.all_count = self.found_count = 0
        self.best_error = Error.NOT_UNDERSTOOD
        self.allowed_many = self.said_all = self.guessed = False
        self.is_last = state.at_pattern_end
        self.following: Slot | None = None
        self.pronoun = ""
        self._determiners = _Determiners()
        self._in_room: list[str] | None = None
        self.start_pattern("", False)

    def start_pattern(self, action: str, reverse: bool) -> None:
        """Go back to the word after the verb, to try another pattern."""
        self.action, self.reverse, self.at, self.error = action, reverse, 1, Error.NOT_UNDERSTOOD
        self.nouns: list[str | None] = []
        self.chosen: list[str] = []
        self.holder: str | None = None
        self.list_slot: Slot | None = None

    def word(self, position: int) -> str:
        """Return the word at a position, or "" after the end."""
        return self.words[position] if position < len(self.words) else ""

    def look_ahead(self, position: int, slot: Slot) -> None:
        """Find the second noun, which starts at this position, without asking the player."""
        self.at, self.nouns, self.following = position, [None], Slot.THING
        self._read_determiners(True)
        try:
            self.holder = self._read_name(slot)
        except Ambiguous as question:
            self.holder = question.choices[0] if question.choices else None
        self.at, self.nouns, self.error, self.said_all = 1, [], Error.NOT_UNDERSTOOD, False

    def read_first_words(self) -> str | None:
        """Read a direction in the place of the verb."""
        self.at, self.action, self.following = 0, "go", Slot.DIRECTION
        return self._read_name(Slot.DIRECTION)

    def read(self, slot: Slot) -> str | None:
        """Read the noun phrase of a slot. Return a thing, `SEVERAL`, or `None` after setting `error`."""
        is_list, adding, self.guessed = False, True, False
        while True:
            before = len(self.chosen)
            noun = self._read_item(slot, is_list)
            if noun is None:
                return None
            if is_list:
                new, self.chosen = self.chosen[before:] if noun == SEVERAL else [noun], self.chosen[:before]
                merged = dict.fromkeys([*self.chosen, *new])
                self.chosen = [thing for thing in merged if adding or thing not in new]
            is_list = is_list or noun == SEVERAL
            connective = self.word(self.at)
            if connective not in _CONNECTIVES:
                break
            self.at += 1
            if slot not in MANY:
                break
            adding = adding == (connective == "and")
            if not is_list:
                self.chosen, is_list = [noun], True
        if is_list:
            self.list_slot, self.guessed = slot, False
            return SEVERAL
        if self._determiners.count and slot in (Slot.OTHERS, Slot.CONTENTS):
            self.list_slot = slot
        return noun

    def _read_item(self, slot: Slot, in_list: bool) -> str | None:
        """Read one item of a list. If it fails, try its article or number again as a part of the name."""
        start, word = self.at, self.word(self.at)
        self.pronoun = word if word in ("it", "him", "her", "them", *_ME) else ""
        if word in ("him", "them") or (word == "it" and self.state.it is None):
            self.error = Error.UNSET_PRONOUN
            return None
        wanted_many = False
        for with_numbers in (True, False):
            self.at = start
            self._read_determiners(with_numbers)
            noun = self._read_name_or_article(slot, start)
            count, has_number = self._determiners.count, self._determiners.number_at is not None
            if noun is not None:
                continues = self.word(self.at) in _CONNECTIVES
                is_alone = noun != SEVERAL and not in_list and not (continues and slot in MANY)
                if slot is Slot.PERSON and noun not in (PLAYER, SEVERAL):
                    self.error = Error.NOT_A_PERSON
                elif continues and not self.allowed_many:
                    self.error = Error.ONLY_ONE
                elif is_alone and 1 < count < _EVERY:
                    self.error, self.found_count = Error.TOO_FEW, 1
                else:
                    return noun
            wanted_many = wanted_many or count > 0
            if not has_number:
                break
        if wanted_many and not self.allowed_many:
            self.error = Error.ONLY_ONE
        return None

    def _read_name_or_article(self, slot: Slot, start: int) -> str | None:
        while True:
            noun = self._read_name(slot)
            if noun is None and slot is not Slot.HELD and self._determiners.count == _EVERY and not self._matches:
                noun, self.at = SEVERAL, self._start + self._length
            if slot in MANY and not self.allowed_many:
                self.allowed_many = True
                if self.best_error is Error.ONLY_ONE:
                    self.best_error = Error.NOT_UNDERSTOOD
            nameless = noun != SEVERAL and slot is not Slot.HELD and not self._length
            if not (self._determiners.may_be_name and (noun is None or nameless)):
                break
            self._determiners, self.at = _Determiners(), start
        if noun is None:
            if self.error is Error.ONLY_ONE and self.allowed_many and slot is not Slot.HELD:
                self.error = Error.NOT_UNDERSTOOD
            self.error = max(self.error, self._not_seen(slot))
        return noun

    def _not_seen(self, slot: Slot) -> Error:
        if not self.pronoun or self.word(self.at - 1) != self.pronoun or (self.word(self.at) and self.is_last):
            return Error.NOT_SEEN
        return Error.WRONG_KIND if slot in (Slot.DIRECTION, Slot.DEVICE) else Error.PRONOUN_GONE

    def _read_determiners(self, with_numbers: bool) -> None:
        self._determiners = found = _Determiners()
        while (word := self.word(self.at)) in _DETERMINERS or word.startswith("^"):
            number = self._number() if with_numbers and self.word(self.at + 1) else 0
            if word in _ARTICLES:
                found.may_be_name = True
                found.filters += (_FILTERS[word],) if word in _FILTERS else ()
            elif word in ALL:
                found.count, self.said_all = _EVERY, True
            elif number > 1:
                found.count, found.number_at = number, self.at
            elif number == 0 and word not in ("other", "another"):
                break
            found.indefinite = found.indefinite or word != "the"
            self.at += 2 if self.word(self.at + 1) == "of" else 1

    def _number(self) -> int:
        raw = self.raw_words[self.at]
        if raw.isdigit():
            return int(raw) if len(raw) <= 4 else 10000
        return _NUMBER_WORDS.get(self.words[self.at], 0)

    def _read_name(self, slot: Slot) -> str | None:
        """Read a name and return the thing that it means. Raise `Ambiguous` if the player must say."""
        scope = self._scope(slot)
        self._start, self._length, matches = self._match(scope, self.at)
        self._matches, self.at, self.guessed = matches, self._start + self._length, False
        if not matches:
            self.at += 1
            return None
        has_words = self._start < len(self.words)
        if has_words and len(matches) == 1:
            return matches[0]
        if has_words and self.is_last and self.word(self.at) not in ("", *_CONNECTIVES):
            return None
        if len(matches) == 1:
            self.guessed = True
            return None if self._determiners.count and self._is_left_out_of_all(matches[0]) else matches[0]
        return self._choose(slot, matches)

    def _scope(self, slot: Slot) -> Sequence[str]:
        """Return the things that a slot can name, in the order in which a question lists them."""
        state = self.state
        if slot is Slot.CONTENTS and self.holder:
            return state.visible_in(self.holder) if state.shows_contents(self.holder) else ()
        compass = () if self._determiners.indefinite or slot is Slot.PERSON else tuple(DIRECTIONS)
        if slot in (Slot.DIRECTION, Slot.DEVICE):
            return compass if slot is Slot.DIRECTION else ()
        if self._in_room is None:
            self._in_room = state.visible_in(self.room)
        if slot is Slot.HELD:
            return [*state.contents[PLAYER], *self._in_room]
        return [*compass, *self._in_room, *state.contents[PLAYER]]

    def _match(self, scope: Sequence[str], start: int) -> tuple[int, int, list[str]]:
        """Return where the name starts, the length of the longest name that fits, and the things that have it."""
        word = self.word(start)
        if not word:
            return start, 0, list(scope)
        pronoun = PLAYER if word in _ME else self.state.it if word == "it" else None
        named = self.state.game.named_by.get(word, ())
        longest, matches = 0, []
        for thing in scope:
            if thing in named or thing == pronoun:
                length = self._name_length(thing, start) or int(thing == pronoun)
                number_at = self._determiners.number_at
                if length and number_at is not None and (with_number := self._name_length(thing, number_at)):
                    start, length, self._determiners = number_at, max(length, with_number), _Determiners()
                    named = self.state.game.named_by.get(self.words[start], ())
                if length > longest:
                    longest, matches = length, [thing]
                elif length and length == longest:
                    matches.append(thing)
        return start, longest, list(scope) if not matches and self._determiners.indefinite else matches

    def _name_length(self, thing: str, start: int) -> int:
        """Return how many words from this position on are words of a thing's name, in any order."""
        state, words, position = self.state, self.words, start
        info = state.game.things[thing]
        while position < len(words):
            for phrase in info.phrases:
                if phrase[0] == words[position] and phrase == tuple(words[position : position + len(phrase)]):
                    position += len(phrase)
                    break
            else:
                is_food = state.game.recipe and info.kind == "food"
                if not (is_food and words[position] in (state.cooking_of(thing), state.cutting_of(thing))):
                    break
                position += 1
        return position - start

    def _choose(self, slot: Slot, matches: list[str]) -> str | None:
        """Choose among several things that fit the words equally well."""
        determiners = self._determiners
        suitable = [thing for thing in matches if self._suits(slot, thing)]
        self.guessed = True
        if len(suitable) == 1 and not (determiners.count and slot in MANY and self._is_left_out_of_all(suitable[0])):
            return suitable[0]
        if slot is Slot.PERSON and not suitable:
            return matches[0]
        self._matches = matches = [thing for thing in matches if self._passes_filters(thing)]
        if not matches:
            return None
        scores = {thing: 1000 * (thing in suitable) + self._score(slot, thing) for thing in matches}
        ranked = sorted(matches, key=scores.__getitem__, reverse=True)
        determiners = self._determiners  # Scoring may have found that a number is part of a name.
        if determiners.count:
            return self._choose_several(slot, ranked)
        if determiners.indefinite or scores[ranked[0]] > scores[ranked[1]]:
            self.guessed = len(matches) > 1
            return ranked[0]
        if self._start >= len(self.words):
            raise Ambiguous(slot, matches if self.nouns == [None] else (), self._start)
        if self.all_count and slot in MANY:
            self.all_count -= 1
            self.chosen += matches
            return SEVERAL
        raise Ambiguous(slot, matches, self._start)

    def _choose_several(self, slot: Slot, ranked: Sequence[str]) -> str | None:
        if slot not in MANY:
            self.error = Error.ONLY_ONE
            return None
        count, included = self._determiners.count, []
        for thing in ranked:
            held = self.state.holders.get(thing) == PLAYER
            wanted = held if slot in (Slot.HELD_THINGS, Slot.OTHERS) else not held
            if wanted and thing != PLAYER and not self._is_left_out_of_all(thing):
                included.append(thing)
        if len(included) < count < _EVERY:
            self.error, self.found_count = Error.TOO_FEW, len(included)
            return None
        self.chosen += included[:count]
        return SEVERAL

    def _suits(self, slot: Slot, thing: str) -> bool:
        holder = self.state.holders.get(thing)
        if slot in (Slot.HELD, Slot.HELD_THINGS):
            return holder == PLAYER
        if slot is Slot.THINGS:
            return thing != PLAYER and thing not in DIRECTIONS
        if slot is Slot.CONTENTS:
            return holder == self.holder if self.holder else holder != PLAYER
        if slot is Slot.OTHERS:
            return thing != self.holder
        return slot is Slot.PERSON and thing == PLAYER

    def _is_left_out_of_all(self, thing: str) -> bool:
        if self.action in _TAKING:
            state = self.state
            return state.game.things[thing].fixed or thing in DIRECTIONS or PLAYER in (thing, state.holders[thing])
        return thing == PLAYER and self.action in ("drop", "throw", "insert", "put")

    def _passes_filters(self, thing: str) -> bool:
        holders = {"held": PLAYER, "here": self.room, "its": self.state.it or "", "nothing": ""}
        return all(self.state.holders.get(thing) == holders[name] for name in self._determiners.filters)

    def _score(self, slot: Slot, thing: str) -> int:
        """Return how much the parser prefers a thing: by its likelihood first, and then by where it is."""
        holder = self.state.holders.get(thing)
        best, second = (self.room, PLAYER) if self.action in ("take", "remove") else (PLAYER, self.room)
        place = 60 if holder == best else 40 if holder == second else 30 if holder else 0
        place += 10 * (holder in (best, second)) - 105 * (thing == PLAYER)
        if self.partners is None and self.following is not Slot.TEXT:
            self.partners = self._find_partners()
        if self.nouns:
            return 1000 * self._likelihood(self.nouns[0], thing) + place
        partners = (self.holder,) if self.partners in (None, (None,)) else self.partners or ()
        return 1000 * max((self._likelihood(thing, partner) for partner in partners), default=0) + place

    def _find_partners(self) -> tuple[str | None, ...]:
        """Return the things that the rest of the command could name, or only `None` if there is no rest."""
        prepositions = self.state.game.grammar.prepositions
        position = self.at
        while self.word(position) in prepositions or self.word(position) in ALL:
            position += 1
        if self.following in (Slot.DIRECTION, Slot.DEVICE) or not self.word(position):
            return (None,)
        saved = self.at, self._determiners, self.said_all
        self.at = position
        self._read_determiners(True)
        position, (self.at, self._determiners, _) = self.at, saved
        return tuple(self._match(self._scope(Slot.HELD), position)[2])

    def _likelihood(self, first: str | None, second: str | None) -> int:
        """Return TextWorld's rating, from 0 to 4, of the action with these nouns. Whole names rate higher."""
        state = self.state
        nouns = [None if noun == SEVERAL else noun for noun in (first, second)]
        noun, second = reversed(nouns) if self.reverse else nouns
        if noun and second and noun not in DIRECTIONS and state.holders.get(second) == PLAYER:
            is_blunt = self.action in ("slice", "dice", "chop") and "sharp" not in state.facts[second]
            if is_blunt or self.action == "cook":
                return 0
        if self.action == "take" and noun and state.holders.get(noun) == PLAYER:
            return 0
        names = [state.game.things[thing].name.lower() for thing in (noun, second) if thing]
        return 2 + len(names) if all(name in self.command for name in names) else 2
