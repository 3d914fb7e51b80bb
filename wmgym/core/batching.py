"""How the queries of many envs become one call of the world model.

Each kind of caller needs its own mechanism. All of them end in `run_sim_steps`, which calls the model.

| The envs are stepped by | Mechanism | Where |
|---|---|---|
| a vector or a rollout | Predict for all envs first, then step each env. | `BatchStepper` in `stepping.py` |
| the same, with a wrapper that changes actions | Pause each env when it needs the model. | `CooperativeScheduler` |
| the same, with engines in worker processes | Let other envs run while one waits. | `CooperativeScheduler` |
| the user's threads | Merge the calls that arrive while the model is busy. | `DynamicBatcher` |
| asyncio tasks | Predict for all steps of one turn of the event loop. | `step_async` in `stepping.py` |
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field, replace
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from wmgym.core.errors import WmgymError
from wmgym.core.records import History, Prediction, Query, Turn
from wmgym.core.target import Target

Item = TypeVar("Item")
Result = TypeVar("Result")


def run_sim_steps(
    predict: Callable[[list[Query]], Sequence[Prediction]], steps: Sequence[tuple[Target, Query]]
) -> list[Turn]:
    """Run `Target.consult` for each step, and return the turns.

    A target may ask the model several times for one step. The queries of each round go to `predict` as one batch.
    """
    generators = [target.consult(_hide_intercepted_turns(query)) for target, query in steps]
    turns: dict[int, Turn] = {}
    predictions: dict[int, Any] = dict.fromkeys(range(len(generators)))  # Sending `None` starts a generator.
    while predictions:
        queries = {}
        for i, prediction in predictions.items():
            try:
                queries[i] = generators[i].send(prediction)
            except StopIteration as finished:
                turns[i] = finished.value
        predictions = dict(zip(queries, predict(list(queries.values())), strict=True)) if queries else {}
    return [turns[i] for i in range(len(generators))]


def _hide_intercepted_turns(query: Query) -> Query:
    """Remove the actions that a wrapper intercepted, or the model might think that they ran."""
    if not query.history.faulted:
        return query
    return replace(query, history=query.history.fold(_append_unless_intercepted, History, _append_unless_intercepted))


def _append_unless_intercepted(history: History, turn: Turn) -> History:
    return history if turn.intercepted else history.append(turn)


def retry_individually(
    run: Callable[[Sequence[Item]], list[Result]],
    items: Sequence[Item],
    error_type: type[WmgymError] | tuple[type[WmgymError], ...],
    on_error: Callable[[Item, WmgymError], Result],
) -> list[Result]:
    """Run a batch. If it raises `error_type`, run each item alone, and call `on_error` for each item that fails."""
    try:
        return run(items) if items else []
    except error_type as error:
        if len(items) == 1:
            return [on_error(items[0], error)]
    return [retry_individually(run, [item], error_type, on_error)[0] for item in items]


@dataclass(eq=False)
class _Call(Generic[Item, Result]):
    items: Sequence[Item]
    results: list[Result] | None = None
    run_alone: bool = False
    wakeup: SimpleQueue[None] = field(default_factory=SimpleQueue)


class DynamicBatcher(Generic[Item, Result]):
    """Merges calls from many threads. Calls that arrive while the function is running form the next batch.

    A single caller never waits. If a batch fails, each call is run alone, so the error reaches the caller at fault.
    """

    def __init__(self, function: Callable[[Sequence[Item]], list[Result]]) -> None:
        self._function, self._lock = function, threading.Lock()
        self._queue: list[_Call[Item, Result]] = []

    def __call__(self, items: Sequence[Item]) -> list[Result]:
        """Return one result per item."""
        call: _Call[Item, Result] = _Call(items)
        try:
            with self._lock:
                self._queue.append(call)
                is_first = len(self._queue) == 1
            if not is_first:
                call.wakeup.get()  # Either another thread has filled in the results, or this call is now the first.
            return self._run_batch(call) if call.results is None else call.results
        finally:
            with self._lock:
                if call in self._queue:
                    self._queue.remove(call)
                if self._queue:
                    self._queue[0].wakeup.put(None)

    def _run_batch(self, first: _Call[Item, Result]) -> list[Result]:
        with self._lock:
            batch = [first] if first.run_alone else [call for call in self._queue if not call.run_alone]
        try:
            results = iter(self._function([item for call in batch for item in call.items]))
        except Exception:
            if len(batch) == 1:
                raise
            for call in batch:
                call.run_alone = True
            return self._run_batch(first)
        with self._lock:
            for call in batch:
                call.results = [next(results) for _ in call.items]
                call.wakeup.put(None)
            self._queue = [call for call in self._queue if call.results is None]
        assert first.results is not None
        return first.results


current_scheduler: ContextVar[CooperativeScheduler | None] = ContextVar("scheduler", default=None)


class CooperativeScheduler:
    """Runs each task in a thread, but only one thread at a time, so that wrappers need no locks.

    A task lets the others run when it waits for a prediction (`wait_for_batch`) or an engine (`yield_during_io`).

    Args:
        flush: Called with all pending requests once every unfinished task is in `wait_for_batch`.
    """

    def __init__(self, flush: Callable[[list[Any]], object]) -> None:
        self._flush, self._lock = flush, threading.Condition(threading.Lock())
        self._running_tasks = self._flushes = 0
        self._requests: list[Any] = []
        self._stopped = False

    def run(self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        """Return the tasks' results. An error or Ctrl-C is raised only after all started tasks have ended."""
        futures = []
        with ThreadPoolExecutor(len(tasks)) as pool:
            try:
                with self._lock:
                    for task in tasks:
                        futures.append(pool.submit(copy_context().run, self._run_task, task))
                        self._running_tasks += 1
                wait(futures)
            finally:
                self._stopped = True
        return [future.result() for future in futures]

    def wait_for_batch(self, request: object) -> None:
        """Add a request to the next batch, and wait until that batch has been flushed."""
        self._requests.append(request)
        flushes = self._flushes
        self._pause_task()
        self._lock.wait_for(lambda: self._flushes > flushes)

    @contextmanager
    def release_lock(self) -> Iterator[None]:
        """Let the other tasks run during this block."""
        self._lock.release()
        try:
            yield
        finally:
            self._lock.acquire()

    def _run_task(self, task: Callable[[], Result]) -> Result:
        current_scheduler.set(self)
        with self._lock:
            try:
                if self._stopped:
                    raise CancelledError
                return task()
            finally:
                self._pause_task()

    def _pause_task(self) -> None:
        """Count one task as waiting or finished. If it was the last one running, flush the batch."""
        self._running_tasks -= 1
        if self._requests and self._running_tasks <= 0:
            requests, self._requests = self._requests, []
            token = current_scheduler.set(None)
            try:
                self._flush(requests)
            finally:
                current_scheduler.reset(token)
                self._running_tasks = len(requests)
                self._flushes += 1
                self._lock.notify_all()


def yield_during_io() -> AbstractContextManager[None]:
    """Let a scheduler's other tasks run during a block that waits for I/O. Outside a scheduler this does nothing."""
    scheduler = current_scheduler.get()
    return scheduler.release_lock() if scheduler else nullcontext()
