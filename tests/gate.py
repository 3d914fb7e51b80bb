"""`Gate`: a tiny target with rules and symbols, and no engine. The right password opens the gate."""

from pathlib import Path
from random import Random

import gymnasium as gym

import wmgym
from wmgym import Outcome, Scenario

SIM = "wmgym/Gate-Sim-v0"


class GateRules(wmgym.Rules):
    def start(self, scenario):
        return scenario.state, False

    def step(self, state, action):
        gate, _ = state
        is_right = action == f"say {gate['password']}"
        return (gate, is_right), gate["greeting"] if is_right else "Nothing happens."

    def outcome(self, state):
        return Outcome.SUCCESS if state[1] else Outcome.ONGOING


class Gate(wmgym.Target):
    """Each task has its own password, decoy and greeting, so a model cannot learn any of them by heart."""

    splits = ("unseen", "training")
    rules = GateRules()
    prompt = Path(__file__).with_name("gate.toml")

    def tasks(self, split):
        return [str(number) for number in (range(20) if split == "unseen" else range(100, 200))]

    def scenario(self, task):
        rng = Random(task)
        password, decoy, *greeting = ("".join(rng.choices("abcdefghijklmnop", k=8)) for _ in range(8))
        state = {"password": password, "decoy": decoy, "greeting": " ".join(greeting) + "!"}
        return Scenario(task=task, observation="A gate.", state=state)

    def agents(self):
        def guess(transcript):
            state = self.scenario(transcript.task).state
            rng = Random(f"{transcript.task} {len(transcript.history)}")
            return f"say {rng.choice([state['password'], state['decoy'], '⟦password⟧'])}"

        return {"scripted": guess}


wmgym.register("Gate", Gate)


def play(model, split="unseen"):
    with gym.make(SIM, model=model, split=split, max_steps=6) as sim:
        episodes = wmgym.rollout(sim, "scripted", tasks=sim.unwrapped.tasks)
        return sorted(episodes, key=lambda episode: episode.task)
