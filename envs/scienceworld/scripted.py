"""An agent that reads only the text. It knows the floor plan, how paints mix and how long animals live."""

import re
from collections.abc import Callable, Generator

from wmgym.core.records import Transcript
from wmgym.envs.common.agents import ActionGenerator
from wmgym.envs.scienceworld.messages import parse_menu
from wmgym.envs.scienceworld.tasks import NEIGHBOURS, find_route

_ReturnsObservation = Generator[str, str, str]
_ROOM = re.compile(r"(?:is called|You move to) the ([a-z ]+)\.")
_OPEN_DOOR = re.compile(r"A door to the ([a-z ]+) \(that is open\)")
_BY_LIFESPAN = (
    "dragonfly|moth|butterfly|ant|chameleon|mouse|chipmunk|hedgehog|rabbit|blue jay|dove|frog|toad|beaver|wolf"
    "|turtle|brown bear|parrot|elephant|crocodile|giant tortoise"
)
_ANIMAL = re.compile(rf"^\tan? ((?:baby |juvenile |adult )?({_BY_LIFESPAN})(?: egg)?)$", re.MULTILINE)
_POTTED_PLANT = re.compile(r"(flower pot \d) \(containing (?:soil, )?an? ([a-z]+ (?:tree|plant)) in the ([a-z]+) stage")
_NON_LIVING = re.compile(
    r"^\tan? (axe|shovel|jug|chair|painting|picture|book shelf|finger painting|drawing)\b", re.MULTILINE
)
_PRIMARIES = {"orange": ("red", "yellow"), "green": ("blue", "yellow"), "violet": ("red", "blue")}


class Player:
    """Plays one episode. It tracks the room that it believes it is in, and the doors that it has seen open."""

    def __init__(self, observation: str) -> None:
        self.room = "hallway"
        self.open_doors: set[frozenset[str]] = set()
        self._observe(observation)

    def do(self, action: str) -> _ReturnsObservation:
        """Play an action. If the action is ambiguous, choose the first option of the menu."""
        observation = yield action
        if options := parse_menu(observation):
            observation = yield next(iter(options))
        self._observe(observation)
        return observation

    def go(self, destination: str) -> ActionGenerator:
        """Walk to a room, opening the doors that are not known to be open."""
        while self.room != destination and destination in NEIGHBOURS:
            room = find_route(self.room, destination)[0]
            door = frozenset((self.room, room))
            if door not in self.open_doors:
                yield from self.do(f"open door to {room}")
            yield from self.do(f"go to {room}")
            if self.room == room:
                self.open_doors.add(door)
            else:
                self.open_doors.discard(door)

    def look_in(self, room: str) -> _ReturnsObservation:
        """Walk to a room and look around."""
        yield from self.go(room)
        return (yield from self.do("look around"))

    def find(self, kind: str, box: str, room: str) -> ActionGenerator:
        """Focus on a thing of this kind, and carry it to the box."""
        pattern = {"plant": _POTTED_PLANT, "non-living thing": _NON_LIVING}.get(kind, _ANIMAL)
        view = yield from self.look_in("greenhouse" if kind == "plant" else "outside")
        if match := pattern.search(view):
            name = match[1]  # For a plant, this is its pot.
            yield from self.do(f"focus on {match[2]} in {name}" if kind == "plant" else f"focus on {name}")
            reply = yield from self.do(f"pick up {name}")
            taken = re.match(r"You move the (.+) to the inventory", reply)
            yield from self.go(room)
            yield from self.do(f"move {taken[1] if taken else name} to {box}")

    def compare(self, first: str, second: str | None) -> ActionGenerator:
        """Focus on the animal with the "longest" or "shortest" life span, as `first` and then `second` say."""
        animals = _ANIMAL.findall((yield from self.look_in("outside")))
        ranked = [name for name, _ in sorted(animals, key=lambda animal: _BY_LIFESPAN.split("|").index(animal[1]))]
        for extreme in (first, second):
            if extreme and ranked:
                yield from self.do(f"focus on {ranked[-1 if extreme == 'longest' else 0]}")

    def mix(self, colour: str) -> ActionGenerator:
        """Make a secondary colour in the empty vessel on the table."""
        view = yield from self.look_in("art studio")
        if vessel := re.search(r"On the table is: an? ([a-z ]+) \(", view):
            for primary in _PRIMARIES[colour]:
                yield from self.do(f"pour cup containing {primary} paint in art studio in {vessel[1]}")
            if colour in (yield from self.do(f"mix {vessel[1]}")):
                yield from self.do(f"focus on {colour} paint")

    def measure(
        self, thing: str, room: str, limit: str, above_box: str, below_box: str, box_room: str
    ) -> ActionGenerator:
        """Measure a thing's temperature, and put the thing in the box for above or below `limit` degrees."""
        for name, place in (("thermometer", "kitchen"), (thing, room)):
            yield from self.look_in(place)
            yield from self.do(f"pick up {name}")
            yield from self.do(f"focus on {name}")
        reply = yield from self.do(f"use thermometer on {thing}")
        if reading := re.search(r"(-?\d{1,9}) degrees", reply):
            yield from self.go(box_room)
            yield from self.do(f"move {thing} to {above_box if int(reading[1]) > float(limit) else below_box}")

    def _observe(self, observation: str) -> None:
        if (room := _ROOM.search(observation)) and room[1] in NEIGHBOURS:
            self.room = room[1]
        self.open_doors.update(frozenset((self.room, other)) for other in _OPEN_DOOR.findall(observation))


_PLANS: dict[str, Callable[..., ActionGenerator]] = {
    r"find a\(n\) ([a-z -]+)\. .* move it to the (\w+ box) in the ([a-z ]+)\.": Player.find,
    r"find the animal with the (\w+) life span(?:, then the (\w+) life span)?": Player.compare,
    r"create (orange|green|violet) paint\.": Player.mix,
    r"the temperature of (.+?), which is located around the ([a-z ]+)\. .* above (-?[\d.]+) degrees"
    r".*? the (\w+ box)\. .*? the (\w+ box)\. The boxes are located around the ([a-z ]+)\.": Player.measure,
}
_COVERED_TASKS = ("find-", "lifespan-", "chemistry-mix-paint-secondary-color/", "use-thermometer/")


def covers(task: str) -> bool:
    """Return whether the agent has a plan for this task's type."""
    return task.startswith(_COVERED_TASKS)


def play(transcript: Transcript) -> ActionGenerator:
    """Follow the plan that matches the task's description. If no plan matches, do nothing."""
    description = transcript.first_observation.partition("\n\n")[0]
    for pattern, plan in _PLANS.items():
        if match := re.search(pattern, description):
            yield from plan(Player(transcript.first_observation), *match.groups())
