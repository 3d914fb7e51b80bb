"""Workers on this machine."""

from __future__ import annotations

import os
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from queue import LifoQueue

from wmgym.core.errors import ConfigError
from wmgym.core.worker.process import MAX_DEADLINE, Worker, usable_cores
from wmgym.parallel.worker import Result, work

MAX_PROCESSES = 256


class Processes:
    """Each has its share of the cores, and is started again if it dies. None outlives this process."""

    def __init__(self, packed: bytes, size: int) -> None:
        if size > MAX_PROCESSES:
            raise ConfigError(f"workers is at most {MAX_PROCESSES} on one machine, not {size}; use --ray for more")
        build = partial(_Shift, packed, max(1, usable_cores() // size))
        self.size, self._all = size, [Worker(build, "a worker", MAX_DEADLINE) for _ in range(size)]
        self._idle, self._threads = LifoQueue[Worker](), ThreadPoolExecutor(size)
        for worker in self._all:
            self._idle.put(worker)

    def submit(self, order: bytes) -> Future[Result]:
        """Start a batch."""
        return self._threads.submit(self._run, order)

    def close(self) -> None:
        """Stop the processes."""
        for worker in self._all:
            worker.interrupt()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._all:
            worker.close()

    def _run(self, order: bytes) -> Result:
        worker = self._idle.get()
        try:
            worker.close_if_dead()
            return worker.call("work", order)
        finally:
            self._idle.put(worker)


class _Shift:
    def __init__(self, packed: bytes, cores: int) -> None:
        os.environ["OMP_NUM_THREADS"] = str(cores)
        self.work = partial(work, packed)
