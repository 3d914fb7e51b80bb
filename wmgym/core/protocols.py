"""What a world model, an agent and an engine must do. Their optional attributes are in `traits.py`."""

from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

from wmgym.core.errors import AgentError, ModelError, reraise_as, short_repr
from wmgym.core.records import Prediction, Query, Transcript, Turn
from wmgym.core.traits import name_of


@runtime_checkable
class WorldModel(Protocol):
    """Predicts observations. It is stateless: a query holds the whole episode, so many envs can share one model.

    Only one thread at a time calls `predict`, unless the model has the attribute `concurrent = True`.
    """

    def predict(self, queries: Sequence[Query]) -> list[Prediction]:
        """Return one prediction per query, in order."""


@runtime_checkable
class Agent(Protocol):
    """Chooses actions from what it has seen. A plain function from one transcript to one action works too."""

    def act(self, transcripts: Sequence[Transcript]) -> list[str]:
        """Return one action per transcript, in order."""


class Engine(Protocol):
    """The real environment. It plays one episode at a time, and the same task and actions give the same turns."""

    @property
    def version(self) -> str:
        """The name and version of the engine's software. Episodes record it."""

    def reset(self, task: str) -> str:
        """Start a task and return its first observation."""

    def step(self, action: str) -> Turn:
        """Run an action that has passed `Target.screen`."""

    def admissible_actions(self) -> Sequence[str]:
        """Return the actions that are valid now. Only an env with `admissible_actions=True` calls this."""

    def close(self) -> None:
        """Release the engine's resources."""


def call_model(model: WorldModel, queries: Sequence[Query]) -> list[Prediction]:
    """Call a world model and check its result. Any failure is raised as a `ModelError`."""
    with reraise_as(ModelError, f"world model {name_of(model)} failed", passthrough=ModelError):
        predictions = list(model.predict(queries))
    if len(predictions) != len(queries) or not all(isinstance(item, Prediction) for item in predictions):
        raise ModelError(f"world model {name_of(model)} must return one wmgym.Prediction per query")
    return predictions


def call_agent(agent: Agent | Callable[[Transcript], str], transcripts: Sequence[Transcript]) -> list[str]:
    """Call an agent and check its result. Any failure is raised as an `AgentError`."""
    with reraise_as(AgentError, f"agent {name_of(agent)} failed", passthrough=AgentError):
        actions = list(agent.act(transcripts) if hasattr(agent, "act") else map(agent, transcripts))
    if len(actions) != len(transcripts) or not all(isinstance(action, str) for action in actions):
        raise AgentError(f"agent {name_of(agent)} must return one str per transcript, got {short_repr(actions)}")
    return actions
