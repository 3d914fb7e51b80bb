"""Score `rules` and a learned model against the real ALFWorld engine.

Real episodes are recorded once into a folder, which takes up to an hour and resumes, and are then scored in a minute.

    python benchmarks/alfworld_accuracy.py runs/real [--model hf:FOLDER] [--agent-actions FILE]
"""

from __future__ import annotations

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import gymnasium as gym

import wmgym
from wmgym.core.target import AgentLike
from wmgym.envs.alfworld.errand import shortest_plan
from wmgym.envs.alfworld.rules import RULES
from wmgym.evaluation.accuracy import guess_steps, share

Job = tuple[str, int, str | AgentLike, int]
"""A task, a seed, an agent and a step limit."""


def jobs(split: str, agent: str, *, repeats: int = 1, limit: int | None = None) -> list[Job]:
    """Each task of a split, `repeats` times."""
    return [(task, seed, agent, 50) for task in wmgym.tasks("ALFWorld", split)[:limit] for seed in range(repeats)]


def logged_jobs(path: Path) -> Iterator[Job]:
    """The action lists of a JSON Lines file whose rows have `task` and `actions`."""
    for seed, line in enumerate(path.read_text(encoding="utf-8").splitlines()):
        row = json.loads(line)
        yield row["task"], seed, lambda seen, actions=row["actions"]: actions[len(seen.history)], len(row["actions"])


def recorded(path: Path, wanted: list[Job]) -> list[wmgym.Episode]:
    """The jobs' episodes in the real engine, playing those that the file lacks."""
    done = len(list(wmgym.read_episodes(path))) if path.exists() else 0
    with gym.make("wmgym/ALFWorld-Real-v0") as real:
        for task, seed, agent, limit in wanted[done:]:
            real.unwrapped.max_steps = limit
            wmgym.write_episodes(path, wmgym.rollout(real, agent, tasks=[task], seed=seed), append=True)
    return list(wmgym.read_episodes(path))


def off_path(episode: wmgym.Episode) -> Iterator[bool]:
    """For each action, whether it failed to shorten the shortest plan."""
    state = RULES.start(episode.scenario)
    left = len(shortest_plan(state) or ())
    for turn in episode.turns:
        state, before = RULES.advance(state, turn), left
        left = len(shortest_plan(state) or ())
        yield left >= before


def rules_differences(episode: wmgym.Episode, target: wmgym.Target) -> int:
    """How many observations or outcomes, the first included, the rules do not give to the letter."""
    scenario = target.scenario(episode.task)
    state, wrong = RULES.start(scenario), int(scenario.observation != episode.scenario.observation)
    for turn in episode.turns:
        state, observation = RULES.step(state, turn.action)
        wrong += (observation, RULES.outcome(state)) != (turn.observation, turn.outcome)
    return wrong


def main() -> None:
    """Print one row per test set."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="bundled")
    parser.add_argument("--agent-actions", type=Path, help="JSON Lines of task and actions, from LLM agents")
    parser.add_argument("--only", nargs="+", metavar="SET", help="The test sets to run. The default is all.")
    arguments = parser.parse_args()
    sets = {
        "valid_unseen-noisy": jobs("valid_unseen", "noisy", repeats=2),
        "valid_seen-noisy": jobs("valid_seen", "noisy"),
        "generated-explorer": jobs("generated", "explorer", limit=100),
    }
    if arguments.agent_actions:
        sets["agent-actions"] = list(logged_jobs(arguments.agent_actions))
    arguments.folder.mkdir(parents=True, exist_ok=True)
    target = gym.make("wmgym/ALFWorld-Sim-v0", model="rules").unwrapped.target
    model = wmgym.load_model(arguments.model, target=target)
    for name in arguments.only or sets:
        episodes = recorded(arguments.folder / f"{name}.jsonl", sets[name])
        guesses = guess_steps(model, target, episodes)
        misses = Counter(guess.real.action.split()[0] for guess in guesses if not guess.right)
        print(
            f"{name}: {len(episodes)} episodes ({sum(episode.error is not None for episode in episodes)} errored),"
            f" {sum(len(episode.turns) for episode in episodes)} steps,"
            f" {share(off for episode in episodes for off in off_path(episode)):.1%} off the shortest path,"
            f" {share(guess.refused for guess in guesses):.1%} refused\n"
            f"  rules differ on {sum(rules_differences(episode, target) for episode in episodes)} steps\n"
            f"  {arguments.model}: exact match {share(guess.right for guess in guesses):.2%} of {len(guesses)} steps,"
            f" {share(guess.right for guess in guesses if not guess.refused):.2%} without refusals;"
            f" misses by verb {dict(misses.most_common())}",
            flush=True,
        )


if __name__ == "__main__":
    main()
