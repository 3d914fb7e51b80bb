"""What to do about a model's mistakes, measured on the plays in which it made them."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from wmgym.core.episode import Episode
from wmgym.core.records import Outcome
from wmgym.evaluation.accuracy import StepPrediction
from wmgym.evaluation.matching import pattern_for
from wmgym.evaluation.mutations import Probe
from wmgym.evaluation.plays import WRONG_ENDINGS, ComparedPlay, Mistake
from wmgym.evaluation.probes import ProbePlayer

MAX_GROUPS = 10
SURE = 0.9


@dataclass(frozen=True, kw_only=True)
class DivergenceGroup:
    """The plays whose first wrong step is the same kind of action.

    Attributes:
        mistakes: The number of plays by their worst mistake, the worst first.
        fixed_by_true_rewards: The plays in which only the ending is wrong.
        fixed_by_anchoring: The plays that are faithful when played again with `code`. `None` if that was not tried.
        real_steps: What `code` costs, in real steps per episode of ordinary play.
    """

    verb: str
    plays: int
    mistakes: dict[Mistake, int]
    fixed_by_true_rewards: int
    fixed_by_anchoring: int | None
    code: str
    real_steps: float


def group_divergences(
    plays: Sequence[ComparedPlay], ordinary_play: Sequence[Episode], player: ProbePlayer | None
) -> list[DivergenceGroup]:
    """Return the groups, the worst mistake first. Without a `player`, the model is not asked to try the anchoring."""
    by_verb: dict[str, list[ComparedPlay]] = defaultdict(list)
    for play in plays:
        if play.first_wrong_step:
            by_verb[play.first_wrong_step.verb].append(play)

    def count_mistakes(verb: str) -> dict[Mistake, int]:
        counts = Counter(play.mistakes[0] for play in by_verb[verb])
        return {mistake: counts[mistake] for mistake in Mistake}

    groups = []
    for verb in sorted(by_verb, key=lambda verb: [*count_mistakes(verb).values()], reverse=True)[:MAX_GROUPS]:
        pattern = pattern_for(verb, tool=by_verb[verb][0].steps[0].real.action.startswith("{"))
        group = DivergenceGroup(
            verb=verb,
            plays=len(by_verb[verb]),
            mistakes={mistake: count for mistake, count in count_mistakes(verb).items() if count},
            fixed_by_true_rewards=sum(set(play.mistakes) <= set(WRONG_ENDINGS) for play in by_verb[verb]),
            fixed_by_anchoring=_count_fixed_by_anchoring(player, by_verb[verb], pattern) if player else None,
            code=f"env = AnchorObservations(env, actions={_python_literal(pattern)})",
            real_steps=fmean(_real_steps(episode, pattern) for episode in ordinary_play),
        )
        groups.append(group)
    return groups


def _count_fixed_by_anchoring(player: ProbePlayer, plays: Sequence[ComparedPlay], pattern: str) -> int:
    """Play the sim again, with the true turns put in. They are known already, so this costs no real step."""
    truths = [play.truth for play in plays]
    sims = player.play_sim([Probe.of(truth) for truth in truths], "Trying anchors", truths, anchor=pattern)
    return sum(ComparedPlay.of(player.target, truth, sim).faithful for truth, sim in zip(truths, sims, strict=True))


def _python_literal(pattern: str) -> str:
    return f"r'{pattern}'" if pattern.isprintable() and "'" not in pattern else repr(pattern)


def _real_steps(episode: Episode, pattern: str) -> int:
    """To answer one step, the real env must run all earlier steps. Endings are always anchored."""
    steps = enumerate(episode.turns, start=1)
    return max(
        (n for n, turn in steps if turn.outcome != Outcome.ONGOING or re.search(pattern, turn.action)), default=0
    )


@dataclass(frozen=True, kw_only=True)
class ConfidenceScores:
    """Whether a model's confidence predicts its mistakes.

    Attributes:
        auroc: The chance that a right step has a higher confidence than a wrong step. 0.5 is no better than a coin.
            It is `None` without both kinds of step, or if the confidence never varies.
        sure_mistakes: The wrong steps with a confidence above 0.9.
    """

    auroc: float | None
    mistakes: int
    sure_mistakes: int

    @classmethod
    def of(cls, steps: Sequence[StepPrediction]) -> ConfidenceScores:
        """Score the steps that the model answered."""
        right = Counter(step.predicted.confidence for step in steps if step.predicted and step.masked_right)
        wrong = Counter(step.predicted.confidence for step in steps if step.predicted and not step.masked_right)
        ordered_pairs, lower_wrong = 0.0, 0
        for confidence in sorted(right.keys() | wrong.keys()):
            ordered_pairs += right[confidence] * (lower_wrong + wrong[confidence] / 2)
            lower_wrong += wrong[confidence]
        pairs = right.total() * wrong.total()
        sure = sum(count for confidence, count in wrong.items() if confidence > SURE)
        return cls(
            auroc=ordered_pairs / pairs if pairs and len(right | wrong) > 1 else None,
            mistakes=wrong.total(),
            sure_mistakes=sure,
        )
