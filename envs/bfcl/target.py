"""BFCL's multi-turn sets as a wmgym target."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache

from wmgym.core.errors import ConfigError, quoted
from wmgym.core.pool import EnginePool, Lease
from wmgym.core.records import Json
from wmgym.core.script import Script
from wmgym.core.target import AgentLike
from wmgym.core.worker import seconds
from wmgym.envs.bfcl import entries
from wmgym.envs.bfcl.dialogue import Dialogue
from wmgym.envs.bfcl.engine import BFCLEngine
from wmgym.envs.tools import scripted
from wmgym.envs.tools.simulation import ToolTarget
from wmgym.envs.tools.tool import Tool

_TEST_EVERY = 5


class BFCL(ToolTarget):
    """Four sets of dialogues over eight backends. Each varies the same 200, so `test` and `train` split by number.

    Args:
        data: Not used, as the tasks come with the package.
        deadline: The seconds that a backend may take over one call.
        engines: The most processes that its real envs run in.
    """

    splits = ("test", "train", "all", *entries.SETS)
    training_split = "train"
    manual = f"{ToolTarget.manual} The user may then ask for more."

    def __init__(
        self, *, data: str | os.PathLike[str] | None = None, deadline: float = 10, engines: int | None = None
    ) -> None:
        super().__init__(data=data)
        self._pool = EnginePool(BFCLEngine, seconds(deadline), engines, sociable=False)

    def tasks(self, split: str) -> Sequence[str]:
        """The task ids of a split, such as `miss_func_7`."""
        return tuple(
            f"{name}_{number}"
            for number in range(entries.TASKS_PER_SET)
            for name in entries.SETS
            if split in ("all", name, "train" if number % _TEST_EVERY else "test")
        )

    def setting(self, task: str) -> Dialogue:
        """A task with its tools."""
        return _dialogue(task)

    def engine(self) -> Lease:
        """Open the real backends."""
        return Lease(self._pool, entries.version(), _entry)

    def agents(self) -> Mapping[str, AgentLike]:
        """One that plays the ground truth, with the ids and tokens that it reads from the replies."""
        return {
            "scripted": Script("scripted", lambda seen: scripted.play(_dialogue(seen.task).task), idle=scripted.GIVE_UP)
        }

    def kind_written_by(self, tool: Tool) -> str:
        """It is not known, as a backend's records are all one collection."""
        return ""


def _entry(task: str) -> Json:
    name = task.rpartition("_")[0]
    if name not in entries.SETS or (entry := entries.entries(name).get(f"multi_turn_{task}")) is None:
        raise ConfigError(
            f"unknown task {quoted(task)}; an id is a set ({', '.join(entries.SETS)}) and a number, as in base_7"
        )
    return entry


@lru_cache(maxsize=1024)
def _dialogue(task: str) -> Dialogue:
    return Dialogue.of(_entry(task))
