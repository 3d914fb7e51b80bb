"""Records a workload, and times runs of it. Each run gets a new process, so that it starts with empty caches."""

import math
import pickle
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from os import getpid
from random import Random
from typing import Any, Self

import cloudpickle
import gymnasium as gym
import psutil

from wmgym.core.episode import Episode
from wmgym.core.errors import ConfigError, ModelError
from wmgym.core.protocols import WorldModel
from wmgym.core.records import Transcript
from wmgym.core.rollout import rollout
from wmgym.core.traits import ModelTraits
from wmgym.core.twin import Info, Step, TwinEnv, twin_of
from wmgym.core.worker.process import MAX_DEADLINE, Worker
from wmgym.evaluation.sampling import sample_tasks
from wmgym.models.loading import load_model
from wmgym.parallel.jobs import RolloutJob, RunContext
from wmgym.parallel.worker import unpack
from wmgym.twins import WrapperFactory, make_real, make_sim_vector
from wmgym.wrappers import StateCheckReward

_MEMORY_SAMPLE_SECONDS = 0.25
TaskAndSeed = tuple[str, int]
CUTOFF_FACTOR = 4
"""Running episodes are cut off after this many times `Workload.seconds`."""


@dataclass
class Workload:
    """Distinct tasks in a random order, with their recorded actions.

    Attributes:
        warm_up: An extra task, which is not timed.
        turns: The recorded (action, observation) pairs of each task.
        seconds: No episode is started after this time.
    """

    warm_up: TaskAndSeed
    tasks: Sequence[TaskAndSeed]
    turns: Mapping[str, Sequence[tuple[str, str]]]
    seconds: float
    cutoff_time: float = math.inf

    @classmethod
    def record(cls, run_context: RunContext, sim: TwinEnv, max_tasks: int, seconds: float) -> Self:
        """Record the context's first agent in the sim of its first model."""
        sample, _ = sample_tasks(sim, run_context.agents, min(max_tasks + 1, len(sim.tasks)), 0)
        tasks = list({task: seed for seed, task in sample.items()}.items())
        if len(tasks) < 2:
            raise ConfigError(f"a benchmark needs at least two tasks, but split {sim.split} has one")
        Random(0).shuffle(tasks)
        episodes = list(RolloutJob(0, 0, min(len(tasks), 64)).run(run_context, tasks))
        if not any(episode.turns for episode in episodes):
            raise ModelError(f"every episode errored; the first error: {episodes[0].error}")
        turns = {episode.task: [(turn.action, turn.observation) for turn in episode.turns] for episode in episodes}
        warm_up, *timed = ((task, seed) for task, seed in tasks if turns[task])
        return cls(warm_up, timed, turns, seconds)

    def agent(self, transcript: Transcript) -> str:
        """Return the next recorded action."""
        return self.turns[transcript.task][len(transcript.history)][0]

    def start_clock(self) -> Iterator[TaskAndSeed]:
        """Return an iterator that gives tasks for `seconds` from now. Several threads may share it."""
        started = time.monotonic()
        self.cutoff_time = started + CUTOFF_FACTOR * self.seconds
        return takewhile(lambda _: time.monotonic() < started + self.seconds, self.tasks)

    def count_matching_steps(self, episodes: Iterable[Episode]) -> int:
        """Return how many steps got the recorded observation."""
        return sum(
            turn.observation == recorded
            for episode in episodes
            for turn, (_, recorded) in zip(episode.turns, self.turns[episode.task], strict=False)
        )


class _TruncateToRecording(gym.Wrapper[str, str, str, str]):
    """Truncates each episode at the end of its recording, or at the workload's cutoff time."""

    def __init__(self, env: gym.Env[str, str], workload: Workload) -> None:
        super().__init__(env)
        self._workload, self._steps_left = workload, 0

    def reset(self, **kwargs: Any) -> tuple[str, Info]:
        observation, info = self.env.reset(**kwargs)
        self._steps_left = len(self._workload.turns[info["task"]])
        return observation, info

    def step(self, action: str) -> Step:
        observation, reward, terminated, _, info = self.env.step(action)
        self._steps_left -= 1
        truncated = not self._steps_left or time.monotonic() > self._workload.cutoff_time
        return observation, float(reward), terminated, truncated and not terminated, info


@dataclass(frozen=True)
class RealRun:
    """A run of real envs. `engine` is a name from `Target.other_engines`, or `None` for the usual engine."""

    name: str
    envs: int
    engine: str | None = None


