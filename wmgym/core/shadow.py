"""Keeps a real env in step with a simulated one."""

from __future__ import annotations

from typing import Any

import gymnasium as gym

from wmgym.core.errors import ConfigError
from wmgym.core.real import RealEnv
from wmgym.core.records import History, Turn
from wmgym.core.target import follows
from wmgym.core.twin import TwinEnv, twin_of


class Follower:
    """Runs the leader's actions in a real env, as late and as few of them as it can.

    Attributes:
        truth: The twin that follows.
        steps: The real steps spent so far, replays included.
    """

    def __init__(self, leader: TwinEnv, real: gym.Env[str, str] | None) -> None:
        self._leader = leader
        self._owned = real is None
        self._real = RealEnv(leader.target, split=leader.split, max_steps=leader.max_steps) if real is None else real
        self.truth = twin_of(self._real)
        self.truth.shares_target |= self._owned  # The leader closes it.
        self.steps = 0
        if self.truth is leader:
            raise ConfigError("real= must be another env than the one that is wrapped")
        if self.truth.target.name != leader.target.name:
            raise ConfigError(f"real= is an env of {self.truth.target.name}, not of {leader.target.name}")
        if self.truth.max_steps < leader.max_steps:
            raise ConfigError(f"real= stops after {self.truth.max_steps} steps; give it max_steps={leader.max_steps}")

    @classmethod
    def of(cls, env: gym.Env[Any, Any], real: gym.Env[str, str] | None) -> Follower:
        """The follower that all wrappers of `env` with this `real` share."""
        leader = twin_of(env)
        if real not in leader.followers:
            leader.followers[real] = cls(leader, real)
        return leader.followers[real]

    def catch_up(self) -> History:
        """The real turns for the leader's actions. There are fewer of them if the real episode ended earlier."""
        now, truth = self._leader.snapshot(), self.truth
        if not self._on_path(now.scenario.task, now.history):
            self._real.reset(seed=now.seed, options={"task": now.scenario.task})
        for turn in now.history.since(len(truth.history)):
            if truth.ended:
                break
            truth.repeat(turn, now.history.prefix(len(truth.history)), self._real)
            self.steps += 1
        return truth.history.prefix(len(now.history))

    def last_turn(self) -> Turn:
        """The real answer to the leader's last action."""
        return self.catch_up().last

    def close(self) -> None:
        """Close the real env, unless it is the user's."""
        if self._owned:
            self._real.close()

    def _on_path(self, task: str, history: History) -> bool:
        if not self.truth.started or self.truth.scenario.task != task:
            return False
        shared = min(len(history), len(self.truth.history))
        if history.prefix(shared).path == self.truth.history.prefix(shared).path:
            return True
        return follows(self.truth.target, self.truth.scenario, history, self.truth.history)
