"""The real twin of a tool world."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import deepcopy

from wmgym.core.errors import ConfigError, EngineError
from wmgym.core.jsondata import make_patch
from wmgym.core.records import History, Json, Turn
from wmgym.envs.common.tools.call import Call
from wmgym.envs.common.tools.setting import ToolTask
from wmgym.envs.common.tools.world import as_json
from wmgym.envs.tools.backend import PLAYERS, Backend


class ToolEngine:
    """Calls the real tools. A turn's patch is the difference that its call made to the backend's records."""

    version = "tools"

    def __init__(self, backend: Backend, setting_of: Callable[[str], ToolTask]) -> None:
        self._backend, self._setting_of = backend, setting_of
        self._calls: list[Call] = []

    def reset(self, task: str) -> str:
        """Start a task and return its words."""
        self._setting, self._history, self._calls = self._setting_of(task), History(), []
        self._take_over()
        self._records = self._read()
        if self._backend.read and next(make_patch(self._setting.scenario.state, self._records), None):
            remedy = "its reset must restore them" if self._backend.reset else "pass reset="
            raise EngineError(f"the real records are not those that task {task} starts with; {remedy}")
        return self._setting.scenario.observation

    def step(self, action: str) -> Turn:
        """Run one call."""
        turn = self._setting.own_answer(self._history, action, self._records)
        if turn is None and self._backend.read:  # Else only the tools know who is logged in.
            turn = self._setting.locked_out(action, self._records)
        turn = turn or self._run(action)
        self._history = self._history.append(turn)
        return turn

    def admissible_actions(self) -> Sequence[str]:
        """There are none."""
        raise ConfigError("a tool world has no admissible actions; see info['tools']")

    def close(self) -> None:
        """The backend is its target's."""

    def _run(self, action: str) -> Turn:
        call, before = Call.parse(action), self._records
        if PLAYERS.get(self._backend.identity) is not self and self._backend.reset:
            self._take_over()
        observation = self._backend.run(call)
        self._calls.append(call)
        self._records = self._read()
        notes = self._setting.notes(self._history, call, before)
        return Turn(action=action, observation=observation, patch=tuple(make_patch(before, self._records)), notes=notes)

    def _take_over(self) -> None:
        """Bring a backend that another env has used to where this episode is."""
        PLAYERS[self._backend.identity] = self
        if self._backend.reset:
            self._backend.reset(deepcopy(self._setting.scenario.state))
            for call in self._calls:
                self._backend.run(call)

    def _read(self) -> Json:
        return as_json(self._backend.read()) if self._backend.read else self._setting.scenario.state
