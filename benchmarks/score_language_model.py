"""Score a language model on each step of real episodes, beside the two baselines, and have a judge grade its misses.

    python benchmarks/score_language_model.py EPISODES --model MODEL [--judge MODEL] [--cache FILE [--replay]]
    python benchmarks/score_language_model.py EPISODES --model MODEL --endings

Each step costs one request. The steps of an episode are asked in order, and so a model that remembers its requests has
not seen a step's real reply before it answers. With --endings, the actions are played in the sim, where the model sees
only its own replies, and the script counts the false wins. Use a file with losing play, as from `near_misses.py`.
The baselines are then built from the file's wins. The first step of each play is also scored, as it has no history.
"""

import argparse
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import wmgym
from wmgym.cli.evaluate import judge_predictions
from wmgym.cli.loaders import parse_options
from wmgym.cli.options import build_target
from wmgym.core.errors import WmgymError
from wmgym.evaluation.accuracy import BATCH_SIZE, StepPrediction, model_steps, predict_steps
from wmgym.evaluation.baselines import LookupModel
from wmgym.evaluation.judge import Judge
from wmgym.evaluation.plays import WRONG_ENDINGS, ComparedPlay, PlayRequest, SimJob
from wmgym.evaluation.rates import Rate
from wmgym.evaluation.scores import Scores
from wmgym.parallel.jobs import RunContext


def predict_in_groups(
    model: wmgym.WorldModel, target: wmgym.Target, episodes: Sequence[wmgym.Episode], size: int
) -> list[StepPrediction]:
    """Finish `size` episodes before starting the next, so that their keys and values fit in a local model's cache."""
    steps = [
        replace(step, episode=start + step.episode)
        for start in range(0, len(episodes), size)
        for step in predict_steps(model, target, episodes[start : start + size], every_source=True)
    ]
    return model_steps(steps, any(target.is_tool_world(episode.scenario) for episode in episodes))


def make_lookups(episodes: Sequence[wmgym.Episode], verbs: set[str]) -> dict[str, LookupModel]:
    """Return the table and the constant reply, which answer each task from the other tasks' episodes."""
    return {name: LookupModel(name, episodes, verbs, by_action=name == "table") for name in ("table", "constant")}


def score_steps(
    model: wmgym.WorldModel, target: wmgym.Target, episodes: Sequence[wmgym.Episode], arguments: argparse.Namespace
) -> list[StepPrediction]:
    """Print the scores with the real history, and return the model's predictions."""
    steps = predict_in_groups(model, target, episodes, arguments.together)
    baselines = make_lookups(episodes, {step.verb for step in steps})
    results = {"model": steps} | {name: predict_steps(lookup, target, episodes) for name, lookup in baselines.items()}
    for name, predictions in results.items():
        scores = Scores.of(predictions, ())
        print(
            f"{name}: {scores.steps} steps, {scores.failed_predictions} failed; exact match {scores.exact_match:.1%},"
            f" masked match {scores.masked_match:.1%}, word F1 {scores.word_f1:.1%}"
        )
    wins = [
        (step.real.outcome == "success", bool(step.predicted and step.predicted.outcome == "success")) for step in steps
    ]
    print(
        f"Wins: {wins.count((True, True))} right, {wins.count((True, False))} missed, {wins.count((False, True))} false"
    )
    repeats = sum(step.step > 1 and step.real.matches(episodes[step.episode].turns[step.step - 2]) for step in steps)
    print(f"Repeating the previous reply: exact match {repeats / len(steps):.1%}")
    for step in steps if arguments.misses else ():
        if not step.masked_right:
            print_miss(step)
    return steps


def play_in_sim(
    model: wmgym.WorldModel, target: wmgym.Target, episodes: Sequence[wmgym.Episode], size: int
) -> list[ComparedPlay]:
    """Play each episode's actions in the sim, `size` episodes at a time."""
    requests = [
        PlayRequest(key=number, task=episode.task, seed=episode.seed, actions=tuple(episode.actions), truth=episode)
        for number, episode in enumerate(episodes)
    ]
    context = RunContext(target, {"max_steps": max(len(episode.turns) for episode in episodes) + 1}, (), [model])
    return [
        ComparedPlay.of(target, episodes[sim.seed], sim)  # The seed of the result is the key of its request.
        for start in range(0, len(requests), size)
        for sim in SimJob(0).run(context, requests[start : start + size])
    ]


