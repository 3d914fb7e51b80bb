"""The real twin."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from wmgym.core.episode import Episode
from wmgym.core.errors import EngineError, ReplayError, reported_as
from wmgym.core.records import History, Scenario, Snapshot, Turn
from wmgym.core.target import Target
from wmgym.core.twin import TwinEnv


class RealEnv(TwinEnv):
    """Answers each action by running the target's engine."""

    def __init__(self, target: Target, **shared: Any) -> None:
        super().__init__(target, **shared)
        with reported_as(EngineError, f"the {target.name} engine did not start"):
            self.engine = target.engine()
        self._in_step = False

    def restore(self, snapshot: Snapshot) -> None:
        """Return to a snapshot of either twin by running its actions from the start."""
        recorded = snapshot.scenario
        if recorded.state != self.target.scenario(recorded.task).state:
            raise ReplayError(f"{recorded.task} was recorded on another version of the game than the one found here")
        if (steps := len(snapshot.history)) > self.max_steps:
            raise ReplayError(f"this env stops after {self.max_steps} steps; give it max_steps={steps}")
        self._now = None
        self._now = replace(snapshot, scenario=self._start(recorded, None), history=History())
        for turn in snapshot.history:
            self.step(turn.action)

    def replay(self, episode: Episode) -> History:
        """Run a stored episode's actions and return the real turns. Another game or engine version is refused."""
        if episode.engine not in (None, self.engine.version):
            raise ReplayError(f"{episode.task} was recorded with {episode.engine}, but this is {self.engine.version}")
        self.restore(Snapshot(scenario=episode.scenario, history=History.of(episode.turns), seed=episode.seed))
        return self.history

    def close(self) -> None:
        """Release the engine."""
        super().close()
        self._in_step = False
        self.engine.close()

    @contextmanager
    def _running(self) -> Iterator[None]:
        # A call that fails leaves the engine in an unknown state, from which only a reset recovers.
        self._in_step = False
        with reported_as(EngineError, f"the {self.target.name} engine failed"):
            yield
        self._in_step = True

    def _start(self, scenario: Scenario, steering: object) -> Scenario:
        with self._running():
            return replace(scenario, observation=self.target.normalise(self.engine.reset(scenario.task)), steering=())

    def _answer(self, command: str) -> Turn:
        if not self._in_step:
            self.restore(self.snapshot())
        with self._running():
            return replace(self.engine.step(command), action=command, source="real")

    def _admissible_actions(self) -> Sequence[str]:
        with reported_as(EngineError, f"the {self.target.name} engine failed"):
            return self.engine.admissible_actions()
