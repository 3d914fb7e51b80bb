"""A user's own loop, which drives an env itself, in the place of an agent."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import gymnasium as gym

from wmgym.core.episode import Episode
from wmgym.core.errors import AgentError, ConfigError, EngineError, ModelError, quoted, reported_as
from wmgym.core.protocols import name_of
from wmgym.core.rollout import episode_in
from wmgym.core.twin import Info, Step


class Loop:
    """A function that is handed an env and plays one episode in it."""

    def __init__(self, play: Callable[[gym.Env[str, str]], object]) -> None:
        if not callable(play):
            raise ConfigError(f"play is a function of an env, not {quoted(play)}")
        self.name, self._play = name_of(play), play

    def drive(self, env: gym.Env[str, str], jobs: Iterable[tuple[str, int]]) -> Iterator[Episode]:
        """Have it play each pair of task and seed. A failure ends only its own episode, even if the loop catches it."""
        for task, seed in jobs:
            pinned = _Pinned(env, task, seed)
            try:
                pinned.reset()
                with reported_as(AgentError, f"loop {self.name} failed", but=AgentError):
                    self._play(pinned)
            except (AgentError, ModelError, EngineError) as error:
                pinned.error = pinned.error or error
            episode = episode_in(env, task, seed, self.name, started=pinned.started, error=pinned.error)
            yield replace(episode, reward=float(episode.success))


class _Pinned(gym.Wrapper[str, str, str, str]):
    """Every reset starts the same task, and closing is left to the env's owner."""

    def __init__(self, env: gym.Env[str, str], task: str, seed: int) -> None:
        super().__init__(env)
        self._task, self._seed, self.started = task, seed, False
        self.error: Exception | None = None

    def reset(self, **ignored: Any) -> tuple[str, Info]:
        start = self._watched(lambda: self.env.reset(seed=self._seed, options={"task": self._task}))
        self.started = True
        return start

    def step(self, action: str) -> Step:
        return self._watched(lambda: self.env.step(action))

    def close(self) -> None:
        pass

    def _watched(self, call: Callable[[], Any]) -> Any:
        """The error stands unless the loop tries again with success."""
        try:
            result, self.error = call(), None
        except (ModelError, EngineError) as error:
            self.error = error
            raise
        return result
