from dataclasses import replace

import gymnasium as gym
import pytest

import wmgym
from tests.doubles import STAIRS_REAL, STAIRS_SIM, Scripted, never_wins


def test_the_episode_survives_an_engine_failure():
    env = gym.make(STAIRS_REAL)
    env.reset(options={"task": "3"})
    env.step("up")
    with pytest.raises(wmgym.EngineError, match="OSError: the stairs gave way"):
        env.step("crash")
    observation, reward, *_, info = env.step("up")
    assert (observation, reward, info["score"]) == ("You are on step 2.", 0.0, 2)


def test_a_failure_ends_the_episode_without_reward():
    env = gym.make(STAIRS_REAL)
    env.reset(seed=0)
    assert env.step("jump")[1:4] == (0.0, True, False)


def test_a_sim_snapshot_forks_into_the_real_env():
    sim, real = gym.make(STAIRS_SIM, model=Scripted(never_wins)), gym.make(STAIRS_REAL)
    sim.reset(options={"task": "3"})
    sim.step("up")
    real.unwrapped.restore(sim.unwrapped.snapshot())
    assert [turn.observation for turn in real.unwrapped.history] == ["You are on step 1."]


def test_replay_refuses_another_engine_or_game():
    env = gym.make(STAIRS_REAL)
    [episode] = wmgym.rollout(env, "scripted")
    assert tuple(env.unwrapped.replay(episode)) == episode.turns
    with pytest.raises(wmgym.ReplayError, match="stairs 0, but this is stairs 1"):
        env.unwrapped.replay(replace(episode, engine="stairs 0"))
    with pytest.raises(wmgym.ReplayError, match="another version of the game"):
        env.unwrapped.replay(replace(episode, scenario=replace(episode.scenario, state={"height": 9})))


def test_replay_is_not_cut_short_by_the_step_limit():
    [episode] = wmgym.rollout(gym.make(STAIRS_REAL), "scripted", tasks=["4"])
    with pytest.raises(wmgym.ReplayError, match="max_steps=4"):
        gym.make(STAIRS_REAL, max_steps=3).unwrapped.replay(episode)
