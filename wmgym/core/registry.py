"""The targets that can be asked for by name."""

from __future__ import annotations

import inspect
import pkgutil
import re
from importlib import import_module
from typing import Any

import gymnasium as gym

from wmgym.core.errors import ConfigError, reraise_as, short_repr
from wmgym.core.sim import SimEnv
from wmgym.core.target import Target

_TARGETS: dict[str, str | type[Target]] = {}


def register(name: str, target: str | type[Target]) -> None:
    """Add `wmgym/{name}-Sim-v0` and `wmgym/{name}-Real-v0`.

    Args:
        name: Letters, digits and underscores.
        target: A subclass of `Target`, or "module:Class", which is imported on first use.
    """
    if not re.fullmatch(r"\w+", name):
        raise ConfigError(f"a target's name has letters, digits and underscores only, not {short_repr(name)}")
    if not isinstance(target, str) and not (isinstance(target, type) and issubclass(target, Target)):
        raise ConfigError(f"register takes a subclass of wmgym.Target or 'module:Class', not {short_repr(target)}")
    _TARGETS[name] = target
    for twin in ("Sim", "Real"):
        gym.register(
            f"wmgym/{name}-{twin}-v0",
            entry_point=f"wmgym.twins:make_{twin.lower()}",
            vector_entry_point=f"wmgym.twins:make_{twin.lower()}_vector",
            kwargs={"target": name},
            # The env checks its own call order, and may be started by `restore` as well as by `reset`.
            order_enforce=False,
            disable_env_checker=True,
        )


def target_names() -> list[str]:
    """The names of all registered targets."""
    return list(_TARGETS)


def registered_name(name: str) -> str:
    """A target's name as it was registered, from any letter case. "module:Name" imports the module first."""
    module, _, name = name.rpartition(":")
    if module:
        with reraise_as(ConfigError, f"cannot import {short_repr(module)}"):
            import_module(module)
    for known in sorted(_TARGETS, key=lambda known: known != name):
        if known.lower() == name.lower():
            return known
    raise ConfigError(f"unknown target {short_repr(name)}; choose from {', '.join(_TARGETS)}")


def load_user(model: str) -> Any:
    """The simulated user that a model string names. Like the envs, it is found by name, as it lives above the core."""
    with reraise_as(ConfigError, f"cannot load user {short_repr(model)}"):
        if model.startswith("python:"):
            return pkgutil.resolve_name(model.removeprefix("python:"))
        return pkgutil.resolve_name("wmgym.agents.user:ChatUser")(model)


def make_sim_for(target: Target, **options: Any) -> SimEnv:
    """A sim env of a target that is built already."""
    return pkgutil.resolve_name("wmgym.twins:make_sim")(target, **options)


def make_target(target: str | Target, /, **options: Any) -> Target:
    """Build a registered target from its own keyword arguments. One that is built already is passed through."""
    if isinstance(target, Target) and not options:
        return target
    if not isinstance(target, str):
        raise ConfigError(f"a target is given by its name, such as 'ALFWorld', not as {short_repr(target)}")
    name = registered_name(target)
    entry = _TARGETS[name]
    with reraise_as(ConfigError, f"cannot import target {name}"):
        build: type[Target] = pkgutil.resolve_name(entry) if isinstance(entry, str) else entry
    signature = inspect.signature(build)
    try:
        signature.bind(**options)
    except TypeError as error:
        own = ", ".join(signature.parameters)
        shared = "envs also take split, max_steps and admissible_actions, and only sims take model and steering"
        raise ConfigError(f"{name}: {error}; the target's own options are {own}; {shared}") from None
    built = build(**options)
    built.name = name
    return built
