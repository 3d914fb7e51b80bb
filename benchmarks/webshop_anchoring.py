"""Measure how much anchoring searches and verifying purchases help the scripted shopper in WebShop.

python benchmarks/webshop_anchoring.py [--model hf:FOLDER] [--split test] [--episodes 500]
"""

import argparse
from statistics import fmean

import gymnasium as gym

import wmgym
from wmgym.wrappers import AnchorObservations, VerifyActions

SIM, REAL = "wmgym/WebShop-Sim-v0", "wmgym/WebShop-Real-v0"


class Oracle:
    """A verifier that is never wrong, because it asks a second engine. It gives an upper bound on the gain."""

    def __init__(self) -> None:
        self._real = gym.make(REAL).unwrapped

    def predict(self, queries: list[wmgym.Query]) -> list[wmgym.Prediction]:
        """Return the real engine's reply to one query."""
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
    arguments = parser.parse_args()

    def play(env: gym.Env[str, str]) -> list[wmgym.Episode]:
        return list(wmgym.rollout(env, "scripted", arguments.episodes))

    real, sim = gym.make(REAL, split=arguments.split), gym.make(SIM, split=arguments.split, model=arguments.model)
    real_episodes = play(real)
    real_rate = fmean(episode.success for episode in real_episodes)
    print(f"Real {real_rate:.1%}, {fmean(len(episode.turns) for episode in real_episodes):.2f} steps")
    for name, env in (("no anchors", sim), ("searches", AnchorObservations(sim, actions=r"^search\["))):
        episodes = play(env)
        replayed = fmean(real.unwrapped.replay(episode).outcome == "success" for episode in episodes)
        # The wrapper also anchors each predicted ending, which comes too late to change an action.
        anchors = [
            [i for i, turn in enumerate(episode.turns, 1) if turn.replaced and turn.action.startswith("search[")]
            for episode in episodes
        ]
        search_steps = fmean(max(steps, default=0) for steps in anchors)
        real_steps = env.real_steps / len(episodes) if isinstance(env, AnchorObservations) else 0
        claimed = fmean(turn.original.outcome == "success" for episode in episodes for turn in episode.turns[-1:])
        errored = sum(bool(episode.error) for episode in episodes)
        print(f"{name}: WM {claimed:.1%}, W2R {replayed:.1%}, ratio {replayed / real_rate:.3f}, {errored} errored")
        print(f"  real steps per episode: {search_steps:.2f} for searches, {real_steps:.2f} with the endings")
    for budget in (2, 10):
        print(
            f"verified, budget {budget}:",
            wmgym.gain(real_episodes, play(VerifyActions(real, arguments.model, budget=budget))),
        )
    print("verified by the engine, budget 10:", wmgym.gain(real_episodes, play(VerifyActions(real, Oracle()))))


if __name__ == "__main__":
    main()
