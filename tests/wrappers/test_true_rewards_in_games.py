"""The wrappers on the included games, with their rules as the truth and no program on the path."""

from contextlib import closing
from itertools import cycle

import gymnasium as gym
import pytest

import wmgym
from tests.doubles import Scripted
from wmgym import Outcome, Prediction
from wmgym.envs.scienceworld.messages import parse_menu
from wmgym.wrappers import AnchorObservations, CompareDrift, StateCheckReward

TASKS = {"ScienceWorld": "find-living-thing/295", "TextWorld": "cooking/0", "WebShop": "boutique/5"}
FOG = Scripted(lambda query: Prediction(observation="Fog."))


@pytest.fixture(autouse=True)
def no_programs(monkeypatch):
    monkeypatch.setenv("PATH", "")


@pytest.fixture(scope="module", params=TASKS)
def win(request):
    [episode] = wmgym.rollout(make_sim(request.param, "rules"), "scripted", tasks=[TASKS[request.param]])
    assert episode.success
    return episode


def make_sim(target, model, **options):
    return gym.make(f"wmgym/{target}-Sim-v0", model=model, **options)


def play(env, task, actions):
    env.reset(options={"task": task})
    steps = [env.step(action) for action in actions]
    assert not env.unwrapped.shadows
    return steps


def test_a_win_that_the_model_misses_is_paid_on_its_own_step_with_the_true_score(win):
    steps = play(StateCheckReward(make_sim(win.target, FOG)), win.task, win.actions)
    assert [step[:3] for step in steps[:-1]] == [("Fog.", 0, False)] * (len(steps) - 1)
    assert steps[-1][:3] == (win.turns[-1].observation, 1, True)
    assert [step[4]["score"] for step in steps] == [turn.score for turn in win.turns]
    assert {step[4]["truth"] for step in steps} == {"rules"} and win.turns[-1].score > 0


def test_the_agent_reads_no_false_ending(win):
    lies = cycle([("*** You lost! ***", Outcome.ONGOING), ("Done.", Outcome.SUCCESS), ("Oops.", Outcome.FAILURE)])
    liar = Scripted(lambda query: Prediction(**dict(zip(("observation", "outcome"), next(lies), strict=True))))
    steps = play(StateCheckReward(make_sim(win.target, liar)), win.task, win.actions)
    assert [(step[0], step[2]) for step in steps] == [(t.observation, t.outcome != "ongoing") for t in win.turns]


def test_sub_goals_pay_on_the_way_and_waiting_earns_no_more(win):
    env = StateCheckReward(make_sim(win.target, FOG, max_steps=99), checks="sub-goals")
    *path, last = win.actions
    rewards = [step[1] for step in play(env, win.task, [*path, "look around", "inventory", last])]
    assert 0 < sum(rewards[:-3]) <= 0.5 and rewards[-3:-1] == [0, 0] and sum(rewards) == pytest.approx(1)


def test_admissible_actions_follow_the_true_state(win):
    foggy, true = (
        [step[4]["admissible_actions"] for step in play(env, win.task, win.actions)]
        for env in (make_sim(win.target, model, admissible_actions=True) for model in (FOG, "rules"))
    )
    assert foggy == true and foggy[0] != foggy[-2]


def test_anchoring_and_drift_need_no_engine(win):
    env = CompareDrift(AnchorObservations(make_sim(win.target, FOG), every=2, truth="rules"), truth="rules")
    steps = play(env, win.task, win.actions[:2])
    assert [step[0] for step in steps] == ["Fog.", win.turns[1].observation]
    assert [step[4]["drift"]["real_observation"] for step in steps] == [turn.observation for turn in win.turns[:2]]


def test_a_vector_of_bundled_models_opens_no_engine(win):
    with closing(wmgym.make_vec(f"wmgym/{win.target}-Sim-v0", 2, wrappers=[StateCheckReward])) as envs:
        envs.reset(options={"task": win.task})
        rewards = [list(envs.step([action, "inventory"])[1]) for action in win.actions]
        assert rewards == [[0, 0]] * (len(rewards) - 1) + [[1, 0]]
        assert not any(env.unwrapped.shadows for env in envs.envs)


def test_a_number_picks_the_door_that_scienceworlds_sim_showed():
    task, ask = "identify-life-stages-2/7", "open door"
    [(true_menu, *_)] = play(make_sim("ScienceWorld", "rules"), task, [ask])
    options = list(parse_menu(true_menu).values())
    shown = "\n".join(["Ambiguous request:", *(f"{i}:\t{option}" for i, option in enumerate(reversed(options)))])
    env = CompareDrift(make_sim("ScienceWorld", Scripted(lambda query: Prediction(observation=shown))), truth="rules")
    room = play(env, task, [ask, "0", "look around"])[-1][4]["drift"]["real_observation"]
    first, last = (
        play(make_sim("ScienceWorld", "rules"), task, [ask, str(number), "look around"])[-1][0]
        for number in (0, len(options) - 1)
    )
    assert room == last != first
