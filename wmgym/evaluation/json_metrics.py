"""The metrics of replies that are JSON, and of the records that a tool world keeps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from wmgym.core.episode import Episode
from wmgym.core.jsondata import NOT_JSON, field_f1, json_equal, try_parse_json
from wmgym.core.records import History
from wmgym.core.target import Target
from wmgym.evaluation.accuracy import StepPrediction, share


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
