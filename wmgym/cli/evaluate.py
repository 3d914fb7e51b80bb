"""`wmgym eval`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from wmgym.cli.options import (
    Data,
    JsonFile,
    MaxSteps,
    Model,
    RayAddress,
    ResumeRun,
    RunFolder,
    Seed,
    Settings,
    Split,
    TargetName,
    Workers,
    chosen_target,
    episode_count,
    make_room,
    need_engine,
)
from wmgym.cli.parties import AGENTS, AgentOptions, ModelOptions, chosen_agents, chosen_models, show_usage, usual_agent
from wmgym.cli.terminal import console, figure_list, figure_table, printable, stage_bars
from wmgym.core.episode import Episode, read_episodes
from wmgym.core.errors import ConfigError, DataError, WmgymError
from wmgym.core.records import History, Outcome, Turn, digest_of
from wmgym.core.twin import whole_number
from wmgym.crew.cast import Cast, Play
from wmgym.crew.crew import Crew
from wmgym.evaluation.accuracy import first_failure
from wmgym.evaluation.drawing import EPISODES, draw_jobs
from wmgym.evaluation.figures import percent
from wmgym.evaluation.journal import Journal, identity
from wmgym.evaluation.scores import Ending, Evaluation, Scores

_STEPS_PER_ROW = 5
_SHOWN_CHARACTERS = 300


def evaluate(
    target: TargetName,
    model: Model = "bundled",
    file: Annotated[Path | None, Option(help="Score the episodes of this file, and play none.")] = None,
    agent: Annotated[str | None, Option(help=f"Who plays: {AGENTS}. The default is noisy, or else scripted.")] = None,
    split: Split = None,
    episodes: Annotated[
        str | None, Option(metavar="N|all", help=f"How many to play, or to read. The default is {EPISODES}, or all.")
    ] = None,
    seed: Seed = 0,
    worst: Annotated[int, Option(help="How many misses to list.")] = 5,
    json_file: JsonFile = None,
    max_steps: MaxSteps = 50,
    data: Data = None,
    settings: Settings = None,
    model_options: ModelOptions = None,
    agent_options: AgentOptions = None,
    out: RunFolder = None,
    resume: ResumeRun = False,
    workers: Workers = None,
    ray: RayAddress = None,
) -> None:
    """Score a world model's predictions step by step, against episodes of the real env."""
    worst, built = whole_number("--worst", worst, least=0), chosen_target(target, data, settings)
    count = episode_count(episodes or ("all" if file else str(EPISODES)))
    if file and (agent or agent_options or split):
        raise ConfigError("--agent and --split choose what is played, and with --file nothing is")
    if file and json_file and file.resolve() == json_file.resolve():
        raise ConfigError("--json names the episode file")
    if not file:
        need_engine(built)
    make_room(json_file)
    played = _read(file, count) if file else []
    players = [] if file else chosen_agents([agent or usual_agent(built)], built, agent_options)
    [loaded] = chosen_models([model], built, model_options)
    about = {"target": identity(built), "model": identity(loaded)}
    cast = Cast(built, {"split": split, "max_steps": max_steps}, players, [loaded])
    with (
        stage_bars() as advance,
        closing(Journal(out, resume=resume, progress=advance)) as journal,
        closing(Crew(cast, workers, ray)) as crew,
    ):
        if file:
            journal.begin(
                **about, episodes=digest_of([(e.scenario.digest, History.of(e.turns).digest) for e in played])
            )
        else:
            tasks = {own: task for task, own in draw_jobs(cast.real(), players, count, seed)[0]}
            journal.begin(**about, agent=identity(players[0]), tasks=digest_of(tasks), max_steps=max_steps)
            played = journal.stage(
                "real", "Playing for real", list(tasks), lambda seeds: crew.do(Play(0), [(tasks[s], s) for s in seeds])
            ).episodes
        evaluation = Evaluation.of(loaded, built, played, journal, crew)
    _show(evaluation, worst)
    show_usage([*players, loaded])
    if json_file:
        json_file.write_text(json.dumps(evaluation.to_json(worst), indent=2) + "\n", encoding="utf-8")
        print(f"Wrote {json_file}")
    if len(evaluation.errors) == evaluation.episodes:
        raise WmgymError(f"every episode errored; the first: {evaluation.errors[0]}")
    if failure := first_failure(evaluation.guesses):
        if all(guess.predicted is None for guess in evaluation.guesses):
            raise WmgymError(f"every prediction failed; the first: {failure}")
        print(printable(f"The first failed prediction: {failure}"))


