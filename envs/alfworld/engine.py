"""The real twin: TextWorld's PDDL interpreter, which runs on the Fast Downward planner."""

from importlib import metadata
from importlib.resources import files
from importlib.util import find_spec
from typing import Any

from wmgym.core.errors import MissingExtraError
from wmgym.core.records import Outcome, Turn
from wmgym.envs.alfworld.game import Game


def version() -> str:
    """Return the version of the installed engine, or raise `MissingExtraError`."""
    if not all(find_spec(name) for name in ("alfworld", "textworld", "fast_downward")):
        remedy = "run `pip install '.[alfworld]'` in wmgym's folder"
        raise MissingExtraError(f"the ALFWorld engine is not installed; {remedy}")
    return f"alfworld {metadata.version('alfworld')}, textworld {metadata.version('textworld')}"


def game_file(game: Game) -> dict[str, Any]:
    """Return a generated game in the official format, with the domain and grammar of the installed engine."""
    version()  # Raises if the engine is not installed.
    data = files("alfworld") / "data"
    return game.to_file((data / "alfred.pddl").read_text("utf-8"), (data / "alfred.twl2").read_text("utf-8"))


class ALFWorldEngine:
    """Plays game files in the same way as ALFWorld's `AlfredTWEnv`, but without running its expert."""

    def __init__(self) -> None:
        from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
        from textworld.envs import PddlEnv

        self._interpreter = AlfredDemangler(PddlEnv())
        self._loaded: dict[str, Any] | None = None
        self._admissible: list[str] = []

    def reset(self, content: dict[str, Any]) -> str:
        """Start a game, given the content of its file, and return the first observation."""
        if content != self._loaded:
            self._interpreter.load(content)
            self._loaded = content
        state = self._interpreter.reset()
        self._admissible = state["admissible_commands"]
        return str(state.feedback)

    def step(self, action: str) -> Turn:
        state, score, _ = self._interpreter.step(action)
        self._admissible = state["admissible_commands"]
        outcome = Outcome.SUCCESS if state["won"] else Outcome.ONGOING
        return Turn(action=action, observation=state.feedback, outcome=outcome, score=float(score))

    def admissible_actions(self) -> list[str]:
        return self._admissible
