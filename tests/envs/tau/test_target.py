import json
import pickle

import gymnasium as gym
import pytest

import wmgym
from tests.doubles import Scripted
from tests.envs.tools.shop import call
from wmgym import Prediction
from wmgym.envs.common.tools.scenario import STOP
from wmgym.envs.tau.target import READ_ONLY, TauAirline, TauRetail
from wmgym.wrappers import StateCheckReward

SIM, REAL = "wmgym/TauRetail-Sim-v0", "wmgym/TauRetail-Real-v0"
BOTH = pytest.mark.parametrize("name", ["TauRetail", "TauAirline"])


def play(env, task, actions):
    env.reset(options={"task": task})
    return [env.step(action) for action in actions][-1]


def solution_of(env, task):
    return [json.dumps(each) for each in env.unwrapped.target.tool_task(task).task.solution]


@pytest.fixture
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("WMGYM_CACHE", str(tmp_path))


@BOTH
def test_the_default_split_needs_no_data(name, empty_cache):
    env = gym.make(f"wmgym/{name}-Sim-v0")
    assert len(env.unwrapped.tasks) == 20
    assert sum(episode.reward for episode in wmgym.rollout(env, "scripted", 20)) >= 12
    assert not any(episode.reward for episode in wmgym.rollout(env, lambda _: call("final_answer"), 20))


@BOTH
def test_the_invented_tasks_and_examples_agree_with_the_real_tools(name, checkout):
    env = gym.make(f"wmgym/{name}-Real-v0", data=checkout)
    assert [episode.reward for episode in wmgym.rollout(env, "scripted", 20)] == [1] * 20
    for tool in env.unwrapped.target.tool_task("invented/0").world.tools:
        assert tool.examples
        for example in tool.examples:
            assert play(env, "invented/0", [call(tool.name, **example.arguments)])[0] == example.reply


def test_missing_data_is_named_and_setup_remembers_a_checkout(checkout, empty_cache, tmp_path):
    for env_id, options in ((REAL, {}), (SIM, {"split": "test"})):
        with pytest.raises(wmgym.MissingExtraError, match="wmgym setup TauRetail --data"):
            gym.make(env_id, **options)
    with pytest.raises(wmgym.DataError, match="not a checkout of tau-bench"):
        gym.make(REAL, data=tmp_path)
    TauRetail(data=checkout).install(lambda line: None)
    assert [len(TauRetail().tasks(split)) for split in ("test", "train", "dev")] == [115, 500, 20]
    assert len(TauAirline().tasks("test")) == 50


@pytest.mark.parametrize(("domain", "tasks", "won_when_idle"), [("retail", 115, 7), ("airline", 50, 19)])
def test_reference_solutions_win_and_idling_wins_only_where_nothing_is_due(request, domain, tasks, won_when_idle):
    env = request.getfixturevalue(domain)
    solved = list(wmgym.rollout(env, "scripted", tasks))
    assert [episode.reward for episode in solved] == [1] * tasks
    idle_wins = 0
    for episode in solved:
        words = [check.said for check in env.unwrapped.target.tool_task(episode.task).task.checks if check.said]
        must_write = any(turn.patch for turn in episode.turns)
        idle_wins += (idle := play(env, episode.task, [call("final_answer")])[1])
        assert idle == (not must_write and not words)
        assert play(env, episode.task, [call("final_answer", answer=" ".join(words))])[1] == (not must_write)
    assert idle_wins == won_when_idle


def test_a_win_needs_the_records_and_every_word(retail):
    *calls, answer = solution_of(retail, "test/2")
    assert play(retail, "test/2", [*calls, answer])[1] == 1
    _, reward, _, _, info = play(retail, "test/2", [*calls, call("final_answer")])
    assert (reward, info["score"], info["checks"]["like the solution"], info["checks"]["said 10"]) == (
        0,
        0,
        True,
        False,
    )
    stray = call("cancel_pending_order", order_id="#W5765741", reason="no longer needed")
    _, reward, _, _, info = play(retail, "test/2", [*calls, stray, answer])
    assert (reward, info["checks"]["like the solution"]) == (0, False)


