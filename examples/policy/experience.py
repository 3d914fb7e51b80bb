"""Train policies on real, synthetic and mixed trajectories and on early experience. Score them in ScienceWorld.

python examples/policy/experience.py runs/experience
"""

import argparse
from pathlib import Path
from random import Random

from stages import SMALL_PROMPT, fine_tune, play_in_real_env, run, small_base

import wmgym

TARGET = "ScienceWorld"


def first_wins(file, count, model, *flags):
    """Collect episodes of the scripted agent, and return the first `count` wins in the order of their seeds."""
    collect = ("collect", TARGET, "--agent", "scripted", "--model", model, *flags)
    run(*collect, "--episodes", count if model == "real" else count * 3 // 2, out=file)
    return sorted(wmgym.read_episodes(file), key=lambda episode: episode.seed)[:count]


def main(options):
    folder, rate = options.folder, 1e-3
    real = first_wins(folder / "real.jsonl", options.trajectories, "real", "--successes")
    synthetic = first_wins(folder / "synthetic.jsonl", options.trajectories, "bundled", "--successes")
    count = min(len(real), len(synthetic))
    sets = {"real": real[:count], "synthetic": synthetic[:count], "mixed": [*real[:count:2], *synthetic[1:count:2]]}
    base, policies = small_base(TARGET, folder / "base"), {}
    for name, episodes in sets.items():
        chosen = folder / f"{name}-chosen.jsonl"
        wmgym.write_episodes(chosen, episodes)
        chats = run("export", chosen, "--agent", "--prompt", SMALL_PROMPT, out=folder / f"{name}-chats.jsonl")
        policies[name] = fine_tune(base, chats, folder / name, options.epochs, rate)

    expert = folder / "real-chosen.jsonl"
    branches = run("branch", TARGET, expert, "--width", 1, "--agent", "wanderer", out=folder / "branches.jsonl")
    next_states = run("export", branches, "--next-state", "--prompt", SMALL_PROMPT, out=folder / "next-states.jsonl")
    warm = fine_tune(base, next_states, folder / "warm", 1, rate)
    policies["early experience, then real"] = fine_tune(
        warm, folder / "real-chats.jsonl", folder / "early", options.epochs, rate
    )

    tasks = sorted(Random(0).sample(wmgym.tasks(TARGET, "test"), options.scored))
    plays = {
        name: play_in_real_env(policy, TARGET, tasks, SMALL_PROMPT, max_steps=25) for name, policy in policies.items()
    }
    for name in list(plays)[1:]:
        print(f"{count} trajectories, real against {name}: {wmgym.gain(plays['real'], plays[name])}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trajectories", type=int, default=100)
    parser.add_argument("--epochs", type=float, default=10)
    parser.add_argument("--scored", type=int, default=100, help="The number of test tasks to score on.")
    main(parser.parse_args())
