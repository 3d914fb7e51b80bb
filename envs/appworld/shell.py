"""A sandboxed Python that keeps its variables from cell to cell."""

from __future__ import annotations

import json
import os
import selectors
import subprocess
import threading
import time
import weakref
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from wmgym.core.errors import EngineError
from wmgym.core.jsondata import json_items, try_parse_json
from wmgym.core.records import History, Json, Outcome, Turn, digest_of
from wmgym.envs.appworld.installation import GUEST, Installation
from wmgym.envs.appworld.scenario import Assignment
from wmgym.envs.common.sandbox import start_in_sandbox
from wmgym.envs.common.tools.call import Call, error_reply

MEMORY_BYTES = 2**30
MAX_OUTPUT_CHARACTERS = 100_000
MAX_CALLS = 1000
_MAX_LINE_BYTES = 2**22
_START_SECONDS = 60


class Stopped(Exception):
    """The cell went past a limit or ended its process, and the shell is of no more use."""


class Shell:
    """It can do nothing but compute, print, and ask for API calls. Its clock stands at `now`."""

    def __init__(self, installation: Installation, now: str) -> None:
        program, python = GUEST / "interpreter.py", installation.python
        home = python.resolve().parent.parent
        self._process = start_in_sandbox(
            [python, "-P", "-B", program, now, str(MEMORY_BYTES), str(MAX_OUTPUT_CHARACTERS)],
            [home / "bin", home / "lib", python.parent.parent, program],
            {"PYTHONHASHSEED": "0", "LANG": "C.UTF-8"},
        )
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._in, self._out = self._process.stdin.fileno(), self._process.stdout.fileno()
        os.set_blocking(self._in, False)
        self.close, self._left = weakref.finalize(self, _end, os.getpid(), self._process), float(_START_SECONDS)
        try:
            self._exchange(b"")
        except Stopped:
            self._process.kill()
            cause = " ".join(self._process.stderr.read().decode(errors="replace").split())[-300:]
            raise EngineError(f"the sandbox did not start: {cause}") from None

    def run(self, code: str, seconds: float) -> Generator[str, str, str]:
        """Yield each call and be sent its reply, and return the output. Only the code's own time counts."""
        self._left, text = seconds, code
        for _ in range(MAX_CALLS + 1):
            message = self._exchange(json.dumps(text).encode() + b"\n")
            if isinstance(output := message.get("output"), str):
                return output[: MAX_OUTPUT_CHARACTERS + 100]
            text = yield str(message.get("call"))
        raise Stopped(f"it made over {MAX_CALLS:,} API calls")

    def _exchange(self, line: bytes) -> dict[str, Json]:
        deadline, received = time.monotonic() + self._left, bytearray()
        try:
            while line:
                self._wait(self._in, selectors.EVENT_WRITE, deadline)
                line = line[os.write(self._in, line) :]
            while not received.endswith(b"\n"):
                self._wait(self._out, selectors.EVENT_READ, deadline)
                if not (part := os.read(self._out, 2**16)) or len(received := received + part) > _MAX_LINE_BYTES:
                    raise BrokenPipeError
        except BrokenPipeError:
            raise Stopped("it ended or flooded its process") from None
        self._left = deadline - time.monotonic()
        return json_items(try_parse_json(received.decode(errors="replace")))

    @staticmethod
    def _wait(pipe: int, event: int, deadline: float) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(pipe, event)
            if (left := deadline - time.monotonic()) <= 0 or not selector.select(left):
                raise Stopped("it ran out of time")


def _end(owner: int, process: subprocess.Popen[bytes]) -> None:
    if os.getpid() == owner:
        with suppress(OSError), process:
            process.kill()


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
