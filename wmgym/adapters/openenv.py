"""Serving a wmgym env as an OpenEnv server."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import gymnasium as gym

from wmgym.core.errors import check_int, require_extra
from wmgym.core.twin import twin_of

with require_extra("openenv", "wmgym.adapters.openenv"):
    from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app

__all__ = ["TextAction", "TextObservation", "make_app"]


class TextAction(Action):
    """An action. `text` is passed to `env.step`."""

    text: str


class TextObservation(Observation):
    """The result of a step. `done` is true if the episode terminated or was truncated, and `metadata` is the `info`."""

    text: str
    truncated: bool = False


class _Session(Environment):
    """One client's env. It is opened at first use, because the server also creates sessions only to inspect them."""

    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self, make_env: Callable[[], gym.Env[str, str]]) -> None:
        super().__init__()
        self._make_env = make_env
        self._episode_id: str | None = None

    @cached_property
    def _env(self) -> gym.Env[str, str]:
        env = self._make_env()
        twin_of(env).shares_target = True
        return env

    def reset(self, seed: int | None = None, episode_id: str | None = None, **options: Any) -> TextObservation:
        text, info = self._env.reset(seed=seed, options=options)
        self._episode_id = episode_id
        return TextObservation(text=text, metadata=info)

    def step(self, action: TextAction, timeout_s: float | None = None, **_: Any) -> TextObservation:
        text, reward, terminated, truncated, info = self._env.step(action.text)
        done = terminated or truncated
        return TextObservation(text=text, reward=reward, done=done, truncated=truncated, metadata=info)

    @property
    def state(self) -> State:
        """The episode id and the step count. The hidden state is left out, because the client may be the agent."""
        twin = twin_of(self._env)
        return State(episode_id=self._episode_id, step_count=len(twin.history) if twin.started else 0)

    def close(self) -> None:
        if "_env" in vars(self):
            self._env.close()


def make_app(make_env: Callable[[], gym.Env[str, str]], sessions: int = 64) -> Any:
    """Return an ASGI app that gives each WebSocket client a separate env.

    Args:
        make_env: A function that returns a new env, with any wrappers.
        sessions: The maximum number of clients at one time.
    """
    sessions = check_int("sessions", sessions)
    return create_fastapi_app(partial(_Session, make_env), TextAction, TextObservation, sessions, env_name="wmgym")
