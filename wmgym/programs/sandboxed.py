"""Running a tool that a language model wrote in Python. Such code runs only in the sandbox, never in this process."""

import sys
import threading
from pathlib import Path
from typing import Any

from wmgym.core.errors import ModelError
from wmgym.core.jsondata import make_patch, parse_json, to_json
from wmgym.core.records import Json
from wmgym.core.worker.json_lines import JsonLinesProcess, NoReply
from wmgym.core.worker.sandbox import start_in_sandbox
from wmgym.programs.functions import MISSING
from wmgym.programs.program import Answer
from wmgym.programs.situation import Situation

SECONDS_PER_CALL = 2
MEMORY_BYTES = 2**30
MAX_RESULT_BYTES = 2**26
"""The limit of the reply and the changed collections together."""
_MAX_ERROR_CHARACTERS = 500
_START_SECONDS = 30
_GUEST = Path(__file__).absolute().with_name("sandbox_guest.py")


class CodeFailed(Exception):
    """The code raised an exception, or gave a result that is not JSON data."""


class CodeStopped(CodeFailed):
    """The code broke a limit or ended its process, so the sandbox was closed."""


class PythonRunner:
    """Starts the sandbox on first use, and again after a call that broke it."""

    def __init__(self) -> None:
        self._process: JsonLinesProcess | None = None
        self._sent: dict[str, Json] = {}
        self._lock = threading.Lock()

    def answer(self, source: str, situation: Situation, seed: int = 0) -> Answer | None:
        """Like `run`, but return `None` if the code fails."""
        try:
            return self.run(source, situation, seed)
        except CodeFailed:
            return None

    def run(self, source: str, situation: Situation, seed: int = 0) -> Answer:
        """Call the function `tool` of the source, or raise `CodeFailed`."""
        with self._lock:
            process = self._process = self._process or _start_sandbox()
            try:
                self._send_records(process, situation.records)
                request = {"source": source, "arguments": situation.arguments, "seed": seed}
                result = process.request(request, SECONDS_PER_CALL)
            except BaseException as error:  # After an interrupt too, the next reply would belong to this request.
                self.close()
                if isinstance(error, NoReply):
                    raise CodeStopped(str(error)) from None
                raise
        return _read_result(result, situation.records)

    def close(self) -> None:
        """End the sandbox."""
        if self._process:
            self._process.close()
        self._process, self._sent = None, {}

    def _send_records(self, process: JsonLinesProcess, records: Json) -> None:
        """Send only the collections that differ from last time. Records are never changed in place."""
        changed = {name: value for name, value in records.items() if self._sent.get(name, MISSING) is not value}
        process.request({"collections": changed, "names": list(records)}, _START_SECONDS)
        self._sent = records

    def __reduce__(self) -> tuple[Any, ...]:
        return PythonRunner, ()


def _start_sandbox() -> JsonLinesProcess:
    python = Path(sys.executable).resolve()
    home = python.parent.parent
    command: list[str | Path] = [python, "-I", "-S", "-B", _GUEST, str(MEMORY_BYTES)]
    sandbox = start_in_sandbox(command, [home / "bin", home / "lib", _GUEST], {"LANG": "C.UTF-8"})
    process = JsonLinesProcess(sandbox, max_reply_bytes=MAX_RESULT_BYTES, parse=parse_json)
    try:
        process.receive(_START_SECONDS)
    except NoReply:
        raise ModelError(f"the sandbox did not start: {' '.join(process.close().split())[-300:]}") from None
    return process


def _read_result(result: Json, records: Json) -> Answer:
    """Nothing that comes out of the sandbox is trusted."""
    match result:
        case {"error": error}:
            raise CodeFailed(str(error)[:_MAX_ERROR_CHARACTERS])
        case {"reply": reply, "collections": dict(changed)}:
            patch = tuple(make_patch(records, records | changed))
            return Answer(reply if type(reply) is str else to_json(reply), patch)
    raise CodeFailed("the sandbox gave no result")
