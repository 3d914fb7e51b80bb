"""`wmgym list`."""

from __future__ import annotations

from typing import Annotated

from typer import Argument

from wmgym.cli.options import Data, build_target
from wmgym.core.errors import WmgymError
from wmgym.core.registry import target_names
from wmgym.core.target import Target
from wmgym.models.loading import builtin_models


def list_targets(
    target: Annotated[str | None, Argument(help="Only this target.")] = None,
    split: Annotated[str | None, Argument(help="Print this split's task ids, one per line.")] = None,
    data: Data = None,
) -> None:
    """Show the targets with their ids, real twins, models and their fidelity, agents and splits."""
    for name in [target] if target else target_names():
        built = build_target(name, data)
        print("\n".join(built.split(split)[1] if split else _description(built)))


def _description(target: Target) -> list[str]:
    rows = {
        "ids": [f"wmgym/{target.name}-Sim-v0, wmgym/{target.name}-Real-v0"],
        "twin": [target.twin] * bool(target.twin),
        "needs": [target.needs] * bool(target.needs),
        "engine": [_engine(target)],
        "models": [", ".join(builtin_models(target)) or "none of its own"],
        "fidelity": [target.fidelity if target.bundled else Target.fidelity],
        "agents": [", ".join(target.agents()) or "none of its own"],
        "splits": [f"{split}: {_size(target, split)}" for split in target.splits],
    }
    lines = [f"  {'' if i else label:10}{line}" for label, texts in rows.items() for i, line in enumerate(texts)]
    return [target.name, *lines]


def _engine(target: Target) -> str:
    try:
        engine = target.engine()
    except WmgymError as error:
        return str(error)
    engine.close()
    return engine.version


def _size(target: Target, split: str) -> str:
    try:
        return f"{len(target.tasks(split)):,} tasks"
    except WmgymError as error:
        return str(error)
