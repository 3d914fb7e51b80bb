"""Who takes part in a run, and what they are asked to do."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

from wmgym.core.episode import Episode
from wmgym.core.errors import EngineError
from wmgym.core.protocols import WorldModel
from wmgym.core.real import RealEnv
from wmgym.core.records import Scenario
from wmgym.core.rollout import CallbackAgent, rollout
from wmgym.core.target import AgentLike, Target, is_replay_of
from wmgym.core.traits import Usage, name_of
from wmgym.twins import make_real, make_sim_vector

Item = TypeVar("Item", contravariant=True)
Player = AgentLike | CallbackAgent
REAL_BATCH = 4
"""How many real episodes a worker is given at once."""


class RunContext:
    """A worker gets one copy for the whole run, and keeps its models and engines from batch to batch.

    Args:
        shared: The options of both twins.
    """

    def __init__(
        self, target: Target, shared: Mapping[str, Any], agents: Sequence[Player], models: Sequence[WorldModel]
    ) -> None:
        self.target, self.shared, self.agents, self.models = target, shared, agents, models
        self._reals: dict[str, RealEnv] = {}

    def real(self, purpose: str = "play") -> RealEnv:
        """The real env that is kept for a purpose."""
        if purpose not in self._reals:
            self._reals[purpose] = make_real(self.target, **self.shared)
        return self._reals[purpose]

    def usages(self) -> list[Usage]:
        """The counters of its language models."""
        found = (getattr(party, "usage", None) for party in (*self.agents, *self.models))
        mixed = (getattr(agent, "usage", None) for own in self.agents for agent in getattr(own, "mixed_agents", ()))
        return list({id(own): own for own in (*found, *mixed) if isinstance(own, Usage)}.values())

    def close(self) -> None:
        """Stop its engines."""
        for real in self._reals.values():
            real.close()
        self.target.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return RunContext, (self.target, self.shared, self.agents, self.models)


class Job(Protocol[Item]):
    """Makes one episode of each item."""

    @property
    def batch(self) -> int:
        """The most items that a worker is given at once."""

    def run(self, run_context: RunContext, items: Iterable[Item]) -> Iterator[Episode]:
        """The episodes, as they end."""

    def failed_episode(self, run_context: RunContext, item: Item, error: str) -> Episode:
        """The errored episode of an item that could not be done."""


@dataclass(frozen=True)
class RolloutJob:
    """An agent plays pairs of task and seed, in so many sim envs of a model, or else for real. Both go by number."""

    agent: int
    model: int | None = None
    envs: int = 1

    @property
    def batch(self) -> int:
        """Several per env, which keeps the batch full for most of the time."""
        return REAL_BATCH * self.envs

    def run(self, run_context: RunContext, items: Iterable[tuple[str, int]]) -> Iterator[Episode]:
        """The episodes, as they end."""
        player = run_context.agents[self.agent]
        if self.model is None:
            yield from (
                player.drive(run_context.real(), items)
                if isinstance(player, CallbackAgent)
                else rollout(run_context.real(), player, items)
            )
            return
        with closing(
            make_sim_vector(run_context.target, self.envs, model=run_context.models[self.model], **run_context.shared)
        ) as envs:
            yield from (
                player.drive(envs.envs[0], items) if isinstance(player, CallbackAgent) else rollout(envs, player, items)
            )

    def failed_episode(self, run_context: RunContext, item: tuple[str, int], error: str) -> Episode:
        """An episode with no turns."""
        return Episode(
            target=run_context.target.name,
            scenario=Scenario(task=item[0], observation=""),
            turns=(),
            seed=item[1],
            model=None if self.model is None else name_of(run_context.models[self.model]),
            agent=name_of(run_context.agents[self.agent]),
            error=error,
        )


Pair = tuple[Episode, Episode | None]
"""An episode, and a known replay whose answers are taken if it ran the same actions."""


class ReplayJob:
    """The duty of replaying, in another engine than the one that plays."""

    batch = REAL_BATCH

    def run(self, run_context: RunContext, items: Iterable[Pair]) -> Iterator[Episode]:
        """The real answers to each episode's actions."""
        return (_replay(run_context.real("replay"), *pair) for pair in items)

    def failed_episode(self, run_context: RunContext, item: Pair, error: str) -> Episode:
        """A replay with no turns."""
        return replace(item[0], turns=(), reward=0.0, model=None, error=error)


def _replay(real: RealEnv, played: Episode, known: Episode | None) -> Episode:
    blank = replace(played, turns=(), reward=0.0, model=None, engine=real.engine.version, error=None)
    steps = len(played.turns)
    try:
        if not steps or (
            known
            and len(known.turns) >= steps
            and is_replay_of(real.target, played.scenario, played.turns, known.turns)
        ):
            turns = known.turns[:steps] if known else ()
        else:
            turns = tuple(real.replay(played))
    except EngineError as error:
        return replace(blank, error=f"EngineError: {error}")
    replayed = replace(blank, turns=turns)
    return replace(replayed, reward=float(replayed.success))
