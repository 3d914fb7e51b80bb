"""Agents that see the hidden state and make mistakes on purpose, to produce training and test data."""

from __future__ import annotations

import re
from collections.abc import Callable, Generator, Sequence
from random import Random

from wmgym.core.records import Json, Scenario, Transcript
from wmgym.envs.common.agents import ActionGenerator, sample_action, with_action_noise
from wmgym.envs.scienceworld.messages import menu
from wmgym.envs.scienceworld.tasks import NEIGHBOURS, route

_ARRIVED = re.compile(r"You (?:move|teleport) to the ([a-z ]+)\.")
_MOVED = re.compile(r"You move the (.+) to the (.+)\.")
_SWUNG = re.compile(r"The (.+) is now (open|closed)\.")


class Walk:
    """One episode, and a rough idea of where things are, which is enough to choose actions that mostly work."""

    def __init__(self, scenario: Scenario, rng: Random) -> None:
        self.rng, self.room = rng, scenario.state["start"]
        self.things = [dict(thing) for thing in scenario.state["things"] if thing["name"] not in ("agent", "inventory")]
        self.shut = {thing["name"] for thing in self.things if "opened" in thing and "(" not in thing["opened"][:14]}
        self.goal_names = [value for goal in scenario.state["goals"] for key, value in goal.items() if "Name" in key]
        self.teleports = "teleportAction" in scenario.state["simplifications"]
        self.doors_open = "openDoors" in scenario.state["simplifications"]
        self.opened: set[frozenset[str]] = set()
        self.touched: list[str] = []

    def held(self) -> list[Json]:
        """What is in the inventory."""
        return [thing for thing in self.things if thing.get("within") == "inventory"]

    def in_sight(self) -> list[Json]:
        """What is held, or is in this room and not shut away."""
        here = [thing for thing in self.things if thing["room"] == self.room]
        hidden = self.shut | {thing["name"] for thing in here if thing.get("within") in self.shut}
        return [thing for thing in here if thing.get("within") not in hidden]

    def do(self, action: str, *, choice: str | None = None) -> Generator[str, str, str]:
        """Play an action, answer its menu if it has one, and take note of what happened."""
        observation = yield action
        if options := menu(observation):
            observation = yield choice or self.rng.choice([*options] * 4 + ["look around"])
        if arrived := _ARRIVED.match(observation):
            carried = {"inventory", *(thing["name"] for thing in self.held())}
            for thing in self.things:
                if thing["room"] == self.room and thing.get("within") in carried:
                    thing["room"] = arrived[1]
            self.room = arrived[1] if arrived[1] in NEIGHBOURS else self.room
        elif moved := _MOVED.search(observation):
            for thing in [thing for thing in self.in_sight() if thing["name"] == moved[1]][:1]:
                thing["within"] = moved[2]
            self.touched += moved.groups()
        elif swung := _SWUNG.match(observation):
            (self.shut.discard if swung[2] == "open" else self.shut.add)(swung[1])
            self.touched.append(swung[1])
        return observation

    def go(self, destination: str) -> ActionGenerator:
        """Walk to a room, opening doors on the way."""
        if self.teleports and destination != self.room and self.rng.random() < 0.7:
            yield from self.do(f"teleport to {destination}")
        for room in route(self.room, destination):
            door = frozenset((self.room, room))
            if self.doors_open or door in self.opened or self.rng.random() < 0.12:
                yield from self.do(f"go {self.rng.choice(('to ', 'to ', 'to ', '', 'to the '))}{room}")
            if self.room != room:
                yield from self.do(f"open door to {room}")
                yield from self.do(f"go to {room}")
            self.opened.add(door)

    def stray(self) -> ActionGenerator:
        """Do something that the task does not call for."""
        if self.rng.random() < 0.11:
            yield from self.go(self.rng.choice(list(NEIGHBOURS) if self.teleports else NEIGHBOURS[self.room]))
            if self.rng.random() < 0.8:
                yield from self.do("look around")
        else:
            yield from self.do(_off_path_action(self))

    def follow(self, gold: Sequence[str], distraction: float) -> ActionGenerator:
        """Play the gold path, straying before each action with this chance, and coming back to its room."""
        room = self.room
        for action, after in zip(gold, [*gold[1:], ""], strict=True):
            while self.rng.random() < distraction:
                yield from self.stray()
            yield from self.go(room)
            if not action.isdigit():
                if (yield from self.do(action, choice=after if after.isdigit() else None)) == "The door is not open.":
                    yield from self.go(next((other for other in NEIGHBOURS if action.endswith(other)), room))
                self.opened.add(frozenset((room, self.room)))
                room = self.room

    def wander(self) -> ActionGenerator:
        """Stray for ever."""
        while True:
            yield from self.stray()


def styles(
    scenario: Callable[[str], Scenario], gold_path: Callable[[str], Sequence[str]]
) -> dict[str, Callable[[Transcript], ActionGenerator]]:
    """The ways to play, by name."""

    def start(transcript: Transcript) -> Walk:
        return Walk(scenario(transcript.task), Random(f"{transcript.task} {transcript.seed}"))

    def noisy(transcript: Transcript, distractions: Sequence[float] = (0.4,)) -> ActionGenerator:
        walk = start(transcript)
        yield from walk.follow(gold_path(transcript.task), walk.rng.choice(distractions))
        yield from walk.wander()

    def wanderer(transcript: Transcript) -> ActionGenerator:
        """It needs no gold path, which takes the engine as long to find as two episodes take to play."""
        walk = start(transcript)
        wanted = [thing["room"] for thing in walk.things if thing["name"] in walk.goal_names or thing.get("alive")]
        while True:
            yield from walk.go(walk.rng.choice([*wanted[:12], *NEIGHBOURS]))
            yield from walk.do("look around")
            for _ in range(walk.rng.randint(0, 9)):
                yield from walk.stray()

    return {
        "explorer": lambda transcript: noisy(transcript, (0.1, 0.25, 0.4, 0.55)),
        "wanderer": wanderer,
        "babbler": lambda transcript: with_action_noise(noisy(transcript), Random(transcript.seed)),
        "noisy": noisy,
    }


# Off-path actions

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


def _off_path_action(walk: Walk) -> str:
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
