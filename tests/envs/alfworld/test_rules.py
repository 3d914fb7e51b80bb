"""The rules must match the real engine exactly. `benchmarks/alfworld_accuracy.py` runs the full sets."""

import json

import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wmgym
from tests.doubles import REAL, SIM
from wmgym.envs.alfworld.messages import REFUSAL
from wmgym.envs.alfworld.rules import RULES
from wmgym.envs.alfworld.target import ALFWorld

OLD_DIALECT = "generated/1000008"


def assert_twins_agree(real, task, actions, **options):
    sim = gym.make(SIM, model="rules", admissible_actions=True, **options)
    sim_result, real_result = sim.reset(options={"task": task}), real.reset(options={"task": task})
    for action in actions:
        assert (sim_result[:-1], sim_result[-1]["admissible_actions"]) == (
            real_result[:-1],
            real_result[-1]["admissible_actions"],
        )
        sim_result, real_result = sim.step(action), real.step(action)
    assert sim_result[:-1] == real_result[:-1]
    return [turn.observation for turn in real.unwrapped.history]


def play_in_rules(task, agent, **options):
    return next(wmgym.rollout(gym.make(SIM, model="rules", **options), agent, tasks=[task])).actions


@pytest.fixture(scope="module")
def real_official(official):
    with gym.make(REAL, data=official, admissible_actions=True) as env:
        yield env


@pytest.mark.parametrize("task", [*(f"generated/{number}" for number in range(6)), OLD_DIALECT])
def test_generated_games(real, task):
    assert_twins_agree(real, task, ["look", "help", *play_in_rules(task, "explorer")])


@pytest.mark.parametrize("split", ["valid_seen", "valid_unseen"])
@pytest.mark.parametrize("index", range(3, 134, 33))
def test_official_games(real_official, official, split, index):
    task = wmgym.tasks("ALFWorld", split, data=official)[index]
    assert_twins_agree(real_official, task, ["help", *play_in_rules(task, "noisy", data=official)], data=official)


@pytest.mark.parametrize("index", range(0, 111, 23))
def test_actions_of_llm_agents(real_official, official, test_data, index):
    row = json.loads((test_data / "agent_actions" / "alfworld.jsonl").read_text().splitlines()[index])
    assert_twins_agree(real_official, row["task"], row["actions"], data=official)


def test_every_official_walkthrough_wins_on_its_last_step(official, test_data):
    env = gym.make(SIM, model="rules", data=official)
    rows = [json.loads(line) for line in (test_data / "alfworld" / "valid_walkthroughs.jsonl").read_text().splitlines()]
    assert len(rows) == 274
    for row in rows:
        env.reset(options={"task": row["task"]})
        assert [env.step(action)[1] for action in row["actions"]][-1] == 1


@given(st.integers(0, 999), st.randoms(use_true_random=False))
def test_admissible_actions_are_exactly_those_that_work(number, rng):
    state = RULES.start(ALFWorld().scenario(f"generated/{number}"))
    offered = set()
    for _ in range(12):
        admissible = RULES.admissible_actions(state)
        offered |= set(admissible)
        assert {action for action in offered if RULES.step(state, action)[1] != REFUSAL} == set(admissible)
        state = RULES.step(
            state, rng.choice([action for action in admissible if action.startswith("take")] or admissible)
        )[0]


@given(st.text(max_size=30))
def test_other_text_changes_nothing(action):
    state = RULES.start(ALFWorld().scenario("generated/0"))
    assert action in RULES.admissible_actions(state) or RULES.step(state, action) == (state, REFUSAL)
