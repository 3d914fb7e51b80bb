"""The arguments that several commands share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from wmgym.core.errors import ConfigError, quoted
from wmgym.core.registry import make_target
from wmgym.core.target import Target

TargetName = Annotated[
    str, Argument(metavar="TARGET", help="A name from `wmgym list`, or module:Name for one that a module registers.")
]
MODELS = "bundled, rules, hf:FOLDER or python:module:name"
Model = Annotated[str, Option(help=f"The world model: {MODELS}.")]
Split = Annotated[str | None, Option(help="A split from `wmgym list`. The default is the first.")]
Data = Annotated[Path | None, Option(help="The folder of the official data.")]
MaxSteps = Annotated[int, Option(help="The step limit of an episode.")]
Settings = Annotated[
    list[str] | None, Option("--option", "-o", metavar="NAME=VALUE", help="One of the target's own, e.g. dialect=put.")
]


def chosen_target(target: str, data: Path | None, settings: list[str] | None = None) -> Target:
    """The target that these arguments describe. The values of its settings are strings."""
    options: dict[str, Any] = {} if data is None else {"data": data}
    for setting in settings or ():
        name, equals, value = setting.partition("=")
        if not equals:
            raise ConfigError(f"--option takes NAME=VALUE, not {quoted(setting)}")
        options[name] = value
    return make_target(target, **options)
