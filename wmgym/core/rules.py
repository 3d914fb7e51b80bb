"""A world model written as code."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, TypeVar

from wmgym.core.errors import ConfigError
from wmgym.core.records import History, Outcome, Prediction, Query, Scenario, Turn

State = TypeVar("State")


class Rules(ABC, Generic[State]):
    """A reimplementation of an engine over immutable states. It reads actions only, so no prediction can mislead it."""

    name = "rules"
    concurrent = True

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
        return state if turn.screened else self.step(state, turn.action)[0]

    def state(self, scenario: Scenario, history: History) -> State:
        """The true state after the history's actions."""
        return history.fold((self, scenario.digest), lambda: self.start(scenario), self.advance)

    def predict(self, queries: Sequence[Query]) -> list[Prediction]:
        """Answer as a `WorldModel`."""
        steps = (self.step(self.state(query.scenario, query.history), query.action) for query in queries)
        return [Prediction(observation=text, outcome=self.outcome(state), source="rules") for state, text in steps]
