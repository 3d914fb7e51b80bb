"""From queries to turns, with each target's say in what its world model is asked."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field, replace
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from wmgym.core.records import History, Prediction, Query, Turn
from wmgym.core.target import Target


def run_sim_steps(
    ask: Callable[[list[Query]], Sequence[Prediction]], asked: Sequence[tuple[Target, Query]]
) -> list[Turn]:
    """Run each `Target.consult` to its end. What they ask in the same round is one batch."""
    talks = [target.consult(_without_faults(query)) for target, query in asked]
    turns: dict[int, Turn] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(talks)))
    while replies:
        questions = {}
        for i, reply in replies.items():
            try:
                questions[i] = talks[i].send(reply)
            except StopIteration as ended:
                turns[i] = ended.value
        replies = dict(zip(questions, ask(list(questions.values())), strict=True)) if questions else {}
    return [turns[i] for i in range(len(talks))]


def _without_faults(query: Query) -> Query:
    """A model that saw an intercepted action might take it to have run."""
    return (
        replace(query, history=query.history.fold(_unless_fault, History, _unless_fault))
        if query.history.faulted
        else query
    )


def _unless_fault(history: History, turn: Turn) -> History:
    return history if turn.intercepted else history.append(turn)


Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(eq=False)
class _Call(Generic[Item, Result]):
    items: Sequence[Item]
    results: list[Result] | None = None
    alone: bool = False
    wakings: SimpleQueue[None] = field(default_factory=SimpleQueue)


class DynamicBatcher(Generic[Item, Result]):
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


current_scheduler: ContextVar[CooperativeScheduler | None] = ContextVar("relay", default=None)


class CooperativeScheduler:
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
        current_scheduler.set(self)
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
            items, self._brought, outside = self._brought, [], current_scheduler.set(None)
            try:
                self._settle(items)
            finally:
                current_scheduler.reset(outside)
                self._running, self._meetings = len(items), self._meetings + 1
                self._baton.notify_all()


def yield_during_io() -> AbstractContextManager[None]:
    """Lets the other calls of a relay run during a block, if there is one."""
    return relay.aside() if (relay := current_scheduler.get()) else nullcontext()
