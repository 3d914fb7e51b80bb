"""The scenario of a task, worked out without the engine. It equals what `ScienceWorldEngine.start_of` reads."""

import re
from collections.abc import Iterator
from functools import lru_cache

from wmgym.core.records import Json, Scenario
from wmgym.envs.scienceworld.rules.descriptions import describe
from wmgym.envs.scienceworld.rules.game import RULES, first_state
from wmgym.envs.scienceworld.rules.names import title
from wmgym.envs.scienceworld.rules.variations import Goal
from wmgym.envs.scienceworld.rules.world import World
from wmgym.envs.scienceworld.scenario import IGNORED_NAMES, ROOM_TEMPERATURE, describe_room, present_facts
from wmgym.envs.scienceworld.tasks import parse_task


@lru_cache(maxsize=1024)
def build_scenario(task: str, simplifications: frozenset[str]) -> Scenario:
    """Return the start of a task under a set of simplifications, in which `easy` is already spelled out."""
    state = first_state(task, simplifications)
    world, goal = state.world, state.progress.task.description
    rooms = [room for room in world.rooms.values() if world[room].portals]
    hidden = {
        "simplifications": sorted(simplifications),
        "start": state.room,
        "rooms": [describe_room(world[room].name, describe(world, room)) for room in rooms],
        "things": [facts for room in rooms for facts in _list_things(world, room, world[room].name)],
        "goals": [_describe_goal(goal) for goal in state.progress.task.ordered],
    }
    observation = f"{goal}\n\n{RULES.step(state, 'look around')[1]}"
    return Scenario(task=task, task_type=parse_task(task)[0], observation=observation, goal=goal, state=hidden)


def _list_things(world: World, container: int, room: str) -> Iterator[Json]:
    for number in world[container].contents:
        thing = world[number]
        if thing.name in IGNORED_NAMES:
            continue
        kind, material = thing.kind, thing.kind.material
        temperature = round(world.temperatures[number]) if material else ROOM_TEMPERATURE
        yield present_facts(
            name=title(thing),
            room=room,
            within=world[container].name != room and world[container].name,
            movable=kind.movable,
            holds=kind.has_inside,
            closable=kind.closable,
            opened=kind.closable and not thing.is_open and _describe_opened(world, number),
            device=kind.switchable,
            broken=thing.broken,
            alive=bool(kind.species),
            edible=thing.edible,
            conducts=material and material.conducts,
            phase=material and thing.phase != "solid" and thing.phase,
            melts=material and not kind.has_inside and material.melts,
            temperature=temperature != ROOM_TEMPERATURE and temperature,
            text=thing.name == "recipe" and kind.reading,
            slope=kind.slope and {"angle": kind.slope.angle, "friction": kind.slope.friction},
        )
        yield from _list_things(world, number, room)


def _describe_opened(world: World, container: int) -> str:
    opened = world.copy()
    opened.change(container, is_open=True)
    return re.sub(" +", " ", describe(opened, container))


def _describe_goal(goal: Goal) -> Json:
    return {"kind": goal.kind} | {key: value for key, value in goal.asks.items() if type(value) in (str, float)}
