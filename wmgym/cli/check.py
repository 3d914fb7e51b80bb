"""`wmgym check`."""

import math
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from wmgym.cli import options
from wmgym.cli.loaders import AGENTS, AgentOptions, ModelOptions, load_agents, load_models, show_usage
from wmgym.cli.terminal import console, metric_list, metric_table, print_line, stage_bars
from wmgym.core.errors import ConfigError, WmgymError
from wmgym.evaluation import tables
from wmgym.evaluation.check import compare
from wmgym.evaluation.report import Comparison, Report
from wmgym.evaluation.sampling import DEFAULT_EPISODES


def check(
    target_name: options.TargetName,
    model: Annotated[
        list[str] | None, Option(help=f"The world model: {options.MODELS}. The default is bundled.")
    ] = None,
    agent: Annotated[list[str] | None, Option(help=f"The agent: {AGENTS}. The default is scripted.")] = None,
    split: options.Split = None,
    episodes: options.Episodes = str(DEFAULT_EPISODES),
    seed: options.Seed = 0,
    json_file: options.JsonFile = None,
    html_file: Annotated[Path | None, Option("--html", help="Write an HTML report with every divergence.")] = None,
    min_ratio: Annotated[float | None, Option(help="Exit with 1 if the ratio is lower, or undefined.")] = None,
    max_steps: options.MaxSteps = 50,
    admissible_actions: Annotated[bool, Option("--admissible-actions", help="Show valid actions to agents.")] = False,
    data: options.Data = None,
    target_options: options.TargetOptions = None,
    model_options: ModelOptions = None,
    agent_options: AgentOptions = None,
    out: options.RunFolder = None,
    resume: options.ResumeRun = False,
    workers: options.Workers = None,
    ray: options.RayAddress = None,
) -> None:
    """Measure how far a world model can be trusted.

    An agent plays the same tasks in the real env and in the sim, and its sim actions are replayed in the real env.
    Repeat --agent or --model to compare several.
    """
    if min_ratio is not None and not math.isfinite(min_ratio):
        raise ConfigError(f"--min-ratio must be a finite number, got {min_ratio}")
    if json_file and html_file and json_file.resolve() == html_file.resolve():
        raise ConfigError("--json and --html must be different files")
    options.ensure_parent_dirs(json_file, html_file)
    target = options.build_target(target_name, data, target_options)
    count = options.parse_episode_count(episodes)
    options.require_engine(target)
    target.split(split)  # A wrong split fails before the slow load of a model.
    agents = load_agents(agent or ["scripted"], target, agent_options)
    models = load_models(model or ["bundled"], target, model_options)
    with stage_bars() as progress:
        comparison = compare(
            target,
            agents,
            models,
            count,
            split=split,
            seed=seed,
            max_steps=max_steps,
            admissible_actions=admissible_actions,
            progress=progress,
            out=out,
            resume=resume,
            workers=workers,
            ray=ray,
        )
    result = comparison.reports[0] if len(comparison.reports) == 1 else comparison
    _show(result)
    show_usage([*agents, *models])
    options.write_json(json_file, result.to_json())
    if html_file:
        html_file.write_text(result.to_html(), encoding="utf-8")
        print(f"Wrote {html_file}")
    _exit_if_failed(comparison, min_ratio)


def _exit_if_failed(comparison: Comparison, min_ratio: float | None) -> None:
    """Exit with 2 if every episode of any report errored, and with 1 if any ratio is too low."""
    for report in comparison.reports:
        if report.errored == report.episodes:
            raise WmgymError(f"every episode errored; the first error: {report.trials[0].errors[0]}")
    for ratio in (report.consistency_ratio for report in comparison.reports):
        if min_ratio is not None and (ratio is None or ratio < min_ratio - 1e-12):
            shown = "undefined" if ratio is None else f"{ratio:.4f}"
            typer.echo(f"The consistency ratio is {shown}, but --min-ratio is {min_ratio}.", err=True)
            raise typer.Exit(1)


def _show(result: Report | Comparison) -> None:
    if isinstance(result, Comparison):
        print_line(tables.comparison_heading(result.reports), "bold")
        console().print(metric_table(tables.comparison_table(result.reports)))
        notes = tables.comparison_notes(result.reports, result.rankings)
    else:
        print_line(tables.check_heading(result), "bold")
        console().print(metric_list(tables.check_rows(result)))
        if len(result.task_types) > 1:
            console().print(metric_table(tables.task_type_table(result)))
        notes = result.notes
    for note in notes:
        print_line(note)
