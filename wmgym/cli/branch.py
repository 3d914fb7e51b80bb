"""`wmgym branch`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wmgym.cli.loaders import AGENTS, AgentOptions, ModelOptions, load_agents, load_models, show_usage
from wmgym.cli.options import MODELS, Data, Force, TargetName, TargetOptions, build_target, check_overwrite
from wmgym.core.episode import Episode, read_episodes, write_episodes
from wmgym.core.errors import DataError, WmgymError, check_int
from wmgym.core.twin import NO_LIMIT
from wmgym.data.collect import CollectStats, make_branches
from wmgym.twins import make_real, make_sim


def branch(
    target: TargetName,
    files: Annotated[list[Path], Argument(help="An expert's episode files.")],
    out: Annotated[Path, Option(help="The episode file to write.")],
    width: Annotated[int, Option(help="The maximum number of other actions to try in each state.")] = 3,
    model: Annotated[str, Option(help=f"What answers the actions: real, {MODELS}.")] = "bundled",
    agent: Annotated[
        str | None, Option(help=f"The agent to ask for actions: {AGENTS}. The default is explorer, or else scripted.")
    ] = None,
    data: Data = None,
    settings: TargetOptions = None,
    model_options: ModelOptions = None,
    agent_options: AgentOptions = None,
    force: Force = False,
) -> None:
    """Try other actions in each of an expert's states, for `wmgym export --next-state`."""
    check_int("--width", width)
    check_overwrite(out, files, force=force)
    world = build_target(target, data, settings)
    agent = agent or ("explorer" if "explorer" in world.agents() else "scripted")
    [proposer] = load_agents([agent], world, agent_options)
    models = [] if model == "real" else load_models([model], world, model_options)
    twin = make_sim(world, model=models[0], max_steps=NO_LIMIT) if models else make_real(world, max_steps=NO_LIMIT)
    stats = CollectStats()

    def play_branches() -> Iterator[Episode]:
        nonlocal stats
        for file in files:
            for expert in read_episodes(file):
                if expert.target != world.name:
                    raise DataError(f"{file} has episodes of {expert.target}, not of {world.name}")
                for episode in make_branches(expert, twin, proposer, width):
                    stats = stats.plus(episode)
                    yield episode
        if stats.errors == stats.episodes:
            cause = stats.last_error or "no other action was proposed; pass an --agent that varies with its seed"
            raise WmgymError(f"no branch was answered: {cause}")

    with twin:
        try:
            write_episodes(out, play_branches())
        finally:
            if stats.errors == stats.episodes:
                Path(f"{out}.part").unlink(missing_ok=True)
    print(f"Wrote {out}: {stats.episodes:,} branches; {stats.errors:,} errored")
    show_usage([proposer, *models])
