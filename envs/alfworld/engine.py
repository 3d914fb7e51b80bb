"""The real ALFWorld engine: TextWorld's PDDL interpreter on Fast Downward."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from importlib.metadata import version
from importlib.resources import files
from importlib.util import find_spec
from typing import Any

from wmgym.core.errors import MissingExtraError
from wmgym.core.records import Outcome, Turn
from wmgym.envs.alfworld.game import Game

# TextWorld's parsers and the planner's options are global, so engines in threads must take turns.
_LOCK = threading.Lock()
# Each interpreter maps its own 34 MB copy of the planner and never unmaps it, so closed engines leave theirs here.
_SPARE: list[Any] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release)


def require_extra() -> None:
    """Fail unless the engine is installed."""
    if not all(find_spec(name) for name in ("alfworld", "textworld", "fast_downward")):
        raise MissingExtraError(
            "the ALFWorld engine is not installed; run `pip install '.[alfworld]'` in wmgym's folder"
        )


def game_file(game: Game) -> dict[str, Any]:
    """A generated game in the official format, with the domain and grammar of the installed engine."""
    require_extra()
    data = files("alfworld") / "data"
    return game.to_file((data / "alfred.pddl").read_text("utf-8"), (data / "alfred.twl2").read_text("utf-8"))


class ALFWorldEngine:
    """Plays game files as ALFWorld's own `AlfredTWEnv` does, without its expert."""

    def __init__(self, content_of: Callable[[str], dict[str, Any]]) -> None:
        require_extra()
        self.version = f"alfworld {version('alfworld')}, textworld {version('textworld')}"
        self._content_of = content_of
        self._interpreter: Any = None
        self._loaded: dict[str, Any] | None = None
        self._admissible: list[str] = []

    def reset(self, task: str) -> str:
        """Start a game and return its first observation."""
        content = self._content_of(task)
        with _LOCK:
            argv = sys.argv
            try:
                self._interpreter = self._interpreter or (_SPARE.pop() if _SPARE else _interpreter())
                if content != self._loaded:
                    self._loaded = None
                    self._interpreter.load(content)
                    self._loaded = content
                state = self._interpreter.reset()
            finally:
                sys.argv = argv  # The planner overwrites it.
        self._admissible = state["admissible_commands"]
        return str(state.feedback)

    def step(self, action: str) -> Turn:
        """Run one command."""
        with _LOCK:
            state, score, _ = self._interpreter.step(action)
        self._admissible = state["admissible_commands"]
        outcome = Outcome.SUCCESS if state["won"] else Outcome.ONGOING
        return Turn(action=action, observation=state.feedback, outcome=outcome, score=float(score))

    def admissible_actions(self) -> list[str]:
        """The commands that the engine accepts now."""
        return self._admissible

    def close(self) -> None:
        """Hand the interpreter on to the next engine."""
        if self._interpreter is not None:
            _SPARE.append(self._interpreter)
        self._interpreter = self._loaded = None


def _interpreter() -> Any:
    from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
    from textworld.envs import PddlEnv

    return AlfredDemangler(PddlEnv())
