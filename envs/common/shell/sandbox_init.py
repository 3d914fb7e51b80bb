"""Process 1 of a shell's sandbox. It runs each command within the caps, and leaves nothing of it running.

This file is run by its path, inside the sandbox, where there is no wmgym. Requests and replies are lines of JSON.
"""

from __future__ import annotations

import base64
import ctypes
import json
import os
import re
import resource
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

WORK = "/work"
_POLL_SECONDS = 0.01
_STATE_BYTES = 65_536
_FILE_TIME = 1_700_000_000
_PR_SET_DUMPABLE = 4
_STATE = 99
# A command's last act is to hand on its folder and its exported variables.
_LINE = f"""trap '{{ printf "%s\\0" "$PWD"; /usr/bin/env -0; }} 2>/dev/null >&{_STATE}' EXIT; eval "set --; $1" """


class Keeper:
    """The caps are those of `Caps`, by name."""

    def __init__(self, caps: dict[str, Any]) -> None:
        self._caps, self._first = caps, {os.fsencode(name): os.fsencode(own) for name, own in os.environ.items()}
        self._folder, self._variables = os.fsencode(WORK), self._first

    def write(self, files: dict[str, str], executable: list[str], cleared: str) -> bool:
        """Put these files in the place of all whose path matches `cleared`, and say whether nothing was in the way."""
        try:
            for path in list(Path(WORK).rglob("*")):
                if re.fullmatch(cleared, str(path.relative_to(WORK)), re.DOTALL) and (
                    path.is_symlink() or not path.is_dir()
                ):
                    path.unlink()
            for name, content in files.items():
                (path := Path(WORK, name)).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(base64.b64decode(content))
                path.chmod(0o755 if name in executable else 0o644)
                os.utime(path, (_FILE_TIME, _FILE_TIME))
        except (OSError, RecursionError):
            return False
        return True

    def run(self, command: str, afresh: bool) -> dict[str, Any]:
        """The output, the exit status, and the cap that stopped the command, if one did."""
        if afresh:
            self._folder, self._variables = os.fsencode(WORK), self._first
        (heard, said), (state, noted) = os.pipe(), os.pipe()
        os.dup2(noted, _STATE)
        shell = subprocess.Popen(
            ["bash", "-c", _LINE, "bash", command],
            executable="/bin/bash",
            stdin=subprocess.DEVNULL,
            stdout=said,
            stderr=said,
            pass_fds=[_STATE],
            cwd=next(own for own in (self._folder + b"/.", WORK, "/") if os.access(own, os.X_OK)),
            env=self._variables,
            preexec_fn=self._limit,
        )
        for own in (said, noted, _STATE):
            os.close(own)
        read = {heard: b"", state: b""}
        cap = self._watch(shell, read, heard)
        with suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)
        status = shell.wait()
        with suppress(ChildProcessError):
            while True:
                os.wait()
        for pipe in read:
            with os.fdopen(pipe, "rb") as rest:
                read[pipe] += rest.read()
        if not cap and len(read[state]) < _STATE_BYTES and (parts := read[state].split(b"\0")[:-1])[1:]:
            pairs = (own.partition(b"=") for own in parts[1:])
            self._folder, self._variables = (
                parts[0],
                {name: own for name, _, own in pairs if name not in (b"", b"SHLVL")},
            )
        return {
            "output": read[heard][: self._caps["output"]].decode(errors="replace"),
            "status": status if status >= 0 else 128 - status,
            "cap": "output" if len(read[heard]) > self._caps["output"] else cap,
        }

    def _limit(self) -> None:
        # The kernel's limits are a second line. That on memory is per process, and root is free of that on processes.
        limits = {resource.RLIMIT_DATA: 2 * self._caps["memory_mib"] * 2**20, resource.RLIMIT_CORE: 0}
        for kind, most in (limits | {resource.RLIMIT_NPROC: 2 * self._caps["processes"]}).items():
            with suppress(ValueError):  # It is lower already.
                resource.setrlimit(kind, (most, most))
        os.nice(19)  # So that this process gets to look, however many there are.

    def _watch(self, shell: subprocess.Popen[bytes], read: dict[int, bytes], heard: int) -> str | None:
        caps, pipes = self._caps, list(read)
        deadline = time.monotonic() + caps["timeout"]
        while shell.poll() is None:  # Conda's Python has no `os.pidfd_open` to wait on.
            for pipe in select.select(pipes, [], [], _POLL_SECONDS)[0]:
                read[pipe] += (more := os.read(pipe, 65_536))
                if not more:
                    pipes.remove(pipe)
            tasks, memory = _usage()
            over = {
                "output": len(read[heard]) > caps["output"] or sum(map(len, read.values())) > caps["output"] + 2**21,
                "processes": tasks > caps["processes"],
                "memory_mib": memory > caps["memory_mib"] * 2**20,
                "timeout": time.monotonic() > deadline,
            }
            if cap := next(filter(over.get, over), None):
                return cap
        return None


def _usage() -> tuple[int, int]:
    """The threads and the resident bytes of all other processes."""
    tasks = pages = 0
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            fields = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            if folder.name != "1" and fields:
                tasks, pages = tasks + int(fields[17]), pages + int(fields[21])
    return tasks, pages * resource.getpagesize()


def main() -> None:
    """Answer requests until the input ends."""
    # No command can signal process 1 once it has no handler, nor read or trace it once it is not dumpable.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0)
    keeper = Keeper(json.loads(sys.argv[1]))
    for method, *arguments in map(json.loads, sys.stdin):
        print(json.dumps(getattr(keeper, method)(*arguments)), flush=True)


if __name__ == "__main__":
    main()
