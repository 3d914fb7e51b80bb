"""One task, played in both twins."""

from __future__ import annotations

from dataclasses import dataclass

from wmgym.core.episode import Episode


@dataclass(frozen=True, kw_only=True)
class TaskResult:
    """The agent's play in the real env, its play in the sim env, and those sim actions replayed in the real env.

    Attributes:
        control: The actions of its real play, replayed in a second real env.
    """

    real: Episode
    sim: Episode
    replay: Episode
    control: Episode | None = None

    @property
    def errors(self) -> list[str]:
        """What went wrong in any of them."""
        plays = (self.real, self.sim, self.replay, self.control)
        return [episode.error for episode in plays if episode and episode.error]

    @property
    def repeated(self) -> bool:
        """Whether the real env gave the same turns a second time."""
        return self.control is not None and self.control.error is None and self.control.turns == self.real.turns

    @property
    def transferred(self) -> bool:
        """Whether the sim's actions won in the real env. An errored sim episode never counts."""
        return self.replay.success and self.sim.error is None

    @property
    def false_success(self) -> bool:
        """Whether the sim said won and the replay, run to its end, did not."""
        return self.sim.success and not self.replay.success and self.replay.error is None

    @property
    def matches(self) -> list[bool]:
        """For each step that both the sim and the replay took, whether they agree."""
        return [sim.matches(real) for sim, real in zip(self.sim.turns, self.replay.turns, strict=False)]

    @property
    def first_divergence(self) -> int:
        """The number, from 1, of the first step on which they disagree, else 0."""
        return next((number for number, match in enumerate(self.matches, start=1) if not match), 0)
