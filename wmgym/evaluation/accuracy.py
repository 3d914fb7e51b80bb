"""Asking a world model to predict each step of real episodes, and scoring the replies that are JSON."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from statistics import fmean

from wmgym.core.batching import retry_individually, run_sim_steps
from wmgym.core.episode import Episode
from wmgym.core.errors import ModelError
from wmgym.core.jsondata import NOT_JSON, field_f1, json_equal, try_parse_json
from wmgym.core.protocols import WorldModel, call_model
from wmgym.core.records import History, Query, Turn, step_seed
from wmgym.core.target import Target
from wmgym.core.traits import name_of
from wmgym.evaluation.journal import Journal
from wmgym.evaluation.matching import count_masks, same_observation, verb_of
from wmgym.parallel.executor import EpisodeExecutor
from wmgym.parallel.jobs import RunContext

BATCH_SIZE = 64
NOT_PLAYED = "not played, because the model or the agent has changed since this folder was written"
_LOCAL_SOURCES = {"rules", "user"}
_FAILED = "failed"
"""The source of a turn that stands for a failed prediction. Its observation is the error message."""


@dataclass(frozen=True, kw_only=True)
class StepPrediction:
    """A real step and the model's prediction of it.

    Attributes:
        step: The step number, from 1.
        predicted: `None` if the model failed. That counts as a miss, and `error` says why.
        refused: Whether the real env refused the action.
        episode: The index of the episode among those that were scored.
        same_observation: Whether the observations agree, with JSON compared as data and masked text ignored.
        refusal_ignored: Whether the real env refused the action, but the model carried it out.
        masks: How many pieces of the real observation were masked.
    """

    task: str
    step: int
    real: Turn
    predicted: Turn | None
    refused: bool
    task_type: str = ""
    error: str | None = None
    episode: int = 0
    same_observation: bool = False
    refusal_ignored: bool = False
    masks: int = 0

    @property
    def verb(self) -> str:
        """The kind of action."""
        return verb_of(self.real.action)

    @property
    def masked_right(self) -> bool:
        """Whether the outcome is right, and the observation is right as far as a model could know it."""
        return self.predicted is not None and self.same_observation and self.predicted.outcome == self.real.outcome

    @property
    def right(self) -> bool:
        """Whether the predicted observation and outcome match the real ones."""
        return self.predicted is not None and self.predicted.matches(self.real)


def compare_step(
    target: Target, episode: Episode, step: int, real: Turn, predicted: Turn | None, error: str | None = None
) -> StepPrediction:
    """Compare the prediction of a step of a real episode with the real turn."""
    refused = target.is_refusal(real.observation)
    same = predicted is not None and same_observation(target, predicted.observation, real.observation)
    return StepPrediction(
        task=episode.task,
        task_type=episode.scenario.task_type,
        step=step,
        real=real,
        predicted=predicted,
        error=error,
        refused=refused,
        same_observation=same,
        refusal_ignored=refused and not same and predicted is not None and not target.is_refusal(predicted.observation),
        masks=count_masks(target, real.observation),
    )


def predict_steps(
    model: WorldModel,
    target: Target,
    episodes: Iterable[Episode],
    *,
    free_running: bool = False,
    journal: Journal | None = None,
    stage: tuple[str, str] = ("guesses", "Scoring steps"),
    executor: EpisodeExecutor | None = None,
    every_source: bool = False,
) -> list[StepPrediction]:
    """Predict each step of real episodes. Screened steps, and steps answered without the model, are left out.

    Args:
        free_running: Give the model its earlier predictions as the history, instead of the real turns.
        stage: The file name and the progress label under which the journal stores the predictions.
        executor: Runs the work. Its `RunContext` must hold this model and this target.
        every_source: Keep the steps that were answered without the model too.
    """
    real_episodes = list(episodes)
    journal = journal or Journal(None)
    executor = executor or EpisodeExecutor(RunContext(target, {}, (), [model]))
    model_index = [candidate is model for candidate in executor.run_context.models].index(True)
    run = partial(executor.run, _PredictionJob(model_index, free_running))
    items = {index: (index, episode) for index, episode in enumerate(real_episodes)}
    errored = {index for index, episode in enumerate(real_episodes) if episode.error}
    predicted_episodes = journal.run_stage(*stage, items, run, do_not_store=errored).episodes
    predictions = []
    for index, episode in enumerate(real_episodes):
        for step, (real, predicted) in enumerate(zip(episode.turns, predicted_episodes[index].turns, strict=True), 1):
            error = predicted.observation if predicted.source == _FAILED else None
            if not real.screened and error != NOT_PLAYED:
                compared = compare_step(target, episode, step, real, None if error else predicted, error)
                predictions.append(replace(compared, episode=index))
    tool_world = any(target.is_tool_world(episode.scenario) for episode in real_episodes)
    return predictions if every_source else model_steps(predictions, tool_world)


def model_steps(predictions: Sequence[StepPrediction], tool_world: bool) -> list[StepPrediction]:
    """Return the steps that count towards the match figures."""
    sources = scored_sources((step.predicted for step in predictions if step.predicted), tool_world)
    return [step for step in predictions if step.predicted is None or step.predicted.source in sources]


def counts_for_verdict(step: StepPrediction, tool_world: bool) -> bool:
    """Every answer counts, whatever source the model gives it, except a tool world's own answers that are right.

    Those are no merit of the model. But a wrong one shows that the model wrote a wrong patch earlier.
    """
    is_local = tool_world and step.predicted is not None and step.predicted.source in _LOCAL_SOURCES
    return not (is_local and step.masked_right)


def scored_sources(turns: Iterable[Turn], tool_world: bool) -> set[str]:
    """Return the sources whose turns count towards a model's score. Normally that is only "model"."""
    sources = {turn.source for turn in turns if not turn.screened}
    if "model" in sources:
        return {"model"}
    # A model such as `rules` uses another source name, so every source counts. But a tool world's local answers
    # must not count, even if the model has failed on every step.
    return sources - _LOCAL_SOURCES if tool_world else sources


