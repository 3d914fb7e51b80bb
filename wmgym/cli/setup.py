"""`wmgym setup`."""

from typing import Annotated

from typer import Argument

from wmgym.core.registry import make_target


def setup(target: Annotated[str, Argument(help="A target whose engine is not a pip extra: AppWorld.")]) -> None:
    """Install an engine into a separate Python environment, in wmgym's cache folder."""
    installable = make_target(target)
    installable.install(lambda step: print(f"{step} ...", flush=True))
    print(f"{installable.name} is ready")
