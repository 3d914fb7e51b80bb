"""Which tasks a measurement plays."""

from __future__ import annotations

from random import Random
from typing import Literal

from wmgym.core.errors import ConfigError
from wmgym.core.protocols import name_of
from wmgym.core.target import AgentLike
from wmgym.core.twin import TwinEnv, whole_number

EPISODES = 24
MAX_EPISODES = 100_000


def draw_jobs(
    env: TwinEnv, agent: AgentLike, episodes: int | Literal["all"], seed: int
) -> tuple[list[tuple[str, int]], float]:
    """Tasks with their seeds, and the share of the split that they were drawn from: all that the agent `covers`.

    The sample is random, as a split's first tasks may all be of one type. No task repeats before one must.
    """
    covers = getattr(agent, "covers", None)
    places = [place for place, task in enumerate(env.tasks) if covers is None or covers(task)]
    if not (size := len(places)):
        raise ConfigError(f"agent {name_of(agent)} can play no task of split {env.split}")
    wanted = size if episodes == "all" else whole_number("episodes", episodes)
    if wanted > MAX_EPISODES:
        raise ConfigError(f"a measurement plays at most {MAX_EPISODES:,} episodes, not {wanted:,}")
    whole = wanted - wanted % size
    drawn = [*range(whole), *sorted(Random(seed).sample(range(whole, whole + size), wanted - whole))]
    seeds = [number // size * len(env.tasks) + places[number % size] for number in drawn]
    return [(env.task_for(own), own) for own in seeds], size / len(env.tasks)
