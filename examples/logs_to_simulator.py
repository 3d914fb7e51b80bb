"""Train a simulator on an agent's chat logs, for an environment that wmgym does not know. It writes to runs/."""

import json
import random
import subprocess
import sys
from pathlib import Path

import gymnasium as gym

import wmgym  # noqa: F401  (registers the ids)


def make_log(rng):
    """Return a conversation in which a random agent buys tea from a vending machine. A tea costs two coins."""
    messages = [{"role": "user", "content": "Buy a tea."}]
    coins, answer = 0, ""
    while answer != "Tea!":
        action = rng.choice(["insert coin", "press tea", "kick"])
        if action == "insert coin":
            coins += 1
            answer = "Clink."
        elif action == "press tea":
            answer = "Tea!" if coins >= 2 else "Pay first."
        else:
            answer = "It wobbles."
        messages += [{"role": "assistant", "content": f"Action: {action}"}, {"role": "user", "content": answer}]
    return {"messages": messages}


def run_wmgym(line):
    subprocess.run([sys.executable, "-m", "wmgym", *line.split()], check=True)


Path("runs").mkdir(exist_ok=True)
Path("runs/logs.jsonl").write_text("".join(json.dumps(make_log(random.Random(seed))) + "\n" for seed in range(300)))
run_wmgym("import runs/logs.jsonl --acts assistant --success Tea! --out runs/tea.jsonl --force")
run_wmgym("train runs/tea.jsonl --out runs/tea --steps 400 --width 32 --layers 2 --batch-tokens 512 --resume")

env = gym.make("wmgym/Logs-Sim-v0", data="runs/tea.jsonl", model="hf:runs/tea")
env.reset(seed=0)
print([env.step(action)[:2] for action in ("insert coin", "press tea", "insert coin", "press tea")])
