"""Trying an irreversible action in a world model before it is run."""

import re
from typing import Any

import gymnasium as gym

from wmgym.core.errors import ConfigError, check_int, reraise_as, short_repr
from wmgym.core.protocols import WorldModel
from wmgym.core.records import HELD_BACK_PREFIX, Outcome, Turn
from wmgym.core.registry import make_sim_for
from wmgym.core.stepping import step_from_snapshots
from wmgym.core.twin import Info, Step, twin_of


class VerifyActions(gym.Wrapper[str, str, str, str], gym.utils.RecordConstructorArgs):
    """Tries an irreversible action in a world model, given the real history, and holds it back if it fails there.

    An action fails if it loses the task or is refused. The agent is then told so, and `info["source"]` is "held".
    `info["verified"]` counts the episode's trials, and `info["held_back"]` the trials that failed.

    >>> env = VerifyActions(gym.make("wmgym/ALFWorld-Real-v0"), actions="^take", budget=1)
    >>> _ = env.reset(seed=1)
    >>> [env.step("take mug 1 from garbagecan 1")[4]["source"] for _ in range(2)]
    ['held', 'real']

    Args:
        model: The world model to try actions in.
        actions: Try each action in which this regular expression is found. The default is the target's choice.
        budget: The most trials in one episode. Later actions run without a trial. `None` is no limit.
    """

    def __init__(
        self,
        env: gym.Env[str, str],
        model: str | WorldModel = "bundled",
        actions: str | re.Pattern[str] | None = None,
        budget: int | None = 10,
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, model=model, actions=actions, budget=budget, _disable_deepcopy=True
        )
        gym.Wrapper.__init__(self, env)
        with reraise_as(ConfigError, f"actions={short_repr(actions)} is not a regular expression"):
            self._actions = None if actions is None else re.compile(actions)
        self._twin = twin = twin_of(env)
        self._budget = twin.max_steps if budget is None else check_int("budget", budget, least=0)
        self._sim = make_sim_for(twin.target, model=model, split=twin.split, max_steps=twin.max_steps)

    def reset(self, **kwargs: Any) -> tuple[str, Info]:
        """Start an episode with a full budget."""
        observation, info = self.env.reset(**kwargs)
        return observation, info | self._counts()

    def step(self, action: str) -> Step:
        """Run the action, unless the world model predicts that it fails."""
        with self._twin.intercepted(self._verify, "held"):
            observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, float(reward), terminated, truncated, info | self._counts()

    def _verify(self, command: str) -> str | None:
        if self._counts()["verified"] >= self._budget or not self._should_verify(command):
            return None
        turn = step_from_snapshots(self._sim, [(self._twin.snapshot(), command)])[0].history.last
        if turn.outcome == Outcome.FAILURE:
            notice = f"{HELD_BACK_PREFIX}lose the task."
        elif turn.outcome == Outcome.ONGOING and self._twin.target.is_refusal(turn.observation):
            notice = f"{HELD_BACK_PREFIX}be refused: {turn.observation}"
        else:
            return None
        return self._twin.target.error_observation(self._twin.scenario, notice)

    def _should_verify(self, command: str) -> bool:
        if self._actions is None:
            return self._twin.target.is_irreversible(self._twin.scenario, command)
        return self._actions.search(command) is not None

    def _counts(self) -> Info:
        verified, held = self._twin.history.fold(self, lambda: (0, 0), self._count)
        return {"verified": verified, "held_back": held}

    def _count(self, counts: tuple[int, int], turn: Turn) -> tuple[int, int]:
        held = turn.original.source == "held" and self._should_verify(turn.action)
        tried = held or (not turn.screened and counts[0] < self._budget and self._should_verify(turn.action))
        return counts[0] + tried, counts[1] + held
