"""Running a tool that a language model wrote in Python. Such code runs only in the sandbox, never in this process."""

import sys
import threading
from pathlib import Path
from typing import Any

from wmgym.core.errors import ModelError
from wmgym.core.jsondata import apply_patch, make_patch, to_json, try_parse_json
from wmgym.core.records import Json
from wmgym.core.worker.json_lines import JsonLinesProcess, NoReply
from wmgym.core.worker.sandbox import start_in_sandbox
from wmgym.programs.program import Answer
from wmgym.programs.situation import Situation

SECONDS_PER_CALL = 2
MEMORY_BYTES = 2**30
MAX_REPLY_BYTES = 2**22
_START_SECONDS = 30
_GUEST = Path(__file__).absolute().with_name("sandbox_guest.py")


class PythonRunner:
    """Starts the sandbox on first use, and again after a call that broke it.

    Attributes:
        last_error: Why the last call had no answer.
    """

    def __init__(self) -> None:
        self.last_error = ""
        self._process: JsonLinesProcess | None = None
        self._sent: dict[str, Json] = {}
        self._lock = threading.Lock()

    def answer(self, source: str, situation: Situation) -> Answer | None:
        """Call the function `tool` of the source. Return `None` if it raises, takes too long or breaks a limit."""
        with self._lock:
            process = self._process = self._process or self._start()
            changes = list(make_patch(self._sent, situation.records))
            names = {operation["path"].split("/")[1].replace("~1", "/").replace("~0", "~") for operation in changes}
            collections = {name: situation.records[name] for name in names if name in situation.records}
            try:
                process.request({"collections": collections, "names": list(situation.records)}, _START_SECONDS)
                self._sent = situation.records
                return self._read(
                    process.request({"source": source, "arguments": situation.arguments}, SECONDS_PER_CALL), situation
                )
            except NoReply as error:
                process.close()
                self._process, self._sent, self.last_error = None, {}, str(error)
                return None

    def _read(self, reply: Json, situation: Situation) -> Answer | None:
        """Nothing that comes out of the sandbox is trusted."""
        try:
            self.last_error = str(reply["error"])[:500] if "error" in reply else ""
            if self.last_error:
                return None
            after = situation.records | {
                name: reply["collections"][name] for name in situation.records if name in reply["collections"]
            }
            patch = tuple(make_patch(situation.records, after))
            apply_patch(situation.records, patch)
            return Answer(reply["reply"] if type(reply["reply"]) is str else to_json(reply["reply"]), patch)
        except (LookupError, TypeError, ValueError):
            self.last_error = "the result is not JSON data within the limits"
            return None

    def _start(self) -> JsonLinesProcess:
        python = Path(sys.executable).resolve()
        home = python.parent.parent
        command: list[str | Path] = [python, "-I", "-S", "-B", _GUEST, str(MEMORY_BYTES)]
        sandbox = start_in_sandbox(command, [home / "bin", home / "lib", _GUEST], {"LANG": "C.UTF-8"})
        process = JsonLinesProcess(sandbox, max_reply_bytes=16 * MAX_REPLY_BYTES, parse=try_parse_json)
        try:
            process.receive(_START_SECONDS)
        except NoReply:
            raise ModelError(f"the sandbox did not start: {' '.join(process.close().split())[-300:]}") from None
        return process

    def __reduce__(self) -> tuple[Any, ...]:
        return PythonRunner, ()
