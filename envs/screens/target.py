"""The Android and OS targets, and the actions that they allow. Neither has a real twin."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from wmgym.core.errors import ConfigError, short_repr
from wmgym.core.records import Json, Scenario
from wmgym.envs.common.python_calls import describe_calls, parse_calls, signatures_of
from wmgym.envs.common.recorded_target import RecordedTarget
from wmgym.envs.common.task_ids import USER_TASK
from wmgym.envs.common.tools.call import Call
from wmgym.envs.common.tools.tool import Tool

_NUMBER, _TEXT = {"type": "integer", "minimum": 0}, {"type": "string"}
_POSITION = {"index": _NUMBER, "x": _NUMBER, "y": _NUMBER}
_INDEX_OR_XY = {"oneOf": [{"required": ["index"]}, {"required": ["x", "y"]}]}
_DIRECTION = {"direction": {"enum": ["up", "down", "left", "right"]}}
Button = Literal["left", "middle", "right", "primary", "secondary"]
Pixel = float | None


def _tool(name: str, description: str, required: Json = None, optional: Json = None, rule: Json = None) -> Tool:
    properties = (required or {}) | (optional or {})
    schema = {"type": "object", "properties": properties, "required": list(required or ())}
    return Tool(name=name, description=description, parameters=schema | {"additionalProperties": False} | (rule or {}))


# These are the names that AndroidWorld uses.
PHONE_TOOLS = {
    tool.name: tool
    for tool in (
        _tool("click", "Tap an element, by its index or at x and y.", None, _POSITION, _INDEX_OR_XY),
        _tool("double_tap", "Tap it twice.", None, _POSITION, _INDEX_OR_XY),
        _tool("long_press", "Press and hold it.", None, _POSITION, _INDEX_OR_XY),
        _tool("input_text", "Type into an element, or into the focused one.", {"text": _TEXT}, _POSITION),
        _tool("keyboard_enter", "Press Enter."),
        _tool("scroll", "Scroll the screen, or one element.", _DIRECTION, {"index": _NUMBER}),
        _tool("swipe", "Swipe across the screen.", _DIRECTION),
        _tool("open_app", "Open an app.", {"app_name": _TEXT}),
        _tool("navigate_back", "Go back."),
        _tool("navigate_home", "Go to the home screen."),
        _tool("wait", "Let the screen update."),
        _tool("answer", "Answer the user's question.", {"text": _TEXT}),
        _tool("status", "End the task.", {"goal_status": {"enum": ["complete", "infeasible"]}}),
    )
}


class _Pyautogui:
    """The functions of pyautogui that are allowed."""

    @staticmethod
    def click(
        x: Pixel = None,
        y: Pixel = None,
        clicks: int = 1,
        interval: float = 0,
        button: Button = "primary",
        duration: float = 0,
    ) -> None: ...
    @staticmethod
    def doubleClick(x: Pixel = None, y: Pixel = None, interval: float = 0, button: Button = "left") -> None: ...
    @staticmethod
    def tripleClick(x: Pixel = None, y: Pixel = None, interval: float = 0, button: Button = "left") -> None: ...
    @staticmethod
    def rightClick(x: Pixel = None, y: Pixel = None, interval: float = 0, duration: float = 0) -> None: ...
    @staticmethod
    def moveTo(x: Pixel = None, y: Pixel = None, duration: float = 0) -> None: ...
    @staticmethod
    def dragTo(x: Pixel = None, y: Pixel = None, duration: float = 0, *, button: Button = "primary") -> None: ...
    @staticmethod
    def mouseDown(x: Pixel = None, y: Pixel = None, button: Button = "primary") -> None: ...
    @staticmethod
    def mouseUp(x: Pixel = None, y: Pixel = None, button: Button = "primary") -> None: ...
    @staticmethod
    def scroll(clicks: float, x: Pixel = None, y: Pixel = None) -> None: ...
    @staticmethod
    def write(message: str | list[str], interval: float = 0) -> None: ...
    @staticmethod
    def press(keys: str | list[str], presses: int = 1, interval: float = 0) -> None: ...
    @staticmethod
    def hotkey(*keys: str, interval: float = 0) -> None: ...
    @staticmethod
    def keyDown(key: str) -> None: ...
    @staticmethod
    def keyUp(key: str) -> None: ...

    typewrite, hscroll, middleClick = write, scroll, rightClick


def _sleep(seconds: float) -> None: ...


DESKTOP_CALLS = {**signatures_of(_Pyautogui, "pyautogui."), "time.sleep": _sleep}
DESKTOP_KEYWORDS = ("WAIT", "DONE", "FAIL")  # The special actions of OSWorld.


class ScreenTarget(RecordedTarget):
    """Starts from the text `screen` with the instruction `task`, or from the episodes in the file `data`."""

    tools: tuple[Json, ...] = ()

    def __init__(
        self, *, screen: str | None = None, task: str = "", data: str | os.PathLike[str] | None = None
    ) -> None:
        super().__init__(data=data)
        if not isinstance(screen, str | None) or not isinstance(task, str):
            raise ConfigError(f"screen and task must be text, got {short_repr((screen, task))}")
        if data is not None and (screen or task):
            raise ConfigError("pass either data= or screen=, because recorded episodes already have screens and tasks")
        self.start = screen or None
        if screen and task:
            self.start = f"Task: {task}\n\n{screen}"
        self._goal = task

    def tasks(self, split: str) -> Sequence[str]:
        """Return the id of the user's task, or the ids of the recorded tasks."""
        if not (self.start or self.data):
            raise ConfigError(f"{self.name} has no real twin to start from; pass screen=, or an episode file as data=")
        return (USER_TASK,) if self.start else super().tasks(split)

    def scenario(self, task: str) -> Scenario:
        """Return the start of a task, whose observation is the first screen."""
        if self.start is None:
            return replace(super().scenario(task), tools=self.tools)
        if task != USER_TASK:
            raise ConfigError(f"unknown task {short_repr(task)}; with screen= the only task is {USER_TASK!r}")
        return Scenario(task=task, observation=self.start, goal=self._goal, tools=self.tools)


