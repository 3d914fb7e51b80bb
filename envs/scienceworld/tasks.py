"""What is known without the engine: the tasks, their splits, and the floor plan that all tasks share."""

from __future__ import annotations

import re
import tomllib
from functools import cache
from pathlib import Path
from random import Random

from wmgym.core.errors import ConfigError, short_repr

_TYPES = tomllib.loads(Path(__file__).with_name("tasks.toml").read_text(encoding="utf-8"))
TASK_TYPES = tuple(_TYPES)
_BUNDLED_PER_TYPE = 4
_TRAINING_ROUNDS = {"training": 20, "training_wide": 100}


def parse_task(task: str) -> tuple[str, int]:
    """The type and variation that a task id names."""
    match = re.fullmatch(r"([a-z0-9-]+)/(0|[1-9][0-9]{0,8})", task)
    if not match or match[1] not in _TYPES:
        raise ConfigError(
            f"unknown ScienceWorld task {short_repr(task)}; an id is a task type and a number, as in boil/8"
        )
    if int(match[2]) >= (count := _TYPES[match[1]]["variations"]):
        raise ConfigError(f"ScienceWorld has no task {task}; the variations of {match[1]} are 0 to {count - 1}")
    return match[1], int(match[2])


def variations(name: str, split: str) -> range:
    """The official split of a task type: two quarters, one quarter and the rest."""
    count = _TYPES[name]["variations"]
    quarter = count // 4
    return {"train": range(2 * quarter), "dev": range(2 * quarter, 3 * quarter), "test": range(3 * quarter, count)}[
        split
    ]


@cache
def task_ids(split: str) -> tuple[str, ...]:
    """The ids of a split. Those that are not official go round the task types, so that each has the same weight."""
    if split == "bundled":
        return _rounds({name: _shuffled(name, "test") for name in _TYPES}, _BUNDLED_PER_TYPE)
    if split in _TRAINING_ROUNDS:
        chosen = {}
        for name, facts in _TYPES.items():
            free = [number for number in _shuffled(name, "train") if number not in facts.get("reserved", ())]
            chosen[name] = free[: facts.get("gold")] if split == "training" else free
        return _rounds(chosen, _TRAINING_ROUNDS[split])
    return tuple(f"{name}/{number}" for name in _TYPES for number in variations(name, split))


def _shuffled(name: str, split: str) -> list[int]:
    # Only `random()` is promised to stay the same from one Python to the next.
    return sorted(variations(name, split), key=lambda number: Random(f"{name}/{number}").random())


def _rounds(numbers: dict[str, list[int]], rounds: int) -> tuple[str, ...]:
    return tuple(f"{name}/{own[turn % len(own)]}" for turn in range(rounds) for name, own in numbers.items())


# The floor plan

_DOORS = (
    *(("hallway", room) for room in ("art studio", "bedroom", "greenhouse", "kitchen", "living room", "workshop")),
    *(("outside", room) for room in ("foundry", "greenhouse", "kitchen")),
    ("kitchen", "bathroom"),
)
NEIGHBOURS = {
    room: [other for door in _DOORS if room in door for other in door if other != room]
    for door in _DOORS
    for room in door
}


def route(start: str, end: str) -> list[str]:
    """The rooms to pass through, after `start` and up to `end`."""
    routes: dict[str, list[str]] = {start: []}
    while end not in routes:
        routes = {other: [*way, other] for room, way in routes.items() for other in NEIGHBOURS[room]} | routes
    return routes[end]
