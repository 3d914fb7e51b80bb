"""The episodes that every contender plays."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from random import Random
from typing import Any

import gymnasium as gym

from wmgym.core.episode import Episode
from wmgym.core.errors import ConfigError, ModelError
from wmgym.core.records import Transcript
from wmgym.core.twin import Info, Step, TwinEnv
from wmgym.evaluation.sampling import sample_tasks
from wmgym.parallel.jobs import RolloutJob, RunContext

Job = tuple[str, int]
OVERTIME = 4
"""After so many times a course's seconds, the episodes under way are cut off."""


@dataclass
class Workload:
    """Distinct tasks in a random order, with actions that were worked out beforehand. It is also their agent.

    Attributes:
        warm_up: A further task, which is not timed.
        seconds: After how long no further episode is started.
        began: When the clock was started.
    """

    warm_up: Job
    jobs: Sequence[Job]
    turns: Mapping[str, Sequence[tuple[str, str]]]
    seconds: float
    began: float = math.inf

    @classmethod
    def lay_out(cls, run_context: RunContext, sim: TwinEnv, tasks: int, seconds: float) -> Workload:
        """Record the cast's agent in its sim, on as many tasks as the split has, up to `tasks`."""
        jobs = list(dict(sample_tasks(sim, run_context.agents, min(tasks + 1, len(sim.tasks)), 0)[0]).items())
        if len(jobs) < 2:
            raise ConfigError(f"a benchmark needs two tasks or more, and split {sim.split} has one")
        Random(0).shuffle(jobs)
        episodes = list(RolloutJob(0, 0, min(len(jobs), 64)).run(run_context, jobs))
        if not any(episode.turns for episode in episodes):
            raise ModelError(f"every episode errored; the first: {episodes[0].error}")
        turns = {episode.task: [(turn.action, turn.observation) for turn in episode.turns] for episode in episodes}
        warm_up, *timed = (job for job in jobs if turns[job[0]])
        return cls(warm_up, timed, turns, seconds)

    def __call__(self, seen: Transcript) -> str:
        """The next recorded action."""
        return self.turns[seen.task][len(seen.history)][0]

    def fence(self, env: gym.Env[str, str]) -> gym.Env[str, str]:
        """The env, with each episode cut off where its recording ends, or when the overtime is up."""
        return _ReplayWrapper(env, self)

    def in_time(self) -> Iterator[Job]:
        """The jobs, for `seconds` from now. Several threads may draw from it."""
        self.began = time.monotonic()
        return takewhile(lambda _: time.monotonic() < self.began + self.seconds, self.jobs)

    def agreement(self, episodes: Iterable[Episode]) -> int:
        """How many steps got the recorded observation."""
        pairs = (zip(self.turns[episode.task], episode.turns, strict=False) for episode in episodes)
        return sum(recorded[1] == turn.observation for own in pairs for recorded, turn in own)


class _ReplayWrapper(gym.Wrapper[str, str, str, str]):
    def __init__(self, env: gym.Env[str, str], course: Workload) -> None:
        super().__init__(env)
        self._course, self._left = course, 0

    def reset(self, **kwargs: Any) -> tuple[str, Info]:
        observation, info = self.env.reset(**kwargs)
        self._left = len(self._course.turns[info["task"]])
        return observation, info

    def step(self, action: str) -> Step:
        observation, reward, terminated, _, info = self.env.step(action)
        self._left -= 1
        over = not self._left or time.monotonic() > self._course.began + OVERTIME * self._course.seconds
        return observation, float(reward), terminated, over and not terminated, info
