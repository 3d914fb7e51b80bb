"""The actions of a desktop: those of pyautogui, under its own names, and the three words of OSWorld."""

from __future__ import annotations

from typing import Literal

from wmgym.envs.common.python_calls import signatures_of

Button = Literal["left", "middle", "right", "primary", "secondary"]
Place = float | None


class Pyautogui:
    """The calls that are allowed."""

    @staticmethod
    def click(
        x: Place = None,
        y: Place = None,
        clicks: int = 1,
        interval: float = 0,
        button: Button = "primary",
        duration: float = 0,
    ) -> None: ...
    @staticmethod
    def doubleClick(x: Place = None, y: Place = None, interval: float = 0, button: Button = "left") -> None: ...
    @staticmethod
    def tripleClick(x: Place = None, y: Place = None, interval: float = 0, button: Button = "left") -> None: ...
    @staticmethod
    def rightClick(x: Place = None, y: Place = None, interval: float = 0, duration: float = 0) -> None: ...
    @staticmethod
    def moveTo(x: Place = None, y: Place = None, duration: float = 0) -> None: ...
    @staticmethod
    def dragTo(x: Place = None, y: Place = None, duration: float = 0, *, button: Button = "primary") -> None: ...
    @staticmethod
    def mouseDown(x: Place = None, y: Place = None, button: Button = "primary") -> None: ...
    @staticmethod
    def mouseUp(x: Place = None, y: Place = None, button: Button = "primary") -> None: ...
    @staticmethod
    def scroll(clicks: float, x: Place = None, y: Place = None) -> None: ...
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


SIGNATURES = {**signatures_of(Pyautogui, "pyautogui."), "time.sleep": _sleep}
WORDS = ("WAIT", "DONE", "FAIL")
