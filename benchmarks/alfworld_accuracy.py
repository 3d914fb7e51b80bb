"""Score `rules` and a learned model against the real ALFWorld engine.

The first run records real episodes into a folder. That takes up to an hour and can be resumed. Scoring takes a minute.

    python benchmarks/alfworld_accuracy.py runs/real [--model hf:FOLDER] [--agent-actions FILE]
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import gymnasium as gym
from recording import jobs, load_or_record, logged_jobs

import wmgym
from wmgym.envs.alfworld.explorer import shortest_plan
from wmgym.envs.alfworld.rules import RULES
from wmgym.evaluation.accuracy import predict_steps, share


def off_path(episode: wmgym.Episode) -> Iterator[bool]:
    """Yield, for each action, whether it failed to shorten the shortest plan."""
    state = RULES.start(episode.scenario)
    steps_left = len(shortest_plan(state) or ())
    for turn in episode.turns:
        steps_before = steps_left
        state = RULES.advance(state, turn)
        steps_left = len(shortest_plan(state) or ())
        yield steps_left >= steps_before


def rules_differences(episode: wmgym.Episode, target: wmgym.Target) -> int:
    """Count the steps at which the rules differ from the engine, including the first observation."""
    scenario = target.scenario(episode.task)
    state = RULES.start(scenario)
    wrong = int(scenario.observation != episode.scenario.observation)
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
    test_sets = {
        "valid_unseen-noisy": jobs("ALFWorld", "valid_unseen", "noisy", repeats=2),
        "valid_seen-noisy": jobs("ALFWorld", "valid_seen", "noisy"),
        "generated-explorer": jobs("ALFWorld", "generated", "explorer", limit=100),
    }
    if arguments.agent_actions:
        test_sets["agent-actions"] = list(logged_jobs(arguments.agent_actions))
    target = gym.make("wmgym/ALFWorld-Sim-v0", model="rules").unwrapped.target
    model = wmgym.load_model(arguments.model, target=target)
    for name in arguments.only or test_sets:
        episodes = load_or_record(arguments.folder / f"{name}.jsonl", "ALFWorld", test_sets[name])
        steps = predict_steps(model, target, episodes)
        misses = Counter(step.real.action.split()[0] for step in steps if not step.right)
        print(
            f"{name}: {len(episodes)} episodes ({sum(episode.error is not None for episode in episodes)} errored),"
            f" {sum(len(episode.turns) for episode in episodes)} steps,"
            f" {share(off for episode in episodes for off in off_path(episode)):.1%} off the shortest path,"
            f" {share(step.refused for step in steps):.1%} refused\n"
            f"  rules differ on {sum(rules_differences(episode, target) for episode in episodes)} steps\n"
            f"  {arguments.model}: exact match {share(step.right for step in steps):.2%} of {len(steps)} steps,"
            f" {share(step.right for step in steps if not step.refused):.2%} without refusals;"
            f" misses by verb {dict(misses.most_common())}",
            flush=True,
        )


if __name__ == "__main__":
    main()
