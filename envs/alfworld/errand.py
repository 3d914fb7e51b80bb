"""Carrying one thing to one place, with full knowledge of the room."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

from wmgym.envs.alfworld.goal import TREATMENTS
from wmgym.envs.alfworld.messages import REFUSAL
from wmgym.envs.alfworld.rules import RULES
from wmgym.envs.alfworld.state import State


@dataclass(frozen=True, kw_only=True)
class Errand:
    """Take `thing`, treat it if there is a `verb`, and put it in `place`, or hold it there if that is a lamp."""

    thing: str
    place: str
    verb: str | None = None

    def next_action(self, state: State) -> str | None:
        """What to do from any state, or `None` if the errand is done or cannot be."""
        room = state.room
        untreated = self.verb is not None and (self.thing, TREATMENTS[self.verb].fact) not in state.marks
        if (self.thing, self.place) in state.inside and not untreated:
            return None
        if state.holding is None:
            return _at(state, state.places_of(self.thing), f"take {self.thing} from {{}}")
        if state.holding != self.thing:
            fitting = [receptacle for receptacle in room.spots if room.fits(state.holding, receptacle)]
            return _at(state, fitting, room.put_command(state.holding, "{}"))
        if self.verb and untreated:
            appliances = room.of_kind(TREATMENTS[self.verb].appliance)
            return _at(state, appliances, f"{self.verb} {self.thing} with {{}}", opened=False)
        if self.place in room.spots:
            return _at(state, [self.place], room.put_command(self.thing, "{}"))
        action = _at(state, state.places_of(self.place), f"use {self.place}", opened=False)
        return None if action == f"use {self.place}" and (self.place, "istoggled") in state.marks else action


def _at(state: State, receptacles: Sequence[str], command: str, *, opened: bool = True) -> str | None:
    """The next step towards running `command` at the handiest of these receptacles."""
    if not receptacles:
        return None
    receptacle = min(receptacles, key=lambda name: (name not in state.here) + (opened and name in state.closed))
    if receptacle not in state.here:
        return f"go to {receptacle}"
    return f"open {receptacle}" if opened and receptacle in state.closed else command.format(receptacle)


def solutions(state: State) -> Iterator[tuple[Errand, ...]]:
    """Each choice of things and a place that would meet the goal."""
    goal = state.room.goal
    verb = goal.job if goal.job in TREATMENTS else None
    for place in state.room.of_kind(goal.place):
        for things in permutations(state.room.of_kind(goal.thing), 2 if goal.job == "two" else 1):
            yield tuple(Errand(thing=thing, place=place, verb=verb) for thing in things)


def plan(state: State, errands: Sequence[Errand]) -> list[str] | None:
    """The actions with which these errands win the game, or `None` if they do not."""
    actions = []
    for errand in errands:
        while not state.won and (action := errand.next_action(state)):
            state, observation = RULES.step(state, action)
            if observation == REFUSAL:
                return None
            actions.append(action)
    return actions if state.won else None


def shortest_plan(state: State) -> list[str] | None:
    """The shortest of the plans that run one errand after another."""
    plans = (plan(state, errands) for errands in solutions(state))
    return min((actions for actions in plans if actions is not None), key=len, default=None)
