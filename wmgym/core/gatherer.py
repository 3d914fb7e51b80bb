"""Calls from many threads, made as one."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(eq=False)
class _Call(Generic[Item, Result]):
    items: Sequence[Item]
    results: list[Result] | None = None
    alone: bool = False
    wakings: SimpleQueue[None] = field(default_factory=SimpleQueue)


class Gatherer(Generic[Item, Result]):
    """Runs a batched function for one caller at a time. Those who come meanwhile make up the next batch.

    So a lone caller never waits. If a batch fails, its callers try one by one, and the error reaches the one at fault.
    """

    def __init__(self, function: Callable[[Sequence[Item]], list[Result]]) -> None:
        self._function, self._lock = function, threading.Lock()
        self._calls: list[_Call[Item, Result]] = []

    def __call__(self, items: Sequence[Item]) -> list[Result]:
        """One result per item."""
        call: _Call[Item, Result] = _Call(items)
        try:
            with self._lock:
                self._calls.append(call)
                leading = len(self._calls) == 1
            if not leading:
                call.wakings.get()
            return self._lead(call) if call.results is None else call.results
        finally:
            with self._lock:
                if call in self._calls:
                    self._calls.remove(call)
                if self._calls:
                    self._calls[0].wakings.put(None)

    def _lead(self, own: _Call[Item, Result]) -> list[Result]:
        with self._lock:
            batch = [own] if own.alone else [call for call in self._calls if not call.alone]
        try:
            results = iter(self._function([item for call in batch for item in call.items]))
        except Exception:
            if len(batch) == 1:
                raise
            for call in batch:
                call.alone = True
            return self._lead(own)
        with self._lock:
            for call in batch:
                call.results = [next(results) for _ in call.items]
                call.wakings.put(None)
            self._calls = [call for call in self._calls if call.results is None]
        assert own.results is not None
        return own.results
