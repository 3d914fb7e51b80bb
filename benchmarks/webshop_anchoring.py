"""What anchoring searches and verifying purchases are worth in WebShop, with the scripted shopper.

python benchmarks/webshop_anchoring.py [--model hf:FOLDER] [--split test] [--episodes 500]
"""

from __future__ import annotations

import argparse
from statistics import fmean

import gymnasium as gym

import wmgym
from wmgym.wrappers import AnchorObservations, VerifyActions

SIM, REAL = "wmgym/WebShop-Sim-v0", "wmgym/WebShop-Real-v0"


class Oracle:
    """A verifier that is never wrong, as it asks a second engine. It shows what verifying can gain at most."""

    def __init__(self) -> None:
        self._real = gym.make(REAL).unwrapped

    def predict(self, queries: list[wmgym.Query]) -> list[wmgym.Prediction]:
        """The real answer to one query."""
        [query] = queries
        self._real.restore(wmgym.Snapshot(scenario=query.scenario, history=query.history, seed=0))
        self._real.step(query.action)
        return [wmgym.Prediction(observation=self._real.history.last.observation, outcome=self._real.history.outcome)]


def main() -> None:
    """Print one line per setting. An errored episode counts as lost."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="bundled")
    parser.add_argument("--split", default="test")
    parser.add_argument("--episodes", type=int, default=500)
    given = parser.parse_args()

    def play(env: gym.Env[str, str]) -> list[wmgym.Episode]:
        return list(wmgym.rollout(env, "scripted", given.episodes))

    real, sim = gym.make(REAL, split=given.split), gym.make(SIM, split=given.split, model=given.model)
    truth = play(real)
    print(
        f"Real {(rate := fmean(own.success for own in truth)):.1%}, {fmean(len(own.turns) for own in truth):.2f} steps"
    )
    for name, env in (("no anchors", sim), ("searches", AnchorObservations(sim, actions=r"^search\["))):
        episodes = play(env)
        replayed = fmean(real.unwrapped.replay(own).outcome == "success" for own in episodes)
        # The wrapper also anchors each predicted ending, which comes too late to change an action.
        anchors = [
            [i for i, turn in enumerate(own.turns, 1) if turn.replaced and turn.action.startswith("search[")]
            for own in episodes
        ]
        searching, spent = fmean(max(own, default=0) for own in anchors), getattr(env, "real_steps", 0) / len(episodes)
        claimed, errored = (
            fmean(own.original.outcome == "success" for episode in episodes for own in episode.turns[-1:]),
            sum(bool(own.error) for own in episodes),
        )
        print(f"{name}: WM {claimed:.1%}, W2R {replayed:.1%}, ratio {replayed / rate:.3f}, {errored} errored")
        print(f"  real steps per episode: {searching:.2f} for searches, {spent:.2f} with the endings")
    for budget in (2, 10):
        print(f"verified, budget {budget}:", wmgym.gain(truth, play(VerifyActions(real, given.model, budget=budget))))
    print("verified by the engine, budget 10:", wmgym.gain(truth, play(VerifyActions(real, Oracle()))))


if __name__ == "__main__":
    main()
