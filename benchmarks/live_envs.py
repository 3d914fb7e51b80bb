"""Speed and memory of ALFWorld sim vectors of growing width, and memory over a long run.

Each width plays the same recorded actions, in a fresh process, and they take turns. Run it with nothing else going on.

    python benchmarks/live_envs.py [--rounds 3] [--steps 100000]
"""

from __future__ import annotations

import argparse
import math
from collections import defaultdict
from statistics import median

import psutil

import wmgym
from wmgym.bench.runner import Runner
from wmgym.bench.workload import Workload
from wmgym.core.registry import make_target
from wmgym.parallel.jobs import RunContext
from wmgym.parallel.worker import pack
from wmgym.twins import make_sim

WIDTHS = (64, 256, 1024)


def widths(rounds: int) -> None:
    """Print the median speed and the peak memory of each width."""
    target, shared = make_target("ALFWorld"), {"split": "generated_train"}
    run_context = RunContext(target, shared, [target.agents()["noisy"]], [wmgym.load_model("rules", target=target)])
    course = Workload.lay_out(run_context, make_sim(target, model="rules", **shared), 2 * max(WIDTHS), math.inf)
    track, heats = (
        Runner(pack(RunContext(target, shared, [], [wmgym.load_model("bundled", target=target)])), course),
        defaultdict(list),
    )
    for width in WIDTHS * rounds:
        heats[width].append(track.run("sim", "wmgym", width, None))
    for width, own in heats.items():
        speeds = [round(heat.steps_per_s) for heat in own]
        print(
            f"{width} envs: {median(speeds)} steps/s of {speeds}, {max(heat.peak_mib for heat in own)} MiB", flush=True
        )


def long_run(steps: int) -> None:
    """Print this process's memory after each tenth of the steps."""
    envs, played, shown = wmgym.make_vec("wmgym/ALFWorld-Sim-v0", 64, split="generated_train"), 0, 0
    for episode in wmgym.rollout(envs, "noisy", steps):
        if (played := played + len(episode.turns)) >= shown + steps / 10:
            shown += steps // 10
            print(f"{played} steps: {psutil.Process().memory_info().rss / 2**20:.0f} MiB", flush=True)
        if played >= steps:
            return


def main() -> None:
    """Run both."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=100_000)
    arguments = parser.parse_args()
    long_run(arguments.steps)
    widths(arguments.rounds)


if __name__ == "__main__":
    main()