def count_local_steps(episodes: Iterable[Episode], predictions: Sequence[StepPrediction]) -> int:
    """Return how many steps `predict_steps` left out because the sim answers them without the model."""
    return sum(not turn.screened for episode in episodes for turn in episode.turns) - len(predictions)


def first_failure(predictions: Iterable[StepPrediction]) -> str | None:
    """Return the error of the first failed prediction, if there is one."""
    return next((step.error for step in predictions if step.error), None)


def share(flags: Iterable[bool]) -> float | None:
    """Return the fraction of flags that are true, or `None` if there are no flags."""
    flags = list(flags)
    return sum(flags) / len(flags) if flags else None


@dataclass(frozen=True)
class _PredictionJob:
    """Predicts the steps of (index, real episode) pairs.

    The journal and the executor carry only episodes. So each result is an episode of predicted turns, and its `seed`
    is the index.
    """

    model_index: int
    free_running: bool
    batch_size = BATCH_SIZE

    def run(self, run_context: RunContext, items: Iterable[tuple[int, Episode]]) -> Iterator[Episode]:
        model, target = run_context.models[self.model_index], run_context.target
        remaining = iter(items)
        while batch := list(islice(remaining, BATCH_SIZE)):
            running = [_PredictedEpisode(target, index, real, self.free_running) for index, real in batch]
            while running:
                yield from (episode.result(name_of(model)) for episode in running if episode.finished)
                running = [episode for episode in running if not episode.finished]
                # Each batch holds one step of every episode, so that the model can reuse its KV cache.
                queries = [episode.next_query() for episode in running]
                turns = iter(_predict_turns(model, target, [query for query in queries if query]))
                for episode, query in zip(running, queries, strict=True):
                    episode.append(next(turns) if query else None)

    def failed_episode(self, run_context: RunContext, item: tuple[int, Episode], error: str) -> Episode:
        index, real = item
        turns = tuple(_failed_turn(turn.action, error) for turn in real.turns)
        return replace(real, seed=index, turns=turns, error=error)


