"""Exact match: how often a model's answer equals the real one, given the real history."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from wmgym.core.episode import Episode
from wmgym.core.errors import ModelError
from wmgym.core.protocols import WorldModel, ask
from wmgym.core.records import History, Query, Turn, step_seed
from wmgym.core.target import Target

BATCH = 64


@dataclass(frozen=True, kw_only=True)
class Guess:
    """A model's answer to a real step. `predicted` is `None` if the model failed, which counts as a miss."""

    task: str
    step: int
    real: Turn
    predicted: Turn | None
    refused: bool

    @property
    def right(self) -> bool:
        """Whether observation and outcome match."""
        return self.predicted is not None and self.predicted.matches(self.real)


def guess_steps(model: WorldModel, target: Target, episodes: Iterable[Episode]) -> list[Guess]:
    """Ask a model for each step of real episodes that screening let through.

    Where a model leaves some steps to other sources, such as rules, only its own answers are returned.
    """
    guesses: list[Guess] = []
    waiting = iter(episodes)
    while batch := list(islice(waiting, BATCH)):
        walks = [_steps(episode) for episode in batch]
        # One step of every episode at a time, so that a model's cache is of use.
        while steps := [step for walk in walks for step in islice(walk, 1)]:
            for (query, real), turn in zip(steps, _answers(model, [query for query, _ in steps]), strict=True):
                predicted = turn and replace(turn, observation=target.normalise(turn.observation))
                task, step, refused = query.scenario.task, len(query.history) + 1, target.is_refusal(real.observation)
                guesses.append(Guess(task=task, step=step, real=real, predicted=predicted, refused=refused))
    sources = scored_sources(guess.predicted for guess in guesses if guess.predicted)
    return [guess for guess in guesses if guess.predicted is None or guess.predicted.source in sources]


def scored_sources(turns: Iterable[Turn]) -> set[str]:
    """The sources whose turns score a model: "model" alone, unless it never answers as such, as `rules` does not."""
    sources = {turn.source for turn in turns if not turn.screened}
    return {"model"} if "model" in sources else sources


def share(flags: Iterable[bool]) -> float | None:
    """The fraction that is true, or `None` of nothing."""
    counted = list(flags)
    return sum(counted) / len(counted) if counted else None


def _steps(episode: Episode) -> Iterator[tuple[Query, Turn]]:
    history = History()
    for turn in episode.turns:
        if not turn.screened:
            seed = step_seed(episode.seed, len(history))
            yield Query(scenario=episode.scenario, history=history, action=turn.action, seed=seed), turn
        history = history.append(turn)


def _answers(model: WorldModel, queries: Sequence[Query]) -> list[Turn | None]:
    try:
        return [answer.as_turn(query.action) for query, answer in zip(queries, ask(model, queries), strict=True)]
    except ModelError:
        return [None] if len(queries) == 1 else [turn for query in queries for turn in _answers(model, [query])]
