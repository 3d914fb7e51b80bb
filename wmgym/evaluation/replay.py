"""An episode's actions, run again in the real env."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from wmgym.core.episode import Episode
from wmgym.core.errors import EngineError
from wmgym.core.real import RealEnv
from wmgym.core.target import follows
from wmgym.crew.cast import REAL_BATCH, Cast

Pair = tuple[Episode, Episode | None]
"""An episode, and a known replay whose answers are taken if it ran the same actions."""


class Replay:
    """The duty of replaying, in another engine than the one that plays."""

    batch = REAL_BATCH

    def do(self, cast: Cast, items: Iterable[Pair]) -> Iterator[Episode]:
        """The real answers to each episode's actions."""
        return (_replay(cast.real("replay"), *pair) for pair in items)

    def lost(self, cast: Cast, item: Pair, error: str) -> Episode:
        """A replay with no turns."""
        return replace(item[0], turns=(), reward=0.0, model=None, error=error)


def _replay(real: RealEnv, played: Episode, known: Episode | None) -> Episode:
    blank = replace(played, turns=(), reward=0.0, model=None, engine=real.engine.version, error=None)
    steps = len(played.turns)
    try:
        if not steps or (
            known and len(known.turns) >= steps and follows(real.target, played.scenario, played.turns, known.turns)
        ):
            turns = known.turns[:steps] if known else ()
        else:
            turns = tuple(real.replay(played))
    except EngineError as error:
        return replace(blank, error=f"EngineError: {error}")
    replayed = replace(blank, turns=turns)
    return replace(replayed, reward=float(replayed.success))
