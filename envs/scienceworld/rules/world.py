"""The house as a tree of things, and the few ways in which the tree can change."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Generic, NamedTuple, TypeVar

from wmgym.envs.scienceworld.rules.jvm import next_int

Value = TypeVar("Value")
UNIVERSE = 0
"""The number of the thing that holds the rooms and the sewer."""


class Fire(IntEnum):
    """How far a thing has burnt."""

    UNBURNT = 0
    BURNING = 1
    BURNT = 2


class Material(NamedTuple):
    """What a thing is made of. `names` says what the thing is called once it has changed to another state of matter."""

    substance: str
    names: Mapping[str, str]
    conductivity: float
    melts: float
    boils: float
    ignites: float
    conducts: bool


class Texts(NamedTuple):
    """The names and descriptions of a thing at one stage of `Fire`. `{name}` stands for the thing's current name."""

    names: list[str]
    brief: str
    detailed: str


class Stage(NamedTuple):
    """A stage of life, which lasts `duration` good ticks. A plant dies after `drought` ticks without water."""

    name: str
    title: str
    duration: int
    drought: int


class Trait(NamedTuple):
    """A heritable trait, such as "seed color", with its two values."""

    name: str
    dominant: str
    recessive: str


class Slope(NamedTuple):
    """An inclined plane. `label` is its letter, and `suffix` is all that its title adds to its name."""

    angle: float
    friction: float
    surface: str
    label: str
    suffix: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Kind:
    """What never changes about a thing.

    Attributes:
        classes: The engine's class of the thing, followed by its base classes.
        has_inside: Whether the engine treats the thing as open or closed. That is also true of a book, which is closed.
        holds: Whether the thing is a container.
        setting: The temperature towards which a heater or cooler drives its contents.
        ends: The names of the two places that a door or drain joins.
    """

    classes: tuple[str, ...]
    texts: tuple[Texts, ...] = ()
    reading: str = ""
    material: Material | None = None
    movable: bool = False
    hidden: bool = False
    has_inside: bool = False
    holds: bool = False
    closable: bool = False
    is_device: bool = False
    switchable: bool = False
    usable: bool = False
    setting: float = 0.0
    species: str = ""
    stages: tuple[Stage, ...] = ()
    traits: tuple[Trait, ...] = ()
    slope: Slope | None = None
    ends: tuple[str, ...] = ()


class ByClass(dict[tuple[str, ...], Value], Generic[Value]):
    """A table that is indexed by `Kind.classes`, and gives the entry of the most specific class that has one."""

    def __init__(self, entries: Mapping[str, Value], default: Value) -> None:
        self._entries, self._default = entries, default

    def __missing__(self, classes: tuple[str, ...]) -> Value:
        self[classes] = next((self._entries[name] for name in classes if name in self._entries), self._default)
        return self[classes]


Genes = tuple[tuple[bool, bool], ...]
"""For each trait, whether the allele from each parent is the dominant one."""


class Thing(NamedTuple):
    """The state of one thing. Things refer to each other by number.

    Attributes:
        portals: The doors of a room, or the drain of a sink.
        owner: The thing that a terminal, drain, flower or grain of pollen belongs to.
        fuel: For how many more ticks the thing can burn.
        timer: The ticks since a stopwatch started, a flush began, a flower was pollinated or a stage of life began.
        reading: What a stopwatch shows.
        height: The position on an inclined plane, from 1 at the top to 0 at the bottom.
        link: The terminal that a terminal is connected to.
        hardships: For how many ticks a plant has lacked water, soil and a mild temperature.
        genes: A plant's own genes, or those of the pollen that a flower received.
    """

    kind: Kind
    name: str
    parent: int | None = None
    contents: tuple[int, ...] = ()
    portals: tuple[int, ...] = ()
    owner: int = UNIVERSE
    is_open: bool = False
    is_on: bool = False
    broken: bool = False
    edible: bool = False
    phase: str = ""
    fire: Fire = Fire.UNBURNT
    fuel: int = 0
    timer: int = 0
    reading: int = 0
    height: float = 1.0
    link: int | None = None
    voltage: int | None = None
    stage: int = 0
    hardships: tuple[int, int, int] = (0, 0, 0)
    sickly: bool = False
    dead: bool = False
    genes: Genes = ()

    def is_a(self, class_name: str) -> bool:
        """Return whether the thing is of one of the engine's classes, such as "Plant"."""
        return class_name in self.kind.classes

    @property
    def stage_name(self) -> str:
        """The stage of life, or an empty string if the thing is not alive."""
        return self.kind.stages[self.stage].name if self.kind.stages else ""


class Blueprint(NamedTuple):
    """A thing that is not yet in a world, with its first temperature."""

    thing: Thing
    temperature: float


_HIDDEN_TERMINAL, _TERMINAL = Kind(classes=("Terminal",), hidden=True), Kind(classes=("Terminal",))
_TERMINALS = ByClass(
    {
        "PolarizedElectricalComponent": (_TERMINAL, "anode", "cathode"),
        "UnpolarizedElectricalComponent": (_TERMINAL, "terminal 1", "terminal 2"),
    },
    default=(_HIDDEN_TERMINAL, "terminal 1", "terminal 2"),
)


def terminals(thing: int) -> tuple[int, int]:
    """Return the two electrical terminals that every other thing has. The anode comes first."""
    return thing + 1, thing + 2


