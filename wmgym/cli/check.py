"""`wmgym check`."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from wmgym.cli.loaders import AGENTS, AgentOptions, ModelOptions, load_agents, load_models, show_usage
from wmgym.cli.options import (
    MODELS,
    Data,
    Episodes,
    JsonFile,
    MaxSteps,
    RayAddress,
    ResumeRun,
    RunFolder,
    Seed,
    Split,
    TargetName,
    TargetOptions,
    Workers,
    build_target,
    ensure_parent_dirs,
    parse_episode_count,
    require_engine,
)
from wmgym.cli.terminal import console, escape_control, figure_list, figure_table, stage_bars
from wmgym.core.errors import ConfigError, WmgymError
from wmgym.evaluation import tables
from wmgym.evaluation.check import compare
from wmgym.evaluation.comparison import Comparison
from wmgym.evaluation.report import Report
from wmgym.evaluation.sampling import DEFAULT_EPISODES


def check(
    target: TargetName,
    model: Annotated[list[str] | None, Option(help=f"The world model: {MODELS}. The default is bundled.")] = None,
    agent: Annotated[list[str] | None, Option(help=f"Who plays: {AGENTS}. The default is scripted.")] = None,
    split: Split = None,
    episodes: Episodes = str(DEFAULT_EPISODES),
    seed: Seed = 0,
    json_file: JsonFile = None,
    html_file: Annotated[Path | None, Option("--html", help="Write a page with every divergence to this file.")] = None,
    min_ratio: Annotated[float | None, Option(help="Exit with 1 if the ratio is lower, or undefined.")] = None,
    max_steps: MaxSteps = 50,
    admissible_actions: Annotated[bool, Option("--admissible-actions", help="Show them to the agent.")] = False,
    data: Data = None,
    settings: TargetOptions = None,
    model_options: ModelOptions = None,
    agent_options: AgentOptions = None,
    out: RunFolder = None,
    resume: ResumeRun = False,
    workers: Workers = None,
    ray: RayAddress = None,
) -> None:
    """Say how far a world model can be trusted.

    An agent plays the real env and the world model, and its simulated actions are replayed in the real env.
    Repeat --agent or --model to compare several.
    """
    if min_ratio is not None and not math.isfinite(min_ratio):
        raise ConfigError(f"--min-ratio must be a number, not {min_ratio}")
    if json_file and html_file and json_file.resolve() == html_file.resolve():
        raise ConfigError("--json and --html name the same file")
    ensure_parent_dirs(json_file, html_file)
    built, count = build_target(target, data, settings), parse_episode_count(episodes)
    require_engine(built)
    built.split(split)  # A wrong split fails before the slow load of a model.
    agents = load_agents(agent or ["scripted"], built, agent_options)
    models = load_models(model or ["bundled"], built, model_options)
    with stage_bars() as advance:
        comparison = compare(
            built,
            agents,
            models,
            count,
            split=split,
            seed=seed,
            max_steps=max_steps,
            admissible_actions=admissible_actions,
            progress=advance,
            out=out,
            resume=resume,
            workers=workers,
            ray=ray,
        )
    result = comparison.reports[0] if len(comparison.reports) == 1 else comparison
    _show(result)
    show_usage([*agents, *models])
    if json_file:
        json_file.write_text(json.dumps(result.to_json(), indent=2) + "\n", encoding="utf-8")
        print(f"Wrote {json_file}")
    if html_file:
        html_file.write_text(result.to_html(), encoding="utf-8")
        print(f"Wrote {html_file}")
    _judge(comparison, min_ratio)


def _judge(comparison: Comparison, min_ratio: float | None) -> None:
    """Exit as the worst report asks."""
    for report in comparison.reports:
        if report.errored == report.episodes:
            raise WmgymError(f"every episode errored; the first: {report.trials[0].errors[0]}")
    for ratio in (report.consistency_ratio for report in comparison.reports):
        if min_ratio is not None and (ratio is None or ratio < min_ratio - 1e-12):
            shown = "undefined" if ratio is None else f"{ratio:.4f}"
            typer.echo(f"The consistency ratio is {shown}, and --min-ratio is {min_ratio}.", err=True)
            raise typer.Exit(1)


def _show(result: Report | Comparison) -> None:
    out = console()
    if isinstance(result, Comparison):
        out.print(escape_control(tables.comparison_heading(result)), style="bold", soft_wrap=True)
        out.print(figure_table(tables.comparison_rows(result)))
    else:
        out.print(escape_control(tables.heading(result)), style="bold", soft_wrap=True)
        out.print(figure_list((figure.name, figure.value, figure.meaning) for figure in tables.figures(result)))
        if len(result.task_types) > 1:
            out.print(figure_table(tables.task_type_rows(result)))
    for note in tables.comparison_remarks(result) if isinstance(result, Comparison) else result.notes:
        out.print(escape_control(note), soft_wrap=True)
