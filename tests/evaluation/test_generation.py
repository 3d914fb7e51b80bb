import math

import pytest

from wmgym import Turn
from wmgym.evaluation.accuracy import StepPrediction
from wmgym.evaluation.generation import Generation


def guesses(*pairs):
    def turn(text):
        return None if text is None else Turn(action="", observation=text)

    return [
        StepPrediction(task="t", step=1, predicted=turn(ours), real=turn(real), refused=False) for ours, real in pairs
    ]


def test_the_figures_of_a_case_worked_by_hand():
    own = Generation.of(guesses(("a b c x", "a c b d"), ("é é", "é é"), (None, "gone")))
    assert own.bleu_1 == pytest.approx(5 / 6 * math.exp(1 - 7 / 6))
    assert own.rouge_l == pytest.approx((0.5 + 1 + 0) / 3)
    assert (own.predicted.distinct_1, own.predicted.distinct_2, own.predicted.self_bleu) == (5 / 6, 1, 0)


def test_json_is_compared_in_one_spelling_and_repeats_are_not_varied():
    own = Generation.of(guesses(*[('{"b":1,\n"a":2}', '{"a": 2, "b": 1}')] * 3))
    assert (own.bleu_1, own.rouge_l, own.predicted.self_bleu) == pytest.approx((1, 1, 1))
    assert Generation.of([]) is None and Generation.of(guesses(("a", "a"))).real.self_bleu is None


def test_mauve_tells_alike_from_unlike():
    from wmgym.envs.alfworld.target import ALFWorld

    rooms = [f"You open the {thing} {n}." for thing in ("drawer", "cabinet") for n in range(1, 11)]
    alike = Generation.of(guesses(*zip(rooms, reversed(rooms), strict=True)), str(ALFWorld.bundled))
    unlike = Generation.of(guesses(*(("Nothing happens.", room) for room in rooms)), str(ALFWorld.bundled))
    assert unlike.mauve < 0.3 and alike.mauve > 0.99
