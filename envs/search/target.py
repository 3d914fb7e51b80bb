"""Search in a made-up world as a wmgym target."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache

from wmgym.core.records import Json, Query
from wmgym.core.target import AgentLike
from wmgym.envs.common.agents import GeneratorAgent
from wmgym.envs.common.task_ids import SPLITS, task_ids, task_number
from wmgym.envs.common.tools.call import Call
from wmgym.envs.common.tools.scripted import GIVE_UP
from wmgym.envs.common.tools.target import STEP_PROMPT, ToolTarget
from wmgym.envs.search.engine import Index
from wmgym.envs.search.scenario import Inquiry, withheld_by
from wmgym.envs.search.scripted import investigate


class Search(ToolTarget):
    """Questions of two to four hops about invented entities, so that no agent can answer from memory."""

    splits = tuple(SPLITS)
    training_split = "train"
    prompt = STEP_PROMPT
    twin, needs = "SQLite's full-text search over invented pages", "nothing"

    def tasks(self, split: str) -> Sequence[str]:
        """The task ids of a split."""
        return task_ids(split)

    def setting(self, task: str) -> Inquiry:
        """A question with its tools."""
        return _inquiry(task)

    def notes(self, query: Query, call: Call, records: Json) -> str:
        """What steering withholds from snippets, the model is not even told."""
        return _inquiry(query.scenario.task).notes(query.history, call, records, withheld_by(query.scenario.steering))

    def engine(self) -> Index:
        """Open the search."""
        return Index(_inquiry)

    def agents(self) -> Mapping[str, AgentLike]:
        """One that follows the hops."""
        return {"scripted": GeneratorAgent("scripted", investigate, idle=GIVE_UP)}


@lru_cache(maxsize=1024)
def _inquiry(task: str) -> Inquiry:
    return Inquiry.of(task, task_number(task))
