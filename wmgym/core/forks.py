"""Trying actions from any moment of an episode."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy

from wmgym.core.records import Snapshot
from wmgym.core.sim import SimEnv, prefetch
from wmgym.core.twin import TwinEnv


def advanced(twin: TwinEnv, moves: Sequence[tuple[Snapshot, str]]) -> list[Snapshot]:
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