@dataclass(frozen=True)
class SimRun:
    """A run of sim envs. It uses the benchmark's model, unless `rules` or a runtime from `baselines.py` is set.

    With `true_rewards`, each sim is wrapped in `StateCheckReward`.
    """

    name: str
    envs: int
    rules: bool = False
    true_rewards: bool = False
    baseline: Callable[[Any, int], AbstractContextManager[WorldModel]] | None = None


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


def time_run(run: RealRun | SimRun, packed_context: bytes, workload: Workload) -> RunResult:
    """Time a run in a new process, and measure the peak memory of that process and its children."""
    build = partial(_BenchProcess, packed_context, workload)
    with ThreadPoolExecutor(1) as pool, closing(Worker(build, "a benchmark run", MAX_DEADLINE)) as worker:
        process = psutil.Process(worker.call("pid"))
        future = pool.submit(worker.call, "time_real" if isinstance(run, RealRun) else "time_sim", run)
        try:
            peak = _resident_bytes(process)
            while not future.done():
                wait([future], _MEMORY_SAMPLE_SECONDS)
                peak = max(peak, _resident_bytes(process))
            return replace(future.result(), peak_mib=round(peak / 2**20))
        finally:
            worker.interrupt()


class _BenchProcess:
    pid = staticmethod(getpid)

    def __init__(self, packed_context: bytes, workload: Workload) -> None:
        self._packed_context, self._workload = packed_context, workload
        self._wrap = partial(_TruncateToRecording, workload=workload)
        warnings.simplefilter("ignore")  # Warnings about the actions were already shown during the recording.

    def time_real(self, run: RealRun) -> RunResult:
        """Each env has a thread and an engine process, and takes the next task when it is free."""
        run_context, workload = unpack(self._packed_context), self._workload
        with ExitStack() as stack, ThreadPoolExecutor(run.envs) as pool:
            envs = []
            for _ in range(run.envs):
                target = pickle.loads(cloudpickle.dumps(run_context.target))
                env = stack.enter_context(make_real(target, **run_context.env_options))
                if run.engine:
                    env.engine = target.other_engines()[run.engine]()
                envs.append(self._wrap(env))
            list(pool.map(lambda env: list(rollout(env, workload.agent, [workload.warm_up])), envs))
            tasks, episodes = workload.start_clock(), list[Episode]()

            def play(env: gym.Env[str, str]) -> float:
                seconds = 0.0
                for task, seed in tasks:
                    twin_of(env).target.prepare(task)
                    started = time.perf_counter()
                    episodes.extend(list(rollout(env, workload.agent, [(task, seed)])))
                    seconds += time.perf_counter() - started
                return seconds

            mean_seconds = sum(pool.map(play, envs)) / run.envs
        return self._result(run, episodes, mean_seconds)

    def time_sim(self, run: SimRun) -> RunResult:
        run_context, workload = unpack(self._packed_context), self._workload
        with ExitStack() as stack:
            model = load_model("rules", target=run_context.target) if run.rules else run_context.models[0]
            if run.baseline:
                model = stack.enter_context(run.baseline(model, run.envs))
            wrappers: list[WrapperFactory] = [StateCheckReward, self._wrap] if run.true_rewards else [self._wrap]
            envs = make_sim_vector(
                run_context.target, run.envs, model=model, wrappers=wrappers, **run_context.env_options
            )
            stack.callback(envs.close)
            list(rollout(envs, workload.agent, [workload.warm_up]))
            needed_flops = ModelTraits(model).needed_flops
            flops_before = needed_flops() if needed_flops else 0
            started = time.perf_counter()
            episodes = list(rollout(envs, workload.agent, workload.start_clock()))
            seconds = time.perf_counter() - started
        result = self._result(run, episodes, seconds)
        return replace(result, flops_per_s=(needed_flops() - flops_before) / seconds) if needed_flops else result

    def _result(self, run: RealRun | SimRun, episodes: Sequence[Episode], seconds: float) -> RunResult:
        steps = sum(len(episode.turns) for episode in episodes)
        return RunResult(
            name=run.name,
            envs=run.envs,
            steps_per_s=steps / seconds if steps else 0.0,
            seconds=seconds,
            episodes=len(episodes),
            steps=steps,
            errored=sum(episode.error is not None for episode in episodes),
            agreement=self._workload.count_matching_steps(episodes) / max(steps, 1),
        )


def _resident_bytes(root: psutil.Process) -> int:
    total = 0
    with suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_info().rss
    return total
