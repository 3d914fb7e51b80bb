"""Partial credit on the way to any of the six kinds of goal."""

from __future__ import annotations

from wmgym.core.rules import Check
from wmgym.envs.alfworld.goal import TREATMENTS
from wmgym.envs.alfworld.state import State


def _holds_the_thing(state: State) -> bool:
    return state.holding is not None and state.room.kinds[state.holding] == state.room.goal.thing


def _halfway(state: State) -> bool:
    """It holds the treated thing, or holds the second of two while the first is in place."""
    goal, kinds = state.room.goal, state.room.kinds
    if not _holds_the_thing(state):
        return False
    if goal.job in TREATMENTS:
        return (state.holding, TREATMENTS[goal.job].fact) in state.marks
    return goal.job == "two" and any((kinds[own], kinds[at]) == (goal.thing, goal.place) for own, at in state.inside)


SUB_GOALS = (
    Check(name="taken", holds=_holds_the_thing, weight=0.25),
    Check(name="halfway", holds=_halfway, weight=0.25),
)
