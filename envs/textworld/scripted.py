"""An agent that reads only the text. It builds a map, and looks for each thing in the room that mentioned it."""

from __future__ import annotations

import re
from collections.abc import Callable, Generator
from dataclasses import dataclass

from wmgym.core.records import Transcript
from wmgym.envs.common.agents import ActionGenerator

_WHERE = r"(?: (?:that's )?(?:in|within|inside) the .+?)?"
_THING, _OTHER = r"the (?P<thing>.+?)", r"the (?P<other>.+?)"
_PHRASINGS = (
    ("unlock", rf"\binto {_THING}(?:'s lock)?{_WHERE}(?:'s lock)? to unlock it"),
    ("lock", rf"\binto {_THING}(?:'s lock)?{_WHERE}(?:'s lock)? to lock it"),
    ("unlock", rf"\bunlock {_THING}{_WHERE}(?: (?:with|using) .+)?"),
    ("lock", rf"\block {_THING}{_WHERE}(?: (?:with|using) .+)?"),
    ("unlock", rf"\b{_THING}{_WHERE} is unlocked.*"),
    ("lock", rf"\b{_THING}{_WHERE} is locked.*"),
    ("open", rf"\b{_THING}{_WHERE} is (?:open|opened|wide open|ajar)"),
    ("close", rf"\b{_THING}{_WHERE} is (?:closed|shut)"),
    ("open", rf"\bopen {_THING}{_WHERE}"),
    ("close", rf"\b(?:close|shut) {_THING}{_WHERE}"),
    ("take", rf"\b(?:take|retrieve|recover|pick[ -]up|lift) {_THING}(?: from .+)?{_WHERE}"),
    ("drop", rf"\b(?:place|drop|ditch|throw|toss|deposit) {_THING} on the floor(?: of {_OTHER})?"),
    ("put", rf"\b(?:put|place|sit|rest) {_THING} on {_OTHER}{_WHERE}"),
    ("insert", rf"\b(?:insert|put|place|deposit) {_THING} (?:into|inside|in) {_OTHER}{_WHERE}"),
    ("eat", rf"\beat {_THING}"),
)
_SENTENCE = re.compile(r"([^,.!?]{1,300})[.!?]")


@dataclass(frozen=True)
class Errand:
    """A verb of the game, what it applies to, and for `put`, `insert` and `drop` where that goes."""

    verb: str
    thing: str
    other: str | None = None


def errands(objective: str) -> list[Errand]:
    """What the objective asks for, in order. Only a sentence's last clause asks; those before it recall.

    >>> errands("First, go north. After opening the safe, take the key from the safe. That's it!")
    [Errand(verb='take', thing='key', other=None)]
    """
    found = []
    for clause in _SENTENCE.findall(objective):
        for verb, phrasing in _PHRASINGS:
            if match := re.search(f"{phrasing}$", clause, re.IGNORECASE):
                found.append(Errand(verb, **match.groupdict()))
                break
    return found


_Answered = Generator[str, str, str]
_ROOM = re.compile(r"^-= (.+) =-$(?s:(.*))", re.MULTILINE)
_EXIT = re.compile(r"(?:leading|to the|going) (north|south|east|west)\b")
_SHUT_DOOR = re.compile(r"a closed ([^.]+) leading (\w+)")
_OPPOSITE = {"north": "south", "south": "north", "east": "west", "west": "east"}
_KEY = re.compile(r"(?:: |, | and )an? ((?:(?!, | and ).)*key(?:card)?)\b")
_DIRECTION = re.compile(r"^(slice|dice|chop|fry|roast|grill) the (.+)$", re.MULTILINE)
_HEAT = {"fry": "stove", "roast": "oven", "grill": "BBQ"}
_DONE = {"slice": "sliced", "dice": "diced", "chop": "chopped", "fry": "fried", "roast": "roasted", "grill": "grilled"}
_ABSENT = "You can't see any such thing"


