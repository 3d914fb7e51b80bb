"""Measure which `focus` actions `VerifyActions` holds back in ScienceWorld. The rules stand in for the engine.

    python benchmarks/verify_focus.py [--model hf:FOLDER] [--split bundled]

The scripted agent plays each task. Before each of its `focus` actions, up to four that would lose the task are tried.
"""

import argparse
from collections import Counter
from random import Random

import gymnasium as gym

import wmgym
from wmgym.envs.scienceworld.rules import RULES
from wmgym.wrappers import VerifyActions

WRONG_PER_STEP = 4


def main() -> None:
    """Print the share of losing actions that are held back, and the share of right actions that pass."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="bundled")
    parser.add_argument("--split", default="bundled")
    arguments = parser.parse_args()
    truth = gym.make("wmgym/ScienceWorld-Sim-v0", model="rules", split=arguments.split)
    wins = list(wmgym.rollout(truth, "scripted", tasks=wmgym.tasks("ScienceWorld", arguments.split)))
    env, rng, counts = VerifyActions(truth, arguments.model, budget=None), Random(0), Counter[tuple[str, bool]]()
    for episode in wins:
        history = wmgym.History()
        for turn in episode.turns:
            if turn.observation.startswith("You focus on"):
                state = RULES.state(episode.scenario, history)
                others = [
                    action for action in RULES.admissible_actions(state) if action.startswith("focus") or state.menu
                ]
                losing = [action for action in others if RULES.outcome(RULES.step(state, action)[0]) == "failure"]
                tried = dict.fromkeys(rng.sample(losing, min(WRONG_PER_STEP, len(losing))), "losing") | {
                    turn.action: "right"
                }
                for action, kind in tried.items():
                    truth.unwrapped.restore(wmgym.Snapshot(scenario=episode.scenario, history=history, seed=0))
                    counts[kind, env.step(action)[4]["source"] == "held"] += 1
            history = history.append(turn)
    for kind, held, verb in (("losing", True, "held back"), ("right", False, "passed")):
        total = counts[kind, True] + counts[kind, False]
        print(f"{kind} actions {verb}: {counts[kind, held]} of {total} ({counts[kind, held] / total:.1%})")


if __name__ == "__main__":
    main()
