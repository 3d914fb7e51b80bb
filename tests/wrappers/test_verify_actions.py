import json

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env

import wmgym
from tests.doubles import STAIRS_REAL, Scripted, never_wins, true_stairs
from tests.envs.tools.shop import call
from wmgym.wrappers import VerifyActions


def guarded(answer=true_stairs, **options):
    env = VerifyActions(gym.make(STAIRS_REAL), model=(model := Scripted(answer)), **{"actions": "jump"} | options)
    env.reset(options={"task": "3"})
    return env, model


def test_an_action_that_would_lose_reaches_no_engine_and_the_agent_is_told():
    env, model = guarded()
    env.step("up")
    observation, reward, terminated, _, info = env.step("jump")
    assert "held back" in observation and (reward, terminated, info["source"]) == (0, False, "held")
    assert (info["verified"], info["held_back"], env.unwrapped.engine.actions) == (1, 1, ["up"])
    env.step("jump")
    # The model is given the real turns, and none that was held back.
    assert [[turn.source for turn in query.history] for [query] in model.batches] == [["real"], ["real"]]
    assert [env.step("up")[1] for _ in range(2)] == [0, 1]


@pytest.mark.parametrize("budget", [0, 1, 3])
def test_actions_pass_once_the_budget_is_spent(budget):
    env, model = guarded(budget=budget)
    steps = [env.step("jump") for _ in range(budget + 1)]
    assert [step[2] for step in steps] == [False] * budget + [True]
    assert steps[-1][4]["verified"] == steps[-1][4]["held_back"] == len(model.batches) == budget
    assert env.reset()[1]["verified"] == 0


def test_a_trial_that_passes_is_counted_and_the_answer_is_the_real_one():
    env, _ = guarded(never_wins)
    observation, _, terminated, _, info = env.step("jump")
    assert (observation, terminated, info["verified"], info["held_back"]) == ("You are on step 0.", True, 1, 0)


def test_the_budget_rewinds_and_a_replay_holds_the_same_action_back():
    env, _ = guarded(budget=2)
    env.step("jump")
    moment = env.unwrapped.snapshot()
    env.step("jump")
    env.unwrapped.restore(moment)
    assert env.unwrapped.history.last.source == "held" and env.unwrapped.engine.actions == []
    assert env.step("jump")[4]["held_back"] == 2


def test_a_failed_model_raises_and_lets_nothing_through():
    env, _ = guarded(lambda query: 1 / 0)
    with pytest.raises(wmgym.ModelError):
        env.step("jump")
    assert not env.unwrapped.history and not env.unwrapped.engine.actions


def test_in_a_tool_world_only_writes_are_tried_and_a_predicted_error_holds_one_back():
    model = Scripted(lambda query: wmgym.Prediction(observation='{"error": "out of stock"}'))
    tools = [{"name": "buy", "writes": ["orders"]}, {"name": "browse", "writes": []}]
    ran = []
    functions = {name: lambda name=name: ran.append(name) or {} for name in ("buy", "browse")}
    real = gym.make("wmgym/Tools-Real-v0", tools=tools, functions=functions, state={"orders": {}}, task="Buy.")
    env = VerifyActions(real, model=model)
    env.reset()
    replies = [env.step(call(name)) for name in ("browse", "buy", "final_answer")]
    assert "out of stock" in json.loads(replies[1][0])["error"] and ran == ["browse"]
    assert replies[2][4]["verified"] == 1


def test_it_passes_gymnasiums_checks():
    check_env(guarded()[0], skip_render_check=True)


@pytest.mark.parametrize("options", [{"budget": -1}, {"budget": 1.5}, {"actions": "("}, {"model": "bundled"}])
def test_bad_options_are_named(options):
    with pytest.raises(wmgym.ConfigError, match=next(iter(options))):
        VerifyActions(gym.make(STAIRS_REAL), **{"model": Scripted(true_stairs)} | options)
