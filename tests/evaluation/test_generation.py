import math

import pytest

from wmgym import Turn
from wmgym.evaluation.accuracy import StepPrediction
from wmgym.evaluation.generation import Generation


def predictions(*pairs):
    def turn(text):
        return None if text is None else Turn(action="", observation=text)

    return [
        StepPrediction(task="t", step=1, predicted=turn(predicted), real=turn(real), refused=False)
        for predicted, real in pairs
    ]


def test_metrics_equal_values_computed_by_hand():
    metrics = Generation.of(predictions(("a b c x", "a c b d"), ("é é", "é é"), (None, "gone")))
    assert metrics.bleu_1 == pytest.approx(5 / 6 * math.exp(1 - 7 / 6))
    assert metrics.rouge_l == pytest.approx((0.5 + 1 + 0) / 3)
    assert (metrics.predicted.distinct_1, metrics.predicted.distinct_2, metrics.predicted.self_bleu) == (5 / 6, 1, 0)


@pytest.mark.parametrize(
    ("predicted", "real", "expected"),
    [
        ("the mug is on the desk", "the desk has the mug", 2 * 2 / (6 + 5)),
        ("You win!", "you win.", 2 * 1 / (3 + 3)),
        ("桌 子 上", "桌 上", 2 * 2 / (3 + 2)),
        ("a " * 512 + "b", "a " * 512 + "c", 1),
        ("", "", 1),
        ("", "a", 0),
    ],
    ids=["order", "case and punctuation", "not ASCII", "cut off", "both empty", "one empty"],
)
def test_rouge_l_equals_values_computed_by_hand(predicted, real, expected):
    assert Generation.of(predictions((predicted, real))).rouge_l == pytest.approx(expected)


def test_json_is_compared_in_canonical_form_and_repeats_have_no_diversity():
    metrics = Generation.of(predictions(*[('{"b":1,\n"a":2}', '{"a": 2, "b": 1}')] * 3))
    assert (metrics.bleu_1, metrics.rouge_l, metrics.predicted.self_bleu) == pytest.approx((1, 1, 1))
    assert Generation.of([]) is None and Generation.of(predictions(("a", "a"))).real.self_bleu is None


def test_mauve_separates_similar_from_different_distributions():
    from wmgym.envs.alfworld.target import ALFWorld

    rooms = [f"You open the {thing} {n}." for thing in ("drawer", "cabinet") for n in range(1, 11)]
    similar = Generation.of(predictions(*zip(rooms, reversed(rooms), strict=True)), str(ALFWorld.bundled))
    different = Generation.of(predictions(*(("Nothing happens.", room) for room in rooms)), str(ALFWorld.bundled))
    assert different.mauve < 0.3 and similar.mauve > 0.99
