"""The main job: play an agent in both twins, replay its sim actions for real, and compare."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from wmgym.core.episode import Episode
from wmgym.core.errors import EngineError
from wmgym.core.protocols import WorldModel, name_of
from wmgym.core.real import RealEnv
from wmgym.core.rollout import rollout
from wmgym.core.target import AgentLike, Target, follows
from wmgym.evaluation.accuracy import BATCH, guess_steps
from wmgym.evaluation.drawing import EPISODES, draw_jobs
from wmgym.evaluation.report import Report
from wmgym.evaluation.trial import Trial
from wmgym.models.loading import load_model
from wmgym.playing import load_agent
from wmgym.twins import make_real, make_sim_vector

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
        jobs, covered = draw_jobs(real, player, episodes, seed)
        loaded, width = load_model(model, target=real.target), min(len(jobs), BATCH)
        # A damaged game is better found before the long wait.
        for done, (task, _) in enumerate(jobs, start=1):
            with suppress(EngineError):
                real.target.scenario(task)
            if progress:
                progress("Loading the tasks", done, len(jobs))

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
    with closing(make_real(real.target, **shared)) as second:
        controls, _ = stage("Replaying real play", map(partial(_replay, second), actual))
        replayed, _ = stage("Replaying the sim", map(partial(_replay, second), simulated, controls))
    plays = zip(actual, simulated, replayed, controls, strict=True)
    return Report(
        target=real.target.name,
        split=real.split,
        model=name_of(loaded),
        agent=name_of(player),
        engine=real.engine.version,
        trials=tuple(Trial(real=r, sim=s, replay=p, control=c) for r, s, p, c in plays),
        guesses=tuple(guess_steps(loaded, real.target, actual)),
        real_steps_per_s=real_speed,
        sim_steps_per_s=sim_speed,
        sim_envs=width,
        agent_reads=getattr(player, "reads_observations", True),
        agent_covers=covered,
    )


def _replay(real: RealEnv, played: Episode, known: Episode | None = None) -> Episode:
    """The real answers to an episode's actions. Those of a `known` replay are taken if it ran the same ones."""
    blank = replace(played, turns=(), reward=0.0, model=None, engine=real.engine.version, error=None)
    steps = len(played.turns)
    try:
        if not steps or (known and len(known.turns) >= steps and follows(real.target, played.turns, known.turns)):
            turns = known.turns[:steps] if known else ()
        else:
            turns = tuple(real.replay(played))
    except EngineError as error:
        return replace(blank, error=f"EngineError: {error}")
    replayed = replace(blank, turns=turns)
    return replace(replayed, reward=float(replayed.success))
