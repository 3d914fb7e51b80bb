"""Workers on a Ray cluster."""

from __future__ import annotations

import logging
import socket
from concurrent.futures import Future
from typing import Any
from urllib.parse import urlsplit

import ray

from wmgym.core.errors import ConfigError, reraise_as, short_repr
from wmgym.parallel.worker import Result, work

_CONNECT_SECONDS = 10


class Cluster:
    """Each batch is a Ray task of one CPU. A program that is connected already keeps its connection."""

    def __init__(self, packed: bytes, address: str, size: int | None) -> None:
        self._ours = not ray.is_initialized()
        if self._ours:
            with reraise_as(ConfigError, f"cannot reach a Ray cluster at {short_repr(address)}"):
                place = urlsplit(address if "://" in address else f"//{address}")
                if place.port:  # Ray itself would go on trying for ten minutes.
                    socket.create_connection((place.hostname, place.port), _CONNECT_SECONDS).close()
                ray.init(address, logging_level=logging.WARNING)
        self.size = size or max(1, int(ray.cluster_resources().get("CPU", 0)))
        self._packed, self._work = ray.put(packed), ray.remote(num_cpus=1, max_retries=0)(work)
        self._running: dict[Future[Result], Any] = {}

    def submit(self, order: bytes) -> Future[Result]:
        """Start a batch."""
        self._running = {future: task for future, task in self._running.items() if not future.done()}
        task: Any = self._work.remote(self._packed, order)
        self._running[future := task.future()] = task
        return future

    def close(self) -> None:
        """Cancel what still runs."""
        for future, task in self._running.items():
            if not future.done():
                ray.cancel(task, force=True)
        if self._ours:
            ray.shutdown()
