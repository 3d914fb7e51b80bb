"""BFCL's multi-turn sets as a wmgym target."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from random import Random

from wmgym.core.errors import ConfigError, short_repr
from wmgym.core.records import Json, Transcript
from wmgym.core.target import AgentLike
from wmgym.core.worker.pool import EnginePool, PooledEngine
from wmgym.core.worker.process import check_timeout
from wmgym.envs.bfcl import tasks as entries
from wmgym.envs.bfcl.backends import RAISED
from wmgym.envs.bfcl.engine import BFCLEngine
from wmgym.envs.bfcl.explorer import explore
from wmgym.envs.bfcl.scenario import Dialogue
from wmgym.envs.common.agents import ActionGenerator, GeneratorAgent
from wmgym.envs.common.tools import scripted
from wmgym.envs.common.tools.call import Call
from wmgym.envs.common.tools.target import STEP_PROMPT, ToolTarget
from wmgym.envs.common.tools.tool import Tool

_TEST_EVERY = 5


class BFCL(ToolTarget):
    """Four sets of dialogues over eight backends. Each varies the same 200, so `test` and `train` split by number.

    Args:
        data: Not used, as the tasks come with the package.
        deadline: The seconds that a backend may take over one call.
        engines: The most processes that its real envs run in.
    """

    twin, needs = "the official backends", "`pip install --no-deps bfcl-eval`"
    fidelity = "exact match 44.81%, consistency ratio 0.650"
    splits = ("test", "train", "all", *entries.SETS)
    training_split = "train"
    bundled = Path(__file__).with_name("model")
    prompt = STEP_PROMPT
    manual = f"{ToolTarget.manual} The user may then ask for more."

    def __init__(
        self, *, data: str | os.PathLike[str] | None = None, deadline: float = 10, engines: int | None = None
    ) -> None:
        super().__init__(data=data)
        self._pool = EnginePool(BFCLEngine, check_timeout(deadline), engines, share_process=False)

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

    def engine(self) -> PooledEngine:
        """Open the real backends."""
        return PooledEngine(self._pool, entries.version(), _entry)

    def agents(self) -> Mapping[str, AgentLike]:
        """One plays the ground truth, with the ids and tokens that it reads from the replies. One strays."""
        return {
            "scripted": GeneratorAgent("scripted", _solve, idle=scripted.GIVE_UP),
            "explorer": GeneratorAgent("explorer", _explore, idle=scripted.GIVE_UP, reads_observations=False),
        }

    def is_refusal(self, observation: str) -> bool:
        """Also what a backend raised."""
        return observation.startswith(RAISED) or super().is_refusal(observation)

    def kind_written_by(self, tool: Tool) -> str:
        """It is not known, as a backend's records are all one collection."""
        return ""


def _solve(seen: Transcript) -> ActionGenerator:
    return scripted.play(_dialogue(seen.task).task)


def _explore(seen: Transcript) -> ActionGenerator:
    return explore(_dialogue(seen.task), _training_calls(), Random(f"{seen.task} {seen.seed}"))


@cache
def _training_calls() -> Mapping[str, Sequence[Call]]:
    calls = defaultdict(list)
    for number in range(entries.TASKS_PER_SET):
        for request in _dialogue(f"base_{number}").requests if number % _TEST_EVERY else ():
            for call in request.calls:
                calls[call.name].append(call)
    return dict(calls)


def _entry(task: str) -> Json:
    name = task.rpartition("_")[0]
    if name not in entries.SETS or (entry := entries.entries(name).get(f"multi_turn_{task}")) is None:
        raise ConfigError(
            f"unknown task {short_repr(task)}; an id is a set ({', '.join(entries.SETS)}) and a number, as in base_7"
        )
    return entry


@lru_cache(maxsize=1024)
def _dialogue(task: str) -> Dialogue:
    return Dialogue.of(_entry(task))
