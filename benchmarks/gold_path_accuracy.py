"""Score a model against the real ScienceWorld or TextWorld engine, on noisy play of the bundled tasks.

The first run records real episodes into a folder, and can be resumed. For details, run `wmgym eval TARGET --file`.

    python benchmarks/gold_path_accuracy.py TARGET runs/real [--model hf:FOLDER] [--agent-actions FILE]
"""

import argparse
from pathlib import Path

from rapidfuzz.distance import LCSseq
from recording import jobs, load_or_record, logged_jobs

import wmgym
from wmgym.core.registry import make_target
from wmgym.evaluation.accuracy import predict_steps
from wmgym.evaluation.scores import Scores

REPEATS = {"ScienceWorld": 1, "TextWorld": 3}
"""How often each task is played, so that a test set has over 3,000 steps."""


def off_gold_share(episodes: list[wmgym.Episode], target: wmgym.Target) -> float:
    """Return the share of actions outside the longest common subsequence of each episode and its gold path."""
    common = sum(LCSseq.similarity(episode.actions, target.gold_path(episode.task)) for episode in episodes)
    return 1 - common / sum(len(episode.turns) for episode in episodes)


def format_scores(episodes: list[wmgym.Episode], model: wmgym.WorldModel, target: wmgym.Target) -> str:
    """Describe the size of a test set and a model's scores on it."""
    scores = Scores.of(predict_steps(model, target, episodes), ())
    return (
        f"{len(episodes)} episodes ({sum(episode.error is not None for episode in episodes)} errored),"
        f" {scores.steps} steps, {scores.refused:.1%} refused, {scores.failed_predictions} failed predictions\n"
        f"  exact match {scores.exact_match:.2%}, {scores.exact_match_without_refusals:.2%} without refusals,"
        f" {scores.match_in_any_order:.2%} in any order\n  success: {scores.success}\n  failure: {scores.failure}"
    )


def main() -> None:
    """Print the figures of each test set."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", choices=REPEATS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="bundled")
    parser.add_argument("--agent-actions", type=Path, help="JSON Lines of ScienceWorld actions, played with `easy`")
    arguments = parser.parse_args()
    name, target = arguments.target, make_target(arguments.target)
    noisy = jobs(name, "bundled", "noisy", repeats=REPEATS[name])
    test_sets = {"noisy": load_or_record(arguments.folder / f"{name}-noisy.jsonl", name, noisy)}
    print(f"noisy: {off_gold_share(test_sets['noisy'], target):.1%} off the gold path", flush=True)
    if arguments.agent_actions:
        logged = list(logged_jobs(arguments.agent_actions, lambda task: f"{task['name']}/{task['variation']}"))
        path = arguments.folder / f"{name}-agent-actions.jsonl"
        test_sets["agent-actions"] = load_or_record(path, name, logged, simplifications="easy")
    model = wmgym.load_model(arguments.model, target=target)
    for label, episodes in test_sets.items():
        print(f"{label}: {format_scores(episodes, model, target)}", flush=True)


if __name__ == "__main__":
    main()
