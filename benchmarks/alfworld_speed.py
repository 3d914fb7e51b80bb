"""Steps per second of one real ALFWorld env and of sim envs, in one run, with resets included.

All play actions that were worked out beforehand, the real env on every fourth task. Run it with nothing else going on.

    python benchmarks/alfworld_speed.py [--split valid_unseen] [--agent noisy] [--tasks 128]
"""

from __future__ import annotations

import argparse
import time
import warnings
from collections.abc import Sequence
from contextlib import closing

import wmgym
from wmgym.envs.alfworld.target import ALFWorld, DialectWarning


def steps_per_second(env_id: str, envs: int, episodes: Sequence[wmgym.Episode], **options: object) -> float:
    """Time the episodes' actions through `reset` and `step` of a vector env, refilling each env as it ends."""
    scripts = {episode.task: episode.actions for episode in episodes}
    with closing(wmgym.make_vec(env_id, envs, **options)) as vector:
        vector.envs[0].reset(options={"task": "generated/999"})  # Imports the engine.
        vector.envs[0].step("look")

        def replay(seen: wmgym.Transcript) -> str:
            return next(iter(scripts[seen.task][len(seen.history) :]), "look")

        started = time.perf_counter()
        played = list(wmgym.rollout(vector, replay, tasks=list(scripts)))
        return sum(len(episode.turns) for episode in played) / (time.perf_counter() - started)


def main() -> None:
    """Print one row per way of playing."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--split", default="valid_unseen")
    parser.add_argument("--agent", default="noisy")
    parser.add_argument("--tasks", type=int, default=128)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", DialectWarning)
    rules = wmgym.make_vec("wmgym/ALFWorld-Sim-v0", 1, model="rules", split=arguments.split)
    episodes = list(wmgym.rollout(rules, arguments.agent, arguments.tasks))
    real = steps_per_second("wmgym/ALFWorld-Real-v0", 1, episodes[::4])
    print(f"real, 1 env: {real:.1f} steps/s", flush=True)
    # Naming the folder loads a fresh copy each time, so that no run finds another's keys and values.
    learned = f"hf:{ALFWorld.bundled}"
    for name, model, envs in (("bundled", learned, 1), ("bundled", learned, 64), ("rules", "rules", 1)):
        speed = steps_per_second("wmgym/ALFWorld-Sim-v0", envs, episodes, model=model)
        print(f"{name}, {envs} envs: {speed:.0f} steps/s, {speed / real:.0f} times the real env", flush=True)


if __name__ == "__main__":
    main()
