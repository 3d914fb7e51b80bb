import gymnasium as gym
import pytest

import wmgym
from tests.doubles import SIM, STAIRS_SIM, Scripted, true_stairs


def test_queries_carry_steering_and_repeatable_seeds():
    model = Scripted(true_stairs)
    env = gym.make(STAIRS_SIM, model=model, steering="Be terse.")
    for seed, options in ((1, None), (1, {"steering": ["Fail.", "Often."]}), (5, None)):
        env.reset(seed=seed, options=options)
        env.step("wait")
        env.step("wait")
    queries = [batch[0] for batch in model.batches]
    assert [query.scenario.steering for query in queries[::2]] == [("Be terse.",), ("Fail.", "Often."), ("Be terse.",)]
    seeds = [query.seed for query in queries]
    assert seeds[:2] == seeds[2:4] and len(set(seeds)) == 4


def test_a_screened_action_never_reaches_the_model():
    model = Scripted(true_stairs)
    env = gym.make(STAIRS_SIM, model=model)
    env.reset(seed=0)
    observation, *_, info = env.step("up!")
    assert (observation, info["source"], model.batches) == ("No shouting.", "screen", [])


@pytest.mark.parametrize("answer", [lambda query: 1 / 0, lambda query: "You win.", lambda query: None])
def test_a_failing_model_raises_and_leaves_the_episode_as_it_was(answer):
    env = gym.make(STAIRS_SIM, model=Scripted(answer))
    env.reset(seed=0)
    with pytest.raises(wmgym.ModelError, match="world model Scripted"):
        env.step("up")
    env.unwrapped.model.answer = true_stairs
    assert env.step("up")[0] == "You are on step 1."


def test_a_snapshot_starts_another_env():
    first, second = gym.make(SIM, model="rules"), gym.make(SIM, model="rules")
    first.reset(seed=0)
    first.step("go to countertop 1")
    second.unwrapped.restore(first.unwrapped.snapshot())
    assert second.unwrapped.history is first.unwrapped.history
    assert second.step("look")[0].startswith("You are facing the countertop 1")


def test_hints_need_rules():
    with pytest.raises(wmgym.ConfigError, match="Stairs has none"):
        gym.make(STAIRS_SIM, model=Scripted(true_stairs), admissible_actions=True)
