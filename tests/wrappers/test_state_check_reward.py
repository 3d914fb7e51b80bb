import gymnasium as gym
import pytest

import wmgym
from tests.doubles import SIM, STAIRS_SIM, Scripted, always_wins, never_wins
from wmgym.wrappers import Check, StateCheckReward

HOLDING = Check(name="holding", holds=lambda state: state.holding is not None, weight=0.25)


@pytest.fixture(scope="module")
def winning():
    [episode] = wmgym.rollout(gym.make(SIM, model="rules"), "scripted", tasks=["generated/0"])
    return episode.actions


def test_a_model_that_claims_every_step_wins_earns_nothing():
    env = StateCheckReward(gym.make(SIM, model=Scripted(always_wins)))
    env.reset(seed=0)
    steps = [env.step("look") for _ in range(50)]
    assert all(step[1:3] == (0, False) and step[4]["claimed_success"] and not step[4]["success"] for step in steps)
    assert steps[-1][3] and not env.unwrapped.shadows


@pytest.mark.parametrize("answer", [always_wins, never_wins])
def test_a_true_win_pays_whatever_the_model_says(answer, winning):
    env = StateCheckReward(gym.make(SIM, model=Scripted(answer)))
    env.reset(seed=0)
    assert [env.step(action)[1:3] for action in winning] == [(0, False)] * (len(winning) - 1) + [(1, True)]


def test_a_check_pays_once_and_success_pays_the_rest(winning):
    env = StateCheckReward(gym.make(SIM, model=Scripted(never_wins)), checks=[HOLDING])
    env.reset(seed=0)
    take = next(i for i, action in enumerate(winning) if action.startswith("take"))
    put_back = winning[take].replace("take", "move").replace("from", "to")
    steps = [env.step(action) for action in [*winning[: take + 1], put_back, *winning[take:]]]
    assert [step[1] for step in steps if step[1]] == [0.25, 0.75] and steps[take][1] == 0.25
    assert steps[take + 1][4]["checks"] == {"holding": True}


def test_without_rules_the_engine_is_asked_at_a_claim_or_the_limit():
    liar = StateCheckReward(gym.make(STAIRS_SIM, model=Scripted(always_wins)))
    liar.reset(options={"task": "2"})
    assert [liar.step("up")[1:3] for _ in range(2)] == [(0, False), (1, True)]
    skeptic = StateCheckReward(gym.make(STAIRS_SIM, model=Scripted(never_wins), max_steps=3))
    skeptic.reset(options={"task": "2"})
    assert [skeptic.step("up")[1] for _ in range(2)] == [0, 0] and skeptic.unwrapped.shadows[None].steps == 0
    assert skeptic.step("up")[1:4] == (1, True, False)


def test_a_claim_that_the_engine_cannot_check_never_stands():
    env = StateCheckReward(gym.make(STAIRS_SIM, model=Scripted(always_wins)))
    env.reset(options={"task": "2"})
    with pytest.raises(wmgym.EngineError):
        env.step("crash")
    _, reward, terminated, _, info = env.step("up")
    assert (reward, terminated, info["success"], len(env.unwrapped.history)) == (0, False, False, 1)


@pytest.mark.parametrize(
    ("env_id", "checks", "cause"),
    [
        (SIM, [HOLDING] * 2, "same name"),
        (SIM, [Check(name="big", holds=bool, weight=2)], "at most 1"),
        (SIM, [bool], "list of wmgym.wrappers.Check"),
        (STAIRS_SIM, [HOLDING], "Stairs has none"),
        (STAIRS_SIM, "sub-goals", "Stairs has no sub-goals"),
        (SIM, "subgoals", "or 'sub-goals'"),
    ],
)
def test_bad_checks_are_named(env_id, checks, cause):
    with pytest.raises(wmgym.ConfigError, match=cause):
        StateCheckReward(gym.make(env_id, model=Scripted(never_wins)), checks=checks)


def test_a_check_that_raises_is_named_and_the_step_is_undone():
    careless = Check(name="mug", holds=lambda state: state.holding.startswith("mug"), weight=0.5)
    env = StateCheckReward(gym.make(SIM, model="rules"), checks=[careless])
    env.reset(seed=0)
    with pytest.raises(wmgym.ConfigError, match="check 'mug' failed: AttributeError"):
        env.step("look")
    assert not env.unwrapped.history
