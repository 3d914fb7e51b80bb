"""Train a simulator on an agent's chat logs, for an environment that wmgym does not know. It writes to runs/."""

import json
import random
import subprocess
import sys
from pathlib import Path

import gymnasium as gym

import wmgym  # noqa: F401  (registers the ids)


def log(rng):
    """One conversation with a vending machine that wants two coins."""
    messages, coins = [{"role": "user", "content": "Buy a tea."}], 0
    while True:
        action = rng.choice(["insert coin", "press tea", "kick"])
        coins += action == "insert coin"
        served = action == "press tea" and coins >= 2
        answer = {"insert coin": "Clink.", "kick": "It wobbles.", "press tea": "Tea!" if served else "Pay first."}[
            action
        ]
        messages += [{"role": "assistant", "content": f"Action: {action}"}, {"role": "user", "content": answer}]
        if served:
            return {"messages": messages}


def run_wmgym(line):
    subprocess.run([sys.executable, "-m", "wmgym", *line.split()], check=True)


Path("runs").mkdir(exist_ok=True)
Path("runs/logs.jsonl").write_text("".join(json.dumps(log(random.Random(seed))) + "\n" for seed in range(300)))
run_wmgym("import runs/logs.jsonl --acts assistant --success Tea! --out runs/tea.jsonl --force")
run_wmgym("train runs/tea.jsonl --out runs/tea --steps 400 --width 32 --layers 2 --batch-tokens 512 --resume")

env = gym.make("wmgym/Logs-Sim-v0", data="runs/tea.jsonl", model="hf:runs/tea")
env.reset(seed=0)
print([env.step(action)[:2] for action in ("insert coin", "press tea", "insert coin", "press tea")])
