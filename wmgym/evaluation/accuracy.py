"""Exact match: how often a model's answer equals the real one, given the real history."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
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
    task_type: str = ""

    @property
    def right(self) -> bool:
        """Whether observation and outcome match."""
        return self.predicted is not None and self.predicted.matches(self.real)


def guess_steps(model: WorldModel, target: Target, episodes: Iterable[Episode], *, free: bool = False) -> list[Guess]:
    """Ask a model for each step of real episodes that screening let through.

    It is given the real history or, if `free`, its own answers to the same actions. Where a model leaves some steps to
    other sources, such as rules, only its own answers are returned.
    """
    guesses: list[Guess] = []
    waiting = iter(episodes)
    while batch := list(islice(waiting, BATCH)):
        histories: list[History | None] = [History() for _ in batch]
        # One step of every episode at a time, so that a model's cache is of use.
        for step in range(max(len(episode.turns) for episode in batch)):
            reals = {i: episode.turns[step] for i, episode in enumerate(batch) if step < len(episode.turns)}
            queries = {
                i: Query(
                    scenario=batch[i].scenario, history=history, action=real.action, seed=step_seed(batch[i].seed, step)
                )
                for i, real in reals.items()
                if not real.screened and (history := histories[i]) is not None
            }
            answers = dict(zip(queries, _answers(model, list(queries.values())), strict=True))
            for i, real in reals.items():
                answer, scenario, history = answers.get(i), batch[i].scenario, histories[i]
                predicted = answer and replace(answer, observation=target.normalise(answer.observation))
                # A model that runs free has nothing to go on from after a failure, so the rest are misses.
                heard = predicted if free and not real.screened else real
                histories[i] = None if history is None or heard is None else history.append(heard)
                if not real.screened:
                    place = {"task": scenario.task, "task_type": scenario.task_type}
                    refused = target.is_refusal(real.observation)
                    guesses.append(Guess(**place, step=step + 1, real=real, predicted=predicted, refused=refused))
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


def _answers(model: WorldModel, queries: Sequence[Query]) -> list[Turn | None]:
    if not queries:
        return []
    try:
        return [answer.as_turn(query.action) for query, answer in zip(queries, ask(model, queries), strict=True)]
    except ModelError:
        return [None] if len(queries) == 1 else [turn for query in queries for turn in _answers(model, [query])]
