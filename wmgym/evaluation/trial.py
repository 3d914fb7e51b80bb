"""One task, played three times."""

from __future__ import annotations

from dataclasses import dataclass

from wmgym.core.episode import Episode


@dataclass(frozen=True, kw_only=True)
class Trial:
    """The agent's play in the real env, its play in the sim env, and those sim actions replayed in the real env."""

    real: Episode
    sim: Episode
    replay: Episode

    @property
    def errors(self) -> list[str]:
        """What went wrong in any of the three."""
        return [episode.error for episode in (self.real, self.sim, self.replay) if episode.error]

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
