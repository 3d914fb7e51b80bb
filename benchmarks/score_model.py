"""Score a game's model on single steps of the real engine, and store a bundled model's figures in its `scores.json`.

    python benchmarks/score_model.py TARGET runs/real [--model M] [--agent-actions FILE] [--report TEST=FILE] [--save]

The first run records real episodes into the folder, and can be resumed. For details, run `wmgym eval TARGET --file`.
`--report` takes the JSON of `wmgym check` as the figures of a test. A test's label and method are edited in the file.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from recording import jobs, load_or_record, logged_jobs

import wmgym
from wmgym.core.registry import make_target
from wmgym.core.target import bundled_folders
from wmgym.evaluation.accuracy import predict_steps, share
from wmgym.evaluation.mining import HELD_OUT_MUTATIONS

NOISY = {"ALFWorld": ("valid_unseen", 2), "ScienceWorld": ("bundled", 1), "TextWorld": ("bundled", 3)}
"""The split of noisy play, and how often each of its tasks is played."""
ANCHORED_SHARE = 0.05
Figure = dict[str, Any]


def part(metric: str, count: int, sample_size: int) -> Figure:
    """Return a figure that is printed as "3 of 40"."""
    return {"metric": metric, "count": count, "sample_size": sample_size}


def figure(metric: str, value: Any, unit: str = "share", interval: Any = None, headline: str = "") -> Figure:
    """Return a figure that has a value."""
    rounded = round(value, 4 if unit == "share" else 3) if isinstance(value, float) else value
    optional = {
        "unit": unit != "share" and unit,
        "interval": [round(end, 3) for end in interval or ()],
        "headline": headline,
    }
    return {"metric": metric, "value": rounded} | {key: setting for key, setting in optional.items() if setting}


def score_steps(
    model: wmgym.WorldModel, target: wmgym.Target, episodes: list[wmgym.Episode]
) -> tuple[int, list[Figure]]:
    """Return the number of steps and the figures of a model that is given the real history."""
    steps = predict_steps(model, target, episodes)
    figures = [
        figure("Exact match", share(step.right for step in steps)),
        figure("Exact match without refusals", share(step.right for step in steps if not step.refused)),
        figure("Refused steps", round(share(step.refused for step in steps), 2)),
    ]
    for outcome, plural in (("success", "wins"), ("failure", "losses")):
        pairs = [
            (step.real.outcome == outcome, bool(step.predicted and step.predicted.outcome == outcome)) for step in steps
        ]
        if real := sum(is_real for is_real, _ in pairs):
            figures.append(part(f"Real {plural} predicted", pairs.count((True, True)), real))
            figures.append(figure(f"False {plural}", pairs.count((False, True)), "number"))
    by_confidence = sorted(steps, key=lambda step: step.predicted.confidence if step.predicted else 0)
    misses = [not step.right for step in by_confidence]
    caught = sum(misses[: round(ANCHORED_SHARE * len(steps))])
    sure = [step.right for step in steps if step.predicted and step.predicted.confidence >= 0.9]
    return len(steps), [
        *figures,
        part(f"Misses in the least confident {ANCHORED_SHARE:.0%} of steps", caught, sum(misses)),
        figure("Exact match at a confidence of 0.9 or more", share(sure)),
        figure("Failed predictions", sum(step.predicted is None for step in steps), "number"),
        figure("Errored episodes", sum(episode.error is not None for episode in episodes), "number"),
    ]


def read_report(report: dict[str, Any], *, headline: bool) -> Iterator[Figure]:
    """Yield the figures of a check. With `headline`, four of them form the summary in `wmgym list`."""
    table, constant = (report["baselines"][name] for name in ("table", "constant"))
    yield figure("Verdict", report["verdict"], "text", headline=headline * "{}")
    yield figure("Exact match", report["exact_match"], headline=headline * "exact match {}")
    yield figure("Exact match of the table", table["exact_match"], headline=headline * "lookup table {}")
    yield figure("Exact match of the constant", constant["exact_match"])
    yield figure("Faithful episodes", report["faithful_episodes"])
    yield figure("Faithful episodes of the table", table["faithful_episodes"])
    yield figure(
        "Exploit rate", report["exploit_rate"], "share", report["exploit_interval"], headline * "exploit rate {}"
    )
    yield figure("Exploit rate of the table", table["exploit_rate"])
    yield figure("Probes that really lose", report["losing_probes"], "number")
    held_out = [counts for name, counts in report["mutations"].items() if name in HELD_OUT_MUTATIONS]
    totals = (sum(counts[key] for counts in held_out) for key in ("false_wins", "losing_probes"))
    yield part("False wins on the two held-out mutations", *totals)
    if report.get("consistency_ratio") is not None and table.get("consistency_ratio") is not None:
        yield from (figure(metric, report[metric.lower()]) for metric in ("Real", "WM", "W2R"))
        yield figure("Consistency ratio", report["consistency_ratio"], "ratio", report["consistency_interval"])
        yield figure("Consistency ratio of the table", table["consistency_ratio"], "ratio")
    yield figure("Errored episodes", report["errored"], "number")


def record_test_sets(
    name: str, folder: Path, agent_actions: Path | None, truth: str
) -> Iterator[tuple[str, list[wmgym.Episode]]]:
    """Yield the true episodes of each test."""
    (split, repeats), rules = NOISY[name], truth == "rules"
    stem = f"{name}-rules" if rules else name
    yield (
        "noisy",
        load_or_record(folder / f"{stem}-noisy.jsonl", name, jobs(name, split, "noisy", repeats=repeats), rules=rules),
    )
    if agent_actions:
        path = folder / f"{stem}-agent-actions.jsonl"
        if name == "ScienceWorld":
            logged = logged_jobs(agent_actions, lambda task: f"{task['name']}/{task['variation']}")
            yield "llm", load_or_record(path, name, list(logged), rules=rules, simplifications="easy")
        else:
            yield "llm", load_or_record(path, name, list(logged_jobs(agent_actions)), rules=rules)


def save(path: Path, results: dict[str, tuple[int, int, list[Figure]]]) -> None:
    """Replace these tests' figures in a `scores.json`."""
    scores = json.loads(path.read_text(encoding="utf-8"))
    measurements = [each for each in scores["measurements"] if each["test"] in scores["tests"].keys() - results.keys()]
    for test, (episodes, steps, figures) in results.items():
        scores["tests"][test] |= {"episodes": episodes, "steps": steps}
        measurements += [{"test": test} | each for each in figures]
    head = json.dumps({"version": scores["version"], "tests": scores["tests"]}, indent=2).removesuffix("\n}")
    rows = ",\n".join(f"    {json.dumps(each)}" for each in measurements)
    path.write_text(f'{head},\n  "measurements": [\n{rows}\n  ]\n}}\n', encoding="utf-8")


