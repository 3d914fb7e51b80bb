"""Agents that see the hidden state and make mistakes on purpose, to produce training and test data."""

import re
from collections.abc import Callable, Generator, Sequence
from random import Random

from wmgym.core.records import Json, Scenario, Transcript
from wmgym.envs.common.agents import (
    ActionGenerator,
    GeneratorAgent,
    play_actions,
    sample_action,
    with_action_noise,
)
from wmgym.envs.scienceworld.messages import parse_menu
from wmgym.envs.scienceworld.tasks import NEIGHBOURS, find_route
from wmgym.envs.scienceworld.tinkerer import tinker

_CONTAINER = re.compile("pot|cup|box|bowl|jar|jug|table|sink|stove|oven|fr|pit")
_ARRIVED = re.compile(r"You (?:move|teleport) to the ([a-z ]+)\.")
_MOVED = re.compile(r"You move the (.+) to the (.+)\.")
_OPENED_OR_CLOSED = re.compile(r"The (.+) is now (open|closed)\.")


class Player:
    """Plays one episode. It tracks roughly where things are, which is enough to choose actions that mostly work."""

    def __init__(self, scenario: Scenario, rng: Random) -> None:
        self.rng = rng
        self.room = scenario.state["start"]
        self.things = [dict(thing) for thing in scenario.state["things"] if thing["name"] not in ("agent", "inventory")]
        self.closed = {thing["name"] for thing in self.things if "opened" in thing and "(" not in thing["opened"][:14]}
        self.goal_names = [value for goal in scenario.state["goals"] for key, value in goal.items() if "Name" in key]
        self.teleports = "teleportAction" in scenario.state["simplifications"]
        self.all_doors_open = "openDoors" in scenario.state["simplifications"]
        self.open_doors: set[frozenset[str]] = set()
        self.touched: list[str] = []

    def held(self) -> list[Json]:
        """Return the things in the inventory."""
        return [thing for thing in self.things if thing.get("within") == "inventory"]

    def in_sight(self) -> list[Json]:
        """Return the things that are held, or are in this room and not in a closed container."""
        here = [thing for thing in self.things if thing["room"] == self.room]
        hidden = self.closed | {thing["name"] for thing in here if thing.get("within") in self.closed}
        return [thing for thing in here if thing.get("within") not in hidden]

    def do(self, action: str, *, choice: str | None = None) -> Generator[str, str, str]:
        """Play an action, answer its menu if it has one, and update the state from the reply."""
        observation = yield action
        if options := parse_menu(observation):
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
        elif change := _OPENED_OR_CLOSED.match(observation):
            self.closed = self.closed - {change[1]} if change[2] == "open" else self.closed | {change[1]}
            self.touched.append(change[1])
        return observation

    def go(self, destination: str) -> ActionGenerator:
        """Walk to a room, opening doors on the way."""
        if self.teleports and destination != self.room and self.rng.random() < 0.7:
            yield from self.do(f"teleport to {destination}")
        for room in find_route(self.room, destination):
            door = frozenset((self.room, room))
            if self.all_doors_open or door in self.open_doors or self.rng.random() < 0.12:
                yield from self.do(f"go {self.rng.choice(('to ', 'to ', 'to ', '', 'to the '))}{room}")
            if self.room != room:
                yield from self.do(f"open door to {room}")
                yield from self.do(f"go to {room}")
            self.open_doors.add(door)

    def go_off_path(self) -> ActionGenerator:
        """Do something that the task does not need."""
        if self.rng.random() < 0.11:
            yield from self.go(self.rng.choice(list(NEIGHBOURS) if self.teleports else NEIGHBOURS[self.room]))
            if self.rng.random() < 0.8:
                yield from self.do("look around")
        else:
            yield from self.do(_off_path_action(self))

    def follow(self, gold_path: Sequence[str], off_path_chance: float) -> ActionGenerator:
        """Play the gold path, and then off-path actions for ever.

        Before each gold action, go off the path with this chance, and then return to the right room.
        """
        room = self.room
        for action, next_action in zip(gold_path, [*gold_path[1:], ""], strict=True):
            while self.rng.random() < off_path_chance:
                yield from self.go_off_path()
            yield from self.go(room)
            if not action.isdigit():
                reply = yield from self.do(action, choice=next_action if next_action.isdigit() else None)
                if reply == "The door is not open.":
                    yield from self.go(next((other for other in NEIGHBOURS if action.endswith(other)), room))
                self.open_doors.add(frozenset((room, self.room)))
                room = self.room
        while True:
            yield from self.go_off_path()


def make_agents(
    scenario: Callable[[str], Scenario], gold_path: Callable[[str], Sequence[str]]
) -> dict[str, GeneratorAgent]:
    """Return the agents by name, including an expert that only plays the gold path."""

    def start(transcript: Transcript) -> Player:
        return Player(scenario(transcript.task), Random(f"{transcript.task} {transcript.seed}"))

    def noisy(transcript: Transcript, off_path_chances: Sequence[float] = (0.4,)) -> ActionGenerator:
        player = start(transcript)
        return player.follow(gold_path(transcript.task), player.rng.choice(off_path_chances))

    def wanderer(transcript: Transcript) -> ActionGenerator:
        """Play without the gold path, because finding it takes the engine as long as playing two episodes."""
        player = start(transcript)
        rooms = [thing["room"] for thing in player.things if thing["name"] in player.goal_names or thing.get("alive")]
        while True:
            yield from player.go(player.rng.choice([*rooms[:12], *NEIGHBOURS]))
            yield from player.do("look around")
            for _ in range(player.rng.randint(0, 9)):
                yield from player.go_off_path()

    strategies: dict[str, Callable[[Transcript], ActionGenerator]] = {
        "expert": lambda transcript: play_actions(gold_path(transcript.task)),
        "explorer": lambda transcript: noisy(transcript, (0.1, 0.25, 0.4, 0.55)),
        "wanderer": wanderer,
        "tinkerer": lambda transcript: tinker(scenario(transcript.task), transcript),
        "babbler": lambda transcript: with_action_noise(noisy(transcript), Random(transcript.seed)),
        "noisy": noisy,
    }
    return {
        name: GeneratorAgent(name, play, idle="look around", reads_observations=False)
        for name, play in strategies.items()
    }


# Off-path actions

# Each slot in braces is filled with a name. Most slots are traits that things have in the hidden state.
_ACTION_WEIGHTS = {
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


def _off_path_action(player: Player) -> str:
    """Draw a valid, plausible or malformed action, mostly on things that the player believes are in sight."""
    rng, in_sight = player.rng, player.in_sight()
    names = {
        trait: [thing["name"] for thing in in_sight if thing.get(trait)]
        for trait in ("movable", "closable", "device", "edible", "conducts")
    }
    visible = [thing["name"] for thing in in_sight]
    names |= {
        "any": visible,
        "box": [name for name in visible if _CONTAINER.search(name)],
        "held": [thing["name"] for thing in player.held()],
        "touched": [name for name in player.touched[-4:] if name in visible],
        "goal": [name for name in player.goal_names if name in visible],
        "absent": [thing["name"] for thing in player.things if thing["name"] not in visible],
        "door": NEIGHBOURS[player.room],
        "room": list(NEIGHBOURS),
    }
    return sample_action(_ACTION_WEIGHTS, names, rng)
