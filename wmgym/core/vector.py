"""A vector env that asks the world model once per step."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from gymnasium.vector import SyncVectorEnv

from wmgym.core.errors import ConfigError, quoted
from wmgym.core.sim import prefetch
from wmgym.core.twin import twin_of


class BatchedVectorEnv(SyncVectorEnv):
    """Predicts for all its envs in one batch, then steps each as usual, so that ordinary wrappers keep working."""

    def reset(
        self, *, seed: int | list[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Reset as `SyncVectorEnv` does. `options["task"]` may also be a list with one task id per env."""
        options = dict(options or {})
        if options.get("task") is None or isinstance(options["task"], str):
            return super().reset(seed=seed, options=options)
        tasks = self._one_each("options['task']", options["task"])
        if isinstance(seed, int):
            seed = list(range(seed, seed + self.num_envs))
        seeds = self._one_each("seed", seed or [None] * self.num_envs)
        chosen = self._one_each("options['reset_mask']", options.pop("reset_mask", [True] * self.num_envs))
        infos: dict[str, Any] = {}
        for i in np.flatnonzero(chosen).tolist():
            self._env_obs[i], info = self.envs[i].reset(seed=seeds[i], options=options | {"task": tasks[i]})
            self._terminations[i] = self._truncations[i] = self._autoreset_envs[i] = False
            infos = self._add_info(infos, info, i)
        return tuple(self._env_obs), infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Run one action in each env. If one of them raises, all are left as they were."""
        prefetch(zip(self.envs, self._one_each("actions", actions), strict=True))
        with ExitStack() as undoing:
            for env in self.envs:
                undoing.enter_context(twin_of(env).undone_on_error())
            result = super().step(actions)
        return result

    def _one_each(self, name: str, values: Any) -> Sequence[Any]:
        if not isinstance(values, list | tuple | np.ndarray) or len(values) != self.num_envs:
            raise ConfigError(f"{name} must be a list with one item for each of {self.num_envs} envs: {quoted(values)}")
        return list(values)
