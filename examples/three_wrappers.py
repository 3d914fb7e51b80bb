"""Show how each of three wrappers deals with a world model that lies."""

import gymnasium as gym

import wmgym
from wmgym.wrappers import AnchorObservations, Check, CompareDrift, StateCheckReward


class AlwaysWins:
    """Claims that every action wins."""

    def predict(self, queries):
        return [wmgym.Prediction(observation="Well done!", outcome="success") for _ in queries]


def first_step(env):
    with env:
        env.reset(seed=0)
        return env.step("go to countertop 1")


def make_sim():
    return gym.make("wmgym/ALFWorld-Sim-v0", model=AlwaysWins())


observation, reward, terminated, _, info = first_step(make_sim())
print(f"Unwrapped: {observation!r}, reward {reward}, ended {terminated}")

moved = Check(name="moved", holds=lambda state: bool(state.here), weight=0.1)
observation, reward, terminated, _, info = first_step(StateCheckReward(make_sim(), checks=[moved]))
print(f"StateCheckReward: reward {reward} for {info['checks']}, ended {terminated}, claimed {info['claimed_success']}")

observation, reward, terminated, _, info = first_step(AnchorObservations(make_sim(), every=5))
print(f"AnchorObservations: {observation!r}, from {info['source']}, for {info['real_steps']} real step")

observation, reward, terminated, _, info = first_step(CompareDrift(make_sim()))
print(f"CompareDrift: {info['drift']}")
