"""How well a model predicts replies that are JSON, and the records behind them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from wmgym.core.episode import Episode
from wmgym.core.jsondata import NOT_JSON, field_f1, json_equal, try_parse_json
from wmgym.core.records import History, Turn
from wmgym.core.target import Target
from wmgym.evaluation.accuracy import StepPrediction, share


@dataclass(frozen=True, kw_only=True)
class JsonScores:
    """`docs/guides/check.md` defines the figures."""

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
        guesses: Sequence[StepPrediction],
        free: Sequence[StepPrediction],
    ) -> JsonScores | None:
        """The figures of the steps whose real reply is an object or an array, if there are any."""
        replies = ((guess.predicted, try_parse_json(guess.real.observation)) for guess in guesses)
        steps = [(turn, real) for turn, real in replies if isinstance(real, dict | list)]
        if not steps:
            return None
        pairs = [(try_parse_json(turn.observation) if turn else NOT_JSON, real) for turn, real in steps]
        return cls(
            steps=len(steps),
            canonical_match=share(json_equal(*pair) for pair in pairs),
            schema_valid=share(
                bool(turn and not turn.repairs and own is not NOT_JSON)
                for (turn, _), (own, _) in zip(steps, pairs, strict=True)
            ),
            field_f1=fmean(field_f1(*pair) for pair in pairs),
            final_state_match=_final_state_match(target, episodes, free),
        )


def _final_state_match(target: Target, episodes: Sequence[Episode], free: Sequence[StepPrediction]) -> float | None:
    """Only episodes with a write on either side count, as the others would all match."""
    answers: dict[int, list[Turn | None]] = defaultdict(list)
    for guess in free:
        answers[guess.episode].append(guess.predicted)
    flags = []
    for place, episode in enumerate(episodes):
        turns = [turn for turn in answers[place] if turn]
        if any(turn.patch for turn in (*turns, *episode.turns)):
            ours, real = (target.records(episode.scenario, History.of(own)) for own in (turns, episode.turns))
            flags.append(len(turns) == len(answers[place]) and json_equal(ours, real))
    return share(flags)
