from dataclasses import replace
from functools import partial, reduce
from itertools import permutations
from random import Random

import gymnasium as gym
import pytest

import wmgym
from tests.doubles import SIM, STAIRS_SIM, Scripted, altered_rules, never_wins
from wmgym.wrappers import AnchorObservations, Check, CompareDrift, StateCheckReward


def fickle(query):
    outcome = Random(query.seed).choice(["ongoing"] * 3 + ["success", "failure"])
    return wmgym.Prediction(observation=f"Fog after {len(query.history)}.", outcome=outcome, confidence=0.5)


def play_in_every_order(make, wrappers, seed, actions):
    for order in permutations(wrappers):
        with reduce(lambda env, wrap: wrap(env), order, make()) as env:
            env.reset(seed=seed)
            yield [env.step(action) for action in actions]


@pytest.mark.parametrize("seed", range(30))
def test_order_is_free_with_an_engine_as_the_truth(seed):
    actions = Random(seed).choices(["up", "wait", "hey!", "jump"], [12, 4, 2, 1], k=9)
    wrappers = [partial(AnchorObservations, every=3), StateCheckReward, CompareDrift]
    make = partial(gym.make, STAIRS_SIM, model=Scripted(fickle), max_steps=8)
    first, *others = play_in_every_order(make, wrappers, seed, actions)
    assert others == [first] * 5


@pytest.mark.parametrize("seed", range(6))
def test_order_is_free_with_rules_and_checks(seed):
    truth = gym.make(SIM, model="rules")
    [episode] = wmgym.rollout(truth, "scripted", seed=seed)
    holding = Check(name="holding", holds=lambda state: bool(state.holding), weight=0.3)
    wrappers = [partial(AnchorObservations, every=2, real=truth), partial(StateCheckReward, checks=[holding])]
    wrappers.append(partial(CompareDrift, real=truth))
    first, *others = play_in_every_order(
        partial(gym.make, SIM, model=Scripted(fickle)), wrappers, seed, episode.actions
    )
    assert others == [first] * 5
    assert sum(step[1] for step in first) == pytest.approx(1)


def test_wrappers_share_one_engine_and_close_it():
    env = CompareDrift(AnchorObservations(StateCheckReward(gym.make(STAIRS_SIM, model=Scripted(never_wins))), every=1))
    env.reset(options={"task": "3"})
    assert not any(env.step("up")[4]["drift"]["match"] for _ in range(3))
    [shadow] = env.unwrapped.shadows.values()
    engine = shadow.real.engine
    env.close()
    assert (engine.resets, engine.steps, engine.closed) == (1, 3, True)


def test_anchoring_to_the_real_engine_rescues_an_agent_from_a_blind_model():
    blind = altered_rules(lambda answer: replace(answer, observation=answer.observation.split(", you see")[0]))
    sim = gym.make(SIM, model=blind, max_steps=12)
    assert not next(wmgym.rollout(sim, "scripted")).success
    with AnchorObservations(sim, actions="^(go|open|examine)") as env:
        assert next(wmgym.rollout(env, "scripted")).success
