"""What is known without the engine: the tasks, their splits, and the floor plan that all tasks share."""

import re
import tomllib
from functools import cache
from pathlib import Path
from random import Random

from wmgym.core.errors import ConfigError, short_repr

_TYPE_INFO = tomllib.loads(Path(__file__).with_name("tasks.toml").read_text(encoding="utf-8"))
TASK_TYPES = tuple(_TYPE_INFO)
_BUNDLED_PER_TYPE = 4
_TRAINING_ROUNDS = {"training": 20, "training_wide": 100}


def parse_task(task: str) -> tuple[str, int]:
    """Return the task type and the variation number of a task id."""
    match = re.fullmatch(r"([a-z0-9-]+)/(0|[1-9][0-9]{0,8})", task)
    if not match or match[1] not in _TYPE_INFO:
        raise ConfigError(f"unknown ScienceWorld task {short_repr(task)}; an id must look like boil/8")
    count = _TYPE_INFO[match[1]]["variations"]
    if int(match[2]) >= count:
        raise ConfigError(f"ScienceWorld has no task {task}; the variations of {match[1]} are 0 to {count - 1}")
    return match[1], int(match[2])


def needs_circuit(task: str) -> bool:
    """Return whether a task cannot be done without `connect`."""
    return task.startswith(("power-component", "test-conductivity"))


def spell_out(simplifications: str, task: str) -> frozenset[str]:
    """Return the names in a comma-separated string, with the preset `easy` replaced by what it means for the task."""
    names = set(simplifications.split(",")) - {""}
    if "easy" in names:
        names |= {"teleportAction", "openDoors", "selfWateringFlowerPots"}
        names |= set() if needs_circuit(task) else {"noElectricalAction"}
    return frozenset(names - {"easy"})


def variations(name: str, split: str) -> range:
    """Return the official split of a task type: the first half is train, the next quarter dev, and the rest test."""
    count = _TYPE_INFO[name]["variations"]
    quarter = count // 4
    splits = {"train": range(2 * quarter), "dev": range(2 * quarter, 3 * quarter), "test": range(3 * quarter, count)}
    return splits[split]


@cache
def task_ids(split: str) -> tuple[str, ...]:
    """Return the ids of a split. Unofficial splits cycle through the task types, so that all have the same weight."""
    if split == "bundled":
        return _interleave({name: _shuffle_variations(name, "test") for name in _TYPE_INFO}, _BUNDLED_PER_TYPE)
    if split in _TRAINING_ROUNDS:
        chosen = {}
        for name, info in _TYPE_INFO.items():
            reserved = info.get("reserved", ())
            unreserved = [number for number in _shuffle_variations(name, "train") if number not in reserved]
            chosen[name] = unreserved[: info.get("gold")] if split == "training" else unreserved
        return _interleave(chosen, _TRAINING_ROUNDS[split])
    return tuple(f"{name}/{number}" for name in _TYPE_INFO for number in variations(name, split))


def _shuffle_variations(name: str, split: str) -> list[int]:
    # `shuffle` may change between Python versions. Only `random()` is guaranteed to stay the same.
    return sorted(variations(name, split), key=lambda number: Random(f"{name}/{number}").random())


def _interleave(by_type: dict[str, list[int]], rounds: int) -> tuple[str, ...]:
    return tuple(f"{name}/{numbers[i % len(numbers)]}" for i in range(rounds) for name, numbers in by_type.items())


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


def find_route(start: str, end: str) -> list[str]:
    """Return the rooms to pass through, excluding `start` and including `end`."""
    routes: dict[str, list[str]] = {start: []}
    while end not in routes:
        routes = {other: [*way, other] for room, way in routes.items() for other in NEIGHBOURS[room]} | routes
    return routes[end]
