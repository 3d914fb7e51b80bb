"""An action as a cell of Python. Both twins run it alike, and differ only in who answers its API calls."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any, TypeVar

from wmgym.core.errors import EngineError
from wmgym.core.records import History, Outcome, Turn, digest_of
from wmgym.envs.appworld.assignment import Assignment
from wmgym.envs.appworld.installation import Installation
from wmgym.envs.appworld.shell import Shell, Stopped
from wmgym.envs.common.tools.call import Call, error_reply

FAILED = "Execution failed."
IDLE_SHELLS = 64
_STOPPED = f"{FAILED} The cell was stopped, and its variables are lost: "
_OVER = error_reply("the task is complete")
Asked = TypeVar("Asked")


class Programs:
    """Keeps the shells of recent episodes. Any other is rebuilt from its history, with the replies that it got."""

    def __init__(self, installation: Installation, seconds: float) -> None:
        self._installation, self._seconds = installation, seconds
        self._idle: dict[tuple[int, str, str], Shell] = {}
        self._lock = threading.Lock()

    def run(
        self,
        assignment: Assignment,
        history: History,
        code: str,
        answer: Callable[[History, str], Generator[Asked, Any, Turn]],
    ) -> Generator[Asked, Any, Turn]:
        """The cell's turn. `answer` gives the turn of a call, after the turns of all earlier calls."""
        shell, calls = self._shell(assignment, history), calls_in(history)
        before, cell = len(calls), shell.run(code, self._seconds)
        try:
            action = next(cell)
            while True:
                if calls.outcome != Outcome.ONGOING:
                    action = cell.send(_OVER)
                    continue
                calls = calls.append(_screened(action) or (yield from answer(calls, str(Call.parse(action)))))
                action = cell.send(calls.last.observation)
        except StopIteration as ended:
            output = ended.value
        except Stopped as cause:
            output = f"{_STOPPED}{cause}."
        turn = _turn(code, output, tuple(calls.since(before)))
        if turn.outcome == Outcome.ONGOING and not output.startswith(_STOPPED):
            self._keep(_key(assignment, history.append(turn)), shell)
        return turn

    def run_now(self, assignment: Assignment, history: History, code: str, answer: Callable[[str], Turn]) -> Turn:
        """The same, with answers that need no waiting."""

        def asked(_: History, action: str) -> Generator[str, Turn, Turn]:
            return (yield action)

        steps = self.run(assignment, history, code, asked)
        try:
            action = next(steps)
            while True:
                action = steps.send(answer(action))
        except StopIteration as ended:
            return ended.value

    def close(self) -> None:
        """End the idle shells."""
        with self._lock:
            self._idle.clear()

    def _keep(self, key: tuple[int, str, str], shell: Shell) -> None:
        with self._lock:
            self._idle[key] = shell
            if len(self._idle) > IDLE_SHELLS:
                del self._idle[next(iter(self._idle))]

    def _shell(self, assignment: Assignment, history: History) -> Shell:
        with self._lock:
            if shell := self._idle.pop(_key(assignment, history), None):
                return shell
        shell = Shell(self._installation, assignment.specs["datetime"])
        for turn in filter(_ran, history):
            cell, replies = shell.run(turn.action, 2 * self._seconds), (own.observation for own in turn.calls or ())
            try:
                next(cell)
                while True:
                    cell.send(next(replies, _OVER))
            except StopIteration:
                continue
            except Stopped as cause:
                raise EngineError(f"an earlier cell could not be run again: {cause}") from None
        return shell

    def __reduce__(self) -> tuple[Any, ...]:
        return Programs, (self._installation, self._seconds)


def calls_in(history: History) -> History:
    """The turns of the API calls that these cells made."""
    return history.fold(_with_calls, History, _with_calls)


def _with_calls(calls: History, turn: Turn) -> History:
    for own in turn.calls or ():
        calls = calls.append(own)
    return calls


def _ran(turn: Turn) -> bool:
    return not turn.screened and not turn.observation.startswith(_STOPPED)


def _key(assignment: Assignment, history: History) -> tuple[int, str, str]:
    """A forked copy of this process must not take its parent's shells."""
    return os.getpid(), assignment.specs["datetime"], history.fold(_hashed, str, _hashed)


def _hashed(before: str, turn: Turn) -> str:
    return digest_of(before, turn.action, [own.observation for own in turn.calls or ()]) if _ran(turn) else before


def _screened(action: str) -> Turn | None:
    try:
        Call.parse(action)
    except ValueError as error:
        return Turn(action=action[:200], observation=error_reply(str(error)), source="screen")
    return None


def _turn(code: str, output: str, calls: tuple[Turn, ...]) -> Turn:
    return replace(
        calls[-1] if calls and calls[-1].checks else Turn(action="", observation=""),
        action=code,
        observation=output.encode(errors="backslashreplace").decode(),
        source="model" if any(own.source == "model" for own in calls) else "rules",
        patch=tuple(operation for own in calls for operation in own.patch),
        confidence=min((own.confidence for own in calls), default=1.0),
        repairs=sum(own.repairs for own in calls),
        calls=calls,
    )
