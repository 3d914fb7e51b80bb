"""The real twin."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from wmgym.core.episode import Episode
from wmgym.core.errors import EngineError, ReplayError, UnsafeReplayError, reraise_as, short_repr
from wmgym.core.records import History, Outcome, Scenario, Snapshot, Turn, digest_of
from wmgym.core.target import Target
from wmgym.core.twin import TwinEnv

_Place = tuple[str, tuple[str, ...]]
"""A task, and the commands that have been run in it."""


class RealEnv(TwinEnv):
    """Answers each action by running the target's engine."""

    def __init__(self, target: Target, **shared: Any) -> None:
        super().__init__(target, **shared)
        with reraise_as(EngineError, f"the {target.name} engine did not start"):
            self.engine = target.engine()
        self._engine_at: _Place | None = None

    def replay(self, episode: Episode) -> History:
        """Run a stored episode's actions and return the real turns. Another game or engine version is refused."""
        if episode.engine not in (None, self.engine.version):
            raise ReplayError(f"{episode.task} was recorded with {episode.engine}, but this is {self.engine.version}")
        self.restore(Snapshot(scenario=episode.scenario, history=History.of(episode.turns), seed=episode.seed))
        return self.history

    def close(self) -> None:
        """Release the engine."""
        super().close()
        self._engine_at = None
        self.engine.close()

    def _return_to(self, snapshot: Snapshot) -> None:
        recorded = snapshot.scenario
        if digest_of(recorded.state) != digest_of(self.target.scenario(recorded.task).state):
            raise ReplayError(f"{recorded.task} was recorded on another version of the game, or with other options")
        for turn in self.history if self.started else ():
            if not turn.screened:
                self._may_replay(turn.action)  # What cannot be repeated cannot be undone either.
        self._now = replace(snapshot, scenario=self._start(recorded, None), history=History())
        for length, turn in enumerate(snapshot.history):
            self.repeat(turn, snapshot.history.prefix(length))

    def _may_replay(self, command: str) -> None:
        if not self.target.may_replay(command):
            raise UnsafeReplayError(f"{short_repr(command)} may write, and the real tools cannot be reset; pass reset=")

    def _start(self, scenario: Scenario, steering: object) -> Scenario:
        with self._moving_to((scenario.task, ())):
            return replace(scenario, observation=self.target.normalise(self.engine.reset(scenario.task)), steering=())

    def _answer(self, command: str) -> Turn:
        task, commands = self._catch_up()
        with self._moving_to((task, (*commands, command))):
            turn = self.engine.step(command)
            if not isinstance(turn.observation, str):
                raise TypeError(f"an observation is a str, not {type(turn.observation).__name__}")
            return replace(turn, action=command, outcome=Outcome(turn.outcome), source="real")

    def _admissible_actions(self) -> Sequence[str]:
        with self._moving_to(self._catch_up()):
            return self.engine.admissible_actions()

    def _catch_up(self) -> _Place:
        """Bring the engine to where the episode is. They part when a call fails or a step is undone."""
        place = self.scenario.task, tuple(turn.action for turn in self.history if not turn.screened)
        if self._engine_at != place:
            for command in place[1]:
                self._may_replay(command)
            with self._moving_to(place):
                self.engine.reset(place[0])
                for command in place[1]:
                    self.engine.step(command)
        return place

    @contextmanager
    def _moving_to(self, place: _Place) -> Iterator[None]:
        self._engine_at = None
        with reraise_as(EngineError, f"the {self.target.name} engine failed"):
            yield
        self._engine_at = place
