"""Chooses the runs of `wmgym bench`, times them, and compares their speeds."""

import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from typing import Any, Self

import numpy as np

from wmgym.bench.runner import CUTOFF_FACTOR, RealRun, RunResult, SimRun, Workload, time_run
from wmgym.core.errors import ConfigError
from wmgym.core.target import Target, has_engine
from wmgym.core.traits import ModelTraits, name_of
from wmgym.core.true_state import rules_are_exact
from wmgym.core.worker.process import usable_cores
from wmgym.evaluation.journal import Progress
from wmgym.parallel.jobs import RunContext
from wmgym.parallel.worker import pack
from wmgym.twins import make_sim

VERSION = 1
ENV_COUNTS = (1, 16, 64, 256)
REAL, WMGYM, RULES, TRUE_REWARDS = "real engine", "wmgym", "rules", "wmgym with true rewards"
_SHORT_RUN_SECONDS = 10


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """The result of `wmgym bench`, which `docs/guides/speed.md` explains. `heats` holds one result per timed run."""

    target: str
    split: str
    model: str
    agent: str
    envs: int
    cores: int
    tasks: int
    matmul_flops_per_s: float
    heats: tuple[RunResult, ...]
    notes: tuple[str, ...]

    @classmethod
    def run(
        cls,
        run_context: RunContext,
        envs: int,
        max_tasks: int,
        seconds: float,
        rounds: int,
        progress: Progress,
        *,
        true_rewards: bool = False,
    ) -> Self:
        """Time the context's model on the recorded actions of the context's agent.

        With `true_rewards`, the model is also timed under `StateCheckReward`.
        """
        target, [agent], [model] = run_context.target, run_context.agents, run_context.models
        if true_rewards and not (target.rules or has_engine(target)):
            raise ConfigError(f"true rewards need rules or a real engine, and {target.name} has neither")
        packed_context = pack(run_context)
        sim = make_sim(target, model=model, **run_context.env_options)
        workload = Workload.record(run_context, sim, max_tasks, seconds)
        tasks = len(workload.tasks)
        notes = []
        if tasks < max(envs, *ENV_COUNTS):
            notes.append(f"There are {tasks} distinct tasks, so no run has more envs than that.")
        envs = min(envs, tasks)
        runs: list[RealRun | SimRun] = list(_real_runs(target, notes))
        runs += [SimRun(WMGYM, count) for count in sorted({min(count, tasks) for count in (envs, *ENV_COUNTS)})]
        if true_rewards:
            runs += [SimRun(TRUE_REWARDS, count, true_rewards=True) for count in sorted({1, envs})]
            if replayed := sum(not rules_are_exact(target, [target.scenario(task)]) for task, _ in workload.tasks):
                notes.append(f"{replayed} of the {tasks} tasks have no exact rules, so true rewards replay them.")
        if target.rules:
            runs.append(SimRun(RULES, 1, rules=True))
        runs += _baseline_runs(model, envs, notes)
        matmul_rate = _measure_matmul_rate()
        results = _median_results(runs, packed_context, workload, rounds, progress)
        for result in results:
            if result.seconds > CUTOFF_FACTOR * seconds:
                notes.append(f"{result.name} was cut off at {result.seconds:.0f} s.")
        if any(result.episodes < tasks for result in results):
            notes.append(f"Runs with under {tasks} episodes played only the first tasks; raise --seconds to play all.")
        return cls(
            target=target.name,
            split=sim.split,
            model=name_of(model),
            agent=name_of(agent),
            envs=envs,
            cores=usable_cores(),
            tasks=tasks,
            matmul_flops_per_s=max(matmul_rate, _measure_matmul_rate()),
            heats=tuple(results),
            notes=tuple(notes),
        )

    def speed(self, name: str, envs: int) -> float | None:
        """Return the steps per second of a run, or `None` if there was no such run."""
        return next((run.steps_per_s for run in self.heats if (run.name, run.envs) == (name, envs)), None)

    def ratios(self) -> dict[str, float]:
        """For each comparison "A against B", return how many times faster A is."""
        speeds = {}
        one_sim, many_sims = self.speed(WMGYM, 1), self.speed(WMGYM, self.envs)
        engines = [run.name for run in self.heats if run.name.startswith(REAL)]
        for engine in engines:
            speeds[f"{self.envs} sim envs against the {engine}, on all cores"] = (
                many_sims,
                self.speed(engine, self.cores),
            )
            speeds[f"one sim env against the {engine}, one env"] = one_sim, self.speed(engine, 1)
        baselines = [run.steps_per_s for run in self.heats if run.name not in (WMGYM, RULES, TRUE_REWARDS, *engines)]
        speeds[f"{self.envs} sim envs against the fastest other runtime"] = many_sims, max(baselines, default=None)
        speeds[f"rules against the {REAL}, one env"] = self.speed(RULES, 1), self.speed(REAL, 1)
        speeds[f"{self.envs} sim envs with true rewards against the {REAL}, on all cores"] = (
            self.speed(TRUE_REWARDS, self.envs),
            self.speed(REAL, self.cores),
        )
        speeds[f"one sim env with true rewards against the {REAL}, one env"] = (
            self.speed(TRUE_REWARDS, 1),
            self.speed(REAL, 1),
        )
        return {name: first / second for name, (first, second) in speeds.items() if first and second}

    def matmul_share(self, run: RunResult) -> float | None:
        """Return the FLOP/s that a run needed, as a share of the machine's rate in a large matrix product."""
        return None if run.flops_per_s is None else run.flops_per_s / self.matmul_flops_per_s

    def to_json(self) -> dict[str, Any]:
        """Return the results as JSON data."""
        speeds = {"real_steps_per_s": self.speed(REAL, self.cores), "sim_steps_per_s": self.speed(WMGYM, self.envs)}
        runs = [asdict(run) | {"matmul_share": self.matmul_share(run)} for run in self.heats]
        return {"version": VERSION} | speeds | asdict(self) | {"heats": runs, "ratios": self.ratios()}


