import json

import gymnasium as gym
import pytest

from tests.envs.tau.checkout import unpack_checkout


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    return unpack_checkout(tmp_path_factory.getbasetemp())


@pytest.fixture(scope="session")
def retail(checkout):
    return gym.make("wmgym/TauRetail-Real-v0", data=checkout, split="test")


@pytest.fixture(scope="session")
def airline(checkout):
    return gym.make("wmgym/TauAirline-Real-v0", data=checkout, split="test", max_steps=100)


@pytest.fixture(scope="session")
def recorded_runs(checkout):
    """GPT-4o's 200 airline runs, with the replies and rewards that tau-bench itself gave."""
    return json.loads((checkout / "historical_trajectories" / "gpt-4o-airline.json").read_bytes())
