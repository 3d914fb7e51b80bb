"""How well a model predicts single steps, in total and broken down."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from heapq import nsmallest
from statistics import fmean
from typing import Any

from wmgym.core.episode import Episode
from wmgym.core.errors import DataError
from wmgym.core.protocols import WorldModel
from wmgym.core.records import Outcome
from wmgym.core.target import Target
from wmgym.core.traits import name_of
from wmgym.evaluation.accuracy import StepPrediction, first_failure, predict_steps, share
from wmgym.evaluation.journal import Journal
from wmgym.evaluation.json_metrics import JsonScores
from wmgym.parallel.executor import EpisodeExecutor

VERSION = 1
VERBS = 20
"""The commonest verbs get a row each, and the rest share one."""


@dataclass(frozen=True, kw_only=True)
class Ending:
    """How well one ending is predicted.

    Attributes:
        real: On how many steps it happened.
        predicted: On how many the model said it did.
    """

    real: int
    predicted: int
    precision: float | None
    recall: float | None

    @classmethod
    def of(cls, outcome: Outcome, guesses: Sequence[StepPrediction]) -> Ending:
        """The figures of these guesses."""
        pairs = [
            (g.real.outcome == outcome, g.predicted is not None and g.predicted.outcome == outcome) for g in guesses
        ]
        precise, recalled = [real for real, said in pairs if said], [said for real, said in pairs if real]
        return cls(real=len(recalled), predicted=len(precise), precision=share(precise), recall=share(recalled))


@dataclass(frozen=True, kw_only=True)
class Scores:
    """The figures of some steps. `docs/guides/check.md` defines them."""

    steps: int
    failed_predictions: int
    refused: float | None
    exact_match: float | None
    exact_match_without_refusals: float | None
    match_in_any_order: float | None
    word_f1: float | None
    free_running_match: float | None
    success: Ending
    failure: Ending

    @classmethod
    def of(cls, guesses: Sequence[StepPrediction], free: Sequence[StepPrediction]) -> Scores:
        """The figures of the guesses given the real history, and of those given the model's own."""
        overlaps = [word_f1(guess) for guess in guesses]
        return cls(
            steps=len(guesses),
            failed_predictions=sum(guess.predicted is None for guess in guesses),
            refused=share(guess.refused for guess in guesses),
            exact_match=share(guess.right for guess in guesses),
            exact_match_without_refusals=share(guess.right for guess in guesses if not guess.refused),
            match_in_any_order=share(map(_right_in_any_order, guesses)),
            word_f1=fmean(overlaps) if overlaps else None,
            free_running_match=share(guess.right for guess in free),
            success=Ending.of(Outcome.SUCCESS, guesses),
            failure=Ending.of(Outcome.FAILURE, guesses),
        )


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """A model's guesses at the steps of some episodes.

    Attributes:
        answered_by: The engines or models that the episodes were played in.
        errors: Those of the episodes that were cut short. Their steps up to there are scored.
        local_steps: How many steps were answered without the model, and are in no figure.
    """

    target: str
    model: str
    answered_by: tuple[str, ...]
    episodes: int
    errors: tuple[str, ...]
    guesses: Sequence[StepPrediction]
    free: Sequence[StepPrediction]
    local_steps: int = 0
    json: JsonScores | None = None

    @classmethod
    def of(
        cls,
        model: WorldModel,
        target: Target,
        episodes: Sequence[Episode],
        journal: Journal | None = None,
        executor: EpisodeExecutor | None = None,
    ) -> Evaluation:
        """Ask the model for every step, given the real history and given its own."""
        if other := next((episode.target for episode in episodes if episode.target != target.name), None):
            raise DataError(f"there are episodes of {other}, and the target is {target.name}")
        guesses = predict_steps(model, target, episodes, journal=journal, executor=executor)
        free = predict_steps(
            model, target, episodes, free=True, journal=journal, stage=("free", "Running free"), executor=executor
        )
        return cls(
            target=target.name,
            model=name_of(model),
            answered_by=tuple(sorted({episode.engine or f"model {episode.model}" for episode in episodes})),
            episodes=len(episodes),
            errors=tuple(episode.error for episode in episodes if episode.error),
            guesses=guesses,
            free=free,
            local_steps=sum(not turn.screened for episode in episodes for turn in episode.turns) - len(guesses),
            json=JsonScores.of(target, episodes, guesses, free),
        )

    def total(self) -> Scores:
        """The figures of all steps."""
        return Scores.of(self.guesses, self.free)

    def by_task_type(self) -> dict[str, Scores]:
        """The figures of each task type."""
        return dict(sorted(self._by(lambda guess: guess.task_type or "(none)").items()))

    def by_verb(self) -> dict[str, Scores]:
        """The figures of each first word of an action, the commonest first."""
        common = [verb for verb, _ in Counter(map(_verb, self.guesses)).most_common(VERBS)]
        found = self._by(lambda guess: _verb(guess) if _verb(guess) in common else "(others)")
        return {verb: found[verb] for verb in (*common, "(others)") if verb in found}

    def by_step(self, width: int = 1) -> dict[int, Scores]:
        """The figures of each step number, from 1, or of each run of `width` numbers under its first."""
        return dict(sorted(self._by(lambda guess: (guess.step - 1) // width * width + 1).items()))

    def worst(self, count: int) -> list[StepPrediction]:
        """The misses with a wrong outcome, then those with the fewest words right."""
        misses = (guess for guess in self.guesses if not guess.right)
        return nsmallest(count, misses, key=lambda guess: (_right_outcome(guess), word_f1(guess)))

    def to_json(self, worst: int) -> dict[str, Any]:
        """The figures as JSON data."""
        about = {name: getattr(self, name) for name in ("target", "model", "answered_by", "episodes", "errors")}
        about |= {"first_failure": first_failure(self.guesses), "local_steps": self.local_steps}
        about["json"] = self.json and asdict(self.json)
        tables: dict[str, dict[Any, Scores]] = {
            "by_task_type": self.by_task_type(),
            "by_verb": self.by_verb(),
            "by_step": self.by_step(),
        }
        rows = {name: {key: asdict(row) for key, row in table.items()} for name, table in tables.items()}
        return {"version": VERSION} | about | asdict(self.total()) | rows | {"worst": [*map(_miss, self.worst(worst))]}

    def _by(self, key: Callable[[StepPrediction], Any]) -> dict[Any, Scores]:
        forced, free = _grouped(self.guesses, key), _grouped(self.free, key)
        return {name: Scores.of(own, free[name]) for name, own in forced.items()}


def word_f1(guess: StepPrediction) -> float:
    """The harmonic mean of the share of predicted words that are real and of real words that are predicted."""
    if guess.predicted is None:
        return 0.0
    ours, real = Counter(guess.predicted.observation.split()), Counter(guess.real.observation.split())
    return 2 * (ours & real).total() / (ours.total() + real.total()) if ours or real else 1.0


def _right_outcome(guess: StepPrediction) -> bool:
    return guess.predicted is not None and guess.predicted.outcome == guess.real.outcome


def _right_in_any_order(guess: StepPrediction) -> bool:
    """Whether the words are the same. Punctuation is left out, since it moves with the order of a list."""
    said, real = (
        sorted(re.findall(r"\w+", turn.observation if turn else "")) for turn in (guess.predicted, guess.real)
    )
    return _right_outcome(guess) and said == real


def _verb(guess: StepPrediction) -> str:
    if tool := re.match(r'\{"name": "([^"]{1,40})', guess.real.action):
        return tool[1]
    word = next(iter(guess.real.action.lower().split()), "(empty)")
    return "(number)" if word.isdigit() else word[:20]


def _grouped(
    guesses: Iterable[StepPrediction], key: Callable[[StepPrediction], Any]
) -> dict[Any, list[StepPrediction]]:
    groups = defaultdict(list)
    for guess in guesses:
        groups[key(guess)].append(guess)
    return groups


def _miss(guess: StepPrediction) -> dict[str, Any]:
    turns = {"real": guess.real, "predicted": guess.predicted}
    answers = {
        name: turn and {"observation": turn.observation, "outcome": turn.outcome} for name, turn in turns.items()
    }
    return {"task": guess.task, "step": guess.step, "action": guess.real.action} | answers