class Android(ScreenTarget):
    """A phone. An observation is the screen as text, and an action is a tool call."""

    tools = tuple(tool.for_openai() for tool in PHONE_TOOLS.values())
    manual = (
        'An action is one tool call, as JSON: {"name": ..., "arguments": {...}}. Its answer is the whole next screen.'
    )

    def command(self, scenario: Scenario, action: str) -> str:
        """Write a valid call as canonical JSON."""
        with suppress(ValueError):
            return str(Call.parse(action))
        return action.strip()

    def screen(self, command: str) -> str | None:
        """Refuse anything that does not match a tool's schema."""
        try:
            call = Call.parse(command)
        except ValueError as error:
            return f"Invalid action: {error}"
        if call.name not in PHONE_TOOLS:
            return f"Invalid action: there is no tool {short_repr(call.name)}; choose from {', '.join(PHONE_TOOLS)}"
        validation_error = PHONE_TOOLS[call.name].arguments.validation_error(call.arguments)
        return validation_error and f"Invalid action: {call.name}: {validation_error}"


class OS(ScreenTarget):
    """A desktop. An observation is an accessibility tree, and an action is Python code that calls pyautogui."""

    manual = (
        f"An action is {', '.join(DESKTOP_KEYWORDS)}, or lines of Python that are calls with plain values: "
        f"{describe_calls(DESKTOP_CALLS)}. Its answer is the whole next accessibility tree."
    )

    def screen(self, command: str) -> str | None:
        """Refuse anything except the keywords and the allowed calls."""
        if command in DESKTOP_KEYWORDS:
            return None
        try:
            calls = parse_calls(command, DESKTOP_CALLS)
        except ValueError as error:
            return f"Invalid action: {error}"
        return None if calls else "Invalid action: it has no call"
