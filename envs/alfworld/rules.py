"""The hand-written world model: the ALFWorld engine reimplemented in plain Python, with all its quirks."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from wmgym.core.records import Outcome, Scenario
from wmgym.core.rules import Check, Rules
from wmgym.envs.alfworld import messages
from wmgym.envs.alfworld.game import TREATMENTS, Goal

Pairs = frozenset[tuple[str, str]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Room:
    """The parts of a game that no action changes. `kinds` and `spots` are in the engine's listing order.

    Attributes:
        kinds: The kind of each object and receptacle: "mug" for "mug 2".
        rank: The position of each name in the engine's order.
        spots: The location of each receptacle.
        receptacles_at: The receptacles at each location.
        doors: The receptacles that have a door.
        traits: The objects that have each trait, such as "pickupable" or "heatable".
        accepts: The kinds of object that each kind of receptacle accepts.
        objects_in: The objects inside other objects, such as bowls and boxes.
    """

    goal: Goal
    dialect: str
    kinds: Mapping[str, str]
    rank: Mapping[str, int]
    spots: Mapping[str, str]
    receptacles_at: Mapping[str, list[str]]
    doors: frozenset[str]
    traits: Mapping[str, frozenset[str]]
    accepts: Mapping[str, list[str]]
    objects_in: Mapping[str, list[str]]

    def of_kind(self, kind: str) -> list[str]:
        """Return the objects or receptacles of a kind, such as "mug"."""
        return [name for name, name_kind in self.kinds.items() if name_kind == kind]

    def fits(self, thing: str, receptacle: str) -> bool:
        """Return whether the receptacle accepts the object."""
        return self.kinds[thing] in self.accepts.get(self.kinds[receptacle], ())

    def put_command(self, thing: str, receptacle: str) -> str:
        """Return the command that puts an object down, in this game's dialect."""
        return f"put {thing} in/on {receptacle}" if self.dialect == "put" else f"move {thing} to {receptacle}"


@dataclass(frozen=True, kw_only=True)
class State:
    """The true state of a game at one step. The checks of `StateCheckReward` receive it.

    Attributes:
        spot: The agent's location.
        holding: The object that the agent carries.
        closed: The receptacles whose door is closed.
        inside: Pairs of object and receptacle. A few objects start in two receptacles at once.
        lying: Pairs of object and location. The engine tracks these separately from `inside`.
        taken: Pairs of object and a receptacle that it was taken from and not put back in.
        marks: Pairs of object and "isclean", "ishot", "iscool", "issliced" or "istoggled".
    """

    room: Room
    spot: str
    holding: str | None = None
    closed: frozenset[str]
    inside: Pairs
    lying: Pairs
    taken: Pairs = frozenset()
    marks: Pairs

    def replace(self, **changes: Any) -> State:
        """Return a changed copy, like `dataclasses.replace` but much faster."""
        changed = object.__new__(State)
        vars(changed).update(vars(self), **changes)
        return changed

    @property
    def here(self) -> list[str]:
        """The receptacles within reach."""
        return self.room.receptacles_at.get(self.spot, [])

    def contents(self, receptacle: str) -> list[str]:
        """Return the objects in or on a receptacle, in the engine's order."""
        return sorted([thing for thing, place in self.inside if place == receptacle], key=self.room.rank.__getitem__)

    def places_of(self, thing: str) -> list[str]:
        """Return the receptacles that hold an object."""
        return [receptacle for receptacle in self.room.spots if (thing, receptacle) in self.inside]

    @property
    def won(self) -> bool:
        """Whether the goal holds."""
        goal, kinds = self.room.goal, self.room.kinds
        if goal.job == "look":
            lit = [lamp for lamp, mark in self.marks if mark == "istoggled" and kinds[lamp] == goal.place]
            in_light = any((lamp, receptacle) in self.inside for lamp in lit for receptacle in self.here)
            return in_light and self.holding is not None and kinds[self.holding] == goal.thing
        placed = [pair for pair in self.inside if kinds[pair[0]] == goal.thing and kinds[pair[1]] == goal.place]
        if goal.job == "two":
            return len({place for _, place in placed}) < len(placed)  # Two objects share a receptacle.
        if treatment := TREATMENTS.get(goal.job):
            return any((thing, treatment.fact) in self.marks for thing, _ in placed)
        return bool(placed)


Effect = tuple[State, str] | None
"""The next state and the reply, or `None` if the command is not admissible."""


