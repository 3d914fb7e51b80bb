"""Measure the memory of the real AppWorld twin and its child processes while it plays many different tasks.

python benchmarks/appworld_resets.py 500
"""

import sys
import time

import gymnasium as gym
import psutil

import wmgym

resets, started = int(sys.argv[1]), time.monotonic()
with gym.make("wmgym/AppWorld-Real-v0", split="generated_train") as env:
    for done, episode in enumerate(wmgym.rollout(env, "scripted", resets), start=1):
        assert episode.success, (episode.task, episode.error)
        if done % max(1, resets // 10) == 0:
            processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
            sizes = [process.memory_info().rss >> 20 for process in processes]
            print(f"{done} won in {time.monotonic() - started:.0f} s: {sum(sizes)} MiB {sizes}", flush=True)
