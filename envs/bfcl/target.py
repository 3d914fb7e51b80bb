"""BFCL's multi-turn sets as a wmgym target."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from random import Random

from wmgym.core.jsondata import NOT_JSON, try_parse_json
from wmgym.core.records import Transcript
from wmgym.core.target import AgentLike
from wmgym.core.worker.pool import EnginePool, PooledEngine
from wmgym.core.worker.process import check_timeout
from wmgym.envs.bfcl.backends import EXCEPTION_PREFIX
from wmgym.envs.bfcl.engine import BFCLEngine
from wmgym.envs.bfcl.explorer import explore
from wmgym.envs.bfcl.scenario import BFCLTask
from wmgym.envs.bfcl.tasks import SETS, find_entry, installed_version, task_ids
from wmgym.envs.common.agents import ActionGenerator, GeneratorAgent
from wmgym.envs.common.scores import fidelity_summary
from wmgym.envs.common.tools import scripted
from wmgym.envs.common.tools.call import Call
from wmgym.envs.common.tools.target import STEP_PROMPT, ToolTarget
from wmgym.envs.common.tools.tool import Tool


class BFCL(ToolTarget):
    """Four sets of 200 dialogues over eight backends.

    Args:
        data: Not used, because the tasks come with BFCL's package.
        deadline: The time limit of one call in the real twin, in seconds.
        engines: The maximum number of processes for the real envs.
        notes: "full" keeps the notes of earlier steps in a language model's prompt.
    """

    twin = "the official backends"
    needs = "`pip install --no-deps bfcl-eval`"
    maturity = "measured"
    baseline_tasks = 160
    splits = ("test", "train", "all", *SETS)
    training_split = "train"
    bundled = Path(__file__).with_name("model")
    bundled_programs = Path(__file__).with_name("programs") / "programs.json.xz"
    fidelity = fidelity_summary(bundled_programs.parent)
    prompt = STEP_PROMPT
    manual = f"{ToolTarget.manual} The user may then ask for more."

    def __init__(
        self,
        *,
        data: str | os.PathLike[str] | None = None,
        deadline: float = 10,
        engines: int | None = None,
        notes: str = "lean",
    ) -> None:
        super().__init__(data=data)
        self.set_notes(notes)
        self._pool = EnginePool(BFCLEngine, check_timeout(deadline), engines, share_process=False)

    def tasks(self, split: str) -> Sequence[str]:
        """Return the task ids of a split, such as `miss_func_7`."""
        return task_ids(split)

    def tool_task(self, task: str) -> BFCLTask:
        return _find_task(task)

    def engine(self) -> PooledEngine:
        return PooledEngine(self._pool, installed_version(), find_entry)

    def agents(self) -> Mapping[str, AgentLike]:
        """Return "scripted", which plays the ground truth with the ids that it reads in replies, and "explorer"."""
        return {
            "scripted": GeneratorAgent("scripted", _solve, idle=scripted.GIVE_UP),
            "explorer": GeneratorAgent("explorer", _explore, idle=scripted.GIVE_UP, reads_observations=False),
        }

    def check_probing(self) -> None:
        """Do nothing, because each episode has new backends."""

    def is_refusal(self, observation: str) -> bool:
        """Return whether the reply is an error, or a backend's exception."""
        return observation.startswith(EXCEPTION_PREFIX) or super().is_refusal(observation)

    def check_reply(self, observation: str) -> None:
        """Also refuse broken JSON. A backend's reply is JSON, a Python value or a sentence."""
        super().check_reply(observation)
        is_broken = try_parse_json(observation) is NOT_JSON and observation.count("{") != observation.count("}")
        if is_broken and not observation.startswith(EXCEPTION_PREFIX):
            raise ValueError("it is not valid JSON")

    def collection_written_by(self, tool: Tool) -> str:
        """Return "" for unknown, because all of a backend's records are one collection."""
        return ""


def _solve(transcript: Transcript) -> ActionGenerator:
    return scripted.play_solution(_find_task(transcript.task).task)


def _explore(transcript: Transcript) -> ActionGenerator:
    return explore(_find_task(transcript.task), _training_calls(), Random(f"{transcript.task} {transcript.seed}"))


@cache
def _training_calls() -> Mapping[str, Sequence[Call]]:
    calls = defaultdict(list)
    for task in task_ids("train"):
        if task.startswith("base_"):
            for request in _find_task(task).requests:
                for call in request.calls:
                    calls[call.name].append(call)
    return dict(calls)


@lru_cache(maxsize=1024)
def _find_task(task: str) -> BFCLTask:
    return BFCLTask.from_entry(find_entry(task))
