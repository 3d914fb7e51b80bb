"""Speed and memory of ALFWorld sim vectors of growing width, and memory over a long run.

Each width plays the same recorded actions, in a new process, and the widths take turns. Use an idle machine.

    python benchmarks/live_envs.py [--rounds 3] [--steps 100000]
"""

import argparse
import math
from collections import defaultdict
from statistics import median

import psutil

import wmgym
from wmgym.bench.runner import SimRun, Workload, time_run
from wmgym.core.registry import make_target
from wmgym.parallel.jobs import RunContext
from wmgym.parallel.worker import pack
from wmgym.twins import make_sim

WIDTHS = (64, 256, 1024)


def compare_widths(rounds: int) -> None:
    """Print the median speed and the peak memory of each number of envs."""
    target = make_target("ALFWorld")
    options = {"split": "generated_train"}
    recorder = RunContext(target, options, [target.agents()["noisy"]], [wmgym.load_model("rules", target=target)])
    workload = Workload.record(recorder, make_sim(target, model="rules", **options), 2 * max(WIDTHS), math.inf)
    packed_context = pack(RunContext(target, options, [], [wmgym.load_model("bundled", target=target)]))
    results = defaultdict(list)
    for width in WIDTHS * rounds:
        results[width].append(time_run(SimRun("wmgym", width), packed_context, workload))
    for width, repeats in results.items():
        speeds = [round(result.steps_per_s) for result in repeats]
        peak_mib = max(result.peak_mib for result in repeats)
        print(f"{width} envs: {median(speeds)} steps/s of {speeds}, {peak_mib} MiB", flush=True)


def long_run(steps: int) -> None:
    """Print this process's memory after each tenth of the steps."""
    envs = wmgym.make_vec("wmgym/ALFWorld-Sim-v0", 64, split="generated_train")
    played = shown = 0
    for episode in wmgym.rollout(envs, "noisy", steps):
        played += len(episode.turns)
        if played >= shown + steps / 10:
            shown += steps // 10
            print(f"{played} steps: {psutil.Process().memory_info().rss / 2**20:.0f} MiB", flush=True)
        if played >= steps:
            return


def main() -> None:
    """Run both measurements."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=100_000)
    arguments = parser.parse_args()
    long_run(arguments.steps)
    compare_widths(arguments.rounds)


if __name__ == "__main__":
    main()
