"""Agents that see the hidden state and make mistakes on purpose, to produce training and test data."""

import re
from collections.abc import Callable, Sequence
from random import Random

from wmgym.core.records import Scenario, Transcript
from wmgym.envs.common.agents import ActionGenerator, GeneratorAgent, play_actions, sample_action, with_action_noise

_HEADING = re.compile(r"^-= (.+) =-$", re.MULTILINE)
_TAKEN = re.compile(r"You (?:take|pick up) the (.+?) from ")
_PUT = re.compile(r"You (?:put|drop) the (.+?) (?:on|into) the (.+?)\.")
_OPENED_OR_CLOSED = re.compile(r"You (open|close) (?:the )?(.+?)[.,]")
_EATEN = re.compile(r"You eat the (.+?)\.")


class Player:
    """Plays one episode, and tracks where things are from the game's replies."""

    def __init__(self, scenario: Scenario, rng: Random) -> None:
        state = scenario.state
        self.rng = rng
        self.room = state["start"]
        self.exits = {room["name"]: room["exits"] for room in state["rooms"]}
        self.things = {thing["name"]: thing for thing in state["things"]}
        self.places = {name: thing.get("place") for name, thing in self.things.items()}
        self.open = {name for name, thing in self.things.items() if "open" in thing.get("facts", ())}

    def holds(self, name: str) -> bool:
        """Return whether a thing is in the inventory."""
        return self.places[name] == "inventory"

    def within_reach(self) -> list[str]:
        """Return the things that are held, or are in this room and not in a closed container."""
        fixtures = [name for name, place in self.places.items() if place == self.room]
        surfaces = [name for name in fixtures if self.things[name]["kind"] in ("supporter", "stove")]
        holders = ["inventory", *surfaces, *(name for name in fixtures if name in self.open)]
        doors = [doorway["door"] for doorway in self.exits[self.room].values() if doorway["door"]]
        return fixtures + doors + [name for name, place in self.places.items() if place in holders]

    def do(self, action: str) -> ActionGenerator:
        """Play an action and update the state from the reply."""
        observation = yield action
        if heading := _HEADING.search(observation):
            self.room = next((room for room in self.exits if room.lower() == heading[1].lower()), self.room)
        elif change := _OPENED_OR_CLOSED.search(observation):
            self.open = self.open | {change[2]} if change[1] == "open" else self.open - {change[2]}
        elif observation.startswith("Adding the meal"):
            self._set_place("meal", "inventory")
        elif taken := _TAKEN.search(observation):
            self._set_place(taken[1], "inventory")
        elif put := _PUT.search(observation):
            self._set_place(put[1], self.room if put[2] == "ground" else put[2])
        elif eaten := _EATEN.search(observation):
            self._set_place(eaten[1], None)

    def go(self, destination: str) -> ActionGenerator:
        """Walk to a room and open the doors on the way. Stop at a door that cannot be opened."""
        routes: dict[str, list[tuple[str, str]]] = {self.room: []}
        for _ in self.exits:
            further: dict[str, list[tuple[str, str]]] = {}
            for room, route in routes.items():
                further |= {way["room"]: [*route, (room, direction)] for direction, way in self.exits[room].items()}
            routes = further | routes
        for room, direction in routes.get(destination, ()):
            door = self.exits[room][direction]["door"]
            if self.room == room and door and door not in self.open:
                yield from self._open(door)
            if self.room == room:
                yield from self.do(f"go {direction}")

    def follow(self, walkthrough: Sequence[str], off_path_chance: float) -> ActionGenerator:
        """Play the walkthrough. Before each action, go off the path with this chance and repair what that broke."""
        room = self.room
        for action in walkthrough:
            while self.rng.random() < off_path_chance:
                yield from self.do(_off_path_action(self))
            verb, _, rest = action.partition(" ")
            named = [name for name in re.split(" (?:from|with|on|into) ", rest) if name in self.things]
            if verb == "go" and rest in self.exits[room]:
                room = self.exits[room][rest]["room"]
                yield from self.go(room)
                continue
            for name in named:
                if self.things[name]["kind"] in ("object", "key", "food") and verb != "examine":
                    yield from self._fetch(name)
            yield from self.go(room)
            if verb == "insert" and named and named[-1] not in self.open:
                yield from self._open(named[-1])
            if verb != "take" or not named:
                yield from self.do(action)
        while True:
            yield from self.do(_off_path_action(self))

    def _fetch(self, name: str) -> ActionGenerator:
        place = self.places[name]
        if place and not self.holds(name):
            yield from self.go(self.places.get(place) or place)
            if name not in self.within_reach() and place in self.things:
                yield from self._open(place)
            yield from self.do(f"take {name} from {place}" if place in self.things else f"take {name}")

    def _open(self, name: str) -> ActionGenerator:
        yield from self.do(f"open {name}")
        if name not in self.open and (key := self.things[name].get("key")) and self.holds(key):
            yield from self.do(f"unlock {name} with {key}")
            yield from self.do(f"open {name}")

    def _set_place(self, name: str, place: str | None) -> None:
        if name in self.places:
            self.places[name] = place