@dataclass(kw_only=True, eq=False, slots=True)
class World:
    """All things, by number. A step changes a `copy`, so the world of a finished step never changes.

    Attributes:
        seed: The state of the engine's random number generator.
        rooms: The number of each room and of the sewer, by name.
        named: The things that an action has referred to. Goals may remember them, so their numbers are never reused.
        spare: The numbers of used-up things, for new things to take.
        used_up: The numbers that become spare at the end of this tick. Until then, the tick may still visit them.
    """

    seed: int
    simplifications: frozenset[str]
    things: list[Thing] = field(default_factory=list)
    temperatures: list[float] = field(default_factory=list)
    rooms: dict[str, int] = field(default_factory=dict)
    agent: int = UNIVERSE
    inventory: int = UNIVERSE
    named: frozenset[int] = frozenset()
    spare: tuple[int, ...] = ()
    used_up: tuple[int, ...] = ()
    memos: list[dict[Any, Any]] = field(default_factory=list, repr=False)

    def copy(self) -> World:
        """Return a world that can change without changing this one. The two share all their things."""
        return World(
            seed=self.seed,
            simplifications=self.simplifications,
            things=self.things.copy(),
            temperatures=self.temperatures.copy(),
            rooms=self.rooms,
            agent=self.agent,
            inventory=self.inventory,
            named=self.named,
            spare=self.spare,
            memos=self.memos.copy(),
        )

    def __getitem__(self, thing: int) -> Thing:
        return self.things[thing]

    @property
    def room(self) -> int:
        """The room that the agent is in."""
        return self.things[self.agent].parent or UNIVERSE

    def memo(self, thing: int, compute: Callable[[World, int], Value]) -> Value:
        """Return `compute(world, thing)`, which is kept until the thing or anything inside it changes.

        The result must not depend on temperatures, on timers, or on anything outside the thing.
        """
        memo = self.memos[thing]
        if compute not in memo:
            memo[compute] = compute(self, thing)
        return memo[compute]

    def shown(self, container: int) -> list[int]:
        """Return the direct contents of a thing, except hidden terminals."""
        things = self.things
        return [thing for thing in things[container].contents if not things[thing].kind.hidden]

    def contents_of_class(self, container: int, class_name: str) -> list[int]:
        """Return the direct contents of a thing that are of one of the engine's classes."""
        things = self.things
        return [thing for thing in things[container].contents if class_name in things[thing].kind.classes]

    def containers(self, thing: int) -> Iterator[int]:
        """Yield what a thing is in, from the inside out. Two boxes can be put into each other, which loses both."""
        seen = set()
        while (parent := self.things[thing].parent) is not None and parent not in seen:
            seen.add(thing := parent)
            yield parent

    def beyond(self, portal: int, place: int) -> int:
        """Return where a door or drain leads from a place."""
        first, second = self.things[portal].kind.ends
        return self.rooms[first if self.things[place].name == second else second]

    def draw(self, bound: int) -> int:
        """Return the engine's next random number below `bound`."""
        self.seed, number = next_int(self.seed, bound)
        return number

    def change(self, thing: int, **fields: Any) -> None:
        """Set fields of a thing."""
        changed = self.things[thing] = self.things[thing]._replace(**fields)
        if changed.is_a("LiquidDrain"):
            thing = changed.owner
        for affected in (thing, *self.containers(thing)):
            self.memos[affected] = {}

    def count(self, thing: int, **fields: Any) -> None:
        """Set timers, or other fields that no memo depends on."""
        self.things[thing] = self.things[thing]._replace(**fields)

    def create(self, blueprint: Blueprint, container: int | None, **fields: Any) -> int:
        """Make a thing with its two terminals, and return its number."""
        if self.spare:
            thing, self.spare = self.spare[0], self.spare[1:]
        else:
            thing = len(self.things)
        kind, first, second = _TERMINALS[blueprint.thing.kind.classes]
        self.things[thing : thing + 3] = (
            blueprint.thing._replace(contents=terminals(thing), **fields),
            Thing(kind, first, thing, owner=thing),
            Thing(kind, second, thing, owner=thing),
        )
        self.temperatures[thing : thing + 3] = (blueprint.temperature, 0.0, 0.0)
        self.memos[thing : thing + 3] = ({}, {}, {})
        if container is not None:
            self.put(thing, container)
        return thing

    def put(self, thing: int, container: int | None) -> None:
        """Move a thing to the end of a container's contents, or out of the world."""
        if thing == container:
            return
        if (parent := self.things[thing].parent) is not None:
            self.change(parent, contents=tuple([other for other in self.things[parent].contents if other != thing]))
        self.count(thing, parent=container, height=1.0)
        if container is not None:
            self.change(container, contents=(*self.things[container].contents, thing))

    def spill(self, thing: int) -> None:
        """Move all that is in a thing, even its terminals, into the thing's own container."""
        if (parent := self.things[thing].parent) is not None:
            for content in self.things[thing].contents:
                self.put(content, parent)

    def is_wired(self, thing: int) -> bool:
        """Return whether either terminal of a thing is connected."""
        return self.things[thing + 1].link is not None or self.things[thing + 2].link is not None

    def disconnect(self, thing: int) -> None:
        """Undo the connections of both terminals of a thing."""
        for terminal in terminals(thing):
            if (other := self.things[terminal].link) is not None:
                self.change(terminal, link=None)
                self.change(other, link=None)

    def delete(self, thing: int) -> None:
        """Take a thing out of the world. A goal that still looks at the thing sees that its name has changed."""
        self.disconnect(thing)
        self.put(thing, None)
        self.change(thing, name=f"{self.things[thing].name} (deleted)")
