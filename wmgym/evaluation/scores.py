"""The metrics of single steps, in total and by task type, verb and step number."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from heapq import nsmallest
from statistics import fmean
from typing import Any, Self

from wmgym.core.episode import Episode
from wmgym.core.errors import DataError
from wmgym.core.protocols import WorldModel
from wmgym.core.records import Outcome
from wmgym.core.target import Target
from wmgym.core.traits import name_of
from wmgym.evaluation.accuracy import (
    NOT_PLAYED,
    JsonScores,
    StepPrediction,
    count_local_steps,
    counts_for_verdict,
    first_failure,
    model_steps,
    predict_steps,
    share,
)
from wmgym.evaluation.baselines import describe_best_baseline
from wmgym.evaluation.journal import Journal
from wmgym.evaluation.verdict import Evidence, Verdict, decide
from wmgym.parallel.executor import EpisodeExecutor

VERSION = 1
MAX_VERBS = 20
"""This many of the most common verbs get a row each. The other verbs share one row."""


@dataclass(frozen=True, kw_only=True)
class OutcomeScores:
    """How well success, or failure, is predicted. `real` and `predicted` count the steps with that outcome."""

    real: int
    predicted: int
    precision: float | None
    recall: float | None

    @classmethod
    def of(cls, outcome: Outcome, predictions: Sequence[StepPrediction]) -> Self:
        """Compute the precision and the recall of an outcome."""
        real = [step for step in predictions if step.real.outcome == outcome]
        predicted = [step for step in predictions if step.predicted and step.predicted.outcome == outcome]
        precision, recall = share(map(_has_right_outcome, predicted)), share(map(_has_right_outcome, real))
        return cls(real=len(real), predicted=len(predicted), precision=precision, recall=recall)


@dataclass(frozen=True, kw_only=True)
class Scores:
    """The metrics of a set of steps. `docs/guides/check.md` defines them."""

    steps: int
    failed_predictions: int
    refused: float | None
    exact_match: float | None
    exact_match_without_refusals: float | None
    match_in_any_order: float | None
    word_f1: float | None
    free_running_match: float | None
    success: OutcomeScores
    failure: OutcomeScores
    masked_match: float | None
    masks: int

    @classmethod
    def of(cls, predictions: Sequence[StepPrediction], free_running: Sequence[StepPrediction]) -> Self:
        """Compute the metrics of the predictions given the real history, and of the free-running predictions."""
        return cls(
            steps=len(predictions),
            failed_predictions=sum(step.predicted is None for step in predictions),
            refused=share(step.refused for step in predictions),
            exact_match=share(step.right for step in predictions),
            exact_match_without_refusals=share(step.right for step in predictions if not step.refused),
            match_in_any_order=share(map(_matches_in_any_order, predictions)),
            word_f1=fmean(map(_word_f1, predictions)) if predictions else None,
            free_running_match=share(step.right for step in free_running),
            success=OutcomeScores.of(Outcome.SUCCESS, predictions),
            failure=OutcomeScores.of(Outcome.FAILURE, predictions),
            masked_match=share(step.masked_right for step in predictions),
            masks=sum(step.masks for step in predictions),
        )


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """The result of `wmgym eval`: a model's predictions of the steps of some episodes.

    Attributes:
        answered_by: The engines or models in which the episodes were played.
        errors: The errors that cut episodes short. The steps before an error are scored.
        predictions: The predictions given the real history.
        free_running: The predictions given the model's earlier predictions.
        local_steps: The number of steps that were answered without the model. No metric includes them.
        baselines: The same evaluation of a constant reply and of a lookup table.
        warnings: What to say about the input, such as rows that could not be played.
    """

    target: str
    model: str
    answered_by: tuple[str, ...]
    episodes: int
    errors: tuple[str, ...]
    predictions: Sequence[StepPrediction]
    free_running: Sequence[StepPrediction]
    local_steps: int = 0
    json: JsonScores | None = None
    baselines: tuple[Evaluation, ...] = ()
    warnings: tuple[str, ...] = ()
    verdict_steps: Sequence[StepPrediction] = ()

    @classmethod
    def of(
        cls,
        model: WorldModel,
        target: Target,
        episodes: Sequence[Episode],
        journal: Journal | None = None,
        executor: EpisodeExecutor | None = None,
    ) -> Self:
        """Predict every step twice: given the real history, and running free."""
        for episode in episodes:
            if episode.target != target.name:
                raise DataError(f"the episodes must be of the target {target.name}, got episodes of {episode.target}")
        predict = partial(predict_steps, model, target, episodes, journal=journal, executor=executor)
        steps = predict(every_source=True)
        tool_world = any(target.is_tool_world(episode.scenario) for episode in episodes)
        predictions = model_steps(steps, tool_world)
        free_running = predict(free_running=True, stage=("free", "Running free"))
        played = [episode for episode in episodes if episode.error != NOT_PLAYED]
        return cls(
            target=target.name,
            model=name_of(model),
            answered_by=tuple(sorted({episode.engine or f"model {episode.model}" for episode in played})),
            episodes=len(played),
            errors=tuple(episode.error for episode in played if episode.error),
            predictions=predictions,
            verdict_steps=[step for step in steps if counts_for_verdict(step, tool_world)],
            free_running=free_running,
            local_steps=count_local_steps(episodes, predictions),
            json=JsonScores.of(target, episodes, predictions, free_running),
        )

    def total(self) -> Scores:
        """Return the metrics of all steps."""
        return Scores.of(self.predictions, self.free_running)

    @property
    def faithful_episodes(self) -> float | None:
        """The share of episodes in which no free-running prediction differs from the real step."""
        wrong = {step.episode for step in self.free_running if not step.masked_right}
        return share(episode not in wrong for episode in {step.episode for step in self.free_running})

    @property
    def beats_baselines(self) -> bool | None:
        """Whether the model's masked match is higher than that of both baselines."""
        match = self.total().masked_match
        if match is None or not self.baselines:
            return None
        return all(match > (baseline.total().masked_match or 0) for baseline in self.baselines)

    @property
    def verdict(self) -> Verdict:
        """The verdict for this play. Without probes, it is never `faithful`."""
        why = "`wmgym eval` plays no probes", "To look for false wins, run `wmgym check`."
        return decide(Evidence(play_steps=self.verdict_steps, why_no_probes=why))

    @property
    def notes(self) -> list[str]:
        """Warnings about how to read the metrics."""
        if self.beats_baselines is not False:
            return list(self.warnings)
        matches = {baseline.model: baseline.total().masked_match for baseline in self.baselines}
        return [*self.warnings, describe_best_baseline(matches)]

    def by_task_type(self) -> dict[str, Scores]:
        """Return the metrics of each task type."""
        return self._scores_by(lambda step: step.task_type or "(none)")

    def by_verb(self) -> dict[str, Scores]:
        """Return the metrics of each verb (an action's first word, or a tool's name), the most common verb first."""
        common = [verb for verb, _ in Counter(step.verb for step in self.predictions).most_common(MAX_VERBS)]
        scores = self._scores_by(lambda step: step.verb if step.verb in common else "(others)")
        return {verb: scores[verb] for verb in (*common, "(others)") if verb in scores}

    def by_step(self, width: int = 1) -> dict[int, Scores]:
        """Return the metrics of each group of `width` step numbers. The key is the group's first step, from 1."""
        return self._scores_by(lambda step: (step.step - 1) // width * width + 1)

    def worst(self, count: int) -> list[StepPrediction]:
        """Return the worst misses: first the steps with a wrong outcome, then the steps with the lowest word F1."""
        misses = (step for step in self.predictions if not step.right)
        return nsmallest(count, misses, key=lambda step: (_has_right_outcome(step), _word_f1(step)))

    def to_json(self, worst: int) -> dict[str, Any]:
        """Return the metrics and the `worst` worst misses as JSON data."""
        return {
            "version": VERSION,
            "target": self.target,
            "model": self.model,
            "answered_by": self.answered_by,
            "episodes": self.episodes,
            "errors": self.errors,
            "first_failure": first_failure(self.predictions),
            "local_steps": self.local_steps,
            "json": asdict(self.json) if self.json else None,
            **asdict(self.total()),
            "faithful_episodes": self.faithful_episodes,
            "verdict": self.verdict.name,
            "verdict_reason": self.verdict.reason,
            "verdict_advice": self.verdict.advice,
            "baselines": {
                baseline.model: asdict(baseline.total()) | {"faithful_episodes": baseline.faithful_episodes}
                for baseline in self.baselines
            },
            "beats_baselines": self.beats_baselines,
            "notes": self.notes,
            "by_task_type": {task_type: asdict(scores) for task_type, scores in self.by_task_type().items()},
            "by_verb": {verb: asdict(scores) for verb, scores in self.by_verb().items()},
            "by_step": {step: asdict(scores) for step, scores in self.by_step().items()},
            "worst": [_miss_to_json(miss) for miss in self.worst(worst)],
        }

    def _scores_by(self, key: Callable[[StepPrediction], Any]) -> dict[Any, Scores]:
        predictions, free_running = defaultdict(list), defaultdict(list)
        for step in self.predictions:
            predictions[key(step)].append(step)
        for step in self.free_running:
            free_running[key(step)].append(step)
        return {group: Scores.of(predictions[group], free_running[group]) for group in sorted(predictions)}


def _word_f1(step: StepPrediction) -> float:
    """Return the F1 score of the predicted words against the real words, in any order."""
    if step.predicted is None:
        return 0.0
    predicted, real = Counter(step.predicted.observation.split()), Counter(step.real.observation.split())
    return 2 * (predicted & real).total() / (predicted.total() + real.total()) if predicted or real else 1.0


def _has_right_outcome(step: StepPrediction) -> bool:
    return step.predicted is not None and step.predicted.outcome == step.real.outcome


def _matches_in_any_order(step: StepPrediction) -> bool:
    """Compare the outcome and the words. Punctuation is ignored, because it moves when a list is reordered."""
    if step.predicted is None or not _has_right_outcome(step):
        return False
    return sorted(re.findall(r"\w+", step.predicted.observation)) == sorted(re.findall(r"\w+", step.real.observation))


def _miss_to_json(miss: StepPrediction) -> dict[str, Any]:
    data: dict[str, Any] = {"task": miss.task, "step": miss.step, "action": miss.real.action}
    for name, turn in (("real", miss.real), ("predicted", miss.predicted)):
        data[name] = {"observation": turn.observation, "outcome": turn.outcome} if turn else None
    return data
