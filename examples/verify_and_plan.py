"""Measure how much a world model helps a hasty agent in the real ScienceWorld, where a wrong `focus` loses the task.

python examples/verify_and_plan.py [TASKS]
"""

import re
import sys
from dataclasses import replace
from random import Random

import gymnasium as gym

import wmgym
from wmgym.wrappers import VerifyActions

careful = wmgym.load_agent("scripted", "ScienceWorld")


def hasty(seen):
    """The scripted agent, but half of its `focus` calls go to something else that it has seen in the room."""

    def planned(history):
        return careful(replace(seen, history=history, seed=0))

    def without_slips(history, turn):
        return (
            history.append(turn) if turn.action == planned(history) and "held back" not in turn.observation else history
        )

    action = planned(seen.history.fold((hasty, seen.task), wmgym.History, without_slips))
    rng = Random(f"{seen.task} {seen.seed} {len(seen.history)}")
    room = [text for text in (seen.first_observation, *(turn.observation for turn in seen.history)) if "\n\t" in text][
        -1
    ]
    others = [name for name in re.findall(r"(?m)^\tan? ([a-z]+(?: [a-z]+)*)", room) if name not in action]
    return f"focus on {rng.choice(others)}" if action.startswith("focus") and others and rng.random() < 0.5 else action


if __name__ == "__main__":
    covered = [task for task in wmgym.tasks("ScienceWorld", "test") if careful.covers(task)]
    tasks = sorted(Random(0).sample(covered, int(sys.argv[1]) if sys.argv[1:] else 100))
    with gym.make("wmgym/ScienceWorld-Real-v0") as real:
        alone = list(wmgym.rollout(VerifyActions(real, budget=0), hasty, tasks=tasks))
        for budget in (2, 4, 10):
            verified = list(wmgym.rollout(VerifyActions(real, budget=budget), hasty, tasks=tasks))
            held = sum(turn.source == "held" for episode in verified for turn in episode.turns)
            print(f"Budget 0 to {budget}: {wmgym.gain(alone, verified)}; {held} held back", flush=True)
        planner = wmgym.LookAhead(hasty, "ScienceWorld", width=4, depth=3)
        print(f"Look-ahead: {wmgym.gain(alone, wmgym.rollout(real, planner, tasks=tasks))}")
