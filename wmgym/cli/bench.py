"""`wmgym bench`."""

from __future__ import annotations

import json
from contextlib import closing
from typing import Annotated

from typer import Option

from wmgym.bench.benchmark import Benchmark
from wmgym.cli.loaders import AGENTS, ModelOptions, default_agent, load_agents, load_models, parse_options
from wmgym.cli.options import (
    Data,
    JsonFile,
    MaxSteps,
    Model,
    Split,
    TargetName,
    TargetOptions,
    build_target,
    ensure_parent_dirs,
)
from wmgym.cli.terminal import console, escape_control, figure_table, stage_bars
from wmgym.core.errors import ConfigError, check_int
from wmgym.parallel.jobs import RunContext

MAX_TASKS = 100_000


def bench(
    target: TargetName,
    model: Model = "bundled",
    envs: Annotated[int, Option(help="The sim envs of the headline figure and of the other runtimes.")] = 64,
    json_file: JsonFile = None,
    tasks: Annotated[int | None, Option(help="How many distinct tasks. The default is 256, or --envs if more.")] = None,
    seconds: Annotated[float, Option(help="A contender starts no episode after this long.")] = 15,
    rounds: Annotated[int, Option(min=1, max=100, help="Take the median of so many runs of under ten seconds.")] = 1,
    agent: Annotated[
        str | None, Option(help=f"Whose actions: {AGENTS}. The default is noisy, or else scripted.")
    ] = None,
    split: Split = None,
    max_steps: MaxSteps = 50,
    data: Data = None,
    settings: TargetOptions = None,
    model_options: ModelOptions = None,
) -> None:
    """Measure speed and memory: of the real engine, of wmgym, and of other runtimes on the same weights."""
    count = max(check_int("--envs", envs), 256) if tasks is None else check_int("--tasks", tasks)
    if max(check_int("--envs", envs), count) > MAX_TASKS:
        raise ConfigError(f"--envs and --tasks are at most {MAX_TASKS:,}")
    if not seconds > 0:
        raise ConfigError(f"--seconds must be a number above 0, not {seconds}")
    if "cache" in parse_options("--model-option", model_options):
        raise ConfigError("a benchmark uses no recorded replies; leave out cache=")
    ensure_parent_dirs(json_file)
    built = build_target(target, data, settings)
    built.split(split)
    agents = load_agents([agent or default_agent(built)], built, None)
    run_context = RunContext(
        built, {"split": split, "max_steps": max_steps}, agents, load_models([model], built, model_options)
    )
    with closing(run_context), stage_bars() as advance:
        race = Benchmark.run(run_context, envs, count, seconds, rounds, advance)
    _show(race)
    if json_file:
        json_file.write_text(json.dumps(race.to_json(), indent=2) + "\n", encoding="utf-8")
        print(f"Wrote {json_file}")


def _show(race: Benchmark) -> None:
    out = console()
    rows: list[tuple[str, ...]] = [("", "envs", "steps/s", "peak MiB", "episodes", "errored", "agree", "matmul")]
    about = f"{race.target} ({race.split}): model {race.model}, actions of {race.agent}"
    machine = f"{race.cores} cores that multiply matrices at {race.matmul_flops_per_s / 1e9:.0f} GFLOP/s"
    out.print(escape_control(f"{about}, {machine}"), style="bold", soft_wrap=True)
    for heat in race.heats:
        share = race.matmul_share(heat)
        counts = (f"{number:,.0f}" for number in (heat.peak_mib, heat.episodes, heat.errored))
        figures = (f"{heat.steps_per_s:,.1f}", *counts, f"{heat.agreement:.1%}", f"{share:.0%}" if share else "")
        rows.append((heat.name, str(heat.envs), *figures))
    out.print(figure_table(rows))
    for line in (*(f"{ratio:8,.1f} times: {name}" for name, ratio in race.ratios().items()), *race.notes):
        out.print(escape_control(line), soft_wrap=True)
