"""Reward and ending from the true state."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import gymnasium as gym

from wmgym.core.errors import ConfigError, EngineError, reraise_as
from wmgym.core.records import History, Outcome, Turn
from wmgym.core.rules import Check
from wmgym.core.shadow import ShadowEnv
from wmgym.core.twin import Step, twin_of

__all__ = ["Check", "StateCheckReward"]


class StateCheckReward(gym.Wrapper[str, str, str, str], gym.utils.RecordConstructorArgs):
    """Decides reward and ending from the true state, never from what the model or the agent wrote.

    If the model wrongly claims a win, the reward is 0 and play goes on. A true ending always ends the episode.
    `info["claimed_success"]` keeps what the model said, and `info["checks"]` says which sub-goals have been met.

    >>> moved = Check(name="moved", holds=lambda state: bool(state.here), weight=0.1)
    >>> env = StateCheckReward(gym.make("wmgym/ALFWorld-Sim-v0"), checks=[moved])
    >>> _ = env.reset(seed=1)
    >>> [env.step(action)[1] for action in ("inventory", "go to garbagecan 1", "look")]
    [0.0, 0.1, 0.0]

    Args:
        checks: Sub-goals, whose weights add up to at most 1. A win pays 1 minus the weights already paid. Checks
            need the target's rules.
        real: The env to take as the truth. The default is the target's rules, or else its real twin. The real env runs
            only when the model predicts an ending and at the step limit. With `checks`, it runs at every step.
    """

    def __init__(
        self, env: gym.Env[str, str], checks: Sequence[Check] = (), real: gym.Env[str, str] | None = None
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, checks=checks, real=real, _disable_deepcopy=True)
        gym.Wrapper.__init__(self, env)
        self._twin = twin_of(env)
        self._rules = self._twin.target.rules
        self._checks = tuple(checks) if isinstance(checks, Iterable) else (checks,) if checks else ()
        if not all(isinstance(check, Check) for check in self._checks):
            raise ConfigError("checks must be a list of wmgym.wrappers.Check")
        weights = [check.weight for check in self._checks]
        if not all(weight > 0 for weight in weights) or sum(weights) > 1 + 1e-9:
            raise ConfigError(f"the weights of checks must be above 0 and add up to at most 1, got {weights}")
        if len({check.name for check in self._checks}) < len(self._checks):
            raise ConfigError("two checks have the same name")
        if self._checks and self._rules is None:
            raise ConfigError(f"checks read the state of a target's rules, and {self._twin.target.name} has none")
        self._shadow = ShadowEnv.of(env, real) if real is not None or self._rules is None else None

    def step(self, action: str) -> Step:
        """Step the env, and correct its outcome and reward."""
        twin, had_ended = self._twin, self._twin.ended
        with self._twin.undone_on_error():
            observation, _, terminated, truncated, info = self.env.step(action)
            turn = twin.history.last
            true_turn, source = self._with_true_outcome(turn)
            if not had_ended and true_turn != turn:
                _, _, terminated, truncated, true_info = twin.correct(true_turn)
                info = info | true_info
            history = twin.history
            reward = (
                0.0 if had_ended else self._total_reward(history) - self._total_reward(history.prefix(len(history) - 1))
            )
        info = info | {"claimed_success": turn.original.outcome == Outcome.SUCCESS, "reward_source": source}
        if self._checks:
            info["checks"] = {check.name: check.name in self._checks_met(history) for check in self._checks}
        return observation, round(reward, 12), terminated, truncated, info

    def _with_true_outcome(self, turn: Turn) -> tuple[Turn, str]:
        """Return the turn with its true outcome, and the source of that outcome."""
        twin = self._twin
        if self._shadow is None:
            assert self._rules is not None
            with reraise_as(EngineError, "the target's rules failed"):
                outcome = self._rules.outcome(self._rules.state(twin.scenario, twin.history))
            return replace(turn, outcome=outcome), "rules"
        if not (self._checks or twin.ended or turn.original.outcome != Outcome.ONGOING):
            return turn, "real" if turn.source == "real" or turn.replaced else "model"
        real = self._shadow.last_turn()
        score = real.score if real.checks else turn.score
        return replace(turn, outcome=real.outcome, checks=real.checks, score=score), "real"

    def _total_reward(self, history: History) -> float:
        if history.outcome == Outcome.SUCCESS:
            return 1.0
        if history and history.last.checks:
            return history.last.score or 0.0
        return sum((check.weight for check in self._checks if check.name in self._checks_met(history)), 0.0)

    def _checks_met(self, history: History) -> frozenset[str]:
        rules, scenario = self._rules, self._twin.scenario
        assert rules is not None

        def advance(progress: tuple[Any, frozenset[str]], turn: Turn) -> tuple[Any, frozenset[str]]:
            state = rules.advance(progress[0], turn)
            return state, progress[1] | {check.name for check in self._checks if _run_check(check, state)}

        return history.fold(self, lambda: (rules.start(scenario), frozenset()), advance)[1]


def _run_check(check: Check, state: Any) -> bool:
    with reraise_as(ConfigError, f"check {check.name!r} failed"):
        return check.holds(state)