def _real_runs(target: Target, notes: list[str]) -> Iterator[RealRun]:
    if not has_engine(target):
        notes.append(f"{target.name} has no real engine.")
        return
    target.engine().close()  # A missing extra fails now, before the long wait.
    for engine in (None, *target.other_engines()):
        for envs in sorted({1, usable_cores()}):
            yield RealRun(f"{REAL} ({engine})" if engine else REAL, envs, engine)


def _baseline_runs(model: object, envs: int, notes: list[str]) -> Iterator[SimRun]:
    if ModelTraits(model).needed_flops is None:
        notes.append("Other runtimes are compared only for `bundled` and for folders from `wmgym train`.")
        return
    from wmgym.bench import baselines  # It is slow to import.

    for name, baseline, library in (
        ("transformers generate", baselines.hf_generate, "transformers"),
        ("transformers continuous batching", baselines.hf_continuous_batching, "transformers"),
        ("llama.cpp server", baselines.llama_cpp_server, "gguf"),
        ("llama.cpp server with n-gram speculation", baselines.llama_cpp_speculative, "gguf"),
    ):
        if not find_spec(library):
            notes.append(f"{name} was not run; it needs `pip install '.[bench]'`.")
        elif library == "gguf" and not shutil.which("llama-server"):
            notes.append(f"{name} was not run; it needs `llama-server` on the PATH.")
        else:
            yield SimRun(name, envs, baseline=baseline)


def _median_results(
    runs: Sequence[RealRun | SimRun], packed_context: bytes, workload: Workload, rounds: int, progress: Progress
) -> list[RunResult]:
    """Return each run's median result. A machine's speed varies over time, so short runs are repeated in each round."""
    results: dict[RealRun | SimRun, list[RunResult]] = {run: [] for run in runs}
    for number in range(1, rounds + 1):
        due = [run for run in runs if number == 1 or results[run][0].seconds < _SHORT_RUN_SECONDS]
        for done, run in enumerate(due):
            progress(f"Round {number}", done, len(due))
            results[run].append(time_run(run, packed_context, workload))
            progress(f"Round {number}", done + 1, len(due))
    by_speed = [sorted(repeats, key=lambda result: result.steps_per_s) for repeats in results.values()]
    return [repeats[(len(repeats) - 1) // 2] for repeats in by_speed]


def _measure_matmul_rate(size: int = 2048) -> float:
    """Return the best FLOP/s of several float32 matrix products, on all cores."""
    matrix, times = np.ones((size, size), np.float32), []
    for _ in range(8):
        started = time.perf_counter()
        np.matmul(matrix, matrix)
        times.append(time.perf_counter() - started)
    return 2 * size**3 / min(times)
