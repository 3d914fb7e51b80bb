"""An agent that reads only the text. It builds a map, and looks for each thing in the room that mentioned it."""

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
class Instruction:
    """A verb of the game and its object. For `put`, `insert` and `drop`, `other` is the destination."""

    verb: str
    thing: str
    other: str | None = None


def parse_objective(objective: str) -> list[Instruction]:
    """Return an objective's instructions in order, leaving out directions so that the agent must find its way.

    Only the last clause of a sentence is an instruction. Earlier clauses repeat what has already been done.

    >>> parse_objective("First, go north. After opening the safe, take the key from the safe. That's it!")
    [Instruction(verb='take', thing='key', other=None)]
    """
    instructions = []
    for clause in _SENTENCE.findall(objective):
        for verb, phrasing in _PHRASINGS:
            if match := re.search(f"{phrasing}$", clause, re.IGNORECASE):
                instructions.append(Instruction(verb, **match.groupdict()))
                break
    return instructions


_ReturnsObservation = Generator[str, str, str]
_ROOM = re.compile(r"^-= (.+) =-$(?s:(.*))", re.MULTILINE)
_EXIT = re.compile(r"(?:leading|to the|going) (north|south|east|west)\b")
_CLOSED_DOOR = re.compile(r"a closed ([^.]+) leading (\w+)")
_OPPOSITE = {"north": "south", "south": "north", "east": "west", "west": "east"}
_KEY = re.compile(r"(?:: |, | and )an? ((?:(?!, | and ).)*key(?:card)?)\b")
_RECIPE_STEP = re.compile(r"^(slice|dice|chop|fry|roast|grill) the (.+)$", re.MULTILINE)
_APPLIANCES = {"fry": "stove", "roast": "oven", "grill": "BBQ"}
_PAST = {"slice": "sliced", "dice": "diced", "chop": "chopped", "fry": "fried", "roast": "roasted", "grill": "grilled"}
_ABSENT = "You can't see any such thing"


class Player:
    """Plays one episode, and remembers what it has read about each room."""

    def __init__(self, observation: str) -> None:
        self.room = ""
        self.texts = {"": ""}
        self.exits: dict[str, dict[str, str | None]] = {"": {}}
        self.closed_doors: dict[tuple[str, str], str] = {}
        self.blocked: set[tuple[str, str]] = set()
        self._observe(observation)

    def do(self, action: str) -> _ReturnsObservation:
        """Play an action and update the map from the reply."""
        observation = yield action
        self._observe(observation)
        return observation

    def do_near(self, name: str, action: str) -> _ReturnsObservation:
        """Play an action in the nearest room that has the named thing. Explore until such a room is found."""
        mention = re.compile(rf"\b{re.escape(name)}\b")
        tried: set[str] = set()
        while (yield from self._walk_to(lambda room: room not in tried and bool(mention.search(self.texts[room])))):
            observation = yield from self.do(action)
            if not observation.startswith(_ABSENT):
                return observation
            tried.add(self.room)
        return ""

    def run(self, instruction: Instruction) -> ActionGenerator:
        """Carry out one instruction of the objective."""
        verb, thing, other = instruction.verb, instruction.thing, instruction.other
        if verb == "drop":
            yield from self._walk_to(lambda room: other is None or room.lower() == other.lower())
            yield from self.do(f"drop {thing}")
        elif other:
            yield from self.do_near(other, f"{verb} {thing} {'on' if verb == 'put' else 'into'} {other}")
        elif verb in ("lock", "unlock"):
            inventory = yield from self.do("inventory")
            for key in reversed(_KEY.findall(inventory)):
                reply = yield from self.do_near(thing, f"{verb} {thing} with {key}")
                if reply.startswith("First you"):
                    yield from self.do(f"close {thing}")
                    reply = yield from self.do(f"{verb} {thing} with {key}")
                if reply.startswith(f"You {verb}"):
                    self.blocked.clear()
                    break
        elif verb == "eat":
            yield from self.do(f"eat {thing}")
        else:
            yield from self.do_near(thing, f"{verb} {thing}")

    def cook(self) -> ActionGenerator:
        """Find the recipe, collect its ingredients and follow its directions."""
        recipe = yield from self.do_near("cookbook", "examine cookbook")
        carried = yield from self.do("inventory")
        for name in recipe.partition("Ingredients:\n")[2].partition("\n\n")[0].splitlines():
            if name not in carried:
                if name not in self.texts[self.room] and "fridge" in self.texts[self.room]:
                    yield from self.do("open fridge")
                yield from self.do_near(name, f"take {name}")
        carried = yield from self.do("inventory")
        for verb, name in _RECIPE_STEP.findall(recipe):
            if re.search(rf"{_PAST[verb]} (\w+ed |raw )?{re.escape(name)}", carried):
                continue
            if appliance := _APPLIANCES.get(verb):
                yield from self.do_near(appliance, f"cook {name} with {appliance}")
            else:
                if "knife" not in carried:
                    carried += yield from self.do_near("knife", "take knife")
                yield from self.do(f"{verb} {name} with knife")
        yield from self.do_near("cookbook", "prepare meal")
        yield from self.do("eat meal")

    def _walk_to(self, is_wanted: Callable[[str], bool]) -> Generator[str, str, bool]:
        """Walk to a wanted room, exploring unknown exits while none is known. Return False if there is none."""
        while not is_wanted(self.room):
            first_steps = self._first_steps()
            known_steps = (step for room, step in first_steps.items() if room is not None and is_wanted(room))
            direction = next(known_steps, first_steps.get(None))
            if not direction:
                return False
            yield from self._go(direction)
        return True

    def _first_steps(self) -> dict[str | None, str]:
        """Return the first step towards each room, nearest first. The key `None` is the nearest unexplored room."""
        steps: dict[str | None, str] = {self.room: ""}
        queue = [self.room]
        for room in queue:
            for direction, neighbour in self.exits[room].items():
                if neighbour not in steps and (room, direction) not in self.blocked:
                    steps[neighbour] = steps[room] or direction
                    if neighbour:
                        queue.append(neighbour)
        return steps

    def _go(self, direction: str) -> ActionGenerator:
        start = self.room
        door = self.closed_doors.pop((start, direction), None)
        if door and "open" not in (yield from self.do(f"open {door}")):
            self.closed_doors[start, direction] = door
        else:
            yield from self.do(f"go {direction}")
        if self.room == start:
            self.blocked.add((start, direction))
        else:
            self.exits[start][direction] = self.room
            self.exits[self.room][_OPPOSITE[direction]] = start

    def _observe(self, observation: str) -> None:
        if room := _ROOM.search(observation):
            self.room = room[1]
            self.texts[self.room] = room[2]
            self.exits[self.room] = dict.fromkeys(_EXIT.findall(room[2])) | self.exits.get(self.room, {})
            self.closed_doors = {key: door for key, door in self.closed_doors.items() if key[0] != self.room}
            self.closed_doors |= {(self.room, direction): door for door, direction in _CLOSED_DOOR.findall(room[2])}
        elif "revealing" in observation:
            self.texts[self.room] += f"\n{observation}"


def play(transcript: Transcript) -> ActionGenerator:
    """Cook if the objective mentions a cookbook, and then carry out the objective's other instructions."""
    player = Player(transcript.first_observation)
    objective = transcript.first_observation.partition("\n-= ")[0]
    if "cookbook" in objective:
        yield from player.cook()
    for instruction in parse_objective(objective):
        yield from player.run(instruction)
