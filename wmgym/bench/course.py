"""The episodes that every contender plays."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from random import Random

import gymnasium as gym

from wmgym.core.episode import Episode
from wmgym.core.errors import ConfigError, ModelError
from wmgym.core.records import Transcript
from wmgym.core.twin import Step, TwinEnv, twin_of
from wmgym.crew.cast import Cast, Play
from wmgym.evaluation.drawing import draw_jobs

Job = tuple[str, int]


@dataclass(frozen=True)
class Course:
    """Distinct tasks in a random order, with actions that were worked out beforehand. It is also their agent.

    Attributes:
        warm_up: A further task, which is not timed.
        seconds: After how long no further episode is started.
    """

    warm_up: Job
    jobs: Sequence[Job]
    turns: Mapping[str, Sequence[tuple[str, str]]]
    seconds: float

    @classmethod
    def lay_out(cls, cast: Cast, sim: TwinEnv, tasks: int, seconds: float) -> Course:
        """Record the cast's agent in its sim, on as many tasks as the split has, up to `tasks`."""
        jobs = list(dict(draw_jobs(sim, cast.agents, min(tasks + 1, len(sim.tasks)), 0)[0]).items())
        if len(jobs) < 2:
            raise ConfigError(f"a benchmark needs two tasks or more, and split {sim.split} has one")
        Random(0).shuffle(jobs)
        episodes = list(Play(0, 0, min(len(jobs), 64)).do(cast, jobs))
        if not any(episode.turns for episode in episodes):
            raise ModelError(f"every episode errored; the first: {episodes[0].error}")
        turns = {episode.task: [(turn.action, turn.observation) for turn in episode.turns] for episode in episodes}
        warm_up, *timed = (job for job in jobs if turns[job[0]])
        return cls(warm_up, timed, turns, seconds)

    def __call__(self, seen: Transcript) -> str:
        """The next recorded action."""
        return self.turns[seen.task][len(seen.history)][0]

    def fence(self, env: gym.Env[str, str]) -> gym.Env[str, str]:
        """The env, with each episode cut off where its recording ends."""
        return _Fenced(env, self)

    def in_time(self) -> Iterator[Job]:
        """The jobs, for `seconds` from now. Several threads may draw from it."""
        deadline = time.monotonic() + self.seconds
        return takewhile(lambda _: time.monotonic() < deadline, self.jobs)

    def agreement(self, episodes: Iterable[Episode]) -> int:
        """How many steps got the recorded observation."""
        pairs = (zip(self.turns[episode.task], episode.turns, strict=False) for episode in episodes)
        return sum(recorded[1] == turn.observation for own in pairs for recorded, turn in own)


class _Fenced(gym.Wrapper[str, str, str, str]):
    def __init__(self, env: gym.Env[str, str], course: Course) -> None:
        super().__init__(env)
        self._twin, self._turns = twin_of(env), course.turns

    def step(self, action: str) -> Step:
        observation, reward, terminated, _, info = self.env.step(action)
        over = len(self._twin.history) >= len(self._turns[info["task"]])
        return observation, float(reward), terminated, over and not terminated, info