def make_agents(
    scenario: Callable[[str], Scenario], gold_path: Callable[[str], Sequence[str]]
) -> dict[str, GeneratorAgent]:
    """Return the agents by name, including an expert that only plays the walkthrough."""

    def noisy(transcript: Transcript, off_path_chances: Sequence[float] = (0.6,)) -> ActionGenerator:
        player = Player(scenario(transcript.task), Random(f"{transcript.task} {transcript.seed}"))
        return player.follow(gold_path(transcript.task), player.rng.choice(off_path_chances))

    strategies: dict[str, Callable[[Transcript], ActionGenerator]] = {
        "expert": lambda transcript: play_actions(gold_path(transcript.task)),
        "explorer": lambda transcript: noisy(transcript, (0.4, 0.65, 0.8, 0.85, 0.9)),
        "babbler": lambda transcript: with_action_noise(noisy(transcript), Random(transcript.seed)),
        "noisy": noisy,
    }
    return {
        name: GeneratorAgent(name, play, idle="look", reads_observations=False) for name, play in strategies.items()
    }


# Off-path actions

_ACTION_WEIGHTS = {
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


def _off_path_action(player: Player) -> str:
    """Draw a valid, plausible or malformed action, mostly on things within reach."""
    reachable = player.within_reach()

    def of_kind(*kinds: str) -> list[str]:
        return [name for name in reachable if player.things[name]["kind"] in kinds]

    held, containers = [name for name in reachable if player.holds(name)], of_kind("container", "oven", "toaster")
    loose = [name for name in of_kind("object", "key", "food") if name not in held]
    openable = containers + of_kind("door")
    names = {
        "any": reachable,
        "held": held,
        "loose": loose,
        "stored": [f"{name} from {player.places[name]}" for name in loose if player.places[name] != player.room],
        "supporter": of_kind("supporter", "stove"),
        "container": containers,
        "open": [name for name in containers if name in player.open],
        "openable": openable,
        "closed": [name for name in openable if name not in player.open],
        "ajar": [name for name in openable if name in player.open],
        "fitted": [f"{name} with {key}" for name in openable if (key := player.things[name].get("key")) in held],
        "food": [name for name in of_kind("food", "meal") if name in held],
        "heat": of_kind("stove", "oven", "toaster"),
        "knife": [name for name in held if name == "knife"],
        "cookbook": [name for name in reachable if name == "cookbook"],
        "meal": [name for name in player.things if name == "meal"],
        "absent": [name for name in player.things if name not in reachable],
        "exit": list(player.exits[player.room]),
        "direction": ["north", "south", "east", "west"],
        "room": list(player.exits),
    }
    return sample_action(_ACTION_WEIGHTS, names, player.rng)
