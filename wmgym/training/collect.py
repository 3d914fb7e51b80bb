"""Playing many episodes into a file, resumably."""

from __future__ import annotations

import json
import mmap
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.vector import SyncVectorEnv

from wmgym.core.episode import Episode, read_episodes, write_episodes
from wmgym.core.errors import ConfigError
from wmgym.core.protocols import name_of
from wmgym.core.rollout import rollout, twins_in
from wmgym.core.target import AgentLike


@dataclass(frozen=True, kw_only=True)
class Tally:
    """What an episode file holds."""

    episodes: int = 0
    steps: int = 0
    successes: int = 0
    errors: int = 0

    def plus(self, episode: Episode) -> Tally:
        """The tally with one more episode."""
        return replace(
            self,
            episodes=self.episodes + 1,
            steps=self.steps + len(episode.turns),
            successes=self.successes + episode.success,
            errors=self.errors + (episode.error is not None),
        )


def collect(
    env: gym.Env[Any, Any] | SyncVectorEnv,
    agent: AgentLike,
    path: Path,
    seeds: range,
    *,
    minutes: float | None = None,
    resume: bool = False,
    progress: Callable[[Tally], None] = lambda tally: None,
) -> Tally:
    """Play one episode per seed and append each to `path` as it ends. With `resume`, seeds already there are skipped."""
    twin = twins_in(env)[0]
    tally, done = Tally(), set()
    if path.exists() and path.stat().st_size:
        if not resume:
            raise ConfigError(f"{path} exists; pass --resume to add to it, or choose another file")
        _drop_torn_line(path)
        for episode in read_episodes(path):
            tally = tally.plus(episode)
            if (episode.target, episode.agent) == (twin.target.name, name_of(agent)):
                done.add((episode.task, episode.seed))
    deadline = time.monotonic() + 60 * (float("inf") if minutes is None else minutes)
    jobs = (job for seed in seeds if (job := (twin.tasks[seed % len(twin.tasks)], seed)) not in done)

    def counted() -> Iterator[Episode]:
        nonlocal tally
        for episode in rollout(env, agent, takewhile(lambda _: time.monotonic() < deadline, jobs)):
            yield episode
            tally = tally.plus(episode)
            progress(tally)

    path.parent.mkdir(parents=True, exist_ok=True)
    write_episodes(path, counted(), append=True)
    return tally


def _drop_torn_line(path: Path) -> None:
    """Remove the half episode that a killed run leaves, and end any other last line."""
    with path.open("r+b") as file:
        with mmap.mmap(file.fileno(), 0) as content:
            start = content.rfind(b"\n") + 1
            tail = content[start:]
        opening = b'{"version":'
        try:
            json.loads(tail)
        except ValueError:
            if opening.startswith(tail[: len(opening)]):
                file.truncate(start)
        else:
            file.seek(0, 2)
            file.write(b"\n")