def test_recorded_runs_get_the_replies_and_rewards_that_tau_bench_gave(checkout, recorded_runs):
    replies, wins = 0, 0
    user_replies = []
    env = gym.make("wmgym/TauAirline-Real-v0", data=checkout, user=lambda *_: user_replies[-1], max_steps=100)
    for number, run in enumerate(recorded_runs):
        env.reset(options={"task": f"test/{run['task_id']}"})
        reward = 0
        for message, following in zip(run["traj"], run["traj"][1:], strict=False):
            if message.get("tool_calls"):
                observation, reward, *_ = env.step(json.dumps(message["tool_calls"][0]))
                # The field "province" of an address was renamed after these runs were recorded.
                assert observation == following["content"].replace('"province"', '"state"')
                replies += 1
            elif message["role"] == "assistant":
                user_replies.append(following["content"])
                # The user's replies are cached by the messages, so each run needs its own. The tag has no digit.
                reward = env.step(call("message_user", text=message["content"] + " " + "x" * number))[1]
        assert reward == run["reward"], number
        wins += reward
    assert (replies, wins) == (1164, 84)


@pytest.mark.parametrize("twin", ["Real", "Sim"])
def test_only_the_user_knows_the_task_and_can_end_the_talk(checkout, twin):
    personas = []

    def user(persona, messages):
        personas.append(persona)
        return f"Thanks. {STOP}" if "done" in messages[-1] else "Go on."

    env = StateCheckReward(gym.make(f"wmgym/TauRetail-{twin}-v0", data=checkout, user=user))
    observation, info = env.reset(options={"task": "test/2"})
    assert "Retail agent policy" in observation and "Yusuf" not in observation + json.dumps(info["tools"])
    assert env.step(call("message_user", text="Hello"))[:3] == ('{"reply": "Go on."}', 0, False)
    assert "Yusuf" in personas[0] and STOP in personas[0] and "Retail agent policy" not in personas[0]
    calls = solution_of(env, "test/2")[:-1]
    for actions, words, reward in ((calls, "10, done", 1), (calls, "done", 0), ([], "10, done", 0)):
        assert play(env, "test/2", [*actions, call("message_user", text=words)])[1:3] == (reward, True)


def test_a_hand_over_ends_the_episode(retail):
    hand_over = call("transfer_to_human_agents", summary="Help.")
    assert play(retail, "test/0", [hand_over])[:3] == ("Transfer successful", 0, True)
    assert play(retail, "test/0", [*solution_of(retail, "test/0"), hand_over])[1:3] == (1, True)


@pytest.mark.parametrize(
    "action", ["hello", call("nope"), call("get_order_details"), call("calculate", expression="9**9**9")]
)
def test_both_twins_refuse_in_the_words_of_tau_bench(retail, action):
    sim = gym.make(SIM, model=Scripted(lambda query: Prediction(observation="asked")))
    observation = play(sim, "invented/0", [action])[0]
    assert observation.startswith("Error: ") and play(retail, "invented/0", [action])[0] == observation


def test_a_tool_that_is_marked_read_only_writes_nothing(retail, airline):
    for env in (retail, airline):
        turns = [turn for episode in wmgym.rollout(env, "scripted", 50) for turn in episode.turns if turn.patch]
        assert turns and not any(json.loads(turn.action)["name"].startswith(READ_ONLY) for turn in turns)


def test_a_used_target_can_be_sent_to_a_worker(retail):
    scenario = retail.unwrapped.target.scenario("test/1")
    data = pickle.dumps(retail.unwrapped.target)
    assert len(data) < 500_000 and pickle.loads(data).scenario("test/1") == scenario
