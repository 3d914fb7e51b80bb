"""A world model written as code."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from types import MappingProxyType
from typing import Any, Generic, TypeVar

from wmgym.core.errors import ConfigError
from wmgym.core.pin import refuse_pins
from wmgym.core.records import History, Outcome, Prediction, Query, Scenario, Turn

State = TypeVar("State")


@dataclass(frozen=True, kw_only=True)
class Check:
    """A sub-goal. It pays `weight` once, the first time that `holds(state)` is true for the rules' state."""

    name: str
    holds: Callable[[Any], bool]
    weight: float


class Rules(ABC, Generic[State]):
    """A hand-written world model: a reimplementation of an engine over immutable states.

    It reads only the actions of a history, never the observations, so a wrong prediction cannot mislead it.
    """

    name = "rules"
    concurrent = True
    steerable = False
    needs_hidden_state = True
    _last_batch: Mapping[tuple[int, str], tuple[State, State, str]] = MappingProxyType({})
    """Each step of the last `predict`: the states before and after it, and its text. `cached_step` looks here first."""

    @abstractmethod
    def start(self, scenario: Scenario) -> State:
        """Return the state before the first action."""

    @abstractmethod
    def step(self, state: State, action: str) -> tuple[State, str]:
        """Return the next state and the observation."""

    @abstractmethod
    def outcome(self, state: State) -> Outcome:
        """Return whether the task is won, lost or ongoing in this state."""

    def score(self, state: State) -> float | None:
        """Return the engine's own score in this state, or `None` if the engine has no score."""
        return None

    def is_exact(self, scenario: Scenario) -> bool:
        """Return whether the rules may stand in for the engine on this task. If not, wrappers replay the real env."""
        return True

    def admissible_actions(self, state: State) -> Sequence[str]:
        """Return the actions that the engine would offer."""
        raise ConfigError(f"{type(self).__name__} does not list admissible actions")

    def draw_action(self, state: State, rng: Random) -> str | None:
        """Return a plausible action for a branch of a training episode. `None` leaves the choice to the trainer."""
        return None

    def facts(self, state: State) -> Sequence[str]:
        """Return the state as short texts. A model with a scratchpad learns to write the new ones of each step."""
        raise ConfigError(f"{type(self).__name__} lists no facts, which a model with a scratchpad is taught from")

    def cached_step(self, state: State, action: str) -> tuple[State, str]:
        """Return what `step` returns, without computing a step of the last `predict` again."""
        cached = self._last_batch.get((id(state), action))
        return cached[1:] if cached and cached[0] is state else self.step(state, action)

    def advance(self, state: State, turn: Turn) -> State:
        """Return the state after a turn's action."""
        return state if turn.screened else self.cached_step(state, turn.action)[0]

    def state(self, scenario: Scenario, history: History) -> State:
        """Return the true state after the history's actions."""
        return history.fold((self, scenario.digest), lambda: self.start(scenario), self.advance)

    def predict(self, queries: Sequence[Query]) -> list[Prediction]:
        """Return one prediction per query, as every `WorldModel` does."""
        refuse_pins(self, queries)
        predictions, transitions = [], {}
        for query in queries:
            before = self.state(query.scenario, query.history)
            after, text = self.step(before, query.action)
            transitions[id(before), query.action] = before, after, text
            outcome, score = self.outcome(after), self.score(after)
            predictions.append(Prediction(observation=text, outcome=outcome, score=score, source="rules"))
        vars(self)["_last_batch"] = transitions  # A subclass may be a frozen dataclass.
        return predictions

    def __getstate__(self) -> object:
        """Leave the last batch out of a pickle, as its states can be large."""
        return {name: value for name, value in vars(self).items() if name != "_last_batch"}


def lists_actions(rules: Rules[Any] | None) -> bool:
    """Return whether there are rules, and they list admissible actions."""
    return rules is not None and type(rules).admissible_actions is not Rules.admissible_actions
