"""Stepping from asyncio tasks."""

from __future__ import annotations

import asyncio
from typing import Any

import gymnasium as gym

from wmgym.core.sim import prefetch
from wmgym.core.twin import twin_of

_Moves = list[tuple[gym.Env[Any, Any], str]]
_gathering: dict[asyncio.AbstractEventLoop, tuple[_Moves, asyncio.Task[None]]] = {}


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
    twin_of(env)
    loop = asyncio.get_running_loop()
    if loop not in _gathering:
        _gathering[loop] = [], loop.create_task(_predict(loop))
        _gathering[loop][1].add_done_callback(lambda task: task.cancelled() and _gathering.pop(loop, None))
    moves, predicted = _gathering[loop]
    moves.append((env, action))
    await asyncio.shield(predicted)
    return await asyncio.to_thread(env.step, action)


async def _predict(loop: asyncio.AbstractEventLoop) -> None:
    await asyncio.to_thread(prefetch, _gathering.pop(loop)[0])
