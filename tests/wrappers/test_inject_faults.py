import json

import gymnasium as gym
import pytest

import wmgym
from tests.doubles import STAIRS_REAL, STAIRS_SIM, Scripted, true_stairs
from tests.envs.tools.shop import LOGIN, REAL, SIM, Inventor, call
from wmgym.wrappers import CompareDrift, InjectFaults, StateCheckReward

SEARCH = call("search_products")


@pytest.fixture(params=["real", "sim"])
def shop(request):
    def make(**faults):
        env = InjectFaults(gym.make(REAL) if request.param == "real" else gym.make(SIM, model=Inventor()), **faults)
        env.reset(seed=0, options={"task": "cancel"})
        return env

    return make


def faults(env, *actions):
    return [env.step(action)[4]["fault"] for action in actions]


def test_a_failed_write_changes_nothing_also_in_a_replay(shop):
    env = StateCheckReward(shop(at={2: "transient"}))
    cancel = call("cancel_order", token=json.loads(env.step(LOGIN)[0])["token"], order_id=501)
    assert "error" in json.loads(env.step(cancel)[0])
    failed = env.unwrapped.snapshot()
    assert [env.step(action)[1] for action in (cancel, call("final_answer"))] == [0, 1]
    env.unwrapped.restore(failed)
    assert env.step(call("final_answer"))[1] == 0


def test_a_rate_limit_passes_and_an_expired_login_lasts_until_a_good_one(shop):
    assert faults(shop(at={1: "rate_limit"}, limited_steps=3), *[SEARCH] * 4) == ["rate_limit"] * 3 + [""]
    wrong = call("login", user="robin", password="rose")
    assert faults(shop(at={1: "expired_login"}), SEARCH, wrong, SEARCH, LOGIN, SEARCH) == [
        "expired_login",
        "",
        "expired_login",
        "",
        "",
    ]
    assert shop(transient=1).step(call("final_answer"))[2]


def test_cut_results_lose_or_defer_their_second_half(shop):
    def ids(env):
        return [[product["id"] for product in json.loads(env.step(SEARCH)[0])["products"]] for _ in range(3)]

    assert ids(shop(at={1: "partial"})) == [[3], [3, 5, 7], [3, 5, 7]]
    assert ids(shop(at={1: "extra_page"})) == [[3], [5, 7], [3, 5, 7]]
    assert faults(shop(partial=1), LOGIN, SEARCH) == ["", "partial"]


def test_faults_follow_the_seeds_in_either_twin_and_rewind():
    def play(env, seed=0):
        env.reset(seed=seed, options={"task": "99"})
        start, first = env.unwrapped.snapshot(), faults(env, *["up"] * 40)
        assert env.unwrapped.history.last.screened or env.unwrapped.history.last.observation.endswith(
            f" {first.count('')}."
        )
        env.unwrapped.restore(start)
        assert faults(env, *["up"] * 40) == first
        return first

    real = InjectFaults(gym.make(STAIRS_REAL), transient=0.3)
    sim = CompareDrift(InjectFaults(gym.make(STAIRS_SIM, model=Scripted(true_stairs)), transient=0.3))
    assert play(real) == play(sim) != play(sim, seed=1) and 5 < play(real).count("transient") < 20
    assert sim.step("up")[4]["drift"]["first_divergence"] == 0


@pytest.mark.parametrize(
    "options",
    [
        {"transient": -1},
        {"transient": 0.6, "partial": 0.6},
        {"at": {1: "fire"}},
        {"at": {0: "partial"}},
        {"login": "("},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(wmgym.ConfigError):
        InjectFaults(gym.make(STAIRS_REAL), **options)
