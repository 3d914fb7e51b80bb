"""The real ALFWorld engine: TextWorld's PDDL interpreter on Fast Downward."""

from __future__ import annotations

from importlib.metadata import version as installed
from importlib.resources import files
from importlib.util import find_spec
from typing import Any

from wmgym.core.errors import MissingExtraError
from wmgym.core.records import Outcome, Turn
from wmgym.envs.alfworld.game import Game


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


def version() -> str:
    """The installed engine's. It fails if there is none."""
    require_extra()
    return f"alfworld {installed('alfworld')}, textworld {installed('textworld')}"


class Interpreter:
    """Plays game files as ALFWorld's own `AlfredTWEnv` does, without its expert."""

    def __init__(self) -> None:
        from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
        from textworld.envs import PddlEnv

        self._interpreter = AlfredDemangler(PddlEnv())
        self._loaded: dict[str, Any] | None = None
        self._admissible: list[str] = []

    def reset(self, content: dict[str, Any]) -> str:
        """Start the game of this file and return its first observation."""
        if content != self._loaded:
            self._interpreter.load(content)
            self._loaded = content
        state = self._interpreter.reset()
        self._admissible = state["admissible_commands"]
        return str(state.feedback)

    def step(self, action: str) -> Turn:
        """Run one command."""
        state, score, _ = self._interpreter.step(action)
        self._admissible = state["admissible_commands"]
        outcome = Outcome.SUCCESS if state["won"] else Outcome.ONGOING
        return Turn(action=action, observation=state.feedback, outcome=outcome, score=float(score))

    def admissible_actions(self) -> list[str]:
        """The commands that the engine accepts now."""
        return self._admissible
