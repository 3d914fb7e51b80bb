"""Workers on a Ray cluster."""

import logging
import socket
from concurrent.futures import Future
from typing import Any
from urllib.parse import urlsplit

import ray

from wmgym.core.errors import ConfigError, reraise_as, short_repr
from wmgym.parallel.worker import BatchResult, run_batch

_CONNECT_SECONDS = 10


class RayPool:
    """Runs each batch as a Ray task with one CPU. If the program is already connected to Ray, it stays connected."""

    def __init__(self, packed_context: bytes, address: str, size: int | None) -> None:
        self._owns_connection = not ray.is_initialized()
        if self._owns_connection:
            with reraise_as(ConfigError, f"cannot reach a Ray cluster at {short_repr(address)}"):
                url = urlsplit(address if "://" in address else f"//{address}")
                if url.port:  # Fail fast, because Ray would keep trying for ten minutes.
                    socket.create_connection((url.hostname, url.port), _CONNECT_SECONDS).close()
                ray.init(address, logging_level=logging.WARNING)
        self.size = size or max(1, int(ray.cluster_resources().get("CPU", 0)))
        self._context_ref = ray.put(packed_context)
        self._run_batch = ray.remote(num_cpus=1, max_retries=0)(run_batch)
        self._running: dict[Future[BatchResult], Any] = {}

    def submit(self, payload: bytes) -> Future[BatchResult]:
        """Start a batch."""
        self._running = {future: task for future, task in self._running.items() if not future.done()}
        task: Any = self._run_batch.remote(self._context_ref, payload)
        future = task.future()
        self._running[future] = task
        return future

    def close(self) -> None:
        """Cancel the tasks that are still running."""
        for future, task in self._running.items():
            if not future.done():
                ray.cancel(task, force=True)
        if self._owns_connection:
            ray.shutdown()
