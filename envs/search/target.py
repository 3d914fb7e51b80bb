"""Search over invented pages as a wmgym target."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from wmgym.core.records import Json, Query
from wmgym.core.target import AgentLike
from wmgym.envs.common.agents import GeneratorAgent
from wmgym.envs.common.task_ids import SPLITS, task_ids, task_number
from wmgym.envs.common.tools.call import Call
from wmgym.envs.common.tools.scripted import GIVE_UP
from wmgym.envs.common.tools.target import STEP_PROMPT, ToolTarget
from wmgym.envs.search.engine import SearchEngine
from wmgym.envs.search.scenario import SearchTask, withheld_relations
from wmgym.envs.search.scripted import solve


class Search(ToolTarget):
    """Questions of two to four hops about invented entities, so that no agent can answer from memory."""

    splits = tuple(SPLITS)
    training_split = "train"
    prompt = STEP_PROMPT
    twin = "SQLite's full-text search over invented pages"
    needs = "nothing"
    maturity = "demo tasks"

    def tasks(self, split: str) -> Sequence[str]:
        return task_ids(split)

    def tool_task(self, task: str) -> SearchTask:
        return _find_task(task)

    def notes(self, query: Query, call: Call, records: Json) -> str:
        """Return the notes without the facts that steering withholds, so that the model cannot leak them."""
        withheld = withheld_relations(query.scenario.steering)
        return _find_task(query.scenario.task).notes(query.history, call, records, withheld)

    def engine(self) -> SearchEngine:
        return SearchEngine(_find_task)

    def agents(self) -> Mapping[str, AgentLike]:
        """Return the agent that follows the hops."""
        return {"scripted": GeneratorAgent("scripted", solve, idle=GIVE_UP)}


@lru_cache(maxsize=1024)
def _find_task(task: str) -> SearchTask:
    return SearchTask.generate(task, task_number(task))
