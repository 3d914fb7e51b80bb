"""An agent that reads nothing but the text. It knows the floor plan, how paints mix and how long animals live."""

from __future__ import annotations

import re
from collections.abc import Callable, Generator

from wmgym.core.records import Transcript
from wmgym.envs.common.agents import ActionGenerator
from wmgym.envs.scienceworld.messages import menu
from wmgym.envs.scienceworld.tasks import NEIGHBOURS, route

_Answered = Generator[str, str, str]
_ROOM = re.compile(r"(?:is called|You move to) the ([a-z ]+)\.")
_OPEN_DOOR = re.compile(r"A door to the ([a-z ]+) \(that is open\)")
_BY_LIFESPAN = (
    "dragonfly|moth|butterfly|ant|chameleon|mouse|chipmunk|hedgehog|rabbit|blue jay|dove|frog|toad|beaver|wolf"
    "|turtle|brown bear|parrot|elephant|crocodile|giant tortoise"
)
_ANIMAL = re.compile(rf"^\tan? ((?:baby |juvenile |adult )?({_BY_LIFESPAN})(?: egg)?)$", re.MULTILINE)
_POTTED = re.compile(r"(flower pot \d) \(containing (?:soil, )?an? ([a-z]+ (?:tree|plant)) in the ([a-z]+) stage")
_LOOSE = re.compile(
    r"^\tan? (axe|shovel|jug|chair|painting|picture|book shelf|finger painting|drawing)\b", re.MULTILINE
)
_PRIMARIES = {"orange": ("red", "yellow"), "green": ("blue", "yellow"), "violet": ("red", "blue")}


class Player:
    """One episode, with the room it believes to be in and the doors it has seen open."""

    def __init__(self, observation: str) -> None:
        self.room = "hallway"
        self.opened: set[frozenset[str]] = set()
        self._read(observation)

    def do(self, action: str) -> _Answered:
        """Play an action, and take the first option if it is ambiguous."""
        observation = yield action
        if options := menu(observation):
            observation = yield next(iter(options))
        self._read(observation)
        return observation

    def go(self, destination: str) -> ActionGenerator:
        """Walk to a room, opening the doors that are not known to be open."""
        while self.room != destination and destination in NEIGHBOURS:
            door = frozenset((self.room, room := route(self.room, destination)[0]))
            if door not in self.opened:
                yield from self.do(f"open door to {room}")
            yield from self.do(f"go to {room}")
            (self.opened.add if self.room == room else self.opened.discard)(door)

    def look_in(self, room: str) -> _Answered:
        """Walk to a room and look around."""
        yield from self.go(room)
        return (yield from self.do("look around"))

    def find(self, kind: str, box: str, room: str) -> ActionGenerator:
        """Focus on a thing of this kind, and carry it to the box."""
        if kind == "plant":
            found = _POTTED.search((yield from self.look_in("greenhouse")))
            names = found and (f"{found[2]} in {found[1]}", found[1])
        else:
            found = (_LOOSE if kind == "non-living thing" else _ANIMAL).search((yield from self.look_in("outside")))
            names = found and (found[1], found[1])
        if names:
            yield from self.do(f"focus on {names[0]}")
            taken = re.match(r"You move the (.+) to the inventory", (yield from self.do(f"pick up {names[1]}")))
            yield from self.go(room)
            yield from self.do(f"move {taken[1] if taken else names[1]} to {box}")

    def compare(self, first: str, second: str | None) -> ActionGenerator:
        """Focus on the animal with the longest or the shortest life, and then perhaps on the other."""
        seen = _ANIMAL.findall((yield from self.look_in("outside")))
        ranked = [name for name, _ in sorted(seen, key=lambda animal: _BY_LIFESPAN.split("|").index(animal[1]))]
        for wanted in filter(None, (first, second) if ranked else ()):
            yield from self.do(f"focus on {ranked[-1 if wanted == 'longest' else 0]}")

    def mix(self, colour: str) -> ActionGenerator:
        """Make a secondary colour in the empty vessel on the table."""
        if vessel := re.search(r"On the table is: an? ([a-z ]+) \(", (yield from self.look_in("art studio"))):
            for primary in _PRIMARIES[colour]:
                yield from self.do(f"pour cup containing {primary} paint in art studio in {vessel[1]}")
            if colour in (yield from self.do(f"mix {vessel[1]}")):
                yield from self.do(f"focus on {colour} paint")

    def measure(self, thing: str, room: str, threshold: str, above: str, below: str, boxes: str) -> ActionGenerator:
        """Take a thing's temperature, and put it in the box for that."""
        for name, place in (("thermometer", "kitchen"), (thing, room)):
            yield from self.look_in(place)
            yield from self.do(f"pick up {name}")
            yield from self.do(f"focus on {name}")
        if reading := re.search(r"(-?\d{1,9}) degrees", (yield from self.do(f"use thermometer on {thing}"))):
            yield from self.go(boxes)
            yield from self.do(f"move {thing} to {above if int(reading[1]) > float(threshold) else below}")

    def _read(self, observation: str) -> None:
        if (room := _ROOM.search(observation)) and room[1] in NEIGHBOURS:
            self.room = room[1]
        self.opened.update(frozenset((self.room, other)) for other in _OPEN_DOOR.findall(observation))


_PLANS: dict[str, Callable[..., ActionGenerator]] = {
    r"find a\(n\) ([a-z -]+)\. .* move it to the (\w+ box) in the ([a-z ]+)\.": Player.find,
    r"find the animal with the (\w+) life span(?:, then the (\w+) life span)?": Player.compare,
    r"create (orange|green|violet) paint\.": Player.mix,
    r"the temperature of (.+?), which is located around the ([a-z ]+)\. .* above (-?[\d.]+) degrees"
    r".*? the (\w+ box)\. .*? the (\w+ box)\. The boxes are located around the ([a-z ]+)\.": Player.measure,
}
_COVERED = ("find-", "lifespan-", "chemistry-mix-paint-secondary-color/", "use-thermometer/")


def covers(task: str) -> bool:
    """Whether the agent has a plan for this task's type."""
    return task.startswith(_COVERED)


def play(transcript: Transcript) -> ActionGenerator:
    """Follow the plan that fits the task's description, if one does."""
    description = transcript.first_observation.partition("\n\n")[0]
    for wording, plan in _PLANS.items():
        if match := re.search(wording, description):
            yield from plan(Player(transcript.first_observation), *match.groups())
