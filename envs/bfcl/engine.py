"""The real BFCL twin: its backends, and its state and response checkers. It runs in a `Worker`."""

from __future__ import annotations

from dataclasses import replace

from wmgym.core.errors import ConfigError
from wmgym.core.jsondata import make_patch
from wmgym.core.records import History, Json, Turn
from wmgym.envs.bfcl.backends import Backends
from wmgym.envs.bfcl.scenario import Dialogue, judged
from wmgym.envs.common.tools.call import Call


class BFCLEngine:
    """A second set of backends plays the ground truth, turn by turn, as in BFCL's `multi_turn_checker`."""

    def reset(self, entry: Json) -> str:
        """Start a task and return the user's first words."""
        self._dialogue, self._ours, self._truth = Dialogue.of(entry), Backends(entry), Backends(entry)
        self._history, self._records = History(), self._ours.records()
        self._replies: list[str] = []
        self._verdicts: dict[int, bool] = {}
        self._number, self._acted = 0, False
        return self._dialogue.scenario.observation

    def step(self, action: str) -> Turn:
        """Run one call."""
        turn = self._dialogue.own_answer(self._history, action, self._records) or self._run(action)
        if turn.source == "user" or turn.checks:
            self._close_turn()
        self._history = self._history.append(turn)
        return judged(turn, self._verdicts) if turn.checks else turn

    def admissible_actions(self) -> list[str]:
        """There are none."""
        raise ConfigError("a tool world has no admissible actions; see info['tools']")

    def _run(self, action: str) -> Turn:
        call, before = Call.parse(action), self._records
        self._replies.append(self._ours.run(call))
        self._records, self._acted = self._ours.records(), True
        turn = Turn(action=action, observation=self._replies[-1], patch=tuple(make_patch(before, self._records)))
        return replace(turn, notes=self._dialogue.notes(self._history, call, before))

    def _close_turn(self) -> None:
        from bfcl_eval.eval_checker.multi_turn_eval.multi_turn_checker import response_checker, state_checker

        if expected := [self._truth.run(call) for call in self._dialogue.requests[self._number].calls]:
            self._verdicts[self._number] = (
                self._acted
                and state_checker(self._ours.instances, self._truth.instances)["valid"]
                and response_checker(self._replies, expected, self._number)["valid"]
            )
        self._number, self._acted = self._number + 1, False
