"""Sends a job's items to workers in batches, and retries the items of a worker that dies."""

from __future__ import annotations

import pickle
from collections import deque
from collections.abc import Iterable, Iterator, Sized
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import islice
from math import ceil
from queue import LifoQueue
from typing import Protocol, TypeVar

from wmgym.core.episode import Episode
from wmgym.core.errors import ConfigError, check_int, require_extra, short_repr
from wmgym.core.worker.process import MAX_DEADLINE, Worker, usable_cores
from wmgym.parallel.jobs import Job, RunContext
from wmgym.parallel.worker import BatchResult, WorkerState, pack

Item = TypeVar("Item")
MAX_PROCESSES = 256
MAX_WORKERS = 10_000


class EpisodeExecutor:
    """Runs jobs. Without `workers` or `ray`, it runs them in this process.

    Args:
        workers: How many batches to run at once. On a cluster, the default is one per CPU.
        ray: The address of a Ray cluster.
    """

    def __init__(self, run_context: RunContext, workers: int | None = None, ray: str | None = None) -> None:
        self.run_context = run_context
        self._pool: WorkerPool | None = None
        if workers is not None:
            check_int("workers", workers, most=MAX_PROCESSES if ray is None else MAX_WORKERS)
        if ray is not None:
            if not isinstance(ray, str) or not ray.strip():
                raise ConfigError(f"ray must be a cluster address such as 'auto' or 'host:6379', got {short_repr(ray)}")
            with require_extra("ray", "ray (--ray)"):
                from wmgym.parallel.ray_cluster import RayPool
            self._pool = RayPool(pack(run_context), ray, workers)
        elif workers is not None and workers > 1:
            self._pool = ProcessPool(pack(run_context), workers)

    @property
    def remote(self) -> bool:
        """Whether jobs run in other processes."""
        return self._pool is not None

    def run(self, job: Job[Item], items: Iterable[Item], count: int | None = None) -> Iterator[Episode]:
        """Yield one episode per item, in the order in which they end. Pass `count` if `items` has no length."""
        if self._pool is None:
            return job.run(self.run_context, items)
        count = len(items) if isinstance(items, Sized) else count
        items_per_worker = job.batch_size if count is None else max(1, ceil(count / self._pool.size))
        return self._run_in_pool(self._pool, job, iter(items), min(job.batch_size, items_per_worker))

    def close(self) -> None:
        """Stop the workers and the engines."""
        if self._pool:
            self._pool.close()
        self.run_context.close()

    def _run_in_pool(self, pool: WorkerPool, job: Job[Item], items: Iterator[Item], size: int) -> Iterator[Episode]:
        running: dict[Future[BatchResult], tuple[list[Item], bool]] = {}
        retry_queue: deque[Item] = deque()
        while True:
            while len(running) < pool.size:
                # A retried item runs alone. If it kills its worker again, no other item is lost with it.
                is_retry = bool(retry_queue)
                batch = [retry_queue.popleft()] if is_retry else list(islice(items, size))
                if not batch:
                    break
                running[pool.submit(pickle.dumps((job, batch)))] = batch, is_retry
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                batch, is_retry = running.pop(future)
                if future.exception() is None:
                    yield from future.result().collect(self.run_context)
                elif is_retry:
                    cause = " ".join(str(future.exception()).split())[:200]
                    yield job.failed_episode(
                        self.run_context, batch[0], f"WorkerError: its worker died twice ({cause})"
                    )
                else:
                    retry_queue += batch


class WorkerPool(Protocol):
    """Workers that call `worker.run_batch`, on up to `size` batches at once."""

    size: int

    def submit(self, payload: bytes) -> Future[BatchResult]:
        """Start a pickled (job, items) pair. The future fails if its worker dies."""

    def close(self) -> None:
        """Stop all work."""


class ProcessPool:
    """Workers on this machine, which share its cores. A dead worker is restarted, and none outlives this process."""

    def __init__(self, packed_context: bytes, size: int) -> None:
        self.size = size
        build = partial(WorkerState, packed_context, max(1, usable_cores() // size))
        self._workers = [Worker(build, "a worker", MAX_DEADLINE) for _ in range(size)]
        self._threads = ThreadPoolExecutor(size)
        self._idle = LifoQueue[Worker]()
        for worker in self._workers:
            self._idle.put(worker)

    def submit(self, payload: bytes) -> Future[BatchResult]:
        """Start a batch."""
        return self._threads.submit(self._run_batch, payload)

    def close(self) -> None:
        """Stop the processes."""
        for worker in self._workers:
            worker.interrupt()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.close()

    def _run_batch(self, payload: bytes) -> BatchResult:
        worker = self._idle.get()
        try:
            worker.close_if_dead()
            return worker.call("run_batch", payload)
        finally:
            self._idle.put(worker)
