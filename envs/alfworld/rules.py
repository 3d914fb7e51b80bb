"""A reimplementation of the ALFWorld engine in plain Python, quirks included."""

from __future__ import annotations

import re
from collections.abc import Callable

from wmgym.core.records import Outcome, Scenario
from wmgym.core.rules import Rules
from wmgym.envs.alfworld import messages
from wmgym.envs.alfworld.goal import TREATMENTS
from wmgym.envs.alfworld.state import State

Effect = tuple[State, str] | None
"""The next state and the reply, or `None` if the command is not admissible."""


class ALFWorldRules(Rules[State]):
    """Follows the domain and grammar of the official games, in either dialect."""

    def start(self, scenario: Scenario) -> State:
        """The state before the first action."""
        return State.initial(scenario)

    def step(self, state: State, action: str) -> tuple[State, str]:
        """The next state and the observation."""
        for pattern, effect in _COMMANDS[state.room.dialect]:
            if match := pattern.fullmatch(action):
                return effect(state, *match.groups()) or (state, messages.REFUSAL)
        return state, messages.REFUSAL

    def outcome(self, state: State) -> Outcome:
        """A game can be won but never lost."""
        return Outcome.SUCCESS if state.won else Outcome.ONGOING

    def admissible_actions(self, state: State) -> list[str]:
        """The commands that do something, sorted as the engine sorts them."""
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
    return f"{where}, you see {messages.listing(state.contents(receptacle))}."


def _go(state: State, receptacle: str) -> Effect:
    # Going to a receptacle that shares the agent's spot is refused too.
    spot = state.room.spots.get(receptacle, state.spot)
    if spot == state.spot:
        return None
    arrival = spot if state.room.dialect == "put" else receptacle
    return state.but(spot=spot), f"You arrive at {arrival}. {_view(state, receptacle)}"


def _open(state: State, receptacle: str) -> Effect:
    if receptacle not in state.here or receptacle not in state.closed:
        return None
    state = state.but(closed=state.closed - {receptacle})
    return state, f"You open the {receptacle}. {_view(state, receptacle)}"


def _close(state: State, receptacle: str) -> Effect:
    if receptacle not in state.here or receptacle not in state.room.doors or receptacle in state.closed:
        return None
    return state.but(closed=state.closed | {receptacle}), f"You close the {receptacle}."


def _take(state: State, thing: str, receptacle: str) -> Effect:
    pair = (thing, receptacle)
    reachable = receptacle in state.here and receptacle not in state.closed and pair in state.inside
    if state.holding or not reachable or thing not in state.room.traits["pickupable"]:
        return None
    lying = state.lying - {(thing, state.spot)}
    state = state.but(holding=thing, inside=state.inside - {pair}, lying=lying, taken=state.taken | {pair})
    return state, f"You pick up the {thing} from the {receptacle}."


def _put(state: State, thing: str, receptacle: str) -> Effect:
    room, pair = state.room, (thing, receptacle)
    if thing != state.holding or receptacle not in state.here or receptacle in state.closed or not room.fits(*pair):
        return None
    lying = state.lying | {(thing, state.spot)}
    state = state.but(holding=None, inside=state.inside | {pair}, lying=lying, taken=state.taken - {pair})
    verb, preposition = ("put", "in/on") if room.dialect == "put" else ("move", "to")
    return state, f"You {verb} the {thing} {preposition} the {receptacle}."


def _treat(state: State, verb: str, thing: str, receptacle: str) -> Effect:
    treatment, room = TREATMENTS[verb], state.room
    at_appliance = receptacle in state.here and room.kinds[receptacle] == treatment.appliance
    if thing != state.holding or not at_appliance or thing not in room.traits[treatment.trait]:
        return None
    undone = set() if verb == "clean" else {(thing, "ishot"), (thing, "iscool")}
    marks = state.marks - undone | {(thing, treatment.fact)}
    return state.but(marks=marks), f"You {verb} the {thing} using the {receptacle}."


def _use(state: State, lamp: str) -> Effect:
    # A lamp never goes off again.
    if lamp not in state.room.traits["toggleable"] or not any((lamp, place) in state.inside for place in state.here):
        return None
    return state.but(marks=state.marks | {(lamp, "istoggled")}), f"You turn on the {lamp}."


def _slice(state: State, thing: str, knife: str) -> Effect:
    # A closed door does not stop a knife.
    armed = knife == state.holding and state.room.kinds[knife] in ("knife", "butterknife")
    if not armed or thing not in state.room.traits["sliceable"] or (thing, state.spot) not in state.lying:
        return None
    return state.but(marks=state.marks | {(thing, "issliced")}), f"You sliced the {thing} with the {knife}."


def _examine(state: State, name: str) -> Effect:
    if name in state.here:
        return state, _view(state, name)
    # A typo in the domain means that an object can be examined only in the hand.
    if name != state.holding:
        return None
    if name in state.room.traits["isreceptacleobject"]:
        return (
            state,
            f"This is a normal {name}. In it, you see {messages.listing(state.room.objects_in.get(name, []))}.",
        )
    words = {"ishot": "hot", "iscool": "cool", "isclean": "clean"}
    looks = " and ".join(word for mark, word in words.items() if (name, mark) in state.marks)
    if (name, "issliced") in state.marks:
        looks = f"{looks} sliced".lstrip()
    if not looks:
        return state, f"There's nothing special about {name}."
    return state, f"This is a {'cold' if looks == 'cool' else looks} {name}."


def _look(state: State) -> Effect:
    if not state.here:
        # Unlike the first observation, this lists only the receptacles at the agent's own spot.
        return state, messages.overview([])
    # The engine lists a thing once for each receptacle here that it was taken from, if it lies here again.
    nearby = [thing for thing, source in state.taken if source in state.here and (thing, state.spot) in state.lying]
    return state, messages.facing(state.here, sorted(nearby, key=state.room.rank.__getitem__))


def _inventory(state: State) -> Effect:
    return state, f"You are carrying: a {state.holding}." if state.holding else "You are not carrying anything."


def _compiled(commands: dict[str, Callable[..., Effect]]) -> list[tuple[re.Pattern[str], Callable[..., Effect]]]:
    return [(re.compile(pattern.replace("_", r"(\w+ \d+)")), effect) for pattern, effect in commands.items()]


_EITHER_DIALECT: dict[str, Callable[..., Effect]] = {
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
    "move": _compiled(_EITHER_DIALECT | {"move _ to _": _put, "help": lambda state: (state, messages.HELP)}),
    "put": _compiled(_EITHER_DIALECT | {"put _ in/on _": _put}),
}
RULES = ALFWorldRules()
