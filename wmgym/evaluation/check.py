"""The main job: play an agent in both twins, replay its sim actions for real, and compare."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any, Literal

from wmgym.core.episode import Episode
from wmgym.core.errors import ConfigError, EngineError
from wmgym.core.protocols import WorldModel, name_of
from wmgym.core.real import RealEnv
from wmgym.core.rollout import rollout
from wmgym.core.target import AgentLike, Target
from wmgym.core.twin import whole_number
from wmgym.evaluation.accuracy import BATCH, guess_steps
from wmgym.evaluation.report import Report
from wmgym.evaluation.trial import Trial
from wmgym.models.loading import load_model
from wmgym.playing import load_agent
from wmgym.twins import make_real, make_sim_vector

EPISODES = 24
MAX_EPISODES = 100_000
Progress = Callable[[str, int, int], None]


def consistency(
    target: str | Target,
    agent: str | AgentLike = "scripted",
    model: str | WorldModel = "bundled",
    episodes: int | Literal["all"] = EPISODES,
    *,
    split: str | None = None,
    seed: int = 0,
    max_steps: int = 50,
    admissible_actions: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Report:
    """Measure how far a world model can be trusted.

    >>> consistency("ALFWorld", model="rules", episodes=2).consistency_ratio
    1.0

    Args:
        target: A registered name.
        agent: An agent, a function of one transcript, or a name. It must read its observations to prove anything.
        model: A world model, or a string as `load_model` takes.
        episodes: How many tasks to draw from the split, or "all".
        seed: Which tasks are drawn.
        progress: Called with the name of a stage, the episodes done in it and their total.
        **options: The target's own, such as `data`.
    """
    shared: dict[str, Any] = {"split": split, "max_steps": max_steps, "admissible_actions": admissible_actions}
    with closing(make_real(target, **shared, **options)) as real:
        player = load_agent(agent, real.target)
        jobs = [(real.task_for(drawn), drawn) for drawn in _draw(episodes, len(real.tasks), seed)]
        for task, _ in jobs:  # A damaged game is better found before the long wait.
            real.target.scenario(task)
        loaded, width = load_model(model, target=real.target), min(len(jobs), BATCH)

        def stage(name: str, stream: Iterable[Episode]) -> tuple[list[Episode], float]:
            """The episodes in the order of their seeds, and the steps per second."""
            played: list[Episode] = []
            started = time.perf_counter()
            for episode in stream:
                played.append(episode)
                if progress:
                    progress(name, len(played), len(jobs))
            speed = sum(len(episode.turns) for episode in played) / (time.perf_counter() - started)
            return sorted(played, key=lambda episode: episode.seed), speed

        with closing(make_sim_vector(real.target, width, model=loaded, **shared)) as sims:
            simulated, sim_speed = stage("Playing the sim", rollout(sims, player, jobs))
        actual, real_speed = stage("Playing for real", rollout(real, player, jobs))
        replayed, _ = stage("Replaying for real", map(partial(_replay, real), simulated, actual))
        return Report(
            target=real.target.name,
            split=real.split,
            model=name_of(loaded),
            agent=name_of(player),
            engine=real.engine.version,
            trials=tuple(Trial(real=r, sim=s, replay=p) for r, s, p in zip(actual, simulated, replayed, strict=True)),
            guesses=tuple(guess_steps(loaded, real.target, actual)),
            real_steps_per_s=real_speed,
            sim_steps_per_s=sim_speed,
            sim_envs=width,
            agent_reads=getattr(player, "reads_observations", True),
        )


def _draw(episodes: int | Literal["all"], size: int, seed: int) -> list[int]:
    """Seeds for a random sample of a split, whose first tasks may all be of one type. None repeats before it must."""
    wanted = size if episodes == "all" else whole_number("episodes", episodes)
    if wanted > MAX_EPISODES:
        raise ConfigError(f"a check plays at most {MAX_EPISODES:,} episodes, not {wanted:,}")
    whole = wanted - wanted % size
    return [*range(whole), *sorted(Random(seed).sample(range(whole, whole + size), wanted - whole))]


def _replay(real: RealEnv, simulated: Episode, actual: Episode) -> Episode:
    """The real answers to a sim episode's actions."""
    blank = replace(simulated, turns=(), reward=0.0, model=None, engine=real.engine.version, error=None)
    steps = len(simulated.turns)
    try:
        # An engine is deterministic, so it need not answer the same actions twice.
        turns = actual.turns[:steps] if actual.actions[:steps] == simulated.actions else tuple(real.replay(simulated))
    except EngineError as error:
        return replace(blank, error=f"EngineError: {error}")
    replayed = replace(blank, turns=turns)
    return replace(replayed, reward=float(replayed.success))
