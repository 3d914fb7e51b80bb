"""The optional attributes of world models, agents and wrappers.

The protocols require one method each. Everything else that wmgym reads from these objects is declared here, with its
default, and is read only through these classes.

>>> class Model:
...     concurrent = True
>>> ModelTraits(Model()).concurrent, ModelTraits(Model()).steerable
(True, True)
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from wmgym.core.records import Json

Value = TypeVar("Value")


@dataclass(kw_only=True)
class Usage:
    """What a language model has been asked so far. `recorded` counts the replies that came from the reply cache."""

    replies: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    recorded: int = 0


class _Optional(Generic[Value]):
    """Reads the attribute of the same name from the inspected object, or gives the default."""

    def __init__(self, default: Value) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, traits: Traits, owner: type) -> Value:
        return getattr(traits.subject, self._name, self._default)


class Traits:
    """The optional attributes that both models and agents can have."""

    settings = _Optional[Json](None)
    """Everything besides the name that changes its answers. A run is resumed only with the same settings."""

    def __init__(self, subject: object) -> None:
        self.subject = subject

    @property
    def usage(self) -> Usage | None:
        """The counters of its language model. The commands print them."""
        usage = getattr(self.subject, "usage", None)
        return usage if isinstance(usage, Usage) else None


class ModelTraits(Traits):
    """The optional attributes of a `WorldModel`."""

    concurrent = _Optional(False)
    """Whether several threads may call `predict` at once. If not, their queries are merged into one batch."""
    steerable = _Optional(True)
    """Whether it follows `Scenario.steering`. If not, an env with steering warns."""
    pinnable = _Optional[Collection[str]](())
    """The parts of a `Pin` that it honours: "outcome", "prefix", "suffix" or "fields"."""
    needs_hidden_state = _Optional(False)
    """Whether it cannot predict without `Scenario.state`."""
    needs_notes = _Optional(True)
    """Whether it reads `Query.notes`. If not, a tool world saves the time to compute them."""
    fingerprint = _Optional[str | None](None)
    """A hash of its weights or code. A run is resumed only with the same fingerprint."""
    needed_flops = _Optional[Callable[[], float] | None](None)
    """A function that returns the floating-point operations of its predictions so far, for `wmgym bench`."""


class AgentTraits(Traits):
    """The optional attributes of an `Agent`."""

    covers = _Optional[Callable[[str], bool] | None](None)
    """A function that says whether it can play a task id. The commands give it only those tasks."""
    reads_observations = _Optional(True)
    """False for an agent that knows the solution in advance. Its consistency ratio proves nothing."""
    mixed_agents = _Optional[Sequence[object]](())
    """The agents that it mixes, if it is a mixture."""
    agent_for_episode = _Optional[Callable[[str, int], object] | None](None)
    """In a mixture, a function from a task id and a seed to the agent that plays that episode."""


class WrapperTraits(Traits):
    """The optional attributes of a Gymnasium wrapper."""

    any_thread = _Optional[bool | None](None)
    """Whether a vector may call `step` from another thread. `None` means only for wmgym's and Gymnasium's wrappers."""


def name_of(subject: object) -> str:
    """Return the name of a model or an agent in episodes and reports: its `name`, or its function or class name."""
    return str(getattr(subject, "name", None) or getattr(subject, "__name__", type(subject).__name__))


def episode_agent_name(agent: object, task: str, seed: int) -> str:
    """Return the name of the agent that plays an episode. For a mixture, this is one of the mixed agents."""
    choose = AgentTraits(agent).agent_for_episode
    return name_of(choose(task, seed) if choose else agent)
