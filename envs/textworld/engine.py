"""The real twin: a compiled Inform 7 story, running in Jericho's Z-machine."""

from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from wmgym.core.errors import MissingExtraError
from wmgym.core.records import Outcome, Turn


def version() -> str:
    """Return the version of the installed engine, or raise `MissingExtraError`."""
    if not all(find_spec(name) for name in ("textworld", "jericho")):
        remedy = "run `pip install '.[textworld]'` in wmgym's folder"
        raise MissingExtraError(f"the TextWorld engine is not installed; {remedy}")
    return f"textworld {metadata.version('textworld')}, jericho {metadata.version('jericho')}"


class TextWorldEngine:
    """Plays story files in a `Worker`. A file's name must start with "tw-", which tells Jericho how to read it."""

    def __init__(self) -> None:
        from textworld.envs import JerichoEnv

        self._game = JerichoEnv()
        self._story = ""
        self._actions: list[str] = []
        self._tracker: Any = None
        self._tracked_steps = 0

    def reset(self, story: Path) -> str:
        self._story = str(story)
        self._actions = []
        self._tracker = None
        self._game.load(self._story)
        return str(self._game.reset().feedback)

    def step(self, action: str) -> Turn:
        state, score, _ = self._game.step(action)
        self._actions.append(action)
        outcome = Outcome.ONGOING
        if state["won"] or state["lost"]:
            outcome = Outcome.SUCCESS if state["won"] else Outcome.FAILURE
        return Turn(action=action, observation=state.feedback, outcome=outcome, score=float(score))

    def first_actions(self, story: Path) -> list[str]:
        """Return the admissible actions at the start of a game."""
        self.reset(story)
        return self.admissible_actions()

    def admissible_actions(self) -> list[str]:
        """Return the admissible commands. Tracking them is slow, so a second copy of the game does it on demand."""
        import textworld

        if self._tracker is None:
            self._tracker = textworld.start(self._story, textworld.EnvInfos(admissible_commands=True))
            self._tracked_steps = 0
            self._tracker.reset()
        for action in self._actions[self._tracked_steps :]:
            self._tracker.step(action)
        self._tracked_steps = len(self._actions)
        return list(self._tracker.state["admissible_commands"])