class ALFWorldRules(Rules[State]):
    """Follows the domain and grammar of the official games, in either dialect."""

    def start(self, scenario: Scenario) -> State:
        data = scenario.state
        receptacles = data["receptacles"]
        kinds = dict(data["objects"]) | {entry["name"]: entry["kind"] for entry in receptacles}
        receptacles_at = defaultdict(list)
        for receptacle in receptacles:
            receptacles_at[receptacle["spot"]].append(receptacle["name"])
        room = Room(
            goal=Goal(**data["goal"]),
            dialect=data["dialect"],
            kinds=kinds,
            rank={name: i for i, name in enumerate(kinds)},
            spots={entry["name"]: entry["spot"] for entry in receptacles},
            receptacles_at=dict(receptacles_at),
            doors=frozenset(entry["name"] for entry in receptacles if entry["door"]),
            traits={trait: frozenset(things) for trait, things in data["traits"].items()},
            accepts=data["accepts"],
            objects_in=data["objects_in"],
        )
        return State(
            room=room,
            spot=data["start"],
            closed=frozenset(entry["name"] for entry in receptacles if entry["door"] == "closed"),
            inside=frozenset((thing, entry["name"]) for entry in receptacles for thing in entry["contents"]),
            lying=frozenset((thing, spot) for spot, things in data["objects_at"].items() for thing in things),
            marks=frozenset((thing, mark) for mark, things in data["marks"].items() for thing in things),
        )

    def step(self, state: State, action: str) -> tuple[State, str]:
        for pattern, effect in _COMMANDS[state.room.dialect]:
            if match := pattern.fullmatch(action):
                return effect(state, *match.groups()) or (state, messages.REFUSAL)
        return state, messages.REFUSAL

    def outcome(self, state: State) -> Outcome:
        """Return whether the game is won. It can never be lost."""
        return Outcome.SUCCESS if state.won else Outcome.ONGOING

    def score(self, state: State) -> float:
        """Return 1 if the game is won, and else 0."""
        return float(state.won)

    def admissible_actions(self, state: State) -> list[str]:
        """Return the commands that are not refused, sorted as the engine sorts them."""
        held = state.holding
        candidates = ["look", "inventory", "help", *(f"go to {receptacle}" for receptacle in state.room.spots)]
        for receptacle in state.here:
            candidates += [f"{verb} {receptacle}" for verb in ("open", "close", "examine")]
            for thing in state.contents(receptacle):
                candidates += [f"take {thing} from {receptacle}", f"use {thing}"]
            if held:
                candidates += [f"{verb} {held} with {receptacle}" for verb in TREATMENTS]
                candidates.append(state.room.put_command(held, receptacle))
        if held:
            candidates.append(f"examine {held}")
            candidates += [f"slice {thing} with {held}" for thing, spot in state.lying if spot == state.spot]
        return sorted({action for action in candidates if self.step(state, action)[1] != messages.REFUSAL})


def _view(state: State, receptacle: str) -> str:
    if receptacle in state.closed:
        return f"The {receptacle} is closed."
    where = f"The {receptacle} is open. In it" if receptacle in state.room.doors else f"On the {receptacle}"
    return f"{where}, you see {messages.join_names(state.contents(receptacle))}."


def _go(state: State, receptacle: str) -> Effect:
    # The engine refuses an unknown receptacle, and also a receptacle at the agent's current location.
    spot = state.room.spots.get(receptacle, state.spot)
    if spot == state.spot:
        return None
    arrival = spot if state.room.dialect == "put" else receptacle
    return state.replace(spot=spot), f"You arrive at {arrival}. {_view(state, receptacle)}"


def _open(state: State, receptacle: str) -> Effect:
    if receptacle not in state.here or receptacle not in state.closed:
        return None
    state = state.replace(closed=state.closed - {receptacle})
    return state, f"You open the {receptacle}. {_view(state, receptacle)}"


def _close(state: State, receptacle: str) -> Effect:
    if receptacle not in state.here or receptacle not in state.room.doors or receptacle in state.closed:
        return None
    return state.replace(closed=state.closed | {receptacle}), f"You close the {receptacle}."


def _take(state: State, thing: str, receptacle: str) -> Effect:
    pair = (thing, receptacle)
    reachable = receptacle in state.here and receptacle not in state.closed and pair in state.inside
    if state.holding or not reachable or thing not in state.room.traits["pickupable"]:
        return None
    lying = state.lying - {(thing, state.spot)}
    state = state.replace(holding=thing, inside=state.inside - {pair}, lying=lying, taken=state.taken | {pair})
    return state, f"You pick up the {thing} from the {receptacle}."


def _put(state: State, thing: str, receptacle: str) -> Effect:
    room, pair = state.room, (thing, receptacle)
    if thing != state.holding or receptacle not in state.here or receptacle in state.closed or not room.fits(*pair):
        return None
    lying = state.lying | {(thing, state.spot)}
    state = state.replace(holding=None, inside=state.inside | {pair}, lying=lying, taken=state.taken - {pair})
    verb, preposition = ("put", "in/on") if room.dialect == "put" else ("move", "to")
    return state, f"You {verb} the {thing} {preposition} the {receptacle}."


