"""Exact match: how often a model's answer equals the real one, given the real history."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice

from wmgym.core.batching import run_sim_steps
from wmgym.core.episode import Episode
from wmgym.core.errors import ModelError
from wmgym.core.protocols import WorldModel, call_model
from wmgym.core.records import History, Query, Turn, step_seed
from wmgym.core.target import Target
from wmgym.core.traits import name_of
from wmgym.evaluation.journal import Journal
from wmgym.parallel.executor import EpisodeExecutor
from wmgym.parallel.jobs import RunContext

BATCH = 64
_FAILED = "failed"


@dataclass(frozen=True, kw_only=True)
class StepPrediction:
    """A model's answer to a real step. If the model failed, `predicted` is `None`, a miss, and `error` says why."""

    task: str
    step: int
    real: Turn
    predicted: Turn | None
    refused: bool
    task_type: str = ""
    error: str | None = None
    episode: int = 0

    @property
    def right(self) -> bool:
        """Whether observation and outcome match."""
        return self.predicted is not None and self.predicted.matches(self.real)


def predict_steps(
    model: WorldModel,
    target: Target,
    episodes: Iterable[Episode],
    *,
    free: bool = False,
    journal: Journal | None = None,
    stage: tuple[str, str] = ("guesses", "Scoring steps"),
    executor: EpisodeExecutor | None = None,
) -> list[StepPrediction]:
    """Ask a model for each step of real episodes that screening let through.

    It is given the real history or, if `free`, its own answers to the same actions. Where a model leaves some steps to
    other sources, such as rules, only its own answers are returned.

    Args:
        stage: The name and label under which the journal keeps the answers.
        crew: Who does the work, with this model and target in its cast.
    """
    # The answers are kept as episodes, with their place in the list for a seed.
    reals = list(episodes)

    def predict(places: list[int]) -> Iterator[Episode]:
        own = executor or EpisodeExecutor(RunContext(target, {}, (), [model]))
        number = [each is model for each in own.run_context.models].index(True)
        return own.run(_Guessing(number, free), [(i, reals[i]) for i in places])

    errored = {i for i, episode in enumerate(reals) if episode.error}
    answers = (journal or Journal(None)).stage(*stage, range(len(reals)), predict, errored).episodes
    guesses = [
        StepPrediction(
            task=episode.task,
            task_type=episode.scenario.task_type,
            episode=place,
            step=step,
            real=real,
            predicted=None if turn.source == _FAILED else turn,
            error=turn.observation if turn.source == _FAILED else None,
            refused=target.is_refusal(real.observation),
        )
        for place, (episode, answer) in enumerate(zip(reals, answers, strict=True))
        for step, (real, turn) in enumerate(zip(episode.turns, answer.turns, strict=True), start=1)
        if not real.screened
    ]
    sources = scored_sources((guess.predicted for guess in guesses if guess.predicted), reals)
    return [guess for guess in guesses if guess.predicted is None or guess.predicted.source in sources]


@dataclass(frozen=True)
class _Guessing:
    """The duty of answering numbered real episodes."""

    model: int
    free: bool
    batch = BATCH

    def run(self, run_context: RunContext, items: Iterable[tuple[int, Episode]]) -> Iterator[Episode]:
        waiting = iter(items)
        while reals := dict(islice(waiting, BATCH)):
            yield from _predicted(run_context.models[self.model], run_context.target, reals, self.free)

    def failed_episode(self, run_context: RunContext, item: tuple[int, Episode], error: str) -> Episode:
        place, real = item
        return replace(real, seed=place, turns=tuple(_failed(turn.action, error) for turn in real.turns), error=error)


def _predicted(model: WorldModel, target: Target, reals: dict[int, Episode], free: bool) -> Iterator[Episode]:
    """One step of every episode at a time, so that a model's cache is of use."""
    histories: dict[int, History | None] = dict.fromkeys(reals, History())
    answered: dict[int, list[Turn]] = {i: [] for i in reals}
    truths = {i: History.of(real.turns) for i, real in reals.items()}
    for step in count():
        for i in [i for i in histories if step == len(reals[i].turns)]:
            del histories[i]
            error = "the model failed" if any(turn.source == _FAILED for turn in answered[i]) else None
            yield replace(reals[i], seed=i, turns=tuple(answered[i]), engine=None, model=name_of(model), error=error)
        if not histories:
            return
        queries = {
            i: Query(
                scenario=reals[i].scenario,
                history=history,
                # Running free, a model knows only the ids that it has made up itself.
                action=target.equivalent(reals[i].scenario, real.action, truths[i].prefix(step), history)
                if free and reals[i].scenario.tools
                else real.action,
                seed=step_seed(reals[i].seed, step),
            )
            for i, history in histories.items()
            if history is not None and not (real := reals[i].turns[step]).screened
        }
        answers = dict(zip(queries, _answers(model, target, list(queries.values())), strict=True))
        for i, history in histories.items():
            real = reals[i].turns[step]
            own = answers.get(i) or (real if real.screened else _failed(real.action, "it failed on an earlier step"))
            if not own.screened and own.source != _FAILED:
                own = replace(own, observation=target.normalise(own.observation))
            answered[i].append(own)
            # A model that runs free has nothing to go on from after a failure, so the rest are misses.
            heard = own if free else real
            histories[i] = None if history is None or heard.source == _FAILED else history.append(heard)


def scored_sources(turns: Iterable[Turn], episodes: Iterable[Episode]) -> set[str]:
    """The sources whose turns score a model: "model" alone, unless it never answers as such, as `rules` does not."""
    sources = {turn.source for turn in turns if not turn.screened}
    # A tool world's own answers are left even when its model has failed on every step.
    local = {"rules", "user"} if any(episode.scenario.tools for episode in episodes) else set()
    return {"model"} if "model" in sources else sources - local


def first_failure(guesses: Iterable[StepPrediction]) -> str | None:
    """Why the model first failed to answer, if it did."""
    return next((guess.error for guess in guesses if guess.error), None)


def share(flags: Iterable[bool]) -> float | None:
    """The fraction that is true, or `None` of nothing."""
    counted = list(flags)
    return sum(counted) / len(counted) if counted else None


def _answers(model: WorldModel, target: Target, queries: Sequence[Query]) -> list[Turn]:
    if not queries:
        return []
    try:
        return run_sim_steps(partial(call_model, model), [(target, query) for query in queries])
    except ModelError as error:
        if len(queries) == 1:
            return [_failed(queries[0].action, str(error))]
        return [turn for query in queries for turn in _answers(model, target, [query])]


def _failed(action: str, cause: str) -> Turn:
    return Turn(action=action, observation=cause, source=_FAILED)
