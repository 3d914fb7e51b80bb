"""The seams: what a world model, an agent and an engine must do."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

from wmgym.core.errors import AgentError, ModelError, reraise_as, short_repr
from wmgym.core.records import Prediction, Query, Transcript, Turn


@runtime_checkable
class WorldModel(Protocol):
    """Predicts answers, statelessly: a query holds all there is to know, so any number of envs can share one model.

    Envs in many threads have their queries gathered into one call at a time, unless the model has `concurrent = True`.
    """

    def predict(self, queries: Sequence[Query]) -> list[Prediction]:
        """One prediction per query, in order."""


@runtime_checkable
class Agent(Protocol):
    """Chooses actions from what it has seen. Wherever one is taken, a plain function of one transcript will do too."""

    def act(self, transcripts: Sequence[Transcript]) -> list[str]:
        """One action per transcript, in order."""


class Engine(Protocol):
    """The real thing, playing one episode at a time. The same task and actions always give the same turns."""

    @property
    def version(self) -> str:
        """The names and versions of the software that answers."""

    def reset(self, task: str) -> str:
        """Start a task and return its first observation."""

    def step(self, action: str) -> Turn:
        """Run a screened action."""

    def admissible_actions(self) -> Sequence[str]:
        """Hints for the next action."""

    def close(self) -> None:
        """Release what the engine holds."""


def name_of(player: object) -> str:
    """What episodes and reports call a model or an agent."""
    return str(getattr(player, "name", None) or getattr(player, "__name__", type(player).__name__))


def call_model(model: WorldModel, queries: Sequence[Query]) -> list[Prediction]:
    """Call a world model and hold it to its contract. Any failure is a `ModelError`."""
    with reraise_as(ModelError, f"world model {name_of(model)} failed", but=ModelError):
        predictions = list(model.predict(queries))
    if len(predictions) != len(queries) or not all(isinstance(answer, Prediction) for answer in predictions):
        raise ModelError(f"world model {name_of(model)} must return one wmgym.Prediction per query")
    return predictions


def call_agent(agent: Agent | Callable[[Transcript], str], transcripts: Sequence[Transcript]) -> list[str]:
    """Call an agent and hold it to its contract. Any failure is an `AgentError`."""
    with reraise_as(AgentError, f"agent {name_of(agent)} failed", but=AgentError):
        actions = list(agent.act(transcripts) if hasattr(agent, "act") else map(agent, transcripts))
    if len(actions) != len(transcripts) or not all(isinstance(action, str) for action in actions):
        raise AgentError(f"agent {name_of(agent)} must return one str per transcript, not {short_repr(actions)}")
    return actions
