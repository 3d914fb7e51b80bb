"""The commands that a game understands.

The verbs and their patterns are those of Inform 7's Standard Rules (Graham Nelson; Artistic License 2.0) and of
TextWorld (Microsoft; MIT License), in the order in which a compiled game tries them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cache, lru_cache

DIRECTIONS = {
    "north": "n",
    "northeast": "ne",
    "northwest": "nw",
    "south": "s",
    "southeast": "se",
    "southwest": "sw",
    "east": "e",
    "west": "w",
    "up": "u",
    "down": "d",
    "inside": "in",
    "outside": "out",
}
_DICTIONARY_CODES = 9
_SHORT_SYMBOLS = "0123456789.,!?_#'\"/\\-:()"


class Slot(Enum):
    """A place in a pattern that the player fills in."""

    THING = "one thing"
    HELD = "one thing, preferably a held one"
    PERSON = "the player, as there is nobody else"
    DIRECTION = "a compass direction"
    DEVICE = "something that is switched on, which no game has"
    THINGS = "one or more things"
    HELD_THINGS = "one or more things, preferably held ones"
    OTHERS = "one or more things other than the second noun"
    CONTENTS = "one or more things in or on the second noun"
    TEXT = "any words"


MANY = (Slot.THINGS, Slot.HELD_THINGS, Slot.OTHERS, Slot.CONTENTS)
Token = Slot | tuple[str, ...]
"""A slot, or the words of which one must come next."""


@dataclass(frozen=True, kw_only=True)
class Pattern:
    """What may follow a verb, and the action that it means. If `reverse` is set, the second noun comes first."""

    tokens: tuple[Token, ...]
    action: str
    reverse: bool


@dataclass(frozen=True, kw_only=True)
class Grammar:
    """The patterns of each verb, and all the fixed words in them."""

    verbs: Mapping[str, tuple[Pattern, ...]]
    prepositions: frozenset[str]


# Each entry is "verbs: pattern = action; ...". A ~ before an action reverses its nouns.
_COMMON = (
    "take carry hold: inventory = inventory; all = take_all; each = take_all; everything = take_all;"
    " THING = remove; THINGS = take; off THING = take_off; THING off = take_off;"
    " CONTENTS from THING = remove; CONTENTS off THING = remove",
    "get: out/off/down/up = exit; in/on = enter; all = take_all; each = take_all; everything = take_all;"
    " THINGS = take; in/into/on/onto THING = enter; off/down THING = get_off; CONTENTS from THING = remove",
    "pick: up all = take_all; up each = take_all; up everything = take_all; up THINGS = take; THINGS up = take",
    "stand: = exit; up = exit; on THING = enter",
    "remove: HELD = take_off; CONTENTS from THING = remove",
    "shed doff disrobe: HELD = take_off",
    "wear don: HELD = wear",
    "put: on HELD = wear; HELD on = wear; down HELD_THINGS = drop; HELD_THINGS down = drop;"
    " OTHERS in/inside/into THING = insert; OTHERS on/onto THING = put",
    "insert: OTHERS in/into THING = insert",
    "drop throw discard: HELD_THINGS = drop; HELD at/against THING = throw; OTHERS in/into/down THING = insert;"
    " OTHERS on/onto THING = put",
    "give pay offer feed: PERSON HELD = ~give; HELD to PERSON = give",
    "show present display: PERSON HELD = ~show; HELD to PERSON = show",
    "go walk run: = go; DIRECTION = go; THING = enter; into/in/inside/through THING = enter",
    "inventory i inv: = inventory",
    "look l: = look; THING = examine; at THING = examine; inside/in/into/through THING = search;"
    " under THING = look_under; up TEXT in THING = consult",
    "consult: THING on/about TEXT = consult",
    "open unwrap uncover: THING = open; THING with HELD = unlock",
    "close shut cover: THING = close; up THING = close; off THING = switch",
    "enter cross: = enter; THING = enter",
    "sit: on/in/inside THING = enter; on top of THING = enter",
    "exit leave out: = exit",
    "examine x watch describe check: THING = examine",
    "read: THING = examine; about TEXT in THING = consult; TEXT in THING = consult",
    "yes y no: = reply",
    "sorry: = apologise",
    "search: THING = search",
    "wave: = wave_hands; THING = wave",
    "set adjust: THING to TEXT = set",
    "pull drag: THING = push",
    "push move shift clear press: THING = push; THING DIRECTION = push_away; THING to DIRECTION = push_away",
    "turn rotate twist unscrew screw: THING = push; THING on = switch; on THING = switch; THING off = switch;"
    " off THING = switch",
    "switch: DEVICE = switch; THING = switch; on THING = switch; THING on = switch; THING off = switch;"
    " off THING = switch",
    "lock: THING with HELD = lock",
    "unlock: THING with HELD = unlock",
    "attack break smash hit fight torture wreck crack destroy murder kill punch thump: THING = attack",
    "wait z: = wait",
    "answer say shout speak: TEXT to PERSON = ~answer",
    "tell: PERSON about TEXT = tell",
    "ask: PERSON for THING = ask_for; PERSON about TEXT = answer",
    "eat: HELD = eat",
    "sleep nap: = sleep",
    "climb scale: THING = climb; up/over THING = climb",
    "buy purchase: THING = buy",
    "squeeze squash: THING = squeeze",
    "swing: THING = swing; on THING = swing",
    "wake awake awaken: = wake_up; up = wake_up; PERSON = wake; PERSON up = wake; up PERSON = wake",
    "kiss embrace hug: PERSON = kiss",
    "think: = think",
    "smell sniff: = smell; THING = smell",
    "listen: = listen; to THING = listen",
    "hear: THING = listen",
    "taste: THING = taste",
    "touch feel: THING = touch",
    "rub shine polish sweep clean dust wipe scrub: THING = rub",
    "tie attach fasten: THING to THING = tie",
    "burn light: THING = burn",
    "jump skip hop: = jump",
    "score: = score",
    "goal: = goal",
    "help: = help",
)
_WITHOUT_COOKING = ("drink swallow sip: THING = refuse_drink", "cut slice prune chop: THING = refuse_cut")
_COOKING = (
    "drink swallow sip: THING = drink",
    "cut: THING = cut",
    "prepare: meal = prepare",
    "slice: THING with/using THING = slice",
    "dice: THING with/using THING = dice",
    "chop: THING with/using THING = chop",
    "cook: THING with/in/on/using THING = cook",
)
_IN_SCREENED_COMMANDS = "print state option description score moves commands version max_score player id endofobject"


@lru_cache(maxsize=16384)
def dictionary_word(word: str) -> str:
    """Return the part of a word that the game compares: nine codes. A letter takes one, and a symbol two or four."""
    codes = (
        letter if "a" <= letter <= "z" else f"^{letter}" if letter in _SHORT_SYMBOLS else f"^^{ord(letter):02X}"
        for letter in word.lower()
    )
    return "".join(codes)[:_DICTIONARY_CODES].removesuffix("^") if word else ""


@cache
def grammar_of(cooking: bool) -> Grammar:
    """Return the grammar of a cooking game, or of any other game."""
    verbs: dict[str, tuple[Pattern, ...]] = {}
    prepositions = set(map(dictionary_word, _IN_SCREENED_COMMANDS.split()))
    for entry in (*_COMMON, *(_COOKING if cooking else _WITHOUT_COOKING)):
        names, _, lines = entry.partition(":")
        patterns = tuple(map(_read_pattern, lines.split(";")))
        verbs |= dict.fromkeys(map(dictionary_word, names.split()), patterns)
        prepositions.update(*(token for pattern in patterns for token in pattern.tokens if isinstance(token, tuple)))
    return Grammar(verbs=verbs, prepositions=frozenset(prepositions))


def _read_pattern(line: str) -> Pattern:
    *parts, _, action = line.split()
    tokens = tuple(Slot[part] if part.isupper() else tuple(map(dictionary_word, part.split("/"))) for part in parts)
    return Pattern(tokens=tokens, action=action.lstrip("~"), reverse=action.startswith("~"))
