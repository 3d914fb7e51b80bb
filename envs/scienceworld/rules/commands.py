"""Between text and actions: the parser, its menus, and the lists of actions and things that the engine offers."""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

from wmgym.envs.scienceworld.rules.actions import ACTIONS, Action
from wmgym.envs.scienceworld.rules.jvm import hash_rank, set_order
from wmgym.envs.scienceworld.rules.names import in_sight, own_names, pick_names, reachable, title, with_exits
from wmgym.envs.scienceworld.rules.world import UNIVERSE, World

_ARTICLES = frozenset(("a", "an", "the"))
_TERMINAL_WORDS = ("terminal", "anode", "cathode")
_RESET = "reset task"
"""The engine lists this action, but the target screens it out."""
_LISTED_VERBS = {"go": "go to", "teleport": "teleport to"}
_LISTED_PREPOSITIONS = {"pour": "into", "dunk": "into"}
_BY_NAME = {action.name: action for action in ACTIONS}

Candidates = list[tuple[int, tuple[str, ...]]]
"""Things, each with the names by which a command can call it."""


class Command(NamedTuple):
    """One way to read what the agent typed: the name of an action, and the things that it names."""

    name: str
    things: tuple[int, ...] = ()

    @property
    def action(self) -> Action:
        """The action."""
        return _BY_NAME[self.name]


@cache
def _available_actions(simplifications: frozenset[str]) -> tuple[Action, ...]:
    missing = set() if "teleportAction" in simplifications else {"teleport"}
    missing |= {"connect", "disconnect"} if "noElectricalAction" in simplifications else set()
    return tuple(action for action in ACTIONS if action.name not in missing)


# Parsing. As in the engine, words need no space between them: "opendoor" is "open door".


def parse(world: World, text: str) -> list[Command]:
    """Return every reading of a command, in the order of the engine's menu."""
    text = _normalise(text.lower())
    readings = [
        Command(action.name, things)
        for action in _available_actions(world.simplifications)
        if text.startswith(action.verbs)
        for rest in _after(text, action.verbs)
        for things in _fill_slots(world, action, rest)
    ]
    return list(dict.fromkeys(readings))


@lru_cache(maxsize=2**14)
def _normalise(text: str) -> str:
    return " ".join(word for word in text.split() if word not in _ARTICLES)


def _after(text: str, beginnings: tuple[str, ...]) -> list[str]:
    """Return what is left of the text after each of the beginnings that it has."""
    return [text[len(beginning) :].strip() for beginning in beginnings if text.startswith(beginning)]


def _fill_slots(world: World, action: Action, text: str) -> Iterator[tuple[int, ...]]:
    if not action.slots:
        yield from () if text else [()]
        return
    if action.name == "teleport":
        yield from _find_destinations(world, text)
        return
    with_terminals = any(word in text for word in _TERMINAL_WORDS)
    candidates = world.memo(world.room, _all_candidates if with_terminals else _plain_candidates)
    for first, rests in _match_names(world, candidates, text):
        if action.slots == 1:
            yield from [(first,)] if "" in rests else ()
            continue
        for tail in (tail for rest in rests for tail in _after(rest, action.prepositions)):
            yield from ((first, second) for second, ends in _match_names(world, candidates, tail) if "" in ends)


def _find_destinations(world: World, text: str) -> list[tuple[int, ...]]:
    """Teleporting understands the name of anything in the house. A room's name is unique, which saves the search."""
    if text in world.rooms:
        return [(world.rooms[text],)]
    if text.removeprefix("to ") in world.rooms:
        return []
    candidates = _with_names(world, set_order([UNIVERSE, *world.memo(UNIVERSE, reachable)]))
    return [(thing,) for thing, rests in _match_names(world, candidates, text) if "" in rests]


