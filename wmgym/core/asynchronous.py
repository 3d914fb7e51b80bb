"""Stepping from asyncio tasks."""

from __future__ import annotations

import asyncio
from typing import Any

import gymnasium as gym

from wmgym.core.sim import SimEnv, prefetch
from wmgym.core.twin import twin_of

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
