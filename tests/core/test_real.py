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


def test_the_episode_survives_an_engine_that_stays_down_and_a_bad_reset():
    env = gym.make(STAIRS_REAL, admissible_actions=True)
    env.reset(options={"task": "3"})
    env.step("up")
    engine = env.unwrapped.engine
    engine.reset = engine.step = None
    for call in (lambda: env.step("up"), lambda: env.step("up"), env.reset, lambda: env.reset(options={"task": "x"})):
        with pytest.raises(wmgym.WmgymError):
            call()
    del engine.reset, engine.step
    assert env.step("up")[0] == "You are on step 2."


@pytest.mark.parametrize("fields", [{"outcome": "won"}, {"observation": None}])
def test_an_engine_is_held_to_its_contract(fields):
    env = gym.make(STAIRS_REAL)
    env.reset(seed=0)
    env.unwrapped.engine.step = lambda action: wmgym.Turn(**{"action": action, "observation": "Done."} | fields)
    with pytest.raises(wmgym.EngineError, match=r"'won'|NoneType"):
        env.step("up")


def test_a_state_with_a_tuple_replays_from_a_file(tmp_path):
    env = gym.make(STAIRS_REAL)
    target, plain = env.unwrapped.target, env.unwrapped.target.scenario
    target.scenario = lambda task: replace(plain(task), state={"place": (0, 0)})
    wmgym.write_episodes(tmp_path / "new/e.jsonl", wmgym.rollout(env, "scripted"))
    [episode] = wmgym.read_episodes(tmp_path / "new/e.jsonl")
    assert tuple(env.unwrapped.replay(episode)) == episode.turns


def test_a_failed_reset_does_not_record_the_episode_before_it():
    env = gym.make(STAIRS_REAL)
    episodes = wmgym.rollout(env, "scripted", tasks=["2", "3"])
    assert next(episodes).success
    env.unwrapped.engine.reset = None
    failed = next(episodes)
    assert (failed.task, failed.turns) == ("3", ()) and "EngineError" in failed.error
