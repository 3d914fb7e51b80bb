"""The parts of `wmgym eval` that ask a judge."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

from typer import Option

from wmgym.cli.loaders import parse_options, show_usage
from wmgym.cli.terminal import console, escape_control, figure_table, stage_bars
from wmgym.core.episode import Episode
from wmgym.core.errors import ConfigError
from wmgym.evaluation.accuracy import StepPrediction
from wmgym.evaluation.agent_world_bench import NAME, Candidate, read_rows
from wmgym.evaluation.judge import DIMENSIONS, Case, Judge, Judgement, Verdict
from wmgym.evaluation.scores import VERSION
from wmgym.prompts.episode_tokenizer import OUTCOME_MARKERS

JudgeName = Annotated[
    str | None,
    Option("--judge", metavar="MODEL", help="Have this model grade the replies: hf:, openai: or python:module:name."),
]
JudgeOptions = Annotated[
    list[str] | None, Option("--judge-option", "-j", metavar="NAME=VALUE", help="One of the judge's own.")
]
JudgePrompts = Annotated[
    Path | None, Option(help="A file with the judge's system prompt, or AgentWorldBench's folder of prompts.")
]


def chosen_judge(name: str | None, options: list[str] | None, prompts: Path | None) -> Judge | None:
    """The judge that these arguments describe, if any."""
    if name is None and (options or prompts):
        raise ConfigError("--judge-option and --judge-prompts are for a judge; pass --judge")
    return None if name is None else Judge(name, parse_options("--judge-option", options), prompts)


def judge_guesses(
    judge: Judge, target: str, episodes: Sequence[Episode], guesses: Sequence[StepPrediction]
) -> Judgement:
    """Print and return the grades of a model's guesses. An exact match gets full marks without asking."""
    pasts = [
        [("", own.scenario.observation), *((turn.action, turn.observation) for turn in own.turns)] for own in episodes
    ]

    def case(guess: StepPrediction) -> Case | Verdict:
        if guess.predicted is None or guess.right:
            return dict.fromkeys(DIMENSIONS, 5) if guess.right else str(guess.error)
        ours, real = (turn.observation + OUTCOME_MARKERS[turn.outcome] for turn in (guess.predicted, guess.real))
        return Case(
            domain=target,
            history=pasts[guess.episode][: guess.step],
            action=guess.real.action,
            predicted=ours,
            real=real,
        )

    judgement = Judgement.of(list(_verdicts(judge, map(case, guesses), len(guesses))))
    _show(judge, {target: judgement})
    return judgement


def judge_benchmark(
    judge: Judge, path: Path, model: str, options: Mapping[str, Any], most: int | None
) -> dict[str, Any]:
    """Print and return a model's scores on AgentWorldBench, for at most so many rows of each domain."""
    domains = defaultdict(list)
    for row in read_rows(path):
        domains[row.domain].append(row)
    rows = [row for own in domains.values() for row in own[:most]]
    for domain in domains:
        judge.system(domain)  # A missing prompt is better found before the long wait.
    candidate, verdicts = Candidate(model, options), defaultdict(list)
    for row, verdict in zip(rows, _verdicts(judge, candidate.cases(rows), len(rows)), strict=True):
        verdicts[row.domain].append(verdict)
    judgements = {domain: Judgement.of(own) for domain, own in sorted(verdicts.items())}
    judged = [own.score_of_judged for own in judgements.values() if own.score_of_judged is not None]
    means = {
        "score": fmean(own.score for own in judgements.values()),
        "score_of_judged": fmean(judged) if judged else None,
    }
    _show(judge, judgements)
    print(f"Mean of the domains: {means['score']:.2f}; without failures: {_score(means['score_of_judged'])}")
    show_usage([candidate.chat])
    about = {"version": VERSION, "target": NAME, "model": model, "judge": judge.name}
    return about | means | {"domains": {domain: asdict(own) for domain, own in judgements.items()}}


def _verdicts(judge: Judge, cases: Iterable[Case | Verdict], total: int) -> Iterator[Verdict]:
    with stage_bars() as advance:
        advance("Judging", 0, total)
        for done, verdict in enumerate(judge.verdicts(cases), start=1):
            advance("Judging", done, total)
            yield verdict


def _show(judge: Judge, judgements: Mapping[str, Judgement]) -> None:
    rows = [
        (name, f"{own.replies:,}", f"{own.failed:,}", *map(_score, (*own.dimensions.values(), own.score)))
        for name, own in judgements.items()
    ]
    console().print(
        figure_table([("", "replies", "failed", "format", "facts", "consist.", "realism", "quality", "score"), *rows])
    )
    if failure := next((own.first_failure for own in judgements.values() if own.failed), None):
        print(escape_control(f"A failed reply or judgement counts as 0. The first: {failure}"))
    show_usage([judge.chat])


def _score(score: float | None) -> str:
    return "-" if score is None else f"{score:.2f}"
