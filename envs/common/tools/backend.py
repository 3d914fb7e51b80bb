"""The real twin of a tool world whose tools run in this process or on a server."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakValueDictionary

from wmgym.core.errors import ConfigError, EngineError
from wmgym.core.jsondata import apply_patch
from wmgym.core.records import History, Json, Turn
from wmgym.envs.common.tools.call import Call
from wmgym.envs.common.tools.scenario import ToolTask
from wmgym.envs.common.tools.scripted import play_solution
from wmgym.envs.common.tools.target import ToolEngine
from wmgym.envs.common.tools.tool import FINAL_ANSWER, MESSAGE_USER
from wmgym.envs.common.tools.tracking import RecordTracker, has_large_collection

_CURRENT_ENGINE = WeakValueDictionary[Hashable, Any]()
"""For each backend, the engine whose episode it holds. Unrelated envs may share the user's tools."""


@dataclass(frozen=True, kw_only=True)
class Backend:
    """Whatever runs the calls.

    Attributes:
        identity: Equal for backends that share their state.
        reset: Sets the state to the given records.
        read: Returns the current records.
        works_in_place: Whether the tools may change the very records that `reset` was given, so that their writes can
            be tracked. Otherwise all records are compared after each call.
    """

    identity: Hashable
    run: Callable[[Call], str]
    reset: Callable[[Json], object] | None
    read: Callable[[], Json] | None
    works_in_place: bool = False


class BackendEngine(ToolEngine):
    """Calls the real tools. A turn's patch is the change that its call made to the backend's records."""

    _task: ToolTask
    _history: History
    _records: Json

    def __init__(self, backend: Backend, find_task: Callable[[str], ToolTask], version: str = "tools") -> None:
        self.version, self._backend, self._find_task = version, backend, find_task
        self._tracker, self._calls = RecordTracker(), list[Call]()
        self._tracks_writes = backend.works_in_place

    def reset(self, task: str) -> str:
        self._start(self._find_task(task))
        return self._task.scenario.observation

    def step(self, action: str) -> Turn:
        # A call that may end the episode must be judged on all writes, even those that were not logged.
        tool = self._task.tools.get(Call.parse(action).name)
        may_end = tool is not None and (tool.ends or tool is FINAL_ANSWER or tool is MESSAGE_USER)
        missed = self._read_changes(audit=True) if may_end and self._tracks_writes and self._holds_episode() else ()
        turn = self._task.answer_without_tool(self._history, action, self._records)
        if turn is None and self._backend.read:  # Without `read`, only the tools know who is logged in.
            turn = self._task.refuse_without_login(action, self._records)
        turn = turn or self._run(action, audit=may_end)
        if missed:
            turn = replace(turn, patch=missed + turn.patch)
        self._history = self._history.append(turn)
        return turn

    def solve(self, task: ToolTask) -> Json:
        """Return the records as a task's `solution` leaves them."""
        if not (self._backend.reset and self._backend.read):
            remedy = "pass reset= and read_state=, or give the check a JSON Patch"
            raise ConfigError(f"the check like_solution of task {task.task.id} runs the real tools; {remedy}")
        self._start(replace(task, task=task.task.model_copy(update={"checks": ()}), user=None, notes_style="none"))
        solution = play_solution(task.task)
        with suppress(StopIteration):
            action = next(solution)
            while True:
                action = solution.send(self.step(action).observation)
        return self._records

    def _start(self, task: ToolTask) -> None:
        self._task, self._history, self._calls = task, History(), []
        if self._tracks_writes and has_large_collection(task.scenario.state):
            with suppress(Exception):  # Any other cause is raised again below.
                if self._reset_records():
                    return
            self._tracks_writes = False  # Some resets empty their old records, or accept only plain dicts.
        if not self._reset_records():
            remedy = "its reset must restore them" if self._backend.reset else "pass reset="
            raise EngineError(f"the real records differ from the initial records of task {task.task.id}; {remedy}")

    def _reset_records(self) -> bool:
        """Return whether the backend now has the task's initial records."""
        self._records = self._task.scenario.state
        self._take_over_backend()
        return not self._read_changes()

    def _holds_episode(self) -> bool:
        return _CURRENT_ENGINE.get(self._backend.identity) is self

    def _run(self, action: str, *, audit: bool) -> Turn:
        call, before = Call.parse(action), self._records
        if self._backend.reset and not self._holds_episode():
            self._take_over_backend()
        observation = self._backend.run(call)
        self._calls.append(call)
        notes = self._task.notes(self._history, call, before)
        turn = Turn(action=action, observation=observation, patch=self._read_changes(audit=audit), notes=notes)
        return self._task.end_if_last(self._history, turn, before)

    def _take_over_backend(self) -> None:
        """Reset the backend and replay this episode's calls, because another env may have used it."""
        _CURRENT_ENGINE[self._backend.identity] = self
        if self._backend.reset:
            copy = self._tracker.fresh_copy if self._tracks_writes else deepcopy
            self._backend.reset(copy(self._task.scenario.state))
            for call in self._calls:
                self._backend.run(call)

    def _read_changes(self, *, audit: bool = False) -> tuple[Json, ...]:
        """Bring the engine's own records up to date, and return the patch that did so."""
        if not self._backend.read:
            return ()
        patch = tuple(self._tracker.changes(self._records, self._backend.read(), audit=audit))
        self._records = apply_patch(self._records, patch)
        return patch
