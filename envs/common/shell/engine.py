"""The real twin of a shell: bash under bubblewrap, in a folder that lives in memory for one episode."""

from __future__ import annotations

import base64
import json
import os
import re
import select
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from wmgym.core.batching import yield_during_io
from wmgym.core.errors import ConfigError, EngineError
from wmgym.core.records import Json, Outcome, Turn
from wmgym.envs.common.sandbox import find_bubblewrap, start_as_sandbox_init
from wmgym.envs.terminal.job import MIB, SUBMIT, Caps, Job

PASSED, FAILED, SILENT = "The check passed.", "The check failed.", "(no output)"
_GRACE_SECONDS = 30
_PYTHON, _KEEPER = "/opt/python", "/opt/keeper.py"
_VARIABLES = {
    "PATH": f"{_PYTHON}/bin:/usr/local/bin:/usr/bin:/bin",
    "HOME": "/tmp",
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "TZ": "UTC",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONNOUSERSITE": "1",
} | ({"LD_LIBRARY_PATH": f"{_PYTHON}/lib"} if sysconfig.get_config_var("Py_ENABLE_SHARED") else {})
_STOPS = {
    "timeout": "{:g} seconds",
    "memory_mib": "{:,} MiB of memory",
    "processes": "{} processes",
    "output": "{:,} bytes of output",
}


class Result(NamedTuple):
    """How a command ended. `cap` names the one that stopped it."""

    output: str
    status: int
    cap: str | None


class Shell:
    """No text of an agent is run, and no file of its making is read, outside the sandbox."""

    version = "bash under bubblewrap"

    def __init__(self, job_of: Callable[[str], Job], caps: Caps) -> None:
        find_bubblewrap()
        self._job_of, self._caps = job_of, caps
        self._sandbox: subprocess.Popen[bytes] | None = None
        self._owner = os.getpid()

    def reset(self, task: str) -> str:
        """Start a task in a new sandbox, and return its words."""
        self.close()
        self._job, self._owner = self._job_of(task), os.getpid()
        readable = {_PYTHON: Path(sys.base_prefix), _KEEPER: Path(__file__).with_name("sandbox_init.py")}
        python = f"{_PYTHON}/bin/python{sysconfig.get_python_version()}"
        writable = dict.fromkeys(("/work", "/tmp", "/dev/shm"), self._caps.disk_mib * MIB)
        command = [python, "-I", "-S", _KEEPER, json.dumps(asdict(self._caps))]
        self._sandbox = start_as_sandbox_init(command, readable, writable, _VARIABLES)
        if not self._write(".*"):
            raise ConfigError(f"the task's files do not fit in disk_mib={self._caps.disk_mib}")
        return opening(self._job)

    def step(self, action: str) -> Turn:
        """Run a command line, or the check."""
        if action == SUBMIT:
            return self._judged()
        result = Result(**self._ask("run", action, False))
        return Turn(action=action, observation=self._shown(result))

    def admissible_actions(self) -> Sequence[str]:
        """There are none."""
        raise ConfigError("a shell has no admissible actions")

    def close(self) -> None:
        """End the sandbox, and its files with it."""
        sandbox, self._sandbox = self._sandbox, None
        if sandbox and self._owner == os.getpid():
            sandbox.kill()
            sandbox.communicate()

    def _judged(self) -> Turn:
        job = self._job
        if not self._write(job.protected):
            return Turn(action=SUBMIT, observation=FAILED, outcome=Outcome.FAILURE)
        # A check that only has to pass may be as long-winded as it likes.
        check = (
            job.check if job.expected is not None else f"({job.check}\n) 2>&1 | tail -c 500; exit ${{PIPESTATUS[0]}}"
        )
        result = Result(**self._ask("run", check, True))
        passed = not result.status and not result.cap and job.expected in (None, result.output)
        text, outcome = (PASSED, Outcome.SUCCESS) if passed else (FAILED, Outcome.FAILURE)
        return Turn(
            action=SUBMIT,
            observation=text,
            outcome=outcome,
            checks=((self._shown(result), passed),) * (job.expected is None),
        )

    def _shown(self, result: Result) -> str:
        notice = f"[exit status {result.status}]" * bool(result.status)
        if result.cap:
            notice = f"[stopped at the cap of {_STOPS[result.cap].format(getattr(self._caps, result.cap))}]"
        return "\n".join(filter(None, (result.output.rstrip(), notice))) or SILENT

    def _write(self, paths: str) -> bool:
        """Make the files whose paths match a regular expression as the task has them."""
        chosen = (name for name in self._job.files if re.fullmatch(paths, name, re.DOTALL))
        files = {name: base64.b64encode(self._job.files[name]).decode() for name in chosen}
        return bool(self._ask("write", files, self._job.executable, paths))

    def _ask(self, *request: Json) -> Json:
        sandbox = self._sandbox
        assert sandbox and sandbox.stdin and sandbox.stdout
        reply, answers = b"", select.poll()
        answers.register(sandbox.stdout)
        with yield_during_io(), suppress(BrokenPipeError):
            with open(sandbox.stdin.fileno(), "wb", closefd=False) as requests:
                requests.write(json.dumps(request).encode() + b"\n")
            while answers.poll(1000 * (self._caps.timeout + _GRACE_SECONDS)) and (more := sandbox.stdout.read(2**16)):
                if (reply := reply + more).endswith(b"\n"):
                    return json.loads(reply)
        self._sandbox = None
        sandbox.kill()
        cause = sandbox.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2] or "it gave no answer"
        raise EngineError(f"the sandbox failed, and nothing is run without it (it needs bubblewrap 0.8): {cause}")


def opening(job: Job) -> str:
    """What an agent is shown first."""
    return f"{job.task}\nYou are in a bash shell in /work. Type {SUBMIT} when you are done."
