"""Envs that take turns, so that they can wait for engines side by side and ask a model together."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

Result = TypeVar("Result")
current: ContextVar[Relay | None] = ContextVar("relay", default=None)


class Relay:
    """Gives each call a thread, and lets one run at a time, so that wrappers need no locks.

    Args:
        settle: Is given all that the calls have brought to `meet`, once none of them can go on without it.
    """

    def __init__(self, settle: Callable[[list[Any]], object]) -> None:
        self._settle, self._baton = settle, threading.Condition(threading.Lock())
        self._running = self._meetings = 0
        self._brought: list[Any] = []
        self._over = False

    def run(self, calls: Sequence[Callable[[], Result]]) -> list[Result]:
        """Their results. An error, or Ctrl-C, is raised when all that have begun have ended."""
        legs = []
        with ThreadPoolExecutor(len(calls)) as pool:
            try:
                with self._baton:
                    for call in calls:
                        legs.append(pool.submit(copy_context().run, self._leg, call))
                        self._running += 1
                wait(legs)
            finally:
                self._over = True
        return [leg.result() for leg in legs]

    def meet(self, item: object) -> None:
        """Wait until the item has been settled."""
        self._brought.append(item)
        meeting = self._meetings
        self._stop()
        self._baton.wait_for(lambda: self._meetings > meeting)

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Let the other calls run during this block."""
        self._baton.release()
        try:
            yield
        finally:
            self._baton.acquire()

    def _leg(self, call: Callable[[], Result]) -> Result:
        current.set(self)
        with self._baton:
            try:
                if self._over:
                    raise CancelledError
                return call()
            finally:
                self._stop()

    def _stop(self) -> None:
        self._running -= 1
        if self._brought and self._running <= 0:
            items, self._brought, outside = self._brought, [], current.set(None)
            try:
                self._settle(items)
            finally:
                current.reset(outside)
                self._running, self._meetings = len(items), self._meetings + 1
                self._baton.notify_all()


def waiting() -> AbstractContextManager[None]:
    """Lets the other calls of a relay run during a block, if there is one."""
    return relay.aside() if (relay := current.get()) else nullcontext()