class Player:
    """One episode, and what it has read of each room."""

    def __init__(self, observation: str) -> None:
        self.room = ""
        self.texts = {"": ""}
        self.exits: dict[str, dict[str, str | None]] = {"": {}}
        self.shut: dict[tuple[str, str], str] = {}
        self.blocked: set[tuple[str, str]] = set()
        self._read(observation)

    def do(self, action: str) -> _Answered:
        """Play an action and take note of the answer."""
        observation = yield action
        self._read(observation)
        return observation

    def near(self, name: str, action: str) -> _Answered:
        """Play an action in the nearest room that has a thing, exploring until one does."""
        mention, tried = re.compile(rf"\b{re.escape(name)}\b"), set()
        while (yield from self._reach(lambda room: room not in tried and bool(mention.search(self.texts[room])))):
            if not (observation := (yield from self.do(action))).startswith(_ABSENT):
                return observation
            tried.add(self.room)
        return ""

    def run(self, errand: Errand) -> ActionGenerator:
        """Carry out one instruction of the objective."""
        verb, thing, other = errand.verb, errand.thing, errand.other
        if verb == "drop":
            yield from self._reach(lambda room: other is None or room.lower() == other.lower())
            yield from self.do(f"drop {thing}")
        elif other:
            yield from self.near(other, f"{verb} {thing} {'on' if verb == 'put' else 'into'} {other}")
        elif verb in ("lock", "unlock"):
            for key in reversed(_KEY.findall((yield from self.do("inventory")))):
                answer = yield from self.near(thing, f"{verb} {thing} with {key}")
                if answer.startswith("First you"):
                    yield from self.do(f"close {thing}")
                    answer = yield from self.do(f"{verb} {thing} with {key}")
                if answer.startswith(f"You {verb}"):
                    self.blocked.clear()
                    break
        elif verb == "eat":
            yield from self.do(f"eat {thing}")
        else:
            yield from self.near(thing, f"{verb} {thing}")

    def cook(self) -> ActionGenerator:
        """Find the recipe, gather what it lists and follow its directions."""
        recipe = yield from self.near("cookbook", "examine cookbook")
        carried = yield from self.do("inventory")
        for name in recipe.partition("Ingredients:\n")[2].partition("\n\n")[0].splitlines():
            if name not in carried:
                if name not in self.texts[self.room] and "fridge" in self.texts[self.room]:
                    yield from self.do("open fridge")
                yield from self.near(name, f"take {name}")
        carried = yield from self.do("inventory")
        for verb, name in _DIRECTION.findall(recipe):
            if re.search(rf"{_DONE[verb]} (\w+ed |raw )?{re.escape(name)}", carried):
                continue
            if heat := _HEAT.get(verb):
                yield from self.near(heat, f"cook {name} with {heat}")
            else:
                if "knife" not in carried:
                    carried += yield from self.near("knife", "take knife")
                yield from self.do(f"{verb} {name} with knife")
        yield from self.near("cookbook", "prepare meal")
        yield from self.do("eat meal")

    def _reach(self, wanted: Callable[[str], bool]) -> Generator[str, str, bool]:
        """Walk to a wanted room, or through unknown exits while none is known. False if there is none at all."""
        while not wanted(self.room):
            ways = self._first_steps()
            known = (way for room, way in ways.items() if room is not None and wanted(room))
            if not (direction := next(known, ways.get(None))):
                return False
            yield from self._go(direction)
        return True

    def _first_steps(self) -> dict[str | None, str]:
        """The first step towards each room, the nearest first. `None` stands for the nearest unknown one."""
        steps: dict[str | None, str] = {self.room: ""}
        waiting = [self.room]
        for room in waiting:
            for direction, other in self.exits[room].items():
                if other not in steps and (room, direction) not in self.blocked:
                    steps[other] = steps[room] or direction
                    waiting += [other] if other else []
        return steps

    def _go(self, direction: str) -> ActionGenerator:
        start = self.room
        door = self.shut.pop((start, direction), None)
        if door and "open" not in (yield from self.do(f"open {door}")):
            self.shut[start, direction] = door
        else:
            yield from self.do(f"go {direction}")
        if self.room == start:
            self.blocked.add((start, direction))
        else:
            self.exits[start][direction], self.exits[self.room][_OPPOSITE[direction]] = self.room, start

    def _read(self, observation: str) -> None:
        if room := _ROOM.search(observation):
            self.room, self.texts[room[1]] = room[1], room[2]
            self.exits[self.room] = dict.fromkeys(_EXIT.findall(room[2])) | self.exits.get(self.room, {})
            self.shut = {way: door for way, door in self.shut.items() if way[0] != self.room}
            self.shut |= {(self.room, direction): door for door, direction in _SHUT_DOOR.findall(room[2])}
        elif "revealing" in observation:
            self.texts[self.room] += f"\n{observation}"


def play(transcript: Transcript) -> ActionGenerator:
    """Cook if the objective mentions a cookbook, and else run its errands."""
    player, objective = Player(transcript.first_observation), transcript.first_observation.partition("\n-= ")[0]
    if "cookbook" in objective:
        yield from player.cook()
    for errand in errands(objective):
        yield from player.run(errand)
