"""Actions off the walkthrough: valid ones, plausible ones and malformed ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

from wmgym.envs.common.agents import sample_action

if TYPE_CHECKING:
    from wmgym.envs.textworld.explorer import Walk

_WEIGHTS = {
    "look": 8,
    "inventory": 6,
    "go {exit}": 14,
    "go {direction}|{exit}": 2,
    "examine {any}|examine {any}|examine {held}|examine {openable}|look at {any}": 12,
    "take {loose}|take {stored}|take {stored}|pick up {loose}": 16,
    "drop {held}": 5,
    "put {held} on {supporter}": 6,
    "insert {held} into {open}|insert {held} into {open}|put {held} in {container}": 7,
    "open {closed}": 12,
    "close {ajar}": 4,
    "unlock {fitted}|unlock {fitted}|lock {fitted}": 8,
    "open {openable}|close {openable}|unlock {openable} with {held}|lock {openable} with {held}": 3,
    "eat {food}": 1,
    "cook {food} with {heat}": 4,
    "slice {food} with {knife}|dice {food} with {knife}|chop {food} with {knife}": 5,
    "prepare {meal}|examine {cookbook}|read {cookbook}|slice {any} with knife|cook {any} with {heat}": 3,
    "take {any}|drop {any}|eat {any}|open {any}|put {any} on {any}|insert {held} into {any}": 3,
    "take {absent}|examine {absent}|open {absent}|drop {absent}|put {held} on {absent}": 3,
    "use {any}|go to {room}|find {absent}|search {any}|wait|look around|go up|check inventory": 1.5,
}


def action(walk: Walk) -> str:
    """One action, on things that are at hand unless it means to err."""
    near = walk.at_hand()

    def of_kind(*kinds: str) -> list[str]:
        return [name for name in near if walk.things[name]["kind"] in kinds]

    held, containers = [name for name in near if walk.holds(name)], of_kind("container", "oven", "toaster")
    loose = [name for name in of_kind("object", "key", "food") if name not in held]
    openable = containers + of_kind("door")
    names = {
        "any": near,
        "held": held,
        "loose": loose,
        "stored": [f"{name} from {walk.places[name]}" for name in loose if walk.places[name] != walk.room],
        "supporter": of_kind("supporter", "stove"),
        "container": containers,
        "open": [name for name in containers if name in walk.open],
        "openable": openable,
        "closed": [name for name in openable if name not in walk.open],
        "ajar": [name for name in openable if name in walk.open],
        "fitted": [f"{name} with {key}" for name in openable if (key := walk.things[name].get("key")) in held],
        "food": [name for name in of_kind("food", "meal") if name in held],
        "heat": of_kind("stove", "oven", "toaster"),
        "knife": [name for name in held if name == "knife"],
        "cookbook": [name for name in near if name == "cookbook"],
        "meal": [name for name in walk.things if name == "meal"],
        "absent": [name for name in walk.things if name not in near],
        "exit": list(walk.exits[walk.room]),
        "direction": ["north", "south", "east", "west"],
        "room": list(walk.exits),
    }
    return sample_action(_WEIGHTS, names, walk.rng)
