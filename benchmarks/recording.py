"""Test episodes of a real engine, recorded once so that any model can be scored on them in a minute."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym

import wmgym
from wmgym.core.target import AgentLike

Job = tuple[str, int, str | AgentLike, int]
"""A task, a seed, an agent and a step limit."""


def jobs(target: str, split: str, agent: str, *, repeats: int = 1, limit: int | None = None) -> list[Job]:
    """Return `repeats` jobs for each task of a split."""
    return [(task, seed, agent, 50) for task in wmgym.tasks(target, split)[:limit] for seed in range(repeats)]


def logged_jobs(path: Path, task_id: Callable[[Any], str] = str) -> Iterator[Job]:
    """Yield a job that repeats the actions of each row in a JSON Lines file. Rows have `task` and `actions`."""
    for seed, row in enumerate(map(json.loads, path.read_text(encoding="utf-8").splitlines())):
        actions = row["actions"]
        yield (
            task_id(row["task"]),
            seed,
            lambda transcript, actions=actions: actions[len(transcript.history)],
            len(actions),
        )


def load_or_record(
    path: Path, target: str, wanted: list[Job], *, rules: bool = False, **options: Any
) -> list[wmgym.Episode]:
    """Return the jobs' real episodes from a file. Jobs that the file lacks are played and appended first.

    Args:
        rules: Play them in the target's rules instead of its engine.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    done = len(list(wmgym.read_episodes(path))) if path.exists() else 0
    twin, options = ("Sim", options | {"model": "rules"}) if rules else ("Real", options)
    with gym.make(f"wmgym/{target}-{twin}-v0", **options) as real:
        for task, seed, agent, limit in wanted[done:]:
            real.unwrapped.max_steps = limit
            wmgym.write_episodes(path, wmgym.rollout(real, agent, tasks=[task], seed=seed), append=True)
    return list(wmgym.read_episodes(path))
