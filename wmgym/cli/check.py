"""`wmgym check`."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from wmgym.cli.options import (
    Data,
    Episodes,
    JsonFile,
    MaxSteps,
    Model,
    Seed,
    Settings,
    Split,
    TargetName,
    chosen_target,
    episode_count,
    make_room,
)
from wmgym.cli.terminal import console, figure_list, figure_table, printable, stage_bars
from wmgym.core.errors import ConfigError, WmgymError
from wmgym.evaluation.check import consistency
from wmgym.evaluation.drawing import EPISODES
from wmgym.evaluation.figures import figures, heading, task_type_rows
from wmgym.evaluation.report import Report


def check(
    target: TargetName,
    model: Model = "bundled",
    agent: Annotated[str, Option(help="An agent from `wmgym list`, or python:module:name.")] = "scripted",
    split: Split = None,
    episodes: Episodes = str(EPISODES),
    seed: Seed = 0,
    json_file: JsonFile = None,
    html_file: Annotated[Path | None, Option("--html", help="Write a page with every divergence to this file.")] = None,
    min_ratio: Annotated[float | None, Option(help="Exit with 1 if the ratio is lower, or undefined.")] = None,
    max_steps: MaxSteps = 50,
    admissible_actions: Annotated[bool, Option("--admissible-actions", help="Show them to the agent.")] = False,
    data: Data = None,
    settings: Settings = None,
) -> None:
    """Say how far a world model can be trusted.

    An agent plays the real env and the world model, and its simulated actions are replayed in the real env.
    """
    if min_ratio is not None and not math.isfinite(min_ratio):
        raise ConfigError(f"--min-ratio must be a number, not {min_ratio}")
    if json_file and html_file and json_file.resolve() == html_file.resolve():
        raise ConfigError("--json and --html name the same file")
    make_room(json_file, html_file)
    with stage_bars() as advance:
        report = consistency(
            chosen_target(target, data, settings),
            agent,
            model,
            episode_count(episodes),
            split=split,
            seed=seed,
            max_steps=max_steps,
            admissible_actions=admissible_actions,
            progress=advance,
        )
    _show(report)
    if json_file:
        json_file.write_text(json.dumps(report.to_json(), indent=2) + "\n", encoding="utf-8")
        print(f"Wrote {json_file}")
    if html_file:
        html_file.write_text(report.to_html(), encoding="utf-8")
        print(f"Wrote {html_file}")
    if report.errored == report.episodes:
        raise WmgymError(f"every episode errored; the first: {report.trials[0].errors[0]}")
    ratio = report.consistency_ratio
    if min_ratio is not None and (ratio is None or ratio < min_ratio - 1e-12):
        shown = "undefined" if ratio is None else f"{ratio:.4f}"
        typer.echo(f"The consistency ratio is {shown}, and --min-ratio is {min_ratio}.", err=True)
        raise typer.Exit(1)


def _show(report: Report) -> None:
    out = console()
    out.print(printable(heading(report)), style="bold", soft_wrap=True)
    out.print(figure_list((figure.name, figure.value, figure.meaning) for figure in figures(report)))
    if len(report.task_types) > 1:
        out.print(figure_table(task_type_rows(report)))
    for note in report.notes:
        out.print(printable(note), soft_wrap=True)
