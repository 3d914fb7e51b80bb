"""One step of many envs."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from typing import Any, TypeVar

import gymnasium as gym

from wmgym.core.batching import CooperativeScheduler
from wmgym.core.real import RealEnv
from wmgym.core.records import Snapshot
from wmgym.core.sim import SimEnv, predict_ahead, prefetch
from wmgym.core.twin import TwinEnv, twin_of
from wmgym.core.worker.pool import PooledEngine

Env = gym.Env[Any, Any]
Result = TypeVar("Result")


class BatchStepper:
    """Predicts for all sims in one batch, and then steps each env as usual.

    Envs run in threads if they wait for engines, or a wrapper has been seen to change the actions.
    """

    def __init__(self, envs: Sequence[Env]) -> None:
        twins = [twin_of(env) for env in envs]
        self._sims = [twin for twin in twins if isinstance(twin, SimEnv)]
        truths = [shadow.real for twin in twins for shadow in twin.shadows.values()]
        separate = len(set(map(id, truths))) == len(truths)
        self._threadable = separate and all(_fit_for_threads(layer) for env in envs for layer in _layers(env))
        self._overlapping = any(map(_has_leased_engine, twins + truths))
        self._rewritten = False

    def run(self, calls: Sequence[Callable[[], Result]], moves: Iterable[tuple[Env, str]] = ()) -> list[Result]:
        """Make calls, each of which drives one env. `moves` are the actions that they will take."""
        if len(calls) < 2:
            return [call() for call in calls]
        before = sum(sim.prefetch_misses for sim in self._sims)
        foreseen = not self._rewritten and prefetch(moves)
        if self._threadable and (self._rewritten or self._overlapping):
            results = CooperativeScheduler(predict_ahead).run(calls)
        else:
            results = [call() for call in calls]
        if foreseen and self._threadable and sum(sim.prefetch_misses for sim in self._sims) > before + 1:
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
    return isinstance(twin, RealEnv) and isinstance(twin.engine, PooledEngine)


_Moves = list[tuple[gym.Env[Any, Any], str]]
_Key = tuple[asyncio.AbstractEventLoop, int]
"""A loop, and the id of a model."""
_gathering: dict[_Key, tuple[_Moves, asyncio.Task[None]]] = {}


async def step_async(env: gym.Env[str, str], action: str) -> tuple[str, Any, bool, bool, dict[str, Any]]:
    """`env.step(action)`, off the event loop. Tasks that step in the same turn of the loop share one batch.

    >>> async def play(seed):
    ...     env = gym.make("wmgym/ALFWorld-Sim-v0")
    ...     env.reset(seed=seed)
    ...     return (await step_async(env, "inventory"))[0]
    >>> async def main():
    ...     return await asyncio.gather(play(0), play(1))
    >>> asyncio.run(main())
    ['You are not carrying anything.', 'You are not carrying anything.']
    """
    if isinstance(sim := twin_of(env), SimEnv):
        key = asyncio.get_running_loop(), id(sim.model)
        if key not in _gathering:
            _gathering[key] = [], asyncio.create_task(_predict(key))
            _gathering[key][1].add_done_callback(lambda task: task.cancelled() and _gathering.pop(key, None))
        moves, predicted = _gathering[key]
        moves.append((env, action))
        await asyncio.shield(predicted)
    step = asyncio.ensure_future(asyncio.to_thread(env.step, action))
    try:
        return await asyncio.shield(step)
    except asyncio.CancelledError:
        await asyncio.wait([step])  # Or its thread would change the env under whatever comes next.
        raise


async def _predict(key: _Key) -> None:
    await asyncio.to_thread(prefetch, _gathering.pop(key)[0])


def step_from_snapshots(twin: TwinEnv, moves: Sequence[tuple[Snapshot, str]]) -> list[Snapshot]:
    """Each moment after its action. A sim answers in one batch and is left as it was; a real env replays each."""
    if not isinstance(twin, SimEnv):
        return [_after(twin, *move) for move in moves]
    forks = [(copy(twin), action) for _, action in moves]
    for (fork, _), (moment, _) in zip(forks, moves, strict=True):
        fork.restore(moment)
    if len(forks) > 1:
        prefetch(forks)
    for fork, action in forks:
        fork.step(action)
    return [fork.snapshot() for fork, _ in forks]


def _after(twin: TwinEnv, moment: Snapshot, action: str) -> Snapshot:
    twin.restore(moment)
    twin.step(action)
    return twin.snapshot()
