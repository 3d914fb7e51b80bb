from dataclasses import replace

import gymnasium as gym

from tests.doubles import STAIRS_SIM, Scripted, true_stairs
from wmgym.wrappers import CompareDrift


def slips(query):
    truth = true_stairs(query)
    return replace(truth, observation="You are on step 9.") if query.action == "slip" else truth


def test_drift_is_reported_and_rewinds():
    env = CompareDrift(gym.make(STAIRS_SIM, model=Scripted(slips)))
    env.reset(options={"task": "5"})
    assert env.step("up")[4]["drift"]["match"]
    snapshot = env.unwrapped.snapshot()
    observation, *_, info = env.step("slip")
    assert observation == "You are on step 9."
    assert info["drift"] == {
        "match": False,
        "similarity": 0.8,
        "real_observation": "You are on step 1.",
        "real_outcome": "ongoing",
        "predicted_outcome": "ongoing",
        "first_divergence": 2,
    }
    later = env.step("up")[4]["drift"]
    assert (later["match"], later["first_divergence"]) == (True, 2)
    env.unwrapped.restore(snapshot)
    assert env.step("up")[4]["drift"]["first_divergence"] == 0


def test_a_wrong_outcome_is_drift():
    env = CompareDrift(
        gym.make(STAIRS_SIM, model=Scripted(lambda query: replace(true_stairs(query), outcome="ongoing")))
    )
    env.reset(options={"task": "1"})
    drift = env.step("up")[4]["drift"]
    assert (drift["match"], drift["similarity"]) == (False, 1.0)
