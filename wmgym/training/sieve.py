"""Which of the played episodes `wmgym collect` keeps."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from wmgym.core.episode import Episode
from wmgym.core.errors import ConfigError
from wmgym.crew.crew import Crew
from wmgym.evaluation.replay import Replay

_REPLAYS_AT_ONCE = 64


@dataclass(frozen=True, kw_only=True)
class Sieve:
    """The flags of the same names.

    Attributes:
        successes: Keep the wins.
        confirm: Keep the wins that a real replay wins too.
        drifted: Keep the real replay of an episode in which the sim strayed from it.
    """

    successes: bool = False
    confirm: bool = False
    drifted: bool = False

    def __post_init__(self) -> None:
        if self.drifted and (self.successes or self.confirm):
            raise ConfigError(
                "--drifted keeps what a world model should learn, so it takes no --successes or --confirm"
            )

    @property
    def flag(self) -> str:
        """The one that decides."""
        return "--drifted" if self.drifted else "--confirm" if self.confirm else "--successes" * self.successes

    def sift(self, crew: Crew, played: Iterable[Episode]) -> Iterator[tuple[Episode, bool]]:
        """Each episode as it is to be stored, and whether it is kept."""
        if not (self.confirm or self.drifted):
            yield from ((own, own.success or not self.successes) for own in played)
            return
        waiting = iter(played)
        while batch := list(islice(waiting, _REPLAYS_AT_ONCE)):
            doubtful = {own.seed: own for own in batch if not own.error and (own.success or self.drifted)}
            yield from ((own, False) for own in batch if own.seed not in doubtful)
            for real in crew.do(Replay(), [(own, None) for own in doubtful.values()]):
                yield self._judged(doubtful[real.seed], real)

    def _judged(self, played: Episode, real: Episode) -> tuple[Episode, bool]:
        if real.error:
            return replace(played, error=real.error), False
        if self.confirm:
            return played, real.success
        drifted = not all(own.matches(other) for own, other in zip(played.turns, real.turns, strict=False))
        return real if drifted else played, drifted
