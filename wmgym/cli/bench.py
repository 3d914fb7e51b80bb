"""`wmgym bench`."""

from contextlib import closing
from typing import Annotated

from typer import Option

from wmgym.bench.benchmark import Benchmark
from wmgym.cli import options
from wmgym.cli.loaders import AGENTS, ModelOptions, default_agent, load_agents, load_models, parse_options
from wmgym.cli.terminal import console, metric_table, print_line, stage_bars
from wmgym.core.errors import ConfigError, check_int
from wmgym.parallel.jobs import RunContext

MAX_TASKS = 100_000


def bench(
    target_name: options.TargetName,
    model: options.Model = "bundled",
    envs: Annotated[int, Option(help="How many sim envs the main result and the other runtimes use.")] = 64,
    json_file: options.JsonFile = None,
    tasks: Annotated[int | None, Option(help="How many tasks. The default is the larger of 256 and --envs.")] = None,
    seconds: Annotated[float, Option(help="A run starts no new episode after this time.")] = 15,
    rounds: Annotated[int, Option(min=1, max=100, help="Repeat runs of under 10 s this often; take the median.")] = 1,
    agent: Annotated[
        str | None, Option(help=f"Whose actions to play: {AGENTS}. The default is noisy, or else scripted.")
    ] = None,
    split: options.Split = None,
    max_steps: options.MaxSteps = 50,
    data: options.Data = None,
    target_options: options.TargetOptions = None,
    model_options: ModelOptions = None,
    true_rewards: Annotated[bool, Option("--true-rewards", help="Also time the sim under StateCheckReward.")] = False,
) -> None:
    """Measure the speed and memory of the real engine, of wmgym, and of other runtimes on the same weights."""
    check_int("--envs", envs, most=MAX_TASKS)
    max_tasks = max(envs, 256) if tasks is None else check_int("--tasks", tasks, most=MAX_TASKS)
    if not seconds > 0:
        raise ConfigError(f"--seconds must be a number above 0, got {seconds}")
    if "cache" in parse_options("--model-option", model_options):
        raise ConfigError("a benchmark must not use cached replies; remove -m cache=")
    options.ensure_parent_dirs(json_file)
    target = options.build_target(target_name, data, target_options)
    target.split(split)  # A wrong split fails before the slow load of a model.
    agents = load_agents([agent or default_agent(target)], target, None)
    models = load_models([model], target, model_options)
    run_context = RunContext(target, {"split": split, "max_steps": max_steps}, agents, models)
    with closing(run_context), stage_bars() as progress:
        benchmark = Benchmark.run(run_context, envs, max_tasks, seconds, rounds, progress, true_rewards=true_rewards)
    _show(benchmark)
    options.write_json(json_file, benchmark.to_json())


def _show(benchmark: Benchmark) -> None:
    machine = f"{benchmark.cores} cores that multiply matrices at {benchmark.matmul_flops_per_s / 1e9:.0f} GFLOP/s"
    about = f"{benchmark.target} ({benchmark.split}): model {benchmark.model}, actions of {benchmark.agent}"
    print_line(f"{about}, {machine}", "bold")
    rows: list[tuple[str, ...]] = [("", "envs", "steps/s", "peak MiB", "episodes", "errored", "agree", "matmul")]
    for run in benchmark.heats:
        share = benchmark.matmul_share(run)
        counts = [f"{number:,.0f}" for number in (run.peak_mib, run.episodes, run.errored)]
        shares = [f"{run.agreement:.1%}", f"{share:.0%}" if share else ""]
        rows.append((run.name, str(run.envs), f"{run.steps_per_s:,.1f}", *counts, *shares))
    console().print(metric_table(rows))
    for name, ratio in benchmark.ratios().items():
        print_line(f"{ratio:8,.1f} times: {name}")
    for note in benchmark.notes:
        print_line(note)
