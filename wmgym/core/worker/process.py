"""An object in a process of its own, where it can crash or hang without harm."""

from __future__ import annotations

import os
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from wmgym.core.errors import ConfigError, EngineError, WmgymError, reraise_as, short_repr

DEFAULT_DEADLINE = 120.0
MAX_DEADLINE = 86_400.0
_START_SECONDS = 120.0


def check_timeout(deadline: float | str, name: str = "deadline") -> float:
    """Check a `deadline` option, which is text when it comes from the command line."""
    with reraise_as(ConfigError, f"{name} is a number of seconds"):
        if not 0 < float(deadline) <= MAX_DEADLINE:
            raise ConfigError(
                f"{name} must be above 0 and at most {MAX_DEADLINE:.0f} seconds, not {short_repr(deadline)}"
            )
        return float(deadline)


class Worker:
    """Calls methods of what `build()` returns. The process starts at the first call, and again after a failure.

    It has a temporary folder as its working one. Its processes and that folder go when it is closed, collected or past
    a deadline, and when the process that started it dies.

    Attributes:
        lock: Held during a call. Hold it to keep other threads from calling in between.
    """

    def __init__(self, build: Callable[[], object], name: str, deadline: float = DEFAULT_DEADLINE) -> None:
        self._build, self._name, self._deadline = build, name, deadline
        self.lock = threading.RLock()
        self._running: tuple[int, Connection, Callable[[], object], subprocess.Popen[bytes]] | None = None

    @property
    def process_token(self) -> object:
        """What stays the same for as long as one process runs, or `None` if none does."""
        # A forked copy of this process must not talk to its parent's worker.
        return self._running if self._running and self._running[0] == os.getpid() else None

    def call(self, method: str, *arguments: object) -> Any:
        """The method's result. If it fails, crashes or passes the deadline, that is an `EngineError`."""
        with self.lock:
            if self.process_token is None:
                self._start()
            return self._exchange((method, arguments), self._deadline)

    def close(self) -> None:
        """End the process and wait until it is gone."""
        with self.lock:
            if self._running:
                self._running[2]()
            self._running = None

    def close_if_dead(self) -> None:
        """Have the next call start a new process, and not fail, if this one has died since the last."""
        with self.lock:
            if self._running and self._running[1].poll():
                self.close()

    def interrupt(self) -> None:
        """Make a call that another thread is waiting for fail now."""
        if running := self._running:
            running[3].terminate()

    def _start(self) -> None:
        ours, theirs = Pipe()
        with theirs, reraise_as(EngineError, f"{self._name} did not start"):
            guard = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    Path(__file__).with_name("supervisor.py"),
                    str(theirs.fileno()),
                    str(os.getpid()),
                ],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                # Engines iterate over sets of strings, whose order follows the hash seed.
                env=os.environ | {"PYTHONHASHSEED": "0", "PYTHONPATH": _import_path()},
                start_new_session=True,
            )
        self._running = os.getpid(), ours, weakref.finalize(self, _stop, os.getpid(), ours, guard), guard
        self._exchange(self._build, _START_SECONDS)

    def _exchange(self, request: object, deadline: float) -> Any:
        assert self._running
        connection = self._running[1]
        try:
            try:
                connection.send(request)
                if not connection.poll(deadline):
                    raise EngineError(f"{self._name} gave no answer within its deadline of {deadline:g} s")
                result, error = connection.recv()
            except (EOFError, OSError):
                raise EngineError(f"{self._name} died") from None
            if error:
                raise error
        except BaseException:
            self.close()
            raise
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return Worker, (self._build, self._name, self._deadline)


def serve(socket: int) -> None:
    """The other end: build the object that the first message describes, and call the methods that later ones name."""
    connection, served = Connection(socket), None
    while True:
        try:
            with reraise_as(EngineError, "the engine failed"):
                request, result = connection.recv(), None
                if served is None:
                    served = request()
                else:
                    result = getattr(served, request[0])(*request[1])
            connection.send((result, None))
        except WmgymError as error:
            connection.send((None, error))


def _import_path() -> str:
    return os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path)


def _stop(owner: int, connection: Connection, guard: subprocess.Popen[bytes]) -> None:
    connection.close()
    if os.getpid() == owner:
        guard.terminate()
        guard.wait()


def usable_cores() -> int:
    """Those that this process may run on, or fewer if `OMP_NUM_THREADS` says so."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(limit) or cores) if limit.isdecimal() else cores
