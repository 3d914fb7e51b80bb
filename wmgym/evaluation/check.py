"""The main job: play agents in both twins, replay their sim actions for real, and compare."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, Literal

import gymnasium as gym

from wmgym.agents.loading import load_agent
from wmgym.core.errors import ConfigError, short_repr
from wmgym.core.protocols import WorldModel
from wmgym.core.registry import make_target
from wmgym.core.rollout import CallbackAgent
from wmgym.core.target import AgentLike, Target
from wmgym.evaluation.comparison import Comparison
from wmgym.evaluation.journal import Journal, Progress
from wmgym.evaluation.report import Report
from wmgym.evaluation.run import Run
from wmgym.evaluation.sampling import DEFAULT_EPISODES
from wmgym.models.loading import load_model
from wmgym.parallel.executor import EpisodeExecutor
from wmgym.parallel.jobs import RunContext


def consistency(
    target: str | Target,
    agent: str | AgentLike = "scripted",
    model: str | WorldModel = "bundled",
    episodes: int | Literal["all"] = DEFAULT_EPISODES,
    *,
    split: str | None = None,
    seed: int = 0,
    max_steps: int = 50,
    admissible_actions: bool = False,
    progress: Progress | None = None,
    play: Callable[[gym.Env[str, str]], object] | None = None,
    **options: Any,
) -> Report:
    """Measure how far a world model can be trusted.

    >>> consistency("ALFWorld", model="rules", episodes=1).consistency_ratio
    1.0

    Args:
        target: A registered name.
        agent: An agent, a function of one transcript, or a name. It must read its observations to prove anything.
        model: A world model, or a string as `load_model` takes.
        episodes: How many tasks to draw from the split, or "all".
        seed: Which tasks are drawn.
        progress: Called with the name of a stage, the episodes done in it and their total.
        play: In the place of an agent, a function that plays one episode in the env that it is given.
        **options: `out`, `resume`, `workers` and `ray` as for `compare`, and the target's own, such as `data`.
    """
    if play is not None and agent != "scripted":
        raise ConfigError("pass either agent= or play=")
    options |= {"split": split, "max_steps": max_steps, "admissible_actions": admissible_actions}
    player = agent if play is None else CallbackAgent(play)
    return compare(target, [player], [model], episodes, seed=seed, progress=progress, **options).reports[0]


def compare(
    target: str | Target,
    agents: Sequence[str | AgentLike | CallbackAgent] = ("scripted",),
    models: Sequence[str | WorldModel] = ("bundled",),
    episodes: int | Literal["all"] = DEFAULT_EPISODES,
    *,
    split: str | None = None,
    seed: int = 0,
    max_steps: int = 50,
    admissible_actions: bool = False,
    progress: Progress | None = None,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    **options: Any,
) -> Comparison:
    """Measure each model with each agent, on the same tasks. The other arguments are those of `consistency`.

    >>> comparison = compare("WebShop", ["scripted", "explorer"], episodes=1)
    >>> [report.agent for report in comparison.reports]
    ['scripted', 'explorer']

    Args:
        out: A folder, to which each episode is written as it ends.
        resume: Whether to go on with the run in that folder.
        workers: How many processes share the episodes.
        ray: The address of a Ray cluster that plays them.
        **options: The target's own, such as `data`.
    """
    for name, given in (("agents", agents), ("models", models)):
        if not isinstance(given, list | tuple) or not given:
            raise ConfigError(f"{name} is a list of at least one, not {short_repr(given)}")
    shared: dict[str, Any] = {"split": split, "max_steps": max_steps, "admissible_actions": admissible_actions}
    built = make_target(target, **options)
    built.split(split)
    with closing(built), closing(Journal(out, resume=resume, progress=progress)) as journal:
        players = [agent if isinstance(agent, CallbackAgent) else load_agent(agent, built) for agent in agents]
        run_context = RunContext(built, shared, players, [load_model(model, target=built) for model in models])
        with closing(EpisodeExecutor(run_context, workers, ray)) as executor:
            return Comparison(reports=Run(executor, episodes, seed, journal).reports(), agents=len(agents))
