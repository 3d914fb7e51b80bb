"""One step of many envs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import gymnasium as gym

from wmgym.core.pool import Lease
from wmgym.core.real import RealEnv
from wmgym.core.relay import Relay
from wmgym.core.sim import SimEnv, predict_ahead, prefetch
from wmgym.core.twin import TwinEnv, twin_of

Env = gym.Env[Any, Any]
Result = TypeVar("Result")


class Lockstep:
    """Predicts for all sims in one batch, and then steps each env as usual.

    Envs run in a `Relay` where that helps: if they wait for engines, or a wrapper has been seen to change the actions.
    """

    def __init__(self, envs: Sequence[Env]) -> None:
        twins = [twin_of(env) for env in envs]
        self._sims = [twin for twin in twins if isinstance(twin, SimEnv)]
        truths = [follower.truth for twin in twins for follower in twin.followers.values()]
        separate = len(set(map(id, truths))) == len(truths)
        self._threadable = separate and all(_fit_for_threads(layer) for env in envs for layer in _layers(env))
        self._overlapping = any(map(_has_leased_engine, twins + truths))
        self._rewritten = False

    def run(self, calls: Sequence[Callable[[], Result]], moves: Iterable[tuple[Env, str]] = ()) -> list[Result]:
        """Make calls, each of which drives one env. `moves` are the actions that they will take."""
        if len(calls) < 2:
            return [call() for call in calls]
        before = sum(sim.unforeseen for sim in self._sims)
        foreseen = not self._rewritten and prefetch(moves)
        if self._threadable and (self._rewritten or self._overlapping):
            results = Relay(predict_ahead).run(calls)
        else:
            results = [call() for call in calls]
        if foreseen and self._threadable and sum(sim.unforeseen for sim in self._sims) > before + 1:
            self._rewritten = True
        return results


def _layers(env: Env) -> Iterator[Env]:
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def _fit_for_threads(wrapper: Env) -> bool:
    """Somebody else's `step` might hold a lock while it waits, or be tied to its thread."""
    known = all(own.__module__.startswith(("wmgym.", "gymnasium.")) for own in (wrapper.step, wrapper.reset))
    return getattr(wrapper, "any_thread", known)


def _has_leased_engine(twin: TwinEnv) -> bool:
    return isinstance(twin, RealEnv) and isinstance(twin.engine, Lease)
