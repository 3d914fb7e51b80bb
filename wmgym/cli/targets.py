"""`wmgym list` and `wmgym setup`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wmgym.cli.learn import DEFAULT_MINUTES, check_minutes, run_learner
from wmgym.cli.options import Data, build_target
from wmgym.cli.terminal import escape_control
from wmgym.core.errors import DataError, WmgymError
from wmgym.core.registry import target_names
from wmgym.core.target import Target
from wmgym.models.loading import builtin_models
from wmgym.programs.program import ProgramFile


def list_targets(
    target: Annotated[str | None, Argument(help="Show only this target.")] = None,
    split: Annotated[str | None, Argument(help="Print this split's task ids, one per line.")] = None,
    data: Data = None,
) -> None:
    """Show the targets with their ids, status, real twin, models, fidelity, agents and splits."""
    for name in [target] if target else target_names():
        listed = build_target(name, data)
        lines = listed.split(split)[1] if split else _describe(listed)
        print(escape_control("\n".join(lines)))


def _describe(target: Target) -> list[str]:
    rows = {
        "ids": f"wmgym/{target.name}-Sim-v0, wmgym/{target.name}-Real-v0",
        "status": target.maturity,
        "twin": target.twin,
        "needs": target.needs,
        "engine": _engine_version(target),
        "models": ", ".join(builtin_models(target)) or "none",
        "fidelity": target.fidelity if target.bundled or target.bundled_programs else Target.fidelity,
        "agents": ", ".join(target.agents()) or "none",
        "splits": f"\n{'':12}".join(f"{split}: {_split_size(target, split)}" for split in target.splits),
    }
    return [target.name, *(f"  {label:10}{text}" for label, text in rows.items() if text)]


def _engine_version(target: Target) -> str:
    try:
        engine = target.engine()
    except WmgymError as error:
        return str(error)
    engine.close()
    return engine.version


def _split_size(target: Target, split: str) -> str:
    try:
        return f"{len(target.tasks(split)):,} tasks"
    except WmgymError as error:
        return str(error)


def setup(
    target: Annotated[
        str, Argument(help="A target whose engine is not a pip extra: AppWorld, TauRetail or TauAirline.")
    ],
    data: Data = None,
    minutes: Annotated[
        float, Option(help="How long to learn AppWorld's programs. 0 leaves them out.")
    ] = DEFAULT_MINUTES,
) -> None:
    """Install an engine into wmgym's cache folder, or remember where it is."""
    if minutes:
        check_minutes(minutes)
    with closing(build_target(target, data)) as installable:
        installable.install(lambda step: print(f"{step} ...", flush=True))
        if minutes and (path := installable.wants_programs()):
            _learn_once(installable, path, minutes)
    print(f"{installable.name} is ready")


def _learn_once(target: Target, path: Path, minutes: float) -> None:
    """Learn a target's bundled programs, unless the file has programs that this version of wmgym can read."""
    try:
        ProgramFile.read(path)
    except DataError:
        print("Learning its tools as programs ...", flush=True)
        run_learner(target, minutes).file.write(path)
    print(f"Its programs are in {path}; to learn them again, delete that file")