class _PredictedEpisode:
    """The turns that have been predicted so far for one real episode."""

    def __init__(self, target: Target, index: int, real: Episode, free_running: bool) -> None:
        self._target, self._index, self._real, self._free_running = target, index, real, free_running
        self._turns: list[Turn] = []
        self._real_history = History()
        self._model_history: History | None = History()

    @property
    def finished(self) -> bool:
        return len(self._turns) == len(self._real.turns)

    def next_query(self) -> Query | None:
        """Return the query of the next step, or `None` if the model is not asked for that step."""
        scenario, step = self._real.scenario, len(self._turns)
        if self._model_history is None or self._real.turns[step].screened:
            return None
        action = self._real.turns[step].action
        if self._free_running and self._target.is_tool_world(scenario):
            # A free-running model knows only the ids that it has made up, so the action must use those ids.
            action = self._target.equivalent(scenario, action, self._real_history, self._model_history)
        seed = step_seed(self._real.seed, step)
        return Query(scenario=scenario, history=self._model_history, action=action, seed=seed)

    def append(self, predicted: Turn | None) -> None:
        """Record the next step. `None` means that the model was not asked."""
        real = self._real.turns[len(self._turns)]
        if predicted is None:
            predicted = real if real.screened else _failed_turn(real.action, "the model failed on an earlier step")
        elif not predicted.screened and predicted.source != _FAILED:
            predicted = replace(predicted, observation=self._target.normalise(predicted.observation))
        self._turns.append(predicted)
        self._real_history = self._real_history.append(real)
        if not self._free_running:
            self._model_history = self._real_history
        elif self._model_history is None or predicted.source == _FAILED:
            self._model_history = None  # There is no prediction to continue from, so the other steps are misses.
        else:
            self._model_history = self._model_history.append(predicted)

    def result(self, model_name: str) -> Episode:
        error = "the model failed" if any(turn.source == _FAILED for turn in self._turns) else None
        turns = tuple(self._turns)
        return replace(self._real, seed=self._index, turns=turns, engine=None, model=model_name, error=error)


def _predict_turns(model: WorldModel, target: Target, queries: Sequence[Query]) -> list[Turn]:
    def predict(batch: Sequence[Query]) -> list[Turn]:
        return run_sim_steps(partial(call_model, model), [(target, query) for query in batch])

    return retry_individually(predict, queries, ModelError, lambda query, error: _failed_turn(query.action, str(error)))


def _failed_turn(action: str, error: str) -> Turn:
    return Turn(action=action, observation=error, source=_FAILED)


@dataclass(frozen=True, kw_only=True)
class JsonScores:
    """`docs/guides/check.md` defines these metrics."""

    steps: int
    canonical_match: float | None
    schema_valid: float | None
    field_f1: float | None
    final_state_match: float | None

    @classmethod
    def of(
        cls,
        target: Target,
        episodes: Sequence[Episode],
        predictions: Sequence[StepPrediction],
        free_running: Sequence[StepPrediction],
    ) -> JsonScores | None:
        """Score the steps whose real reply is a JSON object or array. Return `None` if there are no such steps."""
        pairs, valid_at_first_try = [], []
        for step in predictions:
            real = try_parse_json(step.real.observation)
            if isinstance(real, dict | list):
                predicted = try_parse_json(step.predicted.observation) if step.predicted else NOT_JSON
                repaired = bool(step.predicted and step.predicted.repairs)
                pairs.append((predicted, real))
                valid_at_first_try.append(predicted is not NOT_JSON and not repaired)
        if not pairs:
            return None
        return cls(
            steps=len(pairs),
            canonical_match=share(json_equal(*pair) for pair in pairs),
            schema_valid=share(valid_at_first_try),
            field_f1=fmean(field_f1(*pair) for pair in pairs),
            final_state_match=_final_state_match(target, episodes, free_running),
        )


def _final_state_match(target: Target, episodes: Sequence[Episode], steps: Sequence[StepPrediction]) -> float | None:
    """Only episodes with a real or a predicted write count, because all other episodes would match."""
    predicted_by_episode = defaultdict(list)
    for step in steps:
        predicted_by_episode[step.episode].append(step.predicted)
    matches = []
    for index, episode in enumerate(episodes):
        turns = [turn for turn in predicted_by_episode[index] if turn]
        if any(turn.patch for turn in (*turns, *episode.turns)):
            predicted = target.records(episode.scenario, History.of(turns))
            real = target.records(episode.scenario, History.of(episode.turns))
            matches.append(None not in predicted_by_episode[index] and json_equal(predicted, real))
    return share(matches)
