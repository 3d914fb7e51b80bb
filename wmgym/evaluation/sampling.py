"""Which tasks of a split are played."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import count, islice
from random import Random
from typing import Literal

from wmgym.core.errors import ConfigError, check_int
from wmgym.core.target import AgentLike
from wmgym.core.traits import name_of
from wmgym.core.twin import TwinEnv

DEFAULT_EPISODES = 24
MAX_EPISODES = 100_000


def sample_tasks(
    env: TwinEnv, agents: Sequence[object], episodes: int | Literal["all"], seed: int
) -> tuple[list[tuple[str, int]], float]:
    """Tasks with their seeds, and the share of the split that they were drawn from: all that each agent `covers`.

    The sample is random, as a split's first tasks may all be of one type. No task repeats before one must.
    """
    size = len(places := _covered(env, agents))
    wanted = size if episodes == "all" else check_int("episodes", episodes)
    if wanted > MAX_EPISODES:
        raise ConfigError(f"a measurement plays at most {MAX_EPISODES:,} episodes, not {wanted:,}")
    whole = wanted - wanted % size
    drawn = [*range(whole), *sorted(Random(seed).sample(range(whole, whole + size), wanted - whole))]
    seeds = [number // size * len(env.tasks) + places[number % size] for number in drawn]
    return [(env.task_for(own), own) for own in seeds], size / len(env.tasks)


def playable_seeds(env: TwinEnv, agent: AgentLike, seeds: range) -> Collection[int]:
    """As many seeds from the same start, passing over those whose task the agent cannot play."""
    if len(places := _covered(env, [agent])) == len(env.tasks):
        return seeds
    covered = set(places)
    return dict.fromkeys(islice((seed for seed in count(seeds.start) if seed % len(env.tasks) in covered), len(seeds)))


def _covered(env: TwinEnv, agents: Sequence[object]) -> Sequence[int]:
    """The places in the split of the tasks that all the agents can play."""
    if not (tests := [covers for agent in agents if (covers := getattr(agent, "covers", None))]):
        return range(len(env.tasks))
    if places := [place for place, task in enumerate(env.tasks) if all(covers(task) for covers in tests)]:
        return places
    raise ConfigError(f"agent {' with '.join(map(name_of, agents))} can play no task of split {env.split}")
