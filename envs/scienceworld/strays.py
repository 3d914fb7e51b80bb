"""Actions off the gold path: valid ones, plausible ones and malformed ones."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from wmgym.envs.common.agents import sample_action
from wmgym.envs.scienceworld.house import NEIGHBOURS

if TYPE_CHECKING:
    from wmgym.envs.scienceworld.explorer import Walk

# A word in braces is filled with a name. Most are traits that the scenario gives things.
_WEIGHTS = {
    "look around": 15,
    "inventory": 6,
    "look at {any}|examine {any}|look at {touched}": 9,
    "look in {box}|look in {touched}|look in {closable}": 5,
    "pick up {movable}|pick up {movable}|take {movable}|get {movable}|pick up {any}": 13,
    "put down {held}|drop {held}": 3,
    "move {held} to {box}|put {held} in {box}|move {movable} to {box}|put {movable} in {box}|move {any} to {any}": 8,
    "open {closable}|open {closable}|open {closable}|close {closable}|open {touched}": 8,
    "activate {device}|activate {device}|deactivate {device}|turn on {device}|turn off {device}": 5,
    "open door to {door}|open door to {door}|close door to {door}|go to {door}|open {door} door": 3,
    "open door|go to {room}|teleport to {room}|look at door to {door}": 1.5,
    "use thermometer on {any}|use {held} on {any}": 2,
    "pour {box} into {box}|pour {held} in {box}|mix {box}|dunk {held} in {box}": 2.5,
    "wait1|wait1|wait1|wait1|wait": 2,
    "eat {edible}|eat {any}|read {any}|flush {any}|disconnect {any}": 2,
    "connect {movable} to {movable}|connect {conducts} terminal 1 to {conducts} terminal 2": 1.5,
    "focus on {goal}|focus on {goal}|focus on {any}": 1.5,
    "task": 0.5,
    "pick up {absent}|open {absent}|focus on {absent}|move {held} to {absent}|activate {absent}|look at {absent}": 5,
    "search for {any}|go north|{any}|look|check {any}|pick up|heat {any}|fill {box} with water|0|done": 2,
}


def action(walk: Walk) -> str:
    """One action, on things that the walk believes to be at hand unless it means to err."""
    rng, in_sight = walk.rng, walk.in_sight()
    names = {
        trait: [thing["name"] for thing in in_sight if thing.get(trait)]
        for trait in ("movable", "closable", "device", "edible", "conducts")
    }
    everything = [thing["name"] for thing in in_sight]
    names |= {
        "any": everything,
        "box": [
            name for name in everything if re.search("pot|cup|box|bowl|jar|jug|table|sink|stove|oven|fr|pit", name)
        ],
        "held": [thing["name"] for thing in walk.held()],
        "touched": [name for name in walk.touched[-4:] if name in everything],
        "goal": [name for name in walk.goal_names if name in everything],
        "absent": [thing["name"] for thing in walk.things if thing["name"] not in everything],
        "door": NEIGHBOURS[walk.room],
        "room": list(NEIGHBOURS),
    }
    return sample_action(_WEIGHTS, names, rng)