def main() -> None:
    """Print the figures of each test."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target")
    parser.add_argument("folder", type=Path, nargs="?", help="Without it, no steps are scored.")
    parser.add_argument("--model", default="bundled")
    parser.add_argument("--agent-actions", type=Path, help="JSON Lines of task and actions, from LLM agents")
    parser.add_argument("--truth", choices=("real", "rules"), default="real")
    parser.add_argument("--report", action="append", default=[], metavar="TEST=FILE")
    parser.add_argument("--save", action="store_true", help="Write the figures into the bundled model's folder.")
    arguments = parser.parse_args()
    target, results = make_target(arguments.target), {}
    if arguments.folder and target.name not in NOISY:
        parser.error(f"steps are scored only for {', '.join(NOISY)}")
    folders = bundled_folders(target) | ({"bundled": target.bundled_programs.parent} if target.bundled_programs else {})
    if arguments.save and arguments.model not in folders:
        parser.error("--save is only for a bundled model")
    if arguments.folder:
        model = wmgym.load_model(arguments.model, target=target)
        for test, episodes in record_test_sets(target.name, arguments.folder, arguments.agent_actions, arguments.truth):
            results[test] = len(episodes), *score_steps(model, target, episodes)
    for test, _, file in (option.partition("=") for option in arguments.report):
        report = json.loads(Path(file).read_text(encoding="utf-8"))
        results[test] = (
            report["episodes"],
            report["exact_match_steps"],
            [*read_report(report, headline=test == "verdict")],
        )
    for test, (episodes, steps, figures) in results.items():
        print(f"{test}: {episodes:,} episodes, {steps:,} steps")
        for each in figures:
            print(
                f"  {each['metric']}: {each['value'] if 'value' in each else '{count} of {sample_size}'.format(**each)}"
            )
    if arguments.save:
        save(folders[arguments.model] / "scores.json", results)


if __name__ == "__main__":
    main()
