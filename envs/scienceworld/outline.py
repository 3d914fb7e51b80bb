"""A task as a small model reads it: symbols for what differs between variations, and the state as a list of facts.

The names of the house itself, which every variation shares, stay as they are. A fact starts with "§", which no command
may contain. The newest fact about a thing is the true one.
"""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from wmgym.core.hooks import Outline
from wmgym.envs.scienceworld.rules.descriptions import describe
from wmgym.envs.scienceworld.rules.names import own_names, title
from wmgym.envs.scienceworld.rules.state import State
from wmgym.envs.scienceworld.rules.variations import Goal
from wmgym.envs.scienceworld.rules.world import World, terminals

_PROMPT = tomllib.loads(Path(__file__).with_name("prompt.toml").read_text(encoding="utf-8"))
_KNOWN_NAME = re.compile(_PROMPT["names"])
"""A name that the prompt file lists has tokens of its own, so it needs no symbol."""
_GOAL_NUMBERS = (0, 99)
_CLOCK_READING = re.compile(r"(?<=approximately )\d+|(?<=The time reads )\d+")
_SPACES = re.compile(" +")


def list_facts(state: State, first: State) -> list[str]:
    """Return how the agent's room differs from the start, and its inventory, the doors, the wiring and the goal."""
    world, progress = state.world, state.progress
    before, now = _first_rooms(first)[world.room], _lines(world, world.room)
    changed = "".join(line for thing, line in now.items() if line != before.get(thing))
    gone = "".join(f"·GONE {title(first.world[thing])}" for thing in before if thing not in now)
    held = "".join(_lines(world, world.inventory, detailed=True).values())
    facts = [f"§{'CHANGED' if changed or gone else 'AS_FIRST'} {state.room}{gone}{changed}", f"§HELD{held}"]
    for place in sorted(_first_rooms(first), key=lambda place: place != world.room):
        for door in world[place].portals:
            side = f"{world[place].name}_{'open' if world[door].is_open else 'closed'}".upper().replace(" ", "_")
            facts.append(f"§{side} {world[world.beyond(door, place)].name}")
    facts += _list_links(world)
    limits = [goal.asks["tempThreshold"] for goal in progress.task.ordered if "tempThreshold" in goal.asks]
    for thing in dict.fromkeys((*_watched(first), progress.focus)):
        if thing is not None and world[thing].kind.material:
            degrees = world.temperatures[thing]
            side = "".join("_ABOVE" if degrees >= limit else "_BELOW" for limit in limits)
            facts.append(f"§DEGREES{side} {world[thing].name} {round(degrees)}")
    if progress.focus is not None:
        facts.append(f"§FOCUS {title(world[progress.focus])}")
    for number, goal in list(enumerate(progress.task.ordered))[progress.reached :][:1]:
        facts.append(_describe_goal(number, goal))
    return facts


def _lines(world: World, container: int, *, detailed: bool = False) -> dict[int, str]:
    """Return the printed line of each thing in a listing, without the numbers that change at every tick."""
    things = sorted(world.shown(container), key=lambda thing: world[thing].name)
    return {
        thing: "\n\t" + _CLOCK_READING.sub("", _SPACES.sub(" ", describe(world, thing, detailed=detailed)))
        for thing in things
        if world[thing].name not in ("agent", "air")
    }


@lru_cache(maxsize=128)
def _first_rooms(first: State) -> dict[int, dict[int, str]]:
    return {room: _lines(first.world, room) for room in first.world.rooms.values() if first.world[room].portals}


@lru_cache(maxsize=128)
def _watched(first: State) -> list[int]:
    """Return the things outside the house's usual stock that a goal names."""
    world, wanted = first.world, _goal_names(first)
    named = (thing for _, thing in _things(world) if world[thing].name.lower() in wanted)
    return [thing for thing in named if not _is_known(world[thing].name) and not world[thing].is_a("AnswerBox")]


def _list_links(world: World) -> Iterator[str]:
    ends = {end for thing in world.named for end in ((thing,) if world[thing].is_a("Terminal") else terminals(thing))}
    for end in sorted(ends):
        terminal = world[end]
        if terminal.link is not None:
            other = world[terminal.link]
            mark = "LIVE" if terminal.voltage else "LINK"
            yield f"§{mark} {world[terminal.owner].name} {terminal.name}·{world[other.owner].name} {other.name}"
        elif end in world.named:
            yield f"§LOOSE {world[terminal.owner].name} {terminal.name}"


def _describe_goal(number: int, goal: Goal) -> str:
    names = [value for value in goal.asks.values() if isinstance(value, str) and value]
    wrong = "".join(f"·NOT {name}" for name in goal.asks.get("failureContainers", ()))
    return f"§GOAL{number}_{goal.kind.removeprefix('Goal').upper()}" + "".join(f"·{name}" for name in names) + wrong


