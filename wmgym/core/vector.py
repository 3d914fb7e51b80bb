"""A vector env that asks the world model once per step."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from copy import deepcopy
from functools import cached_property, partial
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import concatenate

from wmgym.core.errors import ConfigError, short_repr
from wmgym.core.stepping import BatchStepper
from wmgym.core.twin import Info, twin_of


class BatchedVectorEnv(SyncVectorEnv):
    """Predicts for all its envs in one batch, then steps each as usual, so that ordinary wrappers keep working."""

    def reset(
        self, *, seed: int | list[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Reset as `SyncVectorEnv` does. `options["task"]` may also be a list with one task id per env."""
        options = dict(options or {})
        chosen = self._one_each("options['reset_mask']", options.pop("reset_mask", [True] * self.num_envs))
        each = [options] * self.num_envs
        if not isinstance(options.get("task"), str | None):
            each = [options | {"task": task} for task in self._one_each("options['task']", options["task"])]
        if isinstance(seed, int | np.integer):
            seed = list(range(seed, seed + self.num_envs))
        seeds = self._one_each("seed", [None] * self.num_envs if seed is None else seed)
        places, infos = np.flatnonzero(chosen).tolist(), Info()
        starts = self._lockstep.run([partial(self.envs[i].reset, seed=seeds[i], options=each[i]) for i in places])
        for i, (observation, info) in zip(places, starts, strict=True):
            self._env_obs[i], infos = observation, self._add_info(infos, info, i)
            self._terminations[i] = self._truncations[i] = self._autoreset_envs[i] = False
        return self._observed(), infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Run one action in each env. If one of them raises, all episodes are left as they were."""
        actions, ended, infos = self._one_each("actions", actions), self._autoreset_envs.tolist(), Info()
        if self.autoreset_mode == AutoresetMode.DISABLED and any(ended):
            raise _UnresetError(f"env {ended.index(True)} has ended; reset it with options={{'reset_mask': ...}}")
        restarting = ended if self.autoreset_mode == AutoresetMode.NEXT_STEP else [False] * self.num_envs
        shares = list(zip(self.envs, actions, restarting, strict=True))
        with ExitStack() as undoing:
            for env in self.envs:
                undoing.enter_context(twin_of(env).undone_on_error())
            moves = ((env, action) for env, action, restart in shares if not restart)
            results = self._lockstep.run([partial(self._advance, *share) for share in shares], moves)
        for i, step in enumerate(results):
            self._env_obs[i], self._rewards[i], self._terminations[i], self._truncations[i], info = step
            infos = self._add_info(infos, info, i)
        self._autoreset_envs = self._terminations | self._truncations
        return self._observed(), self._rewards.copy(), self._terminations.copy(), self._truncations.copy(), infos

    @cached_property
    def _lockstep(self) -> BatchStepper:
        return BatchStepper(self.envs)

    def _advance(self, env: Any, action: Any, restart: bool) -> tuple[Any, Any, bool, bool, Info]:
        if restart:
            observation, info = env.reset()
            return observation, 0.0, False, False, info
        observation, reward, terminated, truncated, info = env.step(action)
        if self.autoreset_mode == AutoresetMode.SAME_STEP and (terminated or truncated):
            final = {"final_obs": observation, "final_info": info}
            observation, info = env.reset()
            info = final | info
        return observation, reward, terminated, truncated, info

    def _observed(self) -> Any:
        self._observations = concatenate(self.single_observation_space, self._env_obs, self._observations)
        return deepcopy(self._observations) if self.copy else self._observations

    def _one_each(self, name: str, values: Any) -> Sequence[Any]:
        if not isinstance(values, list | tuple | np.ndarray) or len(values) != self.num_envs:
            raise ConfigError(
                f"{name} must be a list with one item for each of {self.num_envs} envs: {short_repr(values)}"
            )
        return list(values)


class _UnresetError(ResetNeeded, AssertionError):
    """Gymnasium's own vectors assert here."""