def _read(file: Path, count: int | Literal["all"]) -> list[Episode]:
    episodes = list(islice(read_episodes(file), None if count == "all" else whole_number("--episodes", count)))
    if not episodes:
        raise DataError(f"no episodes in {file}")
    return episodes


def _show(evaluation: Evaluation, worst: int) -> None:
    out, total = console(), evaluation.total()
    about = f"{evaluation.target}: model {evaluation.model} against {'; '.join(evaluation.answered_by)}"
    out.print(printable(f"{about}, {evaluation.episodes:,} episodes"), style="bold", soft_wrap=True)
    totals = [
        ("Steps", f"{total.steps:,}", f"{percent(total.refused)} were refused"),
        ("Errored episodes", str(len(evaluation.errors)), "scored up to the error"),
        ("Failed predictions", str(total.failed_predictions), "counted as misses"),
        ("Exact match", percent(total.exact_match, 2), "given the real history"),
        ("Without refusals", percent(total.exact_match_without_refusals, 2), ""),
        ("In any order", percent(total.match_in_any_order, 2), "the same words and outcome"),
        ("Word F1", percent(total.word_f1, 2), ""),
        ("Free-running match", percent(total.free_running_match, 2), "given its own predictions"),
        *_ending_rows("Success", total.success),
        *_ending_rows("Failure", total.failure),
    ]
    if evaluation.local_steps:
        totals.append(("Local answers", f"{evaluation.local_steps:,}", "needed no model, and are left out"))
    if scores := evaluation.json:
        totals += [
            ("Canonical match", percent(scores.canonical_match, 2), f"of {scores.steps:,} JSON replies"),
            ("Schema validity", percent(scores.schema_valid, 2), "at the first try"),
            ("Field F1", percent(scores.field_f1, 2), ""),
            ("Final state match", percent(scores.final_state_match, 2), "of episodes that write"),
        ]
    out.print(figure_list(totals))
    steps = {f"{first}-{first + _STEPS_PER_ROW - 1}": row for first, row in evaluation.by_step(_STEPS_PER_ROW).items()}
    for name, table in (("task type", evaluation.by_task_type()), ("verb", evaluation.by_verb()), ("step", steps)):
        out.print(figure_table(_rows(name, table)))
    for guess in evaluation.worst(worst):
        lines = (f"{guess.task}, step {guess.step}: {guess.real.action}", f"  real:  {_line(guess.real)}")
        for line in (*lines, f"  model: {_line(guess.predicted)}"):
            out.print(printable(line), soft_wrap=True)


def _ending_rows(name: str, ending: Ending) -> list[tuple[str, str, str]]:
    return [
        (f"{name} precision", percent(ending.precision), f"of {ending.predicted} predicted"),
        (f"{name} recall", percent(ending.recall), f"of {ending.real} real"),
    ]


def _rows(name: str, table: Mapping[str, Scores]) -> list[tuple[str, ...]]:
    def rate(fraction: float | None, digits: int = 1) -> str:
        return "-" if fraction is None else percent(fraction, digits)

    rows = [
        (
            key,
            f"{row.steps:,}",
            *map(rate, (row.exact_match, row.free_running_match, row.word_f1)),
            f"{rate(row.success.precision, 0)}/{rate(row.success.recall, 0)}",
        )
        for key, row in table.items()
    ]
    return [(name, "steps", "exact", "free", "F1", "success P/R"), *rows]


def _line(turn: Turn | None) -> str:
    if turn is None:
        return "(no answer)"
    text = " ".join(turn.observation.split())
    cut = text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + " ..."
    return cut if turn.outcome == Outcome.ONGOING else f"{cut} [{turn.outcome}]"
