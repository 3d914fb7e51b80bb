"""`wmgym collect`."""

from __future__ import annotations

import warnings
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Option

from wmgym.agents.mixture import Mixture
from wmgym.cli.loaders import AGENTS, AgentOptions, ModelOptions, load_agents, load_models, show_usage
from wmgym.cli.options import MODELS, Data, MaxSteps, RayAddress, TargetName, TargetOptions, Workers, build_target
from wmgym.cli.terminal import progress_bars
from wmgym.core.errors import ConfigError, WmgymError, check_int
from wmgym.data.collect import Collection, CollectStats, EpisodeFilter
from wmgym.evaluation.sampling import playable_seeds
from wmgym.parallel.executor import EpisodeExecutor
from wmgym.parallel.jobs import RunContext


def collect(
    target: TargetName,
    out: Annotated[Path, Option(help="The episode file to write, as JSON Lines.")],
    episodes: Annotated[int, Option(help="How many to play.")] = 1000,
    minutes: Annotated[float | None, Option(help="Start no episode after this long.")] = None,
    model: Annotated[
        str | None, Option(help=f"What answers: real, {MODELS}. The default is rules, else real; to compare, bundled.")
    ] = None,
    agent: Annotated[
        list[str] | None,
        Option(help=f"Who plays: {AGENTS}. Several are mixed. The default is explorer, or else scripted."),
    ] = None,
    split: Annotated[str | None, Option(help="The default is the target's training split.")] = None,
    seed: Annotated[int, Option(help="The first episode's seed. The others count up from it.")] = 0,
    resume: Annotated[bool, Option("--resume", help="Add the episodes that the file does not have yet.")] = False,
    max_steps: MaxSteps = 50,
    data: Data = None,
    settings: TargetOptions = None,
    model_options: ModelOptions = None,
    agent_options: AgentOptions = None,
    workers: Workers = None,
    ray: RayAddress = None,
    successes: Annotated[bool, Option("--successes", help="Keep only the wins.")] = False,
    confirm: Annotated[bool, Option("--confirm", help="Keep only the wins that a real replay wins too.")] = False,
    drifted: Annotated[
        bool, Option("--drifted", help="Keep the real replays of the episodes in which the model drifted.")
    ] = False,
) -> None:
    """Play episodes into a file, to train a world model or an agent on."""
    sieve = EpisodeFilter(successes=successes, confirm=confirm, drifted=drifted)
    if (confirm or drifted) and model == "real":
        raise ConfigError("--confirm and --drifted compare a world model with the real engine; pass another --model")
    counted = range(check_int("--seed", seed, least=0), seed + check_int("--episodes", episodes))
    if minutes is not None and not minutes > 0:
        raise ConfigError(f"--minutes must be a number above 0, not {minutes}")
    built = build_target(target, data, settings)
    agents = load_agents(agent or ["explorer" if "explorer" in built.agents() else "scripted"], built, agent_options)
    player = Mixture(agents) if len(agents) > 1 else agents[0]
    usual = "bundled" if confirm or drifted else "rules" if built.rules else "real"
    model, split = model or usual, split or built.training_split
    if model == "real" and model_options:
        raise ConfigError("--model-option is for a world model, and the real engine answers; pass --model")
    models = [] if model == "real" else load_models([model], built, model_options)
    run_context = RunContext(built, {"split": split, "max_steps": max_steps}, [player], models)
    with closing(EpisodeExecutor(run_context, workers, ray)) as executor:
        collection = Collection(executor, out, resume=resume, sieve=sieve)
        seeds = playable_seeds(collection.twin, player, counted)
        with progress_bars() as bars:
            bar = bars.add_task("Collecting", total=episodes, detail="")
            bars.update(bar, completed=collection.done_of(seeds))
            for tally in collection.extend(seeds, minutes):
                bars.update(bar, advance=1, detail=f"{tally.episodes:,} episodes")
    tally = collection.tally
    print(
        f"{out} holds {_summary(tally)}" + f"; {collection.rejected} has {tally.rejected:,} more" * bool(tally.rejected)
    )
    show_usage([*agents, *models])
    if tally.errors == tally.episodes + tally.rejected > 0:
        raise WmgymError(f"every episode errored; the last: {tally.last_error}")
    if tally.rejected and not tally.episodes:
        warnings.warn(f"{sieve.flag} kept no episode, so {out} was not written", stacklevel=1)
    if tally.errors:
        warnings.warn(f"--resume plays errored episodes again; the last error: {tally.last_error}", stacklevel=1)


def _summary(tally: CollectStats) -> str:
    return f"{tally.episodes:,} episodes of {tally.steps:,} steps; {tally.successes:,} won, {tally.errors:,} errored"
