"""`wmgym setup`."""

from __future__ import annotations

from typing import Annotated

from typer import Argument

from wmgym.core.registry import make_target


def setup(target: Annotated[str, Argument(help="A target whose engine is no extra: AppWorld.")]) -> None:
    """Install an engine in an environment of its own, in wmgym's cache."""
    built = make_target(target)
    built.install(lambda step: print(f"{step} ...", flush=True))
    print(f"{built.name} is ready")
