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

SHORT_TYPES = ("find-", "lifespan-", "chemistry-mix-paint-secondary-color/", "use-thermometer/")
careful = wmgym.load_agent("scripted", "ScienceWorld")


def hasty(transcript):
    """Play like the scripted agent, but half of the time `focus` on a wrong object in the room."""

    def careful_action(history):
        return careful(replace(transcript, history=history, seed=0))

    def append_unless_mistake(history, turn):
        if turn.action == careful_action(history) and "held back" not in turn.observation:
            return history.append(turn)
        return history

    action = careful_action(transcript.history.fold((hasty, transcript.task), wmgym.History, append_unless_mistake))
    observations = [transcript.first_observation, *(turn.observation for turn in transcript.history)]
    rooms = [text for text in observations if "\n\t" in text]
    wrong_objects = [name for name in re.findall(r"(?m)^\tan? ([a-z]+(?: [a-z]+)*)", rooms[-1]) if name not in action]
    rng = Random(f"{transcript.task} {transcript.seed} {len(transcript.history)}")
    if action.startswith("focus") and wrong_objects and rng.random() < 0.5:
        return f"focus on {rng.choice(wrong_objects)}"
    return action


if __name__ == "__main__":
    short_tasks = [task for task in wmgym.tasks("ScienceWorld", "test") if task.startswith(SHORT_TYPES)]
    tasks = sorted(Random(0).sample(short_tasks, int(sys.argv[1]) if sys.argv[1:] else 100))
    with gym.make("wmgym/ScienceWorld-Real-v0") as real:
        alone = list(wmgym.rollout(VerifyActions(real, budget=0), hasty, tasks=tasks))
        for budget in (2, 4, 10):
            verified = list(wmgym.rollout(VerifyActions(real, budget=budget), hasty, tasks=tasks))
            held = sum(turn.source == "held" for episode in verified for turn in episode.turns)
            print(f"Budget 0 to {budget}: {wmgym.gain(alone, verified)}; {held} held back", flush=True)
        planner = wmgym.LookAhead(hasty, "ScienceWorld", width=4, depth=3)
        print(f"Look-ahead: {wmgym.gain(alone, wmgym.rollout(real, planner, tasks=tasks))}")
