"""ScienceWorld's rules. `tests/evaluation/test_differential.py` compares them with the engine on each task type."""

import os
import pickle
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import gymnasium as gym
import pytest

import wmgym
from tests.doubles import Scripted
from wmgym.envs.scienceworld.messages import parse_menu
from wmgym.envs.scienceworld.rules import RULES, physics
from wmgym.envs.scienceworld.rules.game import first_state
from wmgym.envs.scienceworld.target import SIMPLIFICATIONS, ScienceWorld
from wmgym.envs.scienceworld.tasks import TASK_TYPES, variations
from wmgym.evaluation.differential import compare_rules
from wmgym.wrappers import CompareDrift, StateCheckReward

SIM = "wmgym/ScienceWorld-Sim-v0"
ONE_OF_EACH = [f"{name}/{variations(name, 'dev')[-1]}" for name in TASK_TYPES]


@pytest.fixture(scope="module")
def wins():
    with gym.make(SIM, model="rules", max_steps=100) as sim:
        episodes = wmgym.rollout(sim, "scripted", tasks=ONE_OF_EACH)
        return {episode.scenario.task_type: episode for episode in episodes if episode.success}


def differences(**settings):
    comparisons = list(compare_rules("ScienceWorld", solver="scripted", shrink=0, **settings))
    assert comparisons and all(comparison.steps for comparison in comparisons)
    return [str(comparison) for comparison in comparisons if not comparison.is_equal]


def test_every_test_variation_plays_with_no_java_and_an_empty_cache(tmp_path):
    code = f"""
import gymnasium as gym, wmgym
from wmgym.wrappers import StateCheckReward
sim = gym.make({SIM!r}, split="test", model="rules")
for seed in range(len(wmgym.tasks("ScienceWorld", "test"))):
    sim.reset(seed=seed)
    assert sim.step("wait1")[0] == "You decide to wait for 1 iterations."
learned = StateCheckReward(gym.make({SIM!r}, split="test"))
learned.reset(seed=1000)
print(seed + 1, learned.step("focus on agent")[4]["score"])
"""
    environment = os.environ | {"PATH": "", "WMGYM_CACHE": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "1819 -100.0\n"


@pytest.mark.needs("java")
@pytest.mark.parametrize("simplification", SIMPLIFICATIONS)
def test_each_simplification_starts_and_plays_as_in_the_engine(simplification):
    tasks = ["grow-fruit/70", "melt/16"]
    assert not differences(tasks=tasks, episodes=2, styles=["noisy"], simplifications=simplification)
    with closing(ScienceWorld(simplifications=simplification)) as target:
        scenario, start = target.scenario(tasks[0]), target.ask_engine("start_of", tasks[0])
        assert (scenario.observation, scenario.state) == (start["observation"], start["state"])


@pytest.mark.needs("java")
def test_spoiled_wins_end_as_in_the_engine():
    assert not differences(split="dev", episodes=len(TASK_TYPES), styles=["spoiled"])


@pytest.mark.needs("java")
def test_logged_play_of_language_models_is_equal(test_data):
    assert not differences(styles=[], file=test_data / "agent_actions" / "scienceworld.jsonl")


def test_skipping_things_at_rest_changes_nothing(wins, monkeypatch):
    def states(episode):
        first_state.cache_clear()
        state = RULES.start(episode.scenario)
        for action in episode.actions:
            state, text = RULES.step(state, action)
            yield text, state.score, state.world.temperatures

    episodes = [wins[name] for name in ("boil", "freeze", "grow-fruit", "power-component")]
    with_shortcut = [list(states(episode)) for episode in episodes]
    monkeypatch.setattr(physics, "_pass_at_rest", lambda temperatures, rest: False)
    assert [list(states(episode)) for episode in episodes] == with_shortcut


def test_a_step_never_changes_an_earlier_state(wins):
    for episode in wins.values():
        states = [RULES.start(episode.scenario)]
        for action in episode.actions:
            states.append(RULES.step(states[-1], action)[0])
        for state, turn in reversed(list(zip(states, episode.turns, strict=False))):
            RULES.step(state, "wait")
            after, text = RULES.step(state, turn.action)
            assert (text, after.score) == (turn.observation, turn.score)


def test_a_pickled_snapshot_plays_on_to_the_win(wins):
    episode = wins["boil"]
    with StateCheckReward(gym.make(SIM, model="rules", max_steps=100)) as sim:
        sim.reset(options={"task": episode.task})
        for action in episode.actions[:-1]:
            sim.step(action)
        saved = pickle.dumps(sim.unwrapped.snapshot())
        sim.reset(seed=3)
        sim.unwrapped.restore(pickle.loads(saved))
        assert sim.step(episode.actions[-1])[1:3] == (1.0, True)


@pytest.mark.parametrize("actions", [["0"], ["task", "0"], ["HELP", "reset task", "objects", "+00"]])
def test_a_number_picks_the_option_that_the_sim_showed_however_it_is_typed(actions):
    def reverse_menus(query):
        [answer] = RULES.predict([query])
        options = reversed(parse_menu(answer.observation).values())
        menu = "".join(f"{number}:\t{option}\n" for number, option in enumerate(options))
        return replace(answer, observation=f"Ambiguous request:\n{menu}") if menu else answer

    sim = CompareDrift(gym.make(SIM, model=Scripted(reverse_menus)), truth="rules")
    sim.reset(options={"task": "boil/0"})
    room = parse_menu(sim.step("open door")[0])["0"].removeprefix("open door between ").partition(" and")[0]
    for action in actions:
        sim.step(action)
    assert f"{room} (that is open)" in sim.step("look around")[4]["drift"]["real_observation"]
    assert sim.unwrapped.target.is_irreversible(sim.unwrapped.scenario, actions[-1])


def test_a_truth_with_other_simplifications_draws_a_warning():
    truth = gym.make(SIM, model="rules", simplifications="easy")
    sim = StateCheckReward(gym.make(SIM, model="rules"), real=truth)
    sim.reset(seed=0)
    with pytest.warns(UserWarning, match="give both envs the same options"):
        sim.step("focus on agent")


def test_points_that_a_task_starts_with_pay_no_sub_goal():
    sim = StateCheckReward(gym.make(SIM, model="rules"), checks="sub-goals")
    sim.reset(options={"task": "lifespan-shortest-lived/107"})
    _, reward, _, _, info = sim.step("xyzzy")
    assert (reward, info["score"]) == (0, 50)


def test_a_scenario_with_no_hidden_state_plays_from_its_task_id(wins):
    episode = wins["find-plant"]
    assert RULES.state(replace(episode.scenario, state=None), wmgym.History.of(episode.turns)).score == 100
