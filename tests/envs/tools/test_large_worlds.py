"""Prompts and steps in worlds with many records."""

import heapq
import sys
from contextlib import contextmanager, nullcontext

import gymnasium as gym
import pytest
import yaml

import wmgym
from tests.doubles import Scripted
from tests.envs.tools.bank import Bank, Teller, make_world
from tests.envs.tools.shop import REAL, SIM, call
from wmgym.wrappers import StateCheckReward

PAY, LOOK, DONE = call("pay", account="a11"), call("balance", account="a11"), call("final_answer")


def prompts_for(server, replies, actions, **options):
    server.faults = list(replies)
    env = gym.make(SIM, model=server.model, **{"world": make_world()} | options)
    env.reset(seed=0)
    observations = [env.step(action)[0] for action in actions]
    return observations, [message["content"] for message in server.requests[-1]["messages"]]


def test_a_lean_prompt_has_one_tool_its_examples_and_its_records_and_no_old_notes(server):
    _, (system, first, _, last) = prompts_for(server, ['""', "0"], [call("pay", account="a12"), LOOK])
    assert first == call("pay", account="a12") and "Add one coin" not in system + last
    assert '"Error: ..."' in system and '{"error"' not in system
    assert 'TOOL {"description"' in last and 'EXAMPLES [{"arguments": {"account": "a99"}, "reply": "12"}]' in last
    assert last.count("Owner") == 1 and "Owner 11" in last


@pytest.mark.parametrize("options", [{"notes": "full"}, {"world": make_world(20)}])
def test_full_notes_stay_in_the_history(server, options):
    _, (system, first, _, last) = prompts_for(server, ["0", "0"], [LOOK, LOOK], **options)
    assert first == last and last.count("Owner") >= 20 and "Add one coin" in system and "TOOL" not in system + last


@pytest.mark.parametrize(("reply", "observation"), [('""', ""), ('"paid"', "paid"), ("paid", "paid"), ("7", "7")])
def test_a_text_reply_may_be_quoted_or_empty(server, reply, observation):
    assert prompts_for(server, [reply], [PAY])[0] == [observation]


def test_an_exception_is_told_in_the_worlds_style():
    env = gym.make(REAL, world=make_world())
    env.reset(seed=0)
    assert env.step(call("pay", account="none"))[0] == "Error: no such account"


def with_functions(world, reset):
    """Return the options of a bank whose tools are plain functions on one shared dict."""
    bank = Bank({})
    functions = {"pay": bank.pay, "balance": bank.balance}
    return {
        "world": world,
        "functions": functions,
        "reset": lambda records: reset(bank.state, records),
        "read_state": lambda: bank.state,
    }


def empty_then_update(state, records):
    for collection in state.values():
        collection.clear()
    state.update(records)


@pytest.mark.parametrize(
    "reset",
    [dict.update, empty_then_update, lambda state, records: state.update(yaml.safe_load(yaml.safe_dump(records)))],
)
def test_two_envs_can_share_functions_however_they_are_reset(reset):
    options = with_functions(make_world(450), reset)
    first, second = gym.make(REAL, **options), gym.make(REAL, **options)
    for _ in range(2):
        for env in (first, second):
            env.reset(seed=0)
        first.step(PAY)
        assert [env.step(LOOK)[0] for env in (first, second)] == ["1", "0"]
        assert [env.step(DONE)[1] for env in (first, second)] == [1, 0]


class HeapBank(Bank):
    def balance(self, account):
        heapq.heappush(self.state["accounts"][account]["tags"], "seen")


def test_a_write_that_c_code_hides_still_loses_the_task():
    env = gym.make(REAL, world=make_world(1000, real=f"{__name__}:HeapBank"))
    for actions, reward in (([PAY, call("balance", account="a12")], 0), ([PAY], 1)):
        env.reset(seed=0)
        assert [env.step(action) for action in (*actions, DONE)][-1][1] == reward


@contextmanager
def counting_calls():
    """Count calls of Python and C functions. Unlike time, the count does not depend on the machine's load."""
    count = [0]

    def profile(*_):
        count[0] += 1

    sys.setprofile(profile)
    try:
        yield count
    finally:
        sys.setprofile(None)


def work_of(env, actions):
    """Return the work of an episode with these actions, once a first episode has built the indexes."""
    for _ in range(2):
        with counting_calls() if env.unwrapped.started else nullcontext() as count:
            env.reset(seed=0)
            for action in actions:
                env.step(action)
    return count[0]


MAKERS = {
    "class": lambda world: gym.make(REAL, world=world),
    "functions": lambda world: gym.make(REAL, **with_functions(world, dict.update)),
    "replay": lambda world: StateCheckReward(gym.make(SIM, world=world, model=Teller())),
}


@pytest.mark.parametrize("twin", MAKERS)
def test_an_episode_does_not_cost_more_with_more_records(twin):
    actions = [call("pay", account=f"a{number}") for number in range(10, 20)] + [DONE]
    small, large = (work_of(MAKERS[twin](make_world(size)), actions) for size in (500, 10_000))
    assert large < 1.1 * small


def test_a_replay_with_made_up_ids_is_not_quadratic():
    def replay_work(writes):
        options = {"world": make_world(1000), "max_steps": 500}
        model = Scripted(lambda query: wmgym.Prediction(observation=f'{{"receipt_id": {len(query.history)}}}'))
        sim, real = gym.make(SIM, model=model, **options), gym.make(REAL, **options)
        [episode] = wmgym.rollout(sim, lambda seen: PAY if len(seen.history) < writes else DONE, 1)
        real.unwrapped.replay(episode)
        with counting_calls() as count:
            assert real.unwrapped.replay(episode).last.checks
        return count[0]

    assert replay_work(200) < 2.5 * replay_work(100)