def _treat(state: State, verb: str, thing: str, receptacle: str) -> Effect:
    treatment, room = TREATMENTS[verb], state.room
    at_appliance = receptacle in state.here and room.kinds[receptacle] == treatment.appliance
    if thing != state.holding or not at_appliance or thing not in room.traits[treatment.trait]:
        return None
    undone = set() if verb == "clean" else {(thing, "ishot"), (thing, "iscool")}
    marks = state.marks - undone | {(thing, treatment.fact)}
    return state.replace(marks=marks), f"You {verb} the {thing} using the {receptacle}."


def _use(state: State, lamp: str) -> Effect:
    # Using a lamp a second time does not turn it off.
    if lamp not in state.room.traits["toggleable"] or not any((lamp, place) in state.inside for place in state.here):
        return None
    return state.replace(marks=state.marks | {(lamp, "istoggled")}), f"You turn on the {lamp}."


def _slice(state: State, thing: str, knife: str) -> Effect:
    # The engine lets a knife slice an object behind a closed door.
    holds_knife = knife == state.holding and state.room.kinds[knife] in ("knife", "butterknife")
    if not holds_knife or thing not in state.room.traits["sliceable"] or (thing, state.spot) not in state.lying:
        return None
    return state.replace(marks=state.marks | {(thing, "issliced")}), f"You sliced the {thing} with the {knife}."


def _examine(state: State, name: str) -> Effect:
    if name in state.here:
        return state, _view(state, name)
    # Because of a typo in the PDDL domain, an object can be examined only while it is held.
    if name != state.holding:
        return None
    if name in state.room.traits["isreceptacleobject"]:
        contents = messages.join_names(state.room.objects_in.get(name, []))
        return state, f"This is a normal {name}. In it, you see {contents}."
    words = {"ishot": "hot", "iscool": "cool", "isclean": "clean"}
    adjectives = " and ".join(word for mark, word in words.items() if (name, mark) in state.marks)
    if (name, "issliced") in state.marks:
        adjectives = f"{adjectives} sliced".lstrip()
    if not adjectives:
        return state, f"There's nothing special about {name}."
    return state, f"This is a {'cold' if adjectives == 'cool' else adjectives} {name}."


def _look(state: State) -> Effect:
    if not state.here:
        # Unlike the first observation, this lists only the receptacles at the agent's location, and there are none.
        return state, messages.overview([])
    # The engine lists an object once for each receptacle here that it was taken from, if it lies here again.
    nearby = [thing for thing, source in state.taken if source in state.here and (thing, state.spot) in state.lying]
    return state, messages.facing(state.here, sorted(nearby, key=state.room.rank.__getitem__))


def _inventory(state: State) -> Effect:
    return state, f"You are carrying: a {state.holding}." if state.holding else "You are not carrying anything."


def _compile_commands(
    commands: dict[str, Callable[..., Effect]],
) -> list[tuple[re.Pattern[str], Callable[..., Effect]]]:
    """Compile command patterns, in which "_" stands for a name such as "mug 2"."""
    return [(re.compile(pattern.replace("_", r"(\w+ \d+)")), effect) for pattern, effect in commands.items()]


_COMMON_COMMANDS: dict[str, Callable[..., Effect]] = {
    "go to _": _go,
    "open _": _open,
    "close _": _close,
    "take _ from _": _take,
    "(clean|heat|cool) _ with _": _treat,
    "use _": _use,
    "slice _ with _": _slice,
    "examine _": _examine,
    "look": _look,
    "inventory": _inventory,
}
_COMMANDS = {
    "move": _compile_commands(_COMMON_COMMANDS | {"move _ to _": _put, "help": lambda state: (state, messages.HELP)}),
    "put": _compile_commands(_COMMON_COMMANDS | {"put _ in/on _": _put}),
}
RULES = ALFWorldRules()


# Sub-goals, which give partial credit in all six task types


def _holds_goal_object(state: State) -> bool:
    return state.holding is not None and state.room.kinds[state.holding] == state.room.goal.thing


def _is_halfway(state: State) -> bool:
    """Return whether the agent holds the treated object, or the second object of a pair whose first is in place."""
    goal, kinds = state.room.goal, state.room.kinds
    if not _holds_goal_object(state):
        return False
    if goal.job in TREATMENTS:
        return (state.holding, TREATMENTS[goal.job].fact) in state.marks
    placed_kinds = ((kinds[thing], kinds[place]) for thing, place in state.inside)
    return goal.job == "two" and (goal.thing, goal.place) in placed_kinds


SUB_GOALS = (
    Check(name="taken", holds=_holds_goal_object, weight=0.25),
    Check(name="halfway", holds=_is_halfway, weight=0.25),
)
