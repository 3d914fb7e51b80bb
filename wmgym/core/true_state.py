"""Replays a sim's actions in the target's rules, to find the true state without an engine."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from wmgym.core.errors import ConfigError, EngineError, reraise_as
from wmgym.core.records import History, Outcome, Scenario, Turn
from wmgym.core.rules import Rules
from wmgym.core.target import Target


class TrueState(NamedTuple):
    """Where a sim's actions lead in the rules.

    Attributes:
        state: The state of the rules.
        history: The true turns. They stop at the true ending, even if the sim plays on.
        played: The sim's turns.
    """

    state: Any
    history: History
    played: History


def true_state(target: Target, scenario: Scenario, history: History) -> TrueState:
    """Return the truth after a sim's history. Each new turn costs one step of the rules, also after a fork.

    Unlike `Rules.state`, this translates each action as a replay in the real env does. So a number that the agent chose
    from the sim's menu picks the same option in the true menu.
    """
    rules = require_rules(target)
    with reraise_as(EngineError, "the target's rules failed"):
        return history.fold(
            (TrueState, rules, scenario.digest),
            lambda: TrueState(rules.state(scenario, history.prefix(0)), History(), History()),
            partial(_advance, target, rules, scenario),
        )


def require_rules(target: Target) -> Rules[Any]:
    """Return the target's rules, or raise if it has none."""
    if target.rules is None:
        raise ConfigError(f"{target.name} has no rules, so the truth must be 'real'")
    return target.rules


def rules_are_exact(target: Target, scenarios: Iterable[Scenario]) -> bool:
    """Return whether the target has rules, and they may stand in for the engine on all these tasks."""
    return target.rules is not None and all(map(target.rules.is_exact, scenarios))


def _advance(target: Target, rules: Rules[Any], scenario: Scenario, before: TrueState, turn: Turn) -> TrueState:
    state, history, played = before
    if turn.screened:
        true_turn = replace(turn.original, score=rules.score(state))
    else:
        command = target.equivalent(scenario, turn.action, played, history)
        state, text = rules.cached_step(state, command)
        outcome, score = rules.outcome(state), rules.score(state)
        true_turn = Turn(
            action=command, observation=target.normalise(text), outcome=outcome, score=score, source="rules"
        )
    if history.outcome == Outcome.ONGOING:
        history = history.append(true_turn)
    return TrueState(state, history, played.append(turn))
