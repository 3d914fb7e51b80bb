"""One contender's run over the course, in a fresh process, so that it starts with empty caches."""

from __future__ import annotations

import pickle
import time
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from os import getpid

import cloudpickle
import psutil

from wmgym.bench.workload import Workload
from wmgym.core.episode import Episode
from wmgym.core.real import RealEnv
from wmgym.core.rollout import rollout
from wmgym.core.worker.process import MAX_DEADLINE, Worker
from wmgym.models.loading import load_model
from wmgym.parallel.worker import unpack
from wmgym.twins import make_real, make_sim_vector

_SAMPLE_SECONDS = 0.25


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """A row of the report. `docs/guides/speed.md` defines its fields."""

    name: str
    envs: int
    steps_per_s: float
    seconds: float
    episodes: int
    steps: int
    errored: int
    agreement: float
    flops_per_s: float | None = None
    peak_mib: float = 0.0


class Runner:
    """Runs heats, each in a process of its own, and watches the memory of that process and all below it."""

    def __init__(self, packed: bytes, course: Workload) -> None:
        self._build = partial(_BenchProcess, packed, course)

    def run(self, kind: str, *arguments: object) -> RunResult:
        """Call a method of `_BenchProcess`."""
        with ThreadPoolExecutor(1) as pool, closing(Worker(self._build, "a contender", MAX_DEADLINE)) as worker:
            process, peak = psutil.Process(worker.call("pid")), 0
            heat = pool.submit(worker.call, kind, *arguments)
            try:
                while True:
                    peak = max(peak, _resident(process))
                    if wait([heat], _SAMPLE_SECONDS).done:
                        return replace(heat.result(), peak_mib=round(max(peak, _resident(process)) / 2**20))
            finally:
                worker.interrupt()


class _BenchProcess:
    pid = staticmethod(getpid)

    def __init__(self, packed: bytes, course: Workload) -> None:
        self._packed, self._course = packed, course
        warnings.simplefilter("ignore")  # Any about the actions were given when they were recorded.

    def real(self, name: str, processes: int, engine: str | None) -> RunResult:
        """Each env has a thread and an engine process, and takes the next task when it is free."""
        run_context, course = unpack(self._packed), self._course
        with ExitStack() as stack, ThreadPoolExecutor(processes) as pool:
            targets = [pickle.loads(cloudpickle.dumps(run_context.target)) for _ in range(processes)]
            envs = [stack.enter_context(make_real(target, **run_context.shared)) for target in targets]
            for env in envs:
                env.engine = env.target.other_engines()[engine]() if engine else env.engine
            list(pool.map(lambda env: list(rollout(course.fence(env), course, [course.warm_up])), envs))
            jobs = course.in_time()

            def play(env: RealEnv) -> tuple[list[Episode], float]:
                episodes, seconds = list[Episode](), 0.0
                for job in jobs:
                    env.target.prepare(job[0])
                    started = time.perf_counter()
                    episodes += rollout(course.fence(env), course, [job])
                    seconds += time.perf_counter() - started
                return episodes, seconds

            played, seconds = zip(*pool.map(play, envs), strict=True)
        return self._heat(name, processes, [episode for own in played for episode in own], sum(seconds) / processes)

    def sim(self, name: str, envs: int, runtime: str | None) -> RunResult:
        """`runtime` is "rules", the module of a rival, or `None` for the cast's own model."""
        run_context, course = unpack(self._packed), self._course
        with ExitStack() as stack:
            model = load_model("rules", target=run_context.target) if runtime == "rules" else run_context.models[0]
            if runtime not in (None, "rules"):
                module, _, maker = runtime.partition(":")
                model = stack.enter_context(getattr(import_module(f"wmgym.bench.{module}"), maker)(model, envs))
            vector = make_sim_vector(
                run_context.target, envs, model=model, wrappers=[course.fence], **run_context.shared
            )
            stack.callback(vector.close)
            list(rollout(vector, course, [course.warm_up]))
            flops = getattr(model, "needed_flops", None)
            before, started = flops() if flops else 0, time.perf_counter()
            episodes = list(rollout(vector, course, course.in_time()))
            seconds = time.perf_counter() - started
        heat = self._heat(name, envs, episodes, seconds)
        return replace(heat, flops_per_s=(flops() - before) / seconds) if flops else heat

    def _heat(self, name: str, envs: int, episodes: Sequence[Episode], seconds: float) -> RunResult:
        steps = sum(len(episode.turns) for episode in episodes)
        return RunResult(
            name=name,
            envs=envs,
            steps_per_s=steps / seconds if steps else 0.0,
            seconds=seconds,
            episodes=len(episodes),
            steps=steps,
            errored=sum(episode.error is not None for episode in episodes),
            agreement=self._course.agreement(episodes) / max(steps, 1),
        )


def _resident(process: psutil.Process) -> int:
    total = 0
    with suppress(psutil.Error):
        for own in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                total += own.memory_info().rss
    return total
