"""Build the start of any official variation from tables that `scripts/scienceworld_worlds` read from the engine."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from wmgym.core.records import Json
from wmgym.envs.common.cache import read_bundle
from wmgym.envs.scienceworld.rules.world import Blueprint, Kind, Material, Slope, Stage, Texts, Thing, Trait, World

TABLES = Path(__file__).with_name("worlds.json.xz")


@dataclass(frozen=True, kw_only=True, eq=False)
class Goal:
    """One of the engine's goals.

    Attributes:
        kind: The engine's class of the goal.
        asks: The names and numbers that the goal asks for, under the engine's field names.
        key: The name by which other goals wait for this goal.
        after: The keys of the goals that must be met first.
        skippable: Whether the agent may go on to the next ordered goal without meeting this one.
        drops_focus: Whether meeting the goal takes the focus off the thing.
    """

    kind: str
    asks: Mapping[str, Json]
    key: str
    after: frozenset[str]
    skippable: bool
    drops_focus: bool


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """What the agent must do. Meeting the `ordered` goals wins, and each `bonus` goal adds a little to the score."""

    id: str
    description: str
    ordered: tuple[Goal, ...]
    bonus: tuple[Goal, ...]


def load_variation(task_id: str, simplifications: frozenset[str]) -> tuple[Task, World]:
    """Return the goals and the first world of a task."""
    tables = read_bundle(TABLES)
    node, seed, description, ordered, bonus = tables["tasks"][task_id]
    world = World(seed=seed, simplifications=simplifications)
    _build(world, node, None, doors={})
    task = Task(
        id=task_id,
        description=tables["descriptions"][description],
        ordered=tuple(map(_read_goal, ordered)),
        bonus=tuple(map(_read_goal, bonus)),
    )
    return task, world


def product(name: str) -> Blueprint:
    """Return a thing that can appear during play, by its first name, such as "water" or "red paper"."""
    return _read_blueprint(read_bundle(TABLES)["products"][name])


def _build(world: World, node: int, parent: int | None, doors: dict[tuple[str, ...], int]) -> int:
    """Add a thing with all that is in it. `doors` holds the doors made so far, because two rooms share each door."""
    row, contents, portals = read_bundle(TABLES)["nodes"][node]
    blueprint = _read_blueprint(row)
    kind = blueprint.thing.kind
    if kind.ends in doors:
        return doors[kind.ends]
    thing = world.create(blueprint, None, parent=parent)
    if "Door" in kind.classes:
        doors[kind.ends] = thing
    elif "Location" in kind.classes or "Sewer" in kind.classes:
        world.rooms[blueprint.thing.name] = thing
    elif "Agent" in kind.classes:
        world.agent = thing
    elif "InventoryContainer" in kind.classes:
        world.inventory = thing
    if contents or portals:
        inside = [_build(world, child, thing, doors) for child in contents]
        exits = tuple(_build(world, child, None, doors) for child in portals)
        world.count(thing, contents=(*world[thing].contents, *inside), portals=exits)
        for portal in exits:
            world.count(portal, owner=thing)
    opens_doors, opens_containers = "openDoors" in world.simplifications, "openContainers" in world.simplifications
    if (opens_doors and kind.ends) or (opens_containers and kind.closable):
        world.count(thing, is_open=True)
    return thing


@cache
def _read_blueprint(number: int) -> Blueprint:
    row = read_bundle(TABLES)["things"][number]
    facts, state = dict(row["kind"]), dict(row["state"])
    for key, record in (("material", Material), ("slope", Slope)):
        if key in facts:
            facts[key] = record(**facts[key])
    for key, item in (("texts", Texts), ("stages", Stage), ("traits", Trait)):
        facts[key] = tuple(item(**fields) for fields in facts.get(key, ()))
    facts |= {key: tuple(facts.get(key, ())) for key in ("classes", "ends")}
    state["genes"] = tuple(map(tuple, state.get("genes", ())))
    return Blueprint(Thing(Kind(**facts), **state), row["temperature"])


def _read_goal(number: int) -> Goal:
    row = read_bundle(TABLES)["goals"][number]
    return Goal(**row | {"after": frozenset(row["after"])})
