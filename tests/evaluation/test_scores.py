import json
from dataclasses import replace

import gymnasium as gym
import pytest

import wmgym
from tests.doubles import STAIRS_REAL, Scripted, always_wins, true_stairs
from wmgym import Prediction
from wmgym.evaluation.scores import Evaluation, OutcomeScores


def evaluate(answer, agent="scripted"):
    real = gym.make(STAIRS_REAL)
    return Evaluation.of(Scripted(answer), real.target, list(wmgym.rollout(real, agent, 4)))


def test_metrics_of_a_model_that_calls_every_third_step_a_win():
    evaluation = evaluate(lambda query: always_wins(query) if len(query.history) == 2 else true_stairs(query))
    total = evaluation.total()
    assert (total.steps, total.exact_match) == (14, 11 / 14)
    assert total.word_f1 == pytest.approx((11 + 3 * 2 / 7) / 14)
    assert total.success == OutcomeScores(real=4, predicted=6, precision=4 / 6, recall=1)
    assert [row.exact_match for row in evaluation.by_step().values()] == [1, 1, 0, 1, 1]
    assert [miss.task for miss in evaluation.worst(5)] == ["4", "5", "3"]
    assert json.loads(json.dumps(evaluation.to_json(1)))["worst"][0]["predicted"]["observation"] == "You win."


def test_a_free_running_model_is_fed_its_own_mistakes():
    def counting_on(query):
        level = int(query.history.last.observation[-2]) + 1 if query.history else 2
        return replace(true_stairs(query), observation=f"You are on step {level}.")

    total = evaluate(counting_on).total()
    assert (total.exact_match, total.free_running_match) == (10 / 14, 0)


def test_verbs_and_failures_are_scored_separately():
    evaluation = evaluate(
        lambda query: replace(true_stairs(query), outcome="ongoing"),
        lambda transcript: "jump" if transcript.history else "up",
    )
    assert {verb: row.exact_match for verb, row in evaluation.by_verb().items()} == {"up": 1, "jump": 0}
    assert evaluation.by_task_type()["climb"].failure == OutcomeScores(real=4, predicted=0, precision=None, recall=0)


def test_reordered_words_are_a_miss_but_match_in_any_order():
    total = evaluate(lambda query: Prediction(observation="step 1, You are on")).by_step()[1]
    assert (total.exact_match, total.match_in_any_order) == (0, 1)


def test_a_failed_prediction_is_a_miss_and_ends_the_free_run():
    total = evaluate(lambda query: 1 / 0 if len(query.history) == 1 else true_stairs(query)).total()
    assert (total.failed_predictions, total.exact_match, total.free_running_match) == (4, 10 / 14, 4 / 14)


def test_episodes_of_another_target_are_refused():
    real = gym.make(STAIRS_REAL)
    episodes = [replace(episode, target="Ladder") for episode in wmgym.rollout(real, "scripted")]
    with pytest.raises(wmgym.DataError, match="episodes of Ladder"):
        Evaluation.of(Scripted(true_stairs), real.target, episodes)
