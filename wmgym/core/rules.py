"""A world model written as code."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Generic, TypeVar

from wmgym.core.errors import ConfigError
from wmgym.core.pin import refuse_pins
from wmgym.core.records import History, Outcome, Prediction, Query, Scenario, Turn

State = TypeVar("State")


@dataclass(frozen=True, kw_only=True)
class Check:
    """A sub-goal. It pays `weight` once, at the first step after which `holds` is true of the rules' state."""

    name: str
    holds: Callable[[Any], bool]
    weight: float


class Rules(ABC, Generic[State]):
    """A reimplementation of an engine over immutable states. It reads actions only, so no prediction can mislead it."""

    name = "rules"
    concurrent = True
    steerable = False
    needs_hidden_state = True
    _predicted: Mapping[tuple[int, str], tuple[State, State]] = MappingProxyType({})
    """The states before and after each step of the last batch, which the next is likely to go on from."""

    @abstractmethod
    def start(self, scenario: Scenario) -> State:
        """The state before the first action."""

    @abstractmethod
    def step(self, state: State, action: str) -> tuple[State, str]:
        """The next state and the observation."""

    @abstractmethod
    def outcome(self, state: State) -> Outcome:
        """Whether the task is won or lost in this state."""

    def admissible_actions(self, state: State) -> Sequence[str]:
        """The actions that the engine would offer."""
        raise ConfigError(f"{type(self).__name__} does not list admissible actions")

    def advance(self, state: State, turn: Turn) -> State:
        """The state after a turn's action."""
        if turn.screened:
            return state
        known = self._predicted.get((id(state), turn.action))
        return known[1] if known and known[0] is state else self.step(state, turn.action)[0]

    def state(self, scenario: Scenario, history: History) -> State:
        """The true state after the history's actions."""
        return history.fold((self, scenario.digest), lambda: self.start(scenario), self.advance)

    def predict(self, queries: Sequence[Query]) -> list[Prediction]:
        """Answer as a `WorldModel`."""
        refuse_pins(self, queries)
        predictions, predicted = [], {}
        for query in queries:
            before = self.state(query.scenario, query.history)
            after, text = self.step(before, query.action)
            predicted[id(before), query.action] = before, after
            predictions.append(Prediction(observation=text, outcome=self.outcome(after), source="rules"))
        vars(self)["_predicted"] = predicted  # A subclass may be a frozen dataclass.
        return predictions
