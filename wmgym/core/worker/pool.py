"""A bounded number of processes, which run the engines of any number of envs."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

from wmgym.core.batching import yield_during_io
from wmgym.core.errors import ConfigError, short_repr
from wmgym.core.records import Turn
from wmgym.core.worker.process import Worker, usable_cores

MAX_PROCESSES = 1024
_SEATS = 256
_LONE_PROCESSES = 8


@dataclass(eq=False)
class _Slot:
    """The place of one engine in a process.

    Attributes:
        life: The life of the process in which the engine was last known to be in its holder's episode.
    """

    worker: Worker
    number: int
    holder: Callable[[], PooledEngine | None] = lambda: None
    life: object = None
    used: int = 0
    busy: bool = False


class EnginePool:
    """When all seats are taken, the env that has been idle longest loses its own, and later replays its episode.

    Args:
        processes: The bound, which is text when it comes from the command line.
        sociable: Whether several engines can live in one process without seeing each other.
    """

    def __init__(
        self, build: Callable[[], object], deadline: float, processes: int | str | None, *, share_process: bool
    ) -> None:
        usual = max(usable_cores(), 2 if share_process else _LONE_PROCESSES)
        if processes is not None and not (str(processes).isdecimal() and 0 < int(processes) <= MAX_PROCESSES):
            raise ConfigError(
                f"engines is a number of processes from 1 to {MAX_PROCESSES}, not {short_repr(processes)}"
            )
        self._given = build, deadline, processes, share_process
        self._bound, self._room = int(processes or usual), _SEATS if share_process else 1
        self._seats: dict[Worker, list[_Slot]] = {}
        self._changed, self._clock = threading.Condition(), count(1)

    @contextmanager
    def seat_of(self, lease: PooledEngine) -> Iterator[_Slot]:
        """The lease's seat, or a new one, which nobody can take during the block."""
        with self._changed:
            if not (lease.seat and lease.seat.holder() is lease):
                lease.seat = self._changed.wait_for(partial(self._vacancy, lease.version))
                assert lease.seat
                lease.seat.holder, lease.seat.life = weakref.ref(lease), None
            seat = lease.seat
            seat.busy, seat.used = True, next(self._clock)
        try:
            yield seat
        finally:
            with self._changed:
                seat.busy = False
                self._changed.notify()

    def vacate(self, lease: PooledEngine) -> None:
        """Free a lease's seat. A process ends with its last."""
        with self._changed:
            if (seat := lease.seat) and seat.holder() is lease:
                seat.holder = lambda: None
                if not self._load(seat.worker):
                    seat.worker.close()

    def _vacancy(self, version: str) -> _Slot | None:
        build, deadline, *_ = self._given
        if len(self._seats) < self._bound and all(map(self._load, self._seats)):
            self._seats[Worker(partial(_Engines, build), f"the engine ({version})", deadline)] = []
        worker = min(self._seats, key=self._load)
        seats = self._seats[worker]
        if self._load(worker) == len(seats) < self._room:
            seats.append(_Slot(worker, len(seats)))
        free = [seat for seat in seats if not seat.holder()]
        idle = (seat for own in self._seats.values() for seat in own if not seat.busy)
        return free[0] if free else min(idle, key=lambda seat: seat.used, default=None)

    def _load(self, worker: Worker) -> int:
        return sum(seat.holder() is not None for seat in self._seats[worker])

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(EnginePool, share_process=self._given[-1]), self._given[:-1]


class PooledEngine:
    """An `Engine` in a pool. If it has lost its seat or its process, it runs the episode's actions again.

    Args:
        locate: Turns a task id into what the engine's own `reset` takes. It runs in this process.
    """

    def __init__(self, pool: EnginePool, version: str, locate: Callable[[str], object]) -> None:
        self._pool, self.version, self._locate = pool, version, locate
        self.seat: _Slot | None = None
        self._episode: list[tuple[str, object]] = []

    def reset(self, task: str) -> str:
        """Start a task and return its first observation."""
        self._episode = []
        return self._move("reset", self._locate(task))

    def step(self, action: str) -> Turn:
        """Run a screened action."""
        return self._move("step", action)

    def admissible_actions(self) -> Sequence[str]:
        """Hints for the next action."""
        return self._call("admissible_actions")

    def close(self) -> None:
        """Give up the seat."""
        self._pool.vacate(self)

    def _move(self, method: str, argument: object) -> Any:
        result = self._call(method, argument)
        self._episode.append((method, argument))
        return result

    def _call(self, *request: object) -> Any:
        with yield_during_io(), self._pool.seat_of(self) as seat, seat.worker.lock:
            if seat.life is None or seat.life is not seat.worker.life:
                for earlier in self._episode:
                    seat.worker.call("call", seat.number, *earlier)
            result, seat.life = seat.worker.call("call", seat.number, *request), seat.worker.life
        return result

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"seat": None}


class _Engines:
    """What runs in each process. The first engine is built at once, as a start has more time than a call."""

    def __init__(self, build: Callable[[], object]) -> None:
        self._build, self._engines = build, {0: build()}

    def call(self, seat: int, method: str, *arguments: object) -> Any:
        if seat not in self._engines:
            self._engines[seat] = self._build()
        return getattr(self._engines[seat], method)(*arguments)
