import json

import gymnasium as gym
import pytest

import wmgym
from tests.envs.tools.bank import PAY, Teller, make_world
from tests.envs.tools.shop import REAL, SIM, call
from wmgym.wrappers import AnchorObservations, StateCheckReward

PAY_11, DONE, STEERING = json.dumps(PAY), call("final_answer"), "The first write fails with a timeout."


def make_sim(failure, **options):
    return gym.make(SIM, world=make_world(), model=Teller(failure), steering=STEERING, **options)


@pytest.mark.parametrize(
    "failure", ["Error: no answer", '{"error": "busy"}', "504 Gateway Timeout", '{"success": false, "code": 7}']
)
@pytest.mark.parametrize("anchored", [False, True])
def test_an_agent_that_retries_wins_and_one_that_gives_up_loses(failure, anchored):
    sim = make_sim(failure)
    env = StateCheckReward(AnchorObservations(sim, every=1) if anchored else sim)
    for tries, expected in ((2, 1.0), (1, 0.0), (3, 0.0), (2, 1.0)):
        env.reset(seed=0)
        steps = [env.step(action) for action in (*[PAY_11] * tries, DONE)]
        assert steps[0][0] == failure and (steps[-1][1], steps[-1][4]["reward_source"]) == (expected, "real")


def test_a_steered_language_model_remembers_the_failure(server):
    server.faults = ["Error: timed out", '""\nPATCH [{"op": "replace", "path": "/accounts/a11/balance", "value": 1}]']
    env = StateCheckReward(gym.make(SIM, world=make_world(), model=server.model, steering=STEERING))
    env.reset(seed=0)
    steps = [env.step(action) for action in (PAY_11, PAY_11, DONE)]
    assert [step[4]["source"] for step in steps[:2]] == ["steered", "model"] and steps[-1][1] == 1
    assert server.requests[-1]["messages"][2]["content"] == "Error: timed out"


def test_a_stored_episode_is_replayed_without_its_steered_call(tmp_path):
    episodes = wmgym.rollout(make_sim("Error: timed out"), lambda seen: DONE if len(seen.history) == 2 else PAY_11, 1)
    wmgym.write_episodes(tmp_path / "e.jsonl", episodes)
    [episode] = wmgym.read_episodes(tmp_path / "e.jsonl")
    real_turns = gym.make(REAL, world=make_world()).unwrapped.replay(episode)
    assert [turn.source for turn in real_turns] == ["fault", "real", "real"] and real_turns.outcome == "success"


def test_a_reply_that_only_repeats_the_agents_words_is_no_failure():
    env = make_sim('{"paid": "payment failed"}')
    env.reset(seed=0)
    assert env.step(call("pay", account="a11", memo="payment failed"))[4]["source"] == "model"


def test_without_steering_a_wrongly_refused_write_is_still_replayed(server):
    server.faults = ["Error: timed out"]
    env = StateCheckReward(gym.make(SIM, world=make_world(), model=server.model))
    env.reset(seed=0)
    assert env.step(PAY_11)[4]["source"] == "model" and env.step(DONE)[1] == 1
