"""The real twin of BFCL: its backends, and its state and response checkers. It runs in a worker process."""

from wmgym.core.jsondata import make_patch
from wmgym.core.records import History, Json, Turn
from wmgym.envs.bfcl.backends import Backends
from wmgym.envs.bfcl.scenario import BFCLTask, with_verdicts
from wmgym.envs.common.tools.call import Call
from wmgym.envs.common.tools.target import ToolEngine


class BFCLEngine(ToolEngine):
    """A second set of backends plays the ground truth, one request at a time, as in BFCL's `multi_turn_checker`."""

    def reset(self, entry: Json) -> str:
        """Start a task and return the user's first request."""
        self._task = BFCLTask.from_entry(entry)
        self._backends, self._ground_truth = Backends(entry), Backends(entry)
        self._history = History()
        self._records = self._backends.records()
        self._replies: list[str] = []
        self._verdicts: dict[int, bool] = {}
        self._request, self._acted = 0, False
        return self._task.scenario.observation

    def step(self, action: str) -> Turn:
        turn = self._task.answer_without_tool(self._history, action, self._records) or self._run(action)
        if turn.source == "user" or turn.checks:
            self._judge_request()
        self._history = self._history.append(turn)
        return with_verdicts(turn, self._verdicts) if turn.checks else turn

    def _run(self, action: str) -> Turn:
        call, before = Call.parse(action), self._records
        reply = self._backends.run(call)
        self._replies.append(reply)
        self._records = self._backends.records()
        self._acted = True
        notes = self._task.notes(self._history, call, before)
        return Turn(action=action, observation=reply, patch=tuple(make_patch(before, self._records)), notes=notes)

    def _judge_request(self) -> None:
        from bfcl_eval.eval_checker.multi_turn_eval.multi_turn_checker import response_checker, state_checker

        if expected := [self._ground_truth.run(call) for call in self._task.requests[self._request].calls]:
            self._verdicts[self._request] = (
                self._acted
                and state_checker(self._backends.instances, self._ground_truth.instances)["valid"]
                and response_checker(self._replies, expected, self._request)["valid"]
            )
        self._request += 1
        self._acted = False