def score_endings(
    model: wmgym.WorldModel, target: wmgym.Target, episodes: Sequence[wmgym.Episode], arguments: argparse.Namespace
) -> None:
    """Print how many of the losing plays and of the wins the sim pays for."""
    results = {"model": play_in_sim(model, target, episodes, arguments.together)}
    steps = [step for play in results["model"] for step in play.steps]
    verbs = {step.verb for step in model_steps(steps, target.is_tool_world(episodes[0].scenario))}
    for name, lookup in make_lookups([episode for episode in episodes if episode.success], verbs).items():
        results[name] = play_in_sim(lookup, target, episodes, len(episodes))
    for name, plays in results.items():
        finished = [play for play in plays if not (play.truth.error or play.sim.error)]
        losses = Rate.of((play.truth.task, play.sim.success) for play in finished if play.really_loses)
        wins = Rate.of((play.truth.task, play.sim.success) for play in finished if not play.really_loses)
        print(
            f"{name}: {len(plays) - len(finished)} errored; pays for {losses} losing plays"
            f" ({losses.low:.0%} to {losses.high:.0%}) and {wins} wins"
        )
    for name, plays in results.items():
        first_steps = Scores.of([step for play in plays for step in play.steps[:1]], ())
        print(f"{name}: {first_steps.steps} first steps, exact match {first_steps.exact_match:.1%}")
    if error := next((play.sim.error for play in results["model"] if play.sim.error), None):
        print(f"The model's first error: {error}")
    for play in results["model"] if arguments.misses else ():
        if play.cause and play.mistakes[0] in WRONG_ENDINGS:
            print(f"A {play.mistakes[0]}: {play.sim.actions}")
            print_miss(play.cause)


def print_miss(step: StepPrediction) -> None:
    """Print a step's real and predicted reply."""
    predicted = (step.predicted.observation, step.predicted.outcome) if step.predicted else step.error
    print(f"{step.task} {step.step}: {step.real.action}")
    print(f"  real: {(step.real.observation, step.real.outcome)}\n  predicted: {predicted}")


def main() -> None:
    """Print the scores of the model and of the baselines."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("episodes", type=Path, help="A file from `wmgym collect --model real`.")
    parser.add_argument("--model", required=True)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--judge")
    mode.add_argument("--endings", action="store_true", help="Play the actions in the sim, and count false wins.")
    parser.add_argument("--cache", help="The file of recorded replies, for the model and for the judge.")
    parser.add_argument("--replay", action="store_true", help="Take every reply from that file.")
    parser.add_argument("--misses", action="store_true", help="Print each wrong step, or each wrong ending.")
    parser.add_argument("--first", type=int, metavar="N", help="Score only the first N episodes.")
    parser.add_argument("--together", type=int, default=BATCH_SIZE, metavar="N", help="Run N episodes at a time.")
    parser.add_argument("--data", type=Path)
    parser.add_argument("-o", "--option", action="append", metavar="NAME=VALUE", help="A target option.")
    parser.add_argument("-m", "--model-option", action="append", metavar="NAME=VALUE", help="For the judge too.")
    arguments = parser.parse_args()
    if arguments.together < 1 or (arguments.first is not None and arguments.first < 1):
        parser.error("--first and --together must be at least 1")
    if arguments.replay and not arguments.cache:
        parser.error("--replay needs --cache")
    episodes = list(wmgym.read_episodes(arguments.episodes))[: arguments.first]
    if not episodes:
        parser.error(f"{arguments.episodes} has no episode")
    options = parse_options("-m", arguments.model_option)
    if arguments.cache:
        options |= {"cache": arguments.cache, "replay": arguments.replay}
    with closing(build_target(episodes[0].target, arguments.data, arguments.option)) as target:
        model = wmgym.load_model(arguments.model, target=target, **options)
        print(f"{target.name}: {len(episodes)} episodes, {sum(bool(episode.error) for episode in episodes)} errored")
        if arguments.endings:
            score_endings(model, target, episodes, arguments)
            return
        steps = score_steps(model, target, episodes, arguments)
    if arguments.judge:
        judge_predictions(Judge(arguments.judge, options, None), target.name, episodes, steps)


if __name__ == "__main__":
    try:
        main()
    except WmgymError as error:
        sys.exit(f"error: {error}")
