"""From a string to a world model."""

from __future__ import annotations

import pkgutil
from functools import cache
from pathlib import Path
from typing import Any

from wmgym.core.errors import ConfigError, reraise_as, short_repr
from wmgym.core.protocols import WorldModel
from wmgym.core.registry import make_target
from wmgym.core.target import BUNDLED_MODELS, Target, bundled_folders
from wmgym.llm.client import CHAT_SCHEMES
from wmgym.models.prompted import PromptedModel

MODEL_FORMS = ("hf:ID_OR_FOLDER", "diffusion:ID_OR_FOLDER", "openai:MODEL@URL", "python:module:name")
_OWN = (*BUNDLED_MODELS, "rules")
_SMALL_OPTIONS = ("device", "memory_gib", "threads")


def load_model(model: str | WorldModel, *, target: str | Target | None = None, **options: Any) -> WorldModel:
    """Load the world model that a string names. A model that is loaded already is passed through.

    >>> load_model("rules", target="ALFWorld").name
    'rules'

    Args:
        model: "bundled", "bundled-diffusion", "rules", "hf:ID_OR_FOLDER", "diffusion:ID_OR_FOLDER", "openai:MODEL@URL"
            or "python:module:name".
        target: Whose "bundled" or "rules" is meant. A language model learns its target from `gym.make` too.
        **options: The model's own, as in `docs/guides/language-models.md`. A "python:" class or function is called with them.
    """
    if not isinstance(model, str):
        if options:
            raise ConfigError(f"a model that is loaded already takes no options, but was given {', '.join(options)}")
        if isinstance(model, PromptedModel) and target is not None:
            return model.for_target(make_target(target))
        return _checked(model, short_repr(model))
    built = None if target is None else make_target(target)
    scheme, _, rest = model.partition(":")
    unknown = ", ".join(sorted(options.keys() - _SMALL_OPTIONS))
    small = scheme == "hf" and (Path(rest).expanduser() / "wmgym.json").is_file() and not unknown
    if model.startswith(CHAT_SCHEMES) and not small:
        return PromptedModel(model, built, options)
    with reraise_as(ConfigError, f"cannot load model {short_repr(model)}"):
        if scheme == "python" and rest:
            found = pkgutil.resolve_name(rest)
            ready = isinstance(found, WorldModel) and not isinstance(found, type) and not options
            return _checked(found if ready else found(**options), short_repr(model))
        if scheme == "diffusion" and rest:
            return _diffusion(model, rest, built, options)
        if model == "bundled-diffusion" and built and built.bundled_diffusion:
            return _diffusion(model, str(built.bundled_diffusion), built, options)
        if small:
            return _learned(Path(rest).expanduser(), model, built, **options)
        if model == "bundled" and built and built.bundled:
            if unknown:
                own = ", ".join(_SMALL_OPTIONS)
                raise ConfigError(f"model 'bundled' takes only {own}, not {unknown}; an agent's options go to -a")
            return _bundled(built.bundled, **options)
    if model == "rules" and built and built.rules:
        if options:
            raise ConfigError(f"model 'rules' takes no options, but was given {', '.join(options)}")
        return built.rules
    if model in _OWN and built is None:
        raise ConfigError(f"model {model!r} belongs to a target; pass target=")
    offered = builtin_models(built) if built else _OWN
    problem = f"{built.name} has no model" if built and model in _OWN else "unknown model"
    raise ConfigError(f"{problem} {short_repr(model)}; choose from {', '.join([*offered, *MODEL_FORMS])}")


def builtin_models(target: Target) -> list[str]:
    """The strings of the models that come with a target."""
    return [*bundled_folders(target), *["rules"] * bool(target.rules)]


def _diffusion(name: str, checkpoint: str, target: Target | None, options: dict[str, Any]) -> WorldModel:
    from wmgym.models.diffusion.model import DiffusionModel  # It imports torch.

    return DiffusionModel(name, checkpoint, target, options)


def _checked(model: object, shown: str) -> WorldModel:
    if not isinstance(model, WorldModel) or isinstance(model, type):
        raise ConfigError(f"{shown} is not a world model: pass an object with a predict(queries) method")
    return model


def _learned(folder: Path, name: str, target: Target | None, **options: Any) -> WorldModel:
    from wmgym.models.learned import LearnedModel  # Slow to import.

    return LearnedModel(folder, name=name, target=target.name if target else None, **options)


@cache
def _bundled(folder: Path, **options: Any) -> WorldModel:
    return _learned(folder, "bundled", None, **options)
