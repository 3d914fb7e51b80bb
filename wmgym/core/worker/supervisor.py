"""The program that a `Worker` starts. It forks the process that does the work, and clears up after it.

The work may hang in native code, so the clearing up is left to a process that does nothing else. This file is run by
its path, and only the fork imports wmgym.
"""

from __future__ import annotations

import os
import signal
import sys
import tempfile
import time
from contextlib import suppress

_POLL_SECONDS = 0.05
_ENDINGS = (signal.SIGTERM, signal.SIGCHLD)


def guard(socket: int, parent: int) -> None:
    """Wait for SIGTERM, or until the parent or the work is gone. Then kill all it started, and delete its files."""
    received: list[int] = []
    for ending in _ENDINGS:
        signal.signal(ending, lambda number, _: received.append(number))
    with tempfile.TemporaryDirectory(prefix="wmgym-") as scratch:
        if (worker := os.fork()) == 0:
            try:
                _work(socket, scratch)
            finally:
                os._exit(0)
        os.close(socket)
        # A pipe would not tell of the parent's death while a fork of the parent held it open.
        while not received and os.getppid() == parent:
            time.sleep(_POLL_SECONDS)
        os.kill(worker, signal.SIGKILL)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(worker, signal.SIGKILL)
        os.waitpid(worker, 0)


def _work(socket: int, scratch: str) -> None:
    os.setpgid(0, 0)
    os.set_inheritable(socket, False)
    for ending in _ENDINGS:
        signal.signal(ending, signal.SIG_DFL)
    os.chdir(scratch)
    os.environ["TMPDIR"] = tempfile.tempdir = scratch
    from wmgym.core.worker.process import serve

    serve(socket)


if __name__ == "__main__":
    guard(*map(int, sys.argv[1:]))
