"""The arguments that several commands share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from wmgym.core.errors import ConfigError, short_repr
from wmgym.core.registry import make_target
from wmgym.core.target import Target

TargetName = Annotated[
    str,
    Argument(
        metavar="TARGET", help="A name from `wmgym list`, module:Name for one that a module registers, or a world file."
    ),
]
MODELS = (
    "bundled, bundled-diffusion, rules, hf:ID_OR_FOLDER, diffusion:ID_OR_FOLDER, openai:MODEL@URL or python:module:name"
)
Model = Annotated[str, Option(help=f"The world model: {MODELS}.")]
Split = Annotated[str | None, Option(help="A split from `wmgym list`. The default is the first.")]
Data = Annotated[Path | None, Option(help="The folder of the official data.")]
MaxSteps = Annotated[int, Option(help="The step limit of an episode.")]
Episodes = Annotated[str, Option(metavar="N|all", help="How many tasks to draw from the split.")]
Seed = Annotated[int, Option(help="Which tasks are drawn.")]
JsonFile = Annotated[Path | None, Option("--json", help="Write the figures to this file.")]
TargetOptions = Annotated[
    list[str] | None, Option("--option", "-o", metavar="NAME=VALUE", help="One of the target's own, e.g. dialect=put.")
]
Targets = Annotated[list[str] | None, Option(help="module:Name, for each target that a module registers.")]
RunFolder = Annotated[Path | None, Option(help="Write each episode to this folder as it ends.")]
ResumeRun = Annotated[bool, Option("--resume", help="Go on with the run in the folder of --out.")]
Workers = Annotated[int | None, Option(help="Share the episodes among this many processes.")]
RayAddress = Annotated[str | None, Option("--ray", metavar="ADDRESS", help="Play them on this Ray cluster.")]
Force = Annotated[bool, Option("--force", help="Replace the file of --out if it exists.")]


def build_target(target: str, data: Path | None, settings: list[str] | None = None) -> Target:
    """The target that these arguments describe. The values of its settings are strings."""
    options: dict[str, Any] = {} if data is None else {"data": data}
    if Path(target).suffix.lower() in (".yaml", ".yml", ".json"):
        target, options = "Tools", options | {"world": target}
    return make_target(target, **options | parse_pairs("--option", settings))


def parse_pairs(flag: str, given: list[str] | None) -> dict[str, str]:
    """The values of a flag that takes NAME=VALUE."""
    if bad := [setting for setting in given or () if "=" not in setting]:
        raise ConfigError(f"{flag} takes NAME=VALUE, not {short_repr(bad[0])}")
    return dict(setting.split("=", 1) for setting in given or ())


def parse_episode_count(episodes: str) -> int | Literal["all"]:
    """The value of `--episodes`."""
    try:
        return "all" if episodes.lower() == "all" else int(episodes)
    except ValueError:
        raise ConfigError(f"--episodes takes a number or 'all', not {short_repr(episodes)}") from None


def ensure_parent_dirs(*outputs: Path | None) -> None:
    """Make the folders of the files that will be written, so that a bad path fails before the long wait."""
    for path in filter(None, outputs):
        if path.is_dir():
            raise ConfigError(f"{path} is a folder; name a file")
        path.parent.mkdir(parents=True, exist_ok=True)


def check_overwrite(out: Path, inputs: list[Path], *, force: bool) -> None:
    """Check that a converted file can be written without loss."""
    if out.resolve() in map(Path.resolve, inputs):
        raise ConfigError(f"--out names one of the files to read, {out}")
    ensure_parent_dirs(out)
    if out.exists() and not force:
        raise ConfigError(f"{out} exists; pass --force to replace it")


def require_engine(target: Target) -> None:
    """Refuse a target that has no real twin."""
    if type(target).engine is Target.engine:
        target.engine()
