"""`wmgym eval`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from wmgym.cli.judging import JudgeName, JudgeOptions, JudgePrompts, chosen_judge, judge_benchmark, judge_guesses
from wmgym.cli.loaders import (
    AGENTS,
    AgentOptions,
    ModelOptions,
    default_agent,
    load_agents,
    load_models,
    parse_options,
    show_usage,
)
from wmgym.cli.options import (
    Data,
    JsonFile,
    MaxSteps,
    Model,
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
from wmgym.cli.scorecard import show_scores
from wmgym.cli.terminal import escape_control, stage_bars
from wmgym.core.episode import Episode, read_episodes
from wmgym.core.errors import ConfigError, DataError, WmgymError, check_int
from wmgym.core.records import History, digest_of
from wmgym.core.target import BUNDLED_MODELS
from wmgym.evaluation import agent_world_bench
from wmgym.evaluation.accuracy import first_failure
from wmgym.evaluation.generation import Generation
from wmgym.evaluation.journal import Journal, identity
from wmgym.evaluation.judge import Judge
from wmgym.evaluation.sampling import DEFAULT_EPISODES, sample_tasks
from wmgym.evaluation.scores import Evaluation
from wmgym.parallel.executor import EpisodeExecutor
from wmgym.parallel.jobs import RolloutJob, RunContext

_GPT2 = "openai-community/gpt2"


def evaluate(
    target: TargetName,
    model: Model = "bundled",
    file: Annotated[Path | None, Option(help="Score the episodes of this file, and play none.")] = None,
    agent: Annotated[str | None, Option(help=f"Who plays: {AGENTS}. The default is noisy, or else scripted.")] = None,
    split: Split = None,
    episodes: Annotated[
        str | None,
        Option(metavar="N|all", help=f"How many to play, or to read. The default is {DEFAULT_EPISODES}, or all."),
    ] = None,
    seed: Seed = 0,
    worst: Annotated[int, Option(help="How many misses to list.")] = 5,
    json_file: JsonFile = None,
    max_steps: MaxSteps = 50,
    data: Data = None,
    settings: TargetOptions = None,
    model_options: ModelOptions = None,
    agent_options: AgentOptions = None,
    out: RunFolder = None,
    resume: ResumeRun = False,
    workers: Workers = None,
    ray: RayAddress = None,
    mauve: Annotated[bool, Option("--mauve", help="Compute MAUVE too, which needs the extra `mauve`.")] = False,
    mauve_model: Annotated[str, Option(help="The model that gives MAUVE its features. It implies --mauve.")] = _GPT2,
    judge_name: JudgeName = None,
    judge_options: JudgeOptions = None,
    judge_prompts: JudgePrompts = None,
) -> None:
    """Score a world model's predictions step by step, against episodes of the real env.

    The target AgentWorldBench takes that benchmark's file or folder as --file, and needs --judge.
    """
    judge = chosen_judge(judge_name, judge_options, judge_prompts)
    if target.lower() == agent_world_bench.NAME.lower():
        if not (file and judge) or any((agent, split, data, settings, agent_options, out, resume, workers, ray, mauve)):
            takes = "--model, their options, --judge-prompts, --episodes and --json"
            raise ConfigError(f"{agent_world_bench.NAME} needs --file and --judge, and besides takes only {takes}")
        _benchmark(judge, file, model, parse_options("--model-option", model_options), episodes, json_file)
        return
    worst, built = check_int("--worst", worst, least=0), build_target(target, data, settings)
    count = parse_episode_count(episodes or ("all" if file else str(DEFAULT_EPISODES)))
    if file and (agent or agent_options or split):
        raise ConfigError("--agent and --split choose what is played, and with --file nothing is")
    if file and json_file and file.resolve() == json_file.resolve():
        raise ConfigError("--json names the episode file")
    if not file:
        require_engine(built)
    ensure_parent_dirs(json_file)
    if judge:
        judge.system(built.name)
    if mauve := mauve or mauve_model != _GPT2:
        from wmgym.evaluation.mauve import featurizer  # It imports torch.

        featurizer(mauve_model)
    played = _read(file, count) if file else []
    players = [] if file else load_agents([agent or default_agent(built)], built, agent_options)
    [loaded] = load_models([model], built, model_options)
    about = {"target": identity(built), "model": identity(loaded)}
    run_context = RunContext(built, {"split": split, "max_steps": max_steps}, players, [loaded])
    with (
        stage_bars() as advance,
        closing(Journal(out, resume=resume, progress=advance)) as journal,
        closing(EpisodeExecutor(run_context, workers, ray)) as executor,
    ):
        if file:
            journal.begin(
                **about, episodes=digest_of([(e.scenario.digest, History.of(e.turns).digest) for e in played])
            )
        else:
            tasks = {own: task for task, own in sample_tasks(run_context.real(), players, count, seed)[0]}
            journal.begin(**about, agent=identity(players[0]), tasks=digest_of(tasks), max_steps=max_steps)
            played = journal.stage(
                "real",
                "Playing for real",
                list(tasks),
                lambda seeds: executor.run(RolloutJob(0), [(tasks[s], s) for s in seeds]),
            ).episodes
        evaluation = Evaluation.of(loaded, built, played, journal, executor)
    generation = Generation.of(evaluation.guesses, mauve_model if mauve else None)
    show_scores(evaluation, generation, worst)
    show_usage([*players, loaded])
    judged = judge_guesses(judge, built.name, played, evaluation.guesses) if judge and evaluation.guesses else None
    more = {"generation": generation and asdict(generation), "judge": judged and asdict(judged)}
    _write(json_file, evaluation.to_json(worst) | more)
    if len(evaluation.errors) == evaluation.episodes:
        raise WmgymError(f"every episode errored; the first: {evaluation.errors[0]}")
    if failure := first_failure(evaluation.guesses):
        if all(guess.predicted is None for guess in evaluation.guesses):
            raise WmgymError(f"every prediction failed; the first: {failure}")
        print(escape_control(f"The first failed prediction: {failure}"))
    if judged and judged.score_of_judged is None:
        raise WmgymError("no reply was judged")


def _benchmark(
    judge: Judge, file: Path, model: str, options: Mapping[str, Any], episodes: str | None, json_file: Path | None
) -> None:
    if json_file and json_file.resolve() in map(Path.resolve, agent_world_bench.files_at(file)):
        raise ConfigError("--json names a file of the benchmark")
    if model in (*BUNDLED_MODELS, "rules"):
        raise ConfigError(f"{agent_world_bench.NAME} has no model of its own; pass --model")
    ensure_parent_dirs(json_file)
    count = parse_episode_count(episodes or "all")
    figures = judge_benchmark(judge, file, model, options, None if count == "all" else check_int("--episodes", count))
    _write(json_file, figures)
    if figures["score_of_judged"] is None:
        raise WmgymError("no reply was judged")


def _write(json_file: Path | None, figures: Mapping[str, Any]) -> None:
    if json_file:
        json_file.write_text(json.dumps(figures, indent=2) + "\n", encoding="utf-8")
        print(f"Wrote {json_file}")


def _read(file: Path, count: int | Literal["all"]) -> list[Episode]:
    episodes = list(islice(read_episodes(file), None if count == "all" else check_int("--episodes", count)))
    if not episodes:
        raise DataError(f"no episodes in {file}")
    return episodes
