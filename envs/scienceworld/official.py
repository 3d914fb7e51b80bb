"""ScienceWorld's own `ScienceWorldEnv`, which `wmgym bench` times beside our faster way of calling its simulator."""

from __future__ import annotations

from wmgym.core.records import Outcome, Turn
from wmgym.envs.scienceworld.engine import Variation


class OfficialEngine:
    """Its `step` lists all valid actions each time, and its replays are not repeatable."""

    def __init__(self) -> None:
        from scienceworld import ScienceWorldEnv

        self._env = ScienceWorldEnv(envStepLimit=10**9)

    def reset(self, variation: Variation) -> str:
        """Start a task."""
        self._env.load(variation.name, variation.number, variation.simplifications)
        return self._env.reset()[0]

    def step(self, action: str) -> Turn:
        """Run one command."""
        observation, _, done, info = self._env.step(action)
        outcome = Outcome.FAILURE if info["score"] < 0 else Outcome.SUCCESS if done else Outcome.ONGOING
        return Turn(action=action, observation=observation, outcome=outcome)
