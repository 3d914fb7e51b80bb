"""Keeps a real env in step with a simulated one."""

from __future__ import annotations

from typing import Any

import gymnasium as gym

from wmgym.core.errors import ConfigError
from wmgym.core.real import RealEnv
from wmgym.core.records import History, Turn
from wmgym.core.target import is_replay_of
from wmgym.core.twin import TwinEnv, twin_of


class ShadowEnv:
    """Runs the leader's actions in a real env, as late and as few of them as it can.

    Attributes:
        truth: The twin that follows.
        steps: The real steps spent so far, replays included.
    """

    def __init__(self, leader: TwinEnv, real: gym.Env[str, str] | None) -> None:
        self._leader = leader
        self._owned = real is None
        self._wrapped_real = (
            RealEnv(leader.target, split=leader.split, max_steps=leader.max_steps) if real is None else real
        )
        self.real = twin_of(self._wrapped_real)
        self.real.shares_target |= self._owned  # The leader closes it.
        self.steps = 0
        if self.real is leader:
            raise ConfigError("real= must be another env than the one that is wrapped")
        if self.real.target.name != leader.target.name:
            raise ConfigError(f"real= is an env of {self.real.target.name}, not of {leader.target.name}")
        if self.real.max_steps < leader.max_steps:
            raise ConfigError(f"real= stops after {self.real.max_steps} steps; give it max_steps={leader.max_steps}")

    @classmethod
    def of(cls, env: gym.Env[Any, Any], real: gym.Env[str, str] | None) -> ShadowEnv:
        """The follower that all wrappers of `env` with this `real` share."""
        leader = twin_of(env)
        if real not in leader.shadows:
            leader.shadows[real] = cls(leader, real)
        return leader.shadows[real]

    def catch_up(self) -> History:
        """The real turns for the leader's actions. There are fewer of them if the real episode ended earlier."""
        now, truth = self._leader.snapshot(), self.real
        if not self._on_path(now.scenario.task, now.history):
            self._wrapped_real.reset(seed=now.seed, options={"task": now.scenario.task})
        for turn in now.history.since(len(truth.history)):
            if truth.ended:
                break
            truth.repeat(turn, now.history.prefix(len(truth.history)), self._wrapped_real)
            self.steps += 1
        return truth.history.prefix(len(now.history))

    def last_turn(self) -> Turn:
        """The real answer to the leader's last action."""
        return self.catch_up().last

    def close(self) -> None:
        """Close the real env, unless it is the user's."""
        if self._owned:
            self._wrapped_real.close()

    def _on_path(self, task: str, history: History) -> bool:
        if not self.real.started or self.real.scenario.task != task:
            return False
        shared = min(len(history), len(self.real.history))
        if history.prefix(shared).path == self.real.history.prefix(shared).path:
            return True
        return is_replay_of(self.real.target, self.real.scenario, history, self.real.history)
