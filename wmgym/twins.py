"""What `gym.make` and `gym.make_vec` call: they turn names and options into targets, models and envs."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode

from wmgym.core.errors import ConfigError, check_int, short_repr
from wmgym.core.protocols import WorldModel
from wmgym.core.real import RealEnv
from wmgym.core.registry import make_target
from wmgym.core.sim import SimEnv
from wmgym.core.target import Target
from wmgym.core.vector import BatchedVectorEnv
from wmgym.models.loading import load_model

Env = gym.Env[str, str]
Wrap = Callable[[Env], Env]


def make_vec(id: str, num_envs: int = 1, *, wrappers: Sequence[Wrap] = (), **options: Any) -> BatchedVectorEnv:
    """What `gym.make_vec` gives for a wmgym id, with wrappers around each env, innermost first.

    >>> from wmgym.wrappers import StateCheckReward
    >>> envs = make_vec("wmgym/ALFWorld-Sim-v0", 2, wrappers=[StateCheckReward])
    >>> envs.reset(options={"task": ["generated/5", "generated/9"]})[1]["task"].tolist()
    ['generated/5', 'generated/9']

    Args:
        **options: Those of `gym.make`, and Gymnasium's `autoreset_mode`.
    """
    ours = {name: spec for name, spec in gym.registry.items() if spec.namespace == "wmgym"}
    if id not in ours:
        raise ConfigError(f"unknown id {short_repr(id)}; choose from {', '.join(ours)}")
    build = pkgutil.resolve_name(str(ours[id].vector_entry_point))
    return build(num_envs=num_envs, wrappers=wrappers, **ours[id].kwargs, **options)


def make_sim(target: str | Target, **options: Any) -> SimEnv:
    """One sim env."""
    return _sim_maker(target, **options)()


def make_real(target: str | Target, **options: Any) -> RealEnv:
    """One real env."""
    return _real_maker(target, **options)()


def make_sim_vector(
    target: str | Target,
    num_envs: int,
    *,
    wrappers: Sequence[Wrap] = (),
    autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
    **options: Any,
) -> BatchedVectorEnv:
    """Sim envs that share one target and one model."""
    return _vector(_sim_maker(target, **options), num_envs, wrappers, autoreset_mode)


def make_real_vector(
    target: str | Target,
    num_envs: int,
    *,
    wrappers: Sequence[Wrap] = (),
    autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
    **options: Any,
) -> BatchedVectorEnv:
    """Real envs that share one target."""
    return _vector(_real_maker(target, **options), num_envs, wrappers, autoreset_mode)


def _sim_maker(
    target: str | Target, *, model: str | WorldModel = "bundled", steering: str | Sequence[str] = (), **options: Any
) -> Callable[[], SimEnv]:
    shared = pop_env_options(options)
    built = make_target(target, **options)
    built.split(shared.get("split"))  # A wrong split fails before the slow load of a model.
    loaded = load_model(model, target=built)
    return lambda: SimEnv(built, loaded, steering=steering, **shared)


def _real_maker(target: str | Target, **options: Any) -> Callable[[], RealEnv]:
    shared = pop_env_options(options)
    built = make_target(target, **options)
    return lambda: RealEnv(built, **shared)


def pop_env_options(options: dict[str, Any]) -> dict[str, Any]:
    """Remove and return the options that are the env's. The rest are the target's."""
    if (mode := options.pop("render_mode", None)) is not None:
        raise ConfigError(f"observations are text already, so there is no render_mode {short_repr(mode)}")
    return {name: options.pop(name) for name in ("split", "max_steps", "admissible_actions") if name in options}


def _vector(make: Callable[[], Env], n: int, wrappers: Sequence[Wrap], mode: str | AutoresetMode) -> BatchedVectorEnv:
    def wrapped() -> Env:
        env = make()
        for wrap in wrappers:
            env = wrap(env)
        return env

    if mode not in [*AutoresetMode, *(known.value for known in AutoresetMode)]:
        raise ConfigError(f"autoreset_mode is a gymnasium.vector.AutoresetMode, not {short_repr(mode)}")
    return BatchedVectorEnv([wrapped] * check_int("num_envs", n), autoreset_mode=mode)
