"""Stored transitions, to show a model those most like the step that it must predict."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from rapidfuzz import fuzz, process

from wmgym.core.episode import Episode
from wmgym.core.errors import DataError
from wmgym.core.records import Query

MAX_TRANSITIONS = 1_000_000
_NEAREST_ACTIONS = 32
_SHOTS_PER_ACTION = 16
_COMPARED_CHARACTERS = 300


@dataclass(frozen=True, kw_only=True)
class Shot:
    """A few-shot example: an action in some task, with the observations before and after it."""

    task: str
    before: str
    action: str
    observation: str


class ShotRetriever:
    """Finds the stored steps that are most similar to a query. The action counts twice as much as its context.

    Attributes:
        targets: The names of the targets that the stored episodes come from.
    """

    def __init__(self, episodes: Iterable[Episode], count: int) -> None:
        self._count, self.targets, total = count, set[str](), 0
        self._by_action: dict[str, list[Shot]] = defaultdict(list)
        for episode in episodes:
            self.targets.add(episode.target)
            before = episode.scenario.observation
            for turn in episode.turns:
                if not turn.screened:
                    shot = Shot(task=episode.task, before=before, action=turn.action, observation=turn.observation)
                    self._by_action[turn.action[:_COMPARED_CHARACTERS]].append(shot)
                    before = turn.observation
            total += len(episode.turns)
            if total > MAX_TRANSITIONS:
                raise DataError(f"examples must have at most {MAX_TRANSITIONS:,} steps; pass a smaller file")
        if not self._by_action:
            raise DataError("the examples have no steps to draw shots from")
        self._actions = list(self._by_action)

    def most_similar(self, query: Query) -> list[Shot]:
        """Return distinct shots from tasks other than the query's, with the most similar shot last."""
        before = query.history.last.observation if query.history else query.scenario.observation
        [similarity] = process.cdist([query.action[:_COMPARED_CHARACTERS]], self._actions, scorer=fuzz.ratio)
        scores: dict[Shot, float] = {}
        for rank, index in enumerate(np.argsort(-similarity, kind="stable")):
            if rank >= _NEAREST_ACTIONS and len({(shot.action, shot.observation) for shot in scores}) >= self._count:
                break
            shots = [shot for shot in self._by_action[self._actions[index]] if shot.task != query.scenario.task]
            for shot in shots[:: max(1, len(shots) // _SHOTS_PER_ACTION)]:
                context = fuzz.ratio(shot.before[:_COMPARED_CHARACTERS], before[:_COMPARED_CHARACTERS])
                scores[shot] = 2 * similarity[index] + context
        distinct: dict[tuple[str, str], Shot] = {}
        for shot in sorted(scores, key=lambda shot: -scores[shot]):
            distinct.setdefault((shot.action, shot.observation), shot)
        return list(distinct.values())[: self._count][::-1]
