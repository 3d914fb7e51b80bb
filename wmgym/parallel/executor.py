"""Hands out a duty's items in batches, and redoes those of a worker that dies."""

from __future__ import annotations

import pickle
from collections import deque
from collections.abc import Iterable, Iterator, Sized
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice
from typing import Any, Protocol, TypeVar

from wmgym.core.episode import Episode
from wmgym.core.errors import ConfigError, check_int, require_extra, short_repr
from wmgym.parallel.jobs import Job, RunContext
from wmgym.parallel.processes import MAX_PROCESSES, Processes
from wmgym.parallel.worker import Result, pack

Item = TypeVar("Item")
MAX_WORKERS = 10_000


class Workers(Protocol):
    """Somewhere to run `shift.work`.

    Attributes:
        size: How many batches it takes at once.
    """

    size: int

    def submit(self, order: bytes) -> Future[Result]:
        """Start a batch. The future fails if its worker dies."""

    def close(self) -> None:
        """Stop all work."""


class EpisodeExecutor:
    """Without `workers` or `ray` it does everything in this process.

    Args:
        workers: How many batches to run at once. On a cluster, the default is one per CPU.
        ray: The address of a Ray cluster.
    """

    def __init__(self, run_context: RunContext, workers: int | None = None, ray: str | None = None) -> None:
        self.run_context = run_context
        self._workers: Workers | None = None
        if workers is not None and check_int("workers", workers) > MAX_WORKERS:
            raise ConfigError(
                f"workers is at most {MAX_PROCESSES} on one machine and {MAX_WORKERS:,} on a cluster, not {workers:,}"
            )
        if ray is not None:
            if not isinstance(ray, str) or not ray.strip():
                raise ConfigError(
                    f"ray is the address of a cluster, such as 'auto' or 'host:6379', not {short_repr(ray)}"
                )
            with require_extra("ray", "--ray"):
                from wmgym.parallel.ray_cluster import Cluster
            self._workers = Cluster(pack(run_context), ray, workers)
        elif workers is not None and workers > 1:
            self._workers = Processes(pack(run_context), workers)

    @property
    def remote(self) -> bool:
        """Whether the work is done in other processes."""
        return self._workers is not None

    def run(self, job: Job[Item], items: Iterable[Item], count: int | None = None) -> Iterator[Episode]:
        """One episode per item, as they come back. `count` is the number of items, if they have no length."""
        if self._workers is None:
            return job.run(self.run_context, items)
        count = len(items) if isinstance(items, Sized) else count
        share = job.batch if count is None else -(-count // self._workers.size)
        return self._hand_out(self._workers, job, iter(items), max(1, min(job.batch, share)))

    def close(self) -> None:
        """Stop the workers and the engines."""
        if self._workers:
            self._workers.close()
        self.run_context.close()

    def _hand_out(self, workers: Workers, job: Job[Item], items: Iterator[Item], size: int) -> Iterator[Episode]:
        running: dict[Future[Result], tuple[list[Item], bool]] = {}
        orphans: deque[Item] = deque()
        while True:
            # Orphans go alone, so that one which kills its worker takes no other with it.
            while len(running) < workers.size:
                again = bool(orphans)
                if not (batch := [orphans.popleft()] if again else list(islice(items, size))):
                    break
                running[workers.submit(pickle.dumps((job, batch)))] = batch, again
            if not running:
                return
            for done in wait(running, return_when=FIRST_COMPLETED).done:
                batch, again = running.pop(done)
                if done.exception() is None:
                    yield from done.result().unpack(self.run_context)
                elif again:
                    yield job.failed_episode(self.run_context, batch[0], _cause(done.exception()))
                else:
                    orphans += batch


def _cause(error: Any) -> str:
    return f"WorkerError: its worker died twice ({' '.join(str(error).split())[:200]})"
