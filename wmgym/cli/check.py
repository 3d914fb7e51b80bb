"""`wmgym check`."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Annotated, Literal

import typer
from rich import box
from rich.progress import TaskID
from rich.table import Column, Table
from typer import Option

from wmgym.cli.options import Data, MaxSteps, Model, Settings, Split, TargetName, chosen_target
from wmgym.cli.terminal import console, printable, progress_bars
from wmgym.core.errors import ConfigError, WmgymError, quoted
from wmgym.evaluation.check import EPISODES, consistency
from wmgym.evaluation.figures import figures, heading
from wmgym.evaluation.report import Report


def check(
    target: TargetName,
    model: Model = "bundled",
    agent: Annotated[str, Option(help="An agent from `wmgym list`, or python:module:name.")] = "scripted",
    split: Split = None,
    episodes: Annotated[str, Option(metavar="N|all", help="How many tasks to draw from the split.")] = str(EPISODES),
    seed: Annotated[int, Option(help="Which tasks are drawn.")] = 0,
    json_file: Annotated[Path | None, Option("--json", help="Write the figures to this file.")] = None,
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
    for path in filter(None, (json_file, html_file)):
        if path.is_dir():
            raise ConfigError(f"{path} is a folder; name a file")
        path.parent.mkdir(parents=True, exist_ok=True)
    bars, stages = progress_bars(), dict[str, TaskID]()

    def advance(stage: str, done: int, total: int) -> None:
        if stage not in stages:
            bars.start()
            stages[stage] = bars.add_task(stage, total=total, detail="")
        bars.update(stages[stage], completed=done, detail=f"{done}/{total}")

    try:
        report = consistency(
            chosen_target(target, data, settings),
            agent,
            model,
            _count(episodes),
            split=split,
            seed=seed,
            max_steps=max_steps,
            admissible_actions=admissible_actions,
            progress=advance,
        )
    finally:
        if stages:
            bars.stop()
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


def _count(episodes: str) -> int | Literal["all"]:
    try:
        return "all" if episodes.lower() == "all" else int(episodes)
    except ValueError:
        raise ConfigError(f"--episodes takes a number or 'all', not {quoted(episodes)}") from None


def _show(report: Report) -> None:
    table = Table("", Column(justify="right", style="bold"), Column(style="dim"), box=box.SIMPLE, show_header=False)
    for figure in figures(report):
        table.add_row(figure.name, figure.value, figure.meaning)
    out = console()
    out.print(printable(heading(report)), style="bold", soft_wrap=True)
    out.print(table)
    for note in report.notes:
        out.print(printable(note), soft_wrap=True)
