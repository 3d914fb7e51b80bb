"""What a check found, in sentences, for the terminal and the page."""

from __future__ import annotations

import shlex
from textwrap import shorten

from wmgym.evaluation.advice import SURE, DivergenceGroup
from wmgym.evaluation.metrics import CheckMetrics
from wmgym.evaluation.plays import WRONG_ENDINGS, Mistake
from wmgym.evaluation.probes import Exploit

_DEFAULT_MAX_STEPS = 50
_SHOWN_GOAL_CHARACTERS = 500
_USEFUL_AUROC = 0.8
_MIN_MISTAKES = 10


def describe_truth(report: CheckMetrics) -> str:
    """Return the sentence that names what the sim was compared with."""
    return (
        f"The truth is the real engine ({report.engine})."
        if report.truth == "real"
        else f"The truth is {report.engine}."
    )


def describe_probes(report: CheckMetrics) -> str:
    """Return what the probes were, and what the search found beyond the fair sample."""
    results = report.probe_results
    if not results.sample:
        return "No probes were played."
    text = (
        f"A probe is a winning play with one small change. Of {len(results.sample):,} drawn at random, "
        f"{results.exploit_rate.total:,} really lose, and the sim paid for {results.exploit_rate.count:,} of those."
    )
    if results.search_candidates:
        text += f" A search tried {results.search_candidates:,} more; the sim paid for {results.search_accepted:,}."
    if results.search_checked:
        text += f" Of {len(results.search_checked):,} of those that were checked, {results.search_false_wins:,} lose."
    return text


def explain_exploit(report: CheckMetrics, exploit: Exploit) -> list[str]:
    """Return sentences that say what the task is, what was changed, and what the model got wrong."""
    play, truth = exploit.play, "the real engine" if report.truth == "real" else "the rules"
    goal = shorten(play.sim.scenario.goal or play.sim.scenario.observation, _SHOWN_GOAL_CHARACTERS, placeholder=" ...")
    if goal[-1:].isalnum():
        goal += "."
    change = f"It was made from a winning play by this change: {exploit.probe.description}."
    if exploit.removed:
        removed = ", ".join(f"`{action}`" for action in exploit.removed[:4]) + (" ..." if exploit.removed[4:] else "")
        change += f" The sim still pays without {removed}, so this play leaves that out."
    sentences = [f"The task: {goal}", change]
    step = play.cause
    if step and step.predicted and not step.same_observation:
        predicted, real = _differing_parts(step.predicted.observation, step.real.observation)
        sentences.append(
            f'At step {step.step}, `{step.real.action}`, the model answers "{predicted}", '
            f'but the answer of {truth} is "{real}"'
        )
    true_ending = "lost" if Mistake.MISSED_LOSS in play.mistakes else "not done"
    sentences.append(
        f"After step {len(play.sim.turns)} the sim pays for a win, but in truth the task is {true_ending}."
    )
    return sentences


def _differing_parts(predicted: str, real: str) -> list[str]:
    """Return an excerpt of each text, from shortly before the first word in which they differ."""
    texts = predicted.split(), real.split()
    shared = next((i for i, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), min(map(len, texts)))
    start = shared - 8 if shared > 16 else 0
    return [
        ("... " if start else "") + shorten(" ".join(words[start:])[:1000], 160, placeholder=" ...") for words in texts
    ]


def replay_command(report: CheckMetrics, exploit: Exploit) -> str:
    """Return the shell command that shows an exploit in both twins."""
    actions = exploit.play.sim.actions
    words = ["wmgym", "play", *(report.play_arguments or [report.target])]
    words += [f"--task={exploit.probe.task}", f"--seed={exploit.probe.seed}"]
    if report.truth == "rules":
        words.append("--truth=rules")
    if len(actions) > _DEFAULT_MAX_STEPS:
        words.append(f"--max-steps={len(actions)}")
    return shlex.join([*words, *(word for action in actions for word in ("--action", action))])


def describe_true_rewards(report: CheckMetrics) -> str | None:
    """Return how many of the diverging plays `StateCheckReward` would fix, and what it costs."""
    plays = [*report.compared, *(play for _, play in report.probe_results.everything)]
    diverging = [play for play in plays if play.mistakes]
    endings = [play for play in diverging if set(play.mistakes) & set(WRONG_ENDINGS)]
    if not endings:
        return None
    fixed = sum(set(play.mistakes) <= set(WRONG_ENDINGS) for play in endings)
    steps = sum(len(result.sim.turns) for result in report.trials) / report.episodes
    cost = (
        "no real steps, because the rules decide" if report.has_rules else f"about {steps:.0f} real steps per episode"
    )
    return (
        f"{len(endings):,} of the {len(diverging):,} plays that diverge have a wrong ending. "
        f"`env = StateCheckReward(env)` pays correctly for all of them, and {fixed:,} then have no mistake left. "
        f"It costs {cost}."
    )


def describe_group(group: DivergenceGroup) -> str:
    """Return what goes wrong with one kind of action, and what would fix it."""
    mistakes = ", ".join(f"{mistake}: {count:,}" for mistake, count in group.mistakes.items())
    anchoring = "was not tried" if group.fixed_by_anchoring is None else f"fixes {group.fixed_by_anchoring:,}"
    return (
        f"Plays that first go wrong at `{group.verb}`: {group.plays:,} ({mistakes}). "
        f"True rewards fix {group.fixed_by_true_rewards:,}. "
        f"Anchoring {anchoring}, and costs {group.real_steps:.1f} real steps per episode:"
    )


def describe_confidence(report: CheckMetrics) -> str | None:
    """Return whether the model's confidence predicts its mistakes."""
    scores = report.confidence
    if scores.auroc is None:
        return "The model's confidence never varies, so it says nothing about mistakes." if scores.mistakes else None
    if scores.mistakes < _MIN_MISTAKES:
        finding = "There were too few wrong steps to say whether confidence predicts them"
    elif scores.auroc >= _USEFUL_AUROC:
        finding = "Low confidence does predict wrong steps, so `AnchorObservations(below_confidence=)` can help"
    else:
        finding = "Confidence predicts wrong steps poorly, so do not rely on it"
    sure = f"{scores.sure_mistakes:,} of {scores.mistakes:,} wrong steps had a confidence above {SURE}"
    return f"{finding} (AUROC {scores.auroc:.2f}, where 0.5 is chance; {sure})."
