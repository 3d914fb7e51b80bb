"""A sandboxed Python that keeps its variables from cell to cell."""

from __future__ import annotations

import json
import os
import selectors
import subprocess
import time
import weakref
from collections.abc import Generator
from contextlib import suppress

from wmgym.core.errors import EngineError
from wmgym.core.jsondata import json_items, try_parse_json
from wmgym.core.records import Json
from wmgym.envs.appworld.installation import GUEST, Installation
from wmgym.envs.common.sandbox import start_in_sandbox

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
