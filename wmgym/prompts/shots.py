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
_PER_ACTION = 16
_COMPARED_CHARACTERS = 300


@dataclass(frozen=True, kw_only=True)
class Shot:
    """An action in some task, with the observations before and after it."""

    task: str
    before: str
    action: str
    observation: str


class Shots:
    """Ranks transitions by how alike their action is and, at half the weight, the observation before it.

    Attributes:
        targets: The names of the targets that they are of.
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
            if (total := total + len(episode.turns)) > MAX_TRANSITIONS:
                raise DataError(f"shots are drawn from at most {MAX_TRANSITIONS:,} steps; give fewer examples")
        if not self._by_action:
            raise DataError("the examples have no steps to draw shots from")
        self._actions = list(self._by_action)

    def like(self, query: Query) -> list[Shot]:
        """The most similar, no two the same and none from the query's task, with the closest last."""
        before = query.history.last.observation if query.history else query.scenario.observation
        [likeness] = process.cdist([query.action[:_COMPARED_CHARACTERS]], self._actions, scorer=fuzz.ratio)
        scores: dict[Shot, float] = {}
        for rank, place in enumerate(np.argsort(-likeness, kind="stable")):
            if rank >= _NEAREST_ACTIONS and len({(own.action, own.observation) for own in scores}) >= self._count:
                break
            others = [shot for shot in self._by_action[self._actions[place]] if shot.task != query.scenario.task]
            for shot in others[:: max(1, len(others) // _PER_ACTION)]:
                context = fuzz.ratio(shot.before[:_COMPARED_CHARACTERS], before[:_COMPARED_CHARACTERS])
                scores[shot] = 2 * likeness[place] + context
        distinct: dict[tuple[str, str], Shot] = {}
        for shot in sorted(scores, key=lambda shot: -scores[shot]):
            distinct.setdefault((shot.action, shot.observation), shot)
        return list(distinct.values())[: self._count][::-1]
