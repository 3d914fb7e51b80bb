import pytest

import wmgym
from tests.doubles import Scripted, always_wins, true_stairs


def climber(reach):
    def climb(transcript):
        return "up" if int(transcript.task) <= reach else "jump"

    climb.name = f"<reach {reach}>"
    return climb


def rewards_jumping(query):
    return wmgym.Prediction(observation="Fog.", outcome="success" if query.action == "jump" else "failure")


def test_a_comparison_says_which_model_keeps_the_order_of_the_agents():
    models = [Scripted(answer) for answer in (true_stairs, rewards_jumping, always_wins)]
    comparison = wmgym.compare("Stairs", [climber(2), climber(5), climber(3)], models, "all")
    assert [report.real for report in comparison.reports] == [0.25] * 3 + [1.0] * 3 + [0.5] * 3
    assert [(ranking.wm, ranking.w2r) for ranking in comparison.rankings] == [(1, 1), (-1, None), (None, None)]
    assert len(comparison.to_json()["reports"]) == 9
    page = comparison.to_html()
    assert "&lt;reach 5&gt;" in page and "<reach" not in page and "Kendall" in page


def test_a_loop_that_drives_the_env_itself_is_measured():
    def loop(env):
        with env:
            env.reset(seed=12345)
            while not any(env.step("up")[2:4]):
                pass

    with_loop = wmgym.consistency("Stairs", play=loop, model=Scripted(always_wins), episodes="all")
    with_agent = wmgym.consistency("Stairs", model=Scripted(always_wins), episodes="all")
    assert with_loop.to_json()["tasks"] == with_agent.to_json()["tasks"] and (
        with_loop.agent,
        with_loop.false_success,
    ) == ("loop", 1)


@pytest.mark.parametrize("error", [ValueError, wmgym.ModelError])
def test_a_failure_in_a_loop_is_counted_even_if_the_loop_catches_it(error):
    def loop(env):
        try:
            env.step("up")
        except error:
            return
        raise KeyError("mine")

    report = wmgym.consistency("Stairs", play=loop, model=Scripted(lambda query: 1 / 0), episodes=1)
    assert "ZeroDivisionError" in report.trials[0].sim.error and "KeyError" in report.trials[0].real.error