def _match_names(world: World, candidates: Candidates, text: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each thing that the text starts with, and what is left of the text after each name that fits."""
    for thing, names in [candidate for candidate in candidates if text.startswith(candidate[1])]:
        fitting = [name for name in names if text.startswith(name)]
        if (parent := world[thing].parent) is not None:
            starts = [text[: len(name) + 4] for name in fitting if text.startswith((" in ", " on "), len(name))]
            places = world.memo(parent, _spoken_names) if starts else ()
            fitting += [start + place for start in starts for place in places if text.startswith(place, len(start))]
        yield thing, [text[len(name) :].strip() for name in sorted(fitting, key=hash_rank)]


def _spoken_names(world: World, thing: int) -> tuple[str, ...]:
    return tuple({_normalise(name) for name in own_names(world, thing)})


def _with_names(world: World, things: list[int]) -> Candidates:
    """The names of terminals, doors and drains depend on other things, so they are not kept with the thing itself."""
    return [
        (thing, world.memo(thing, _spoken_names) if world[thing].owner == UNIVERSE else _spoken_names(world, thing))
        for thing in things
    ]


def _within_reach(world: World, room: int) -> list[int]:
    around = set_order([*with_exits(world, room), *world.memo(room, reachable)])
    carried = set_order([world.agent, *world.memo(world.agent, reachable)])
    return set_order(around + carried)


def _all_candidates(world: World, room: int) -> Candidates:
    return _with_names(world, _within_reach(world, room))


def _plain_candidates(world: World, room: int) -> Candidates:
    things = world.things
    return _with_names(
        world, [thing for thing in _within_reach(world, room) if "Terminal" not in things[thing].kind.classes]
    )


# What the engine offers


def format_menu(world: World, commands: list[Command]) -> str:
    """Return the question that the engine asks about an ambiguous command."""
    lines = ["Ambiguous request: Please enter the number for the action you intended (or blank to cancel):\n"]
    for number, command in enumerate(commands):
        things = [_locate(world, thing) for thing in command.things]
        lines.append(f"{number}:\t{_phrase(command.name, things, *command.action.prepositions[:1])}\n")
    return "".join(lines)


def _locate(world: World, thing: int) -> str:
    containers = list(world.containers(thing))
    if world.room in containers:
        del containers[containers.index(world.room) + 1 :]
    places = ", ".join(f"in {world[container].name}" for container in containers)
    return f"{title(world[thing])} ({places})" if places else title(world[thing])


def _phrase(verb: str, things: list[str], preposition: str = "") -> str:
    return f"{verb} {f' {preposition} '.join(things)}".rstrip()


def list_templates(world: World) -> str:
    """Return the reply to `help`."""
    actions = _available_actions(world.simplifications)
    templates = [_phrase(action.name, ["OBJ"] * action.slots, *action.prepositions[:1]) for action in actions]
    return "\n\t".join(["Possible actions: ", *sorted([*templates, _RESET])])


def list_things(world: World) -> str:
    """Return the reply to `objects`. Like the engine, this uses up random numbers."""
    things = set_order([*with_exits(world, world.room), *in_sight(world, world.room)])
    names, world.seed = pick_names(world, things, world.seed)
    return "\n\t".join(["Possible object references: ", *sorted(names)])


def list_commands(world: World) -> list[str]:
    """Return the commands that the engine calls valid. Some name things in closed containers, and cannot be parsed."""
    things = _all_within(world, world.room)
    names = dict(zip(things, pick_names(world, things, world.seed)[0], strict=True))
    rooms = {room: name for name, room in world.rooms.items()}
    commands = {_RESET}
    for action in _available_actions(world.simplifications):
        verb = _LISTED_VERBS.get(action.name, action.name)
        preposition = _LISTED_PREPOSITIONS.get(action.name) or "".join(action.prepositions[:1])
        known = rooms if action.name == "teleport" else names
        for chosen in product(known, repeat=action.slots):
            if action.refuse(world, *chosen) is None and not _is_pointless(world, action.name, chosen):
                # The engine lists the two things of `dunk` the wrong way round.
                listed = chosen[::-1] if action.name == "dunk" else chosen
                commands.add(_phrase(verb, [known[thing] for thing in listed], preposition))
    return sorted(commands)


def _all_within(world: World, thing: int) -> list[int]:
    inner = [found for content in world.shown(thing) for found in _all_within(world, content)]
    return set_order([*with_exits(world, thing), *inner])


def _is_pointless(world: World, name: str, things: tuple[int, ...]) -> bool:
    """The engine allows picking up what is carried and putting down what is not, but it does not list them."""
    return name in ("pick up", "put down") and (world[things[0]].parent == world.inventory) == (name == "pick up")
