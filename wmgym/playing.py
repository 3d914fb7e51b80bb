"""Playing agents on a target's tasks, all named as a user names them."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, cycle
from typing import Any

import gymnasium as gym
from gymnasium.vector import SyncVectorEnv

from wmgym.agents.react import ReActAgent
from wmgym.chat.chat import SCHEMES
from wmgym.core import rollout as loop
from wmgym.core.episode import Episode
from wmgym.core.errors import ConfigError, quoted, reported_as
from wmgym.core.protocols import Agent
from wmgym.core.registry import make_target
from wmgym.core.target import AgentLike, Target
from wmgym.core.twin import whole_number
from wmgym.models.loading import FORMS


def tasks(target: str, split: str | None = None, **options: Any) -> Sequence[str]:
    """The task ids of a split, in their fixed order. `options` are the target's, such as `data`.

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

    A failure of the model, the engine or the agent ends only its own episode, whose `error` says why.

    >>> [episode.success for episode in rollout(gym.make("wmgym/ALFWorld-Sim-v0"), "scripted", 2)]
    [True, True]

    Args:
        env: A wmgym env or a synchronous vector of them, with any wrappers.
        agent: An agent, a function of one transcript, or a name as on the command line.
        episodes: How many to play, with seeds from `seed` up. The default is one per env.
        tasks: The task ids to play, in the place of those that the seeds pick. They repeat if `episodes` is more.
    """
    twins = loop.twins_in(env)
    seed = whole_number("seed", seed, least=0)
    if isinstance(tasks, str):
        raise ConfigError(f"tasks is a list of task ids; write [{quoted(tasks)}]")
    seeds: Iterable[int] = count(seed)
    if episodes is not None or tasks is None:
        seeds = range(seed, seed + (len(twins) if episodes is None else whole_number("episodes", episodes)))
    chosen = map(twins[0].task_for, seeds) if tasks is None else tasks if episodes is None else cycle(tasks)
    return loop.rollout(env, load_agent(agent, twins[0].target), zip(chosen, seeds, strict=False))


def load_agent(agent: str | AgentLike, target: str | Target, **options: Any) -> AgentLike:
    """Load the agent that a string names. One that is loaded already is passed through.

    >>> load_agent("expert", "TextWorld").name
    'expert'

    Args:
        agent: One of the target's by name, "hf:ID_OR_FOLDER", "openai:MODEL@URL" or "python:module:name".
        target: What it will play.
        **options: A language model's own, as in `docs/agents.md`. A "python:" class is called with them.
    """
    found: object = agent
    if isinstance(agent, str) and agent.startswith(SCHEMES):
        return ReActAgent(agent, make_target(target).manual, options)
    if isinstance(agent, str) and agent.startswith("python:"):
        with reported_as(ConfigError, f"cannot load agent {quoted(agent)}"):
            found = pkgutil.resolve_name(agent.removeprefix("python:"))
            if isinstance(found, type):
                found, options = found(**options), {}
    elif isinstance(agent, str):
        built = make_target(target)
        own = built.agents()
        if agent not in own:
            raise ConfigError(f"{built.name} has no agent {quoted(agent)}; choose from {', '.join([*own, *FORMS])}")
        found = own[agent]
    if options:
        raise ConfigError(f"agent {quoted(agent)} takes no options, but was given {', '.join(options)}")
    if isinstance(found, type) or not (isinstance(found, Agent) or callable(found)):
        raise ConfigError(f"{quoted(agent)} is not an agent: pass a function of a transcript, or an object with act()")
    return found
