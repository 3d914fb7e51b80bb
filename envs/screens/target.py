"""A phone and a desktop as wmgym targets. Neither has a real twin."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from wmgym.core.errors import ConfigError, short_repr
from wmgym.core.records import Json, Scenario
from wmgym.envs.common.python_calls import described, python_calls
from wmgym.envs.common.task_ids import USER_TASK
from wmgym.envs.common.tools.call import Call
from wmgym.envs.logs.target import Logs
from wmgym.envs.screens import desktop, phone


class Screen(Logs):
    """It starts from the `screen` and the `task` that it is given, or from those of the episodes in the file `data`."""

    tools: tuple[Json, ...] = ()

    def __init__(
        self, *, screen: str | None = None, task: str = "", data: str | os.PathLike[str] | None = None
    ) -> None:
        super().__init__(data=data)
        if not isinstance(screen, str | None) or not isinstance(task, str):
            raise ConfigError(f"screen and task are text, not {short_repr((screen, task))}")
        if data is not None and (screen or task):
            raise ConfigError("recorded episodes have their own screens and tasks; pass either data= or screen=")
        self.start = "\n\n".join(filter(None, (task and f"Task: {task}", screen))) if screen else None
        self._goal = task

    def tasks(self, split: str) -> Sequence[str]:
        """The one task that was given, or the recorded ones."""
        if not (self.start or self.data):
            raise ConfigError(
                f"{self.name} has no real twin to start from; pass screen=, or recorded episodes as data="
            )
        return (USER_TASK,) if self.start else super().tasks(split)

    def scenario(self, task: str) -> Scenario:
        """The first screen."""
        if self.start is None:
            return replace(super().scenario(task), tools=self.tools)
        if task != USER_TASK:
            raise ConfigError(f"unknown task {short_repr(task)}; with screen= the only one is {USER_TASK!r}")
        return Scenario(task=task, observation=self.start, goal=self._goal, tools=self.tools)


class Android(Screen):
    """A phone's screen as text, and taps as tool calls."""

    tools = tuple(tool.for_openai() for tool in phone.TOOLS.values())
    manual = (
        'An action is one tool call, as JSON: {"name": ..., "arguments": {...}}. Its answer is the whole next screen.'
    )

    def command(self, scenario: Scenario, action: str) -> str:
        """A call in its one spelling."""
        with suppress(ValueError):
            return str(Call.parse(action))
        return action.strip()

    def screen(self, command: str) -> str | None:
        """Refuse what fits no tool's schema."""
        try:
            call = Call.parse(command)
        except ValueError as error:
            return f"Invalid action: {error}"
        if call.name not in phone.TOOLS:
            return f"Invalid action: there is no tool {short_repr(call.name)}; choose from {', '.join(phone.TOOLS)}"
        fault = phone.TOOLS[call.name].arguments.fault(call.arguments)
        return fault and f"Invalid action: {call.name}: {fault}"


class OS(Screen):
    """A desktop's accessibility tree, and calls of pyautogui."""

    manual = (
        f"An action is {', '.join(desktop.WORDS)}, or lines of Python that are calls with plain values: "
        f"{described(desktop.SIGNATURES)}. Its answer is the whole next accessibility tree."
    )

    def screen(self, command: str) -> str | None:
        """Refuse anything but such calls."""
        try:
            return (
                None
                if command in desktop.WORDS or python_calls(command, desktop.SIGNATURES)
                else "Invalid action: it has no call"
            )
        except ValueError as error:
            return f"Invalid action: {error}"