def outline_task(first: State) -> Outline:
    """Return the outline of a task, from its first state."""
    world, task = first.world, first.progress.task
    labels, tags = {task.description: "task"}, _tag_things(first)
    lines = [f"§{name.upper()}" for name in sorted(world.simplifications)]
    for room, listing in _first_rooms(first).items():
        visited = world.copy()
        visited.put(world.agent, room)
        labels[_SPACES.sub(" ", describe(visited, room)).partition("\nYou also see:")[0]] = f"look {world[room].name}"
        lines += [f"§ROOM {world[room].name}", *listing.values()]
    for room, number in _things(world):
        thing, kind = world[number], world[number].kind
        for text, label in _texts_of(world, number, tags.get(number), world[room].name):
            if text.strip() and not _is_known(text) and label not in labels.values():
                labels.setdefault(_SPACES.sub(" ", text.strip()), label)
        if kind.closable and not thing.is_open and world.shown(number):
            opened = world.copy()
            opened.change(number, is_open=True)
            if (line := describe(opened, number)) != describe(world, number):
                lines.append(f"§SHUT {world[room].name}\n\t{_SPACES.sub(' ', line)}")
        if thing.broken:
            lines.append(f"§BROKEN {world[room].name}·{thing.name}")
        if tags.get(number, "").startswith("thing"):
            traits = {"movable": kind.movable, "holds": kind.holds, "edible": thing.edible, thing.phase: thing.phase}
            traits["conducts"] = kind.material and kind.material.conducts
            lines.append(f"§{'_'.join(['is', *(trait for trait in traits if traits[trait])]).upper()} {thing.name}")
        if number in _watched(first) and kind.material and not kind.species:
            lines.append(f"§MELTS {round(kind.material.melts)}§BOILS {min(round(kind.material.boils), 9999)}")
    lines += [_describe_goal(number, goal) for number, goal in enumerate(task.ordered) if number]
    facts = [fact for fact in list_facts(first, first) if not re.match(r"§\w+_(OPEN|CLOSED) ", fact)]
    return Outline(text="".join([*lines, *facts]), labels=labels)


def _things(world: World) -> Iterator[tuple[int, int]]:
    """Yield each thing in the house with its room, in the order of the listings."""

    def within(container: int) -> Iterator[int]:
        for thing in sorted(world.shown(container), key=lambda thing: world[thing].name):
            if not world[thing].is_a("Terminal"):
                yield thing
                yield from within(thing)

    return ((room, thing) for room in world.rooms.values() if world[room].portals for thing in within(room))


def _is_known(name: str) -> bool:
    return _KNOWN_NAME.fullmatch(name) is not None


def _goal_names(first: State) -> list[str]:
    """Return the names that the goals ask for, and then those that they forbid, in lower case."""
    asks = [goal.asks for goal in first.progress.task.ordered]
    names = [value for each in asks for value in each.values() if isinstance(value, str)]
    return [name.lower() for name in (*names, *(name for each in asks for name in each.get("failureContainers", ())))]


def _tag_things(first: State) -> dict[int, str]:
    """Give a role and a number to each thing that the house does not always have. Those of goals have fixed ones."""
    world, wanted, groups = first.world, _goal_names(first), dict[tuple[str, str], list[int]]()
    for _, number in _things(world):
        thing, kind = world[number], world[number].kind
        if kind.slope:
            key = "plane", kind.slope.label if kind.slope.label.lower() in wanted else kind.slope.surface
            key = key if key[1].lower() in wanted else ("plane", title(thing))
        elif kind.species:
            key = "animal" if thing.is_a("Animal") else "plant", kind.species
        else:
            key = "box" if thing.is_a("AnswerBox") else "book" if thing.is_a("Book") else "thing", thing.name
        if kind.slope or not _is_known(key[1]):
            groups.setdefault(key, []).append(number)
    tags, counts, goal_counts = dict[int, str](), Counter[str](), Counter[str]()
    for role, name in sorted(groups, key=lambda key: [*wanted, key[1].lower()].index(key[1].lower())):
        if name.lower() in wanted and goal_counts[role] < len(_GOAL_NUMBERS):
            number = _GOAL_NUMBERS[goal_counts[role]]
            goal_counts[role] += 1
        else:
            number = counts[role] = counts[role] + 1
        tags |= dict.fromkeys(groups[role, name], f"{role} {number}")
    return tags


def _texts_of(world: World, number: int, tag: str | None, room: str) -> Iterator[tuple[str, str]]:
    """Yield the names and fixed texts of a thing, each with its label."""
    thing, kind = world[number], world[number].kind
    if thing.is_a("Picture"):
        yield describe(world, number, detailed=True), f"text {thing.name} in {room}"
    if thing.is_a("Document"):
        yield describe(world, number), f"line {tag or thing.name}"
        yield describe(world, number, detailed=True), f"text {tag or thing.name}"
        yield kind.reading, f"reading {tag or thing.name}"
    if not tag:
        return
    if kind.species:
        yield kind.species, tag
        yield from ((stage.title, f"{stage.name} {tag}") for stage in kind.stages if kind.species not in stage.title)
        return
    if kind.slope:
        yield title(thing), tag
        yield kind.slope.surface, f"surface {tag}"
    elif kind.material and thing.name in kind.material.names.values():
        yield thing.name, f"{thing.phase} {tag}"
        yield from ((name, f"{phase} {tag}") for phase, name in kind.material.names.items())
    else:
        yield thing.name, tag
    aliases = {name for name in own_names(world, number) if " containing " not in name} - {"inclined plane", "plane"}
    for place, name in enumerate(sorted(aliases, key=lambda name: (-len(name), name))[:4]):
        yield name, f"alias{'s' * place} {tag}"
