"""`wmgym.tasks` and `wmgym.rollout`, which accept targets and agents by name."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count, cycle
from typing import Any

import gymnasium as gym
from gymnasium.vector import SyncVectorEnv

from wmgym.agents.loading import load_agent
from wmgym.core.episode import Episode
from wmgym.core.errors import ConfigError, check_int, short_repr
from wmgym.core.registry import make_target
from wmgym.core.rollout import rollout as play_episodes
from wmgym.core.rollout import twins_in
from wmgym.core.target import AgentLike


def tasks(target: str, split: str | None = None, **options: Any) -> Sequence[str]:
    """Return the task ids of a split, in their fixed order. `options` are the target's, such as `data`.

    >>> tasks("ALFWorld")[:2]
    ('generated/0', 'generated/1')
    """
    return make_target(target, **options).split(split)[1]


def rollout(
    env: gym.Env[str, str] | SyncVectorEnv,
    agent: str | AgentLike,
    episodes: int | None = None,
    *,
    tasks: Iterable[str] | None = None,
    seed: int = 0,
) -> Iterator[Episode]:
    """Play an agent and yield each episode as it ends. The envs of a vector play side by side, in batches.

    If the model, the engine or the agent fails, only that episode ends, and `Episode.error` says why.

    >>> [episode.success for episode in rollout(gym.make("wmgym/ALFWorld-Sim-v0"), "scripted", 2)]
    [True, True]

    Args:
        env: A wmgym env or a synchronous vector of them, with any wrappers.
        agent: An agent, a function of one transcript, or a name as on the command line.
        episodes: How many to play, with seeds from `seed` up. The default is one per env.
        tasks: The task ids to play, repeated if `episodes` is larger. By default the seeds pick the tasks.
        seed: The seed of the first episode.
    """
    twins = twins_in(env)
    seed = check_int("seed", seed, least=0)
    if isinstance(tasks, str):
        raise ConfigError(f"tasks must be a list of task ids; write [{short_repr(tasks)}]")
    seeds: Iterable[int] = count(seed)
    if episodes is not None or tasks is None:
        seeds = range(seed, seed + (len(twins) if episodes is None else check_int("episodes", episodes)))
    if tasks is None:
        tasks = map(twins[0].task_for, seeds)
    elif episodes is not None:
        tasks = cycle(tasks)
    return play_episodes(env, load_agent(agent, twins[0].target), zip(tasks, seeds, strict=False))
