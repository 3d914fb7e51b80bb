"""Which heats are run, and what they come to."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from typing import Any, Literal

import numpy as np

from wmgym.bench.runner import Runner, RunResult
from wmgym.bench.workload import OVERTIME, Workload
from wmgym.core.target import Target
from wmgym.core.traits import name_of
from wmgym.core.worker.process import usable_cores
from wmgym.evaluation.journal import Progress
from wmgym.parallel.jobs import RunContext
from wmgym.parallel.worker import pack
from wmgym.twins import make_sim

VERSION = 1
WIDTHS = (1, 16, 64, 256)
REAL, OURS = "real engine", "wmgym"
_SHORT_SECONDS = 10
_RIVALS = {
    "transformers generate": "hugging_face:generate",
    "transformers continuous batching": "hugging_face:continuous_batching",
    "llama.cpp server": "llama_cpp:server",
}
Entry = tuple[Literal["real", "sim"], str, int, str | None]


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """The heats of one run. `docs/guides/speed.md` defines the figures."""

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
        cls, run_context: RunContext, envs: int, tasks: int, seconds: float, rounds: int, progress: Progress
    ) -> Benchmark:
        """Time the cast's one model on the actions of its one agent."""
        packed, sim = pack(run_context), make_sim(run_context.target, model=run_context.models[0], **run_context.shared)
        course, notes = Workload.lay_out(run_context, sim, tasks, seconds), list[str]()
        if (most := len(course.jobs)) < max(envs, *WIDTHS):
            notes.append(f"There are {most} distinct tasks, so no run has more envs than that.")
        envs = min(envs, most)
        entries = [
            *_real(run_context.target, notes),
            *_ours(run_context, envs, most),
            *_rivals(run_context, envs, notes),
        ]
        rate, heats = _matmul_rate(), _medians(Runner(packed, course), entries, rounds, progress)
        notes += [
            f"{own.name} was cut off at {own.seconds:.0f} s." for own in heats if own.seconds > OVERTIME * seconds
        ]
        if any(own.episodes < most for own in heats):
            notes.append(f"Those with under {most} episodes played only the first tasks; raise --seconds for all.")
        return cls(
            target=run_context.target.name,
            split=sim.split,
            model=name_of(run_context.models[0]),
            agent=name_of(run_context.agents[0]),
            envs=envs,
            cores=usable_cores(),
            tasks=most,
            matmul_flops_per_s=max(rate, _matmul_rate()),
            heats=tuple(heats),
            notes=tuple(notes),
        )

    def speed(self, name: str, envs: int) -> float | None:
        """The steps per second of a heat, if it was run."""
        return next((heat.steps_per_s for heat in self.heats if (heat.name, heat.envs) == (name, envs)), None)

    def ratios(self) -> dict[str, float]:
        """How many times faster each comparison's first party is."""
        pairs = {}
        for name in dict.fromkeys(heat.name for heat in self.heats if heat.name.startswith(REAL)):
            many = self.speed(OURS, self.envs), self.speed(name, self.cores)
            pairs[f"{self.envs} sim envs against the {name}, on all cores"] = many
            pairs[f"one sim env against the {name}, one env"] = self.speed(OURS, 1), self.speed(name, 1)
        fastest = max((heat.steps_per_s for heat in self.heats if heat.name in _RIVALS), default=None)
        pairs[f"{self.envs} sim envs against the fastest other runtime"] = self.speed(OURS, self.envs), fastest
        pairs[f"rules against the {REAL}, one env"] = self.speed("rules", 1), self.speed(REAL, 1)
        return {name: ours / theirs for name, (ours, theirs) in pairs.items() if ours and theirs}

    def matmul_share(self, heat: RunResult) -> float | None:
        """The arithmetic that a heat needed, as a share of what the machine could have done in its time."""
        return heat.flops_per_s and heat.flops_per_s / self.matmul_flops_per_s

    def to_json(self) -> dict[str, Any]:
        """The figures as JSON data."""
        speeds = {"real_steps_per_s": self.speed(REAL, self.cores), "sim_steps_per_s": self.speed(OURS, self.envs)}
        heats = [asdict(heat) | {"matmul_share": self.matmul_share(heat)} for heat in self.heats]
        return {"version": VERSION} | speeds | asdict(self) | {"heats": heats, "ratios": self.ratios()}


def _medians(track: Runner, entries: Sequence[Entry], rounds: int, progress: Progress) -> list[RunResult]:
    """A machine's speed wanders, so heats that are soon over are run again, in turn."""
    runs: dict[Entry, list[RunResult]] = {entry: [] for entry in entries}
    for number in range(1, rounds + 1):
        due = [entry for entry, own in runs.items() if not own or own[0].seconds < _SHORT_SECONDS]
        for done, entry in enumerate(due):
            progress(f"Round {number}", done, len(due))
            runs[entry].append(track.run(*entry))
            progress(f"Round {number}", done + 1, len(due))
    return [sorted(own, key=lambda heat: heat.steps_per_s)[(len(own) - 1) // 2] for own in runs.values()]


def _real(target: Target, notes: list[str]) -> Iterator[Entry]:
    if type(target).engine is Target.engine:
        notes.append(f"{target.name} has no real engine.")
        return
    target.engine().close()  # A missing extra fails before the long wait.
    for engine in (None, *target.other_engines()):
        for processes in sorted({1, usable_cores()}):
            yield "real", f"{REAL} ({engine})" if engine else REAL, processes, engine


def _ours(run_context: RunContext, envs: int, most: int) -> Iterator[Entry]:
    for width in sorted({envs, *(min(width, most) for width in WIDTHS)}):
        yield "sim", OURS, width, None
    if run_context.target.rules:
        yield "sim", "rules", 1, "rules"


def _rivals(run_context: RunContext, envs: int, notes: list[str]) -> Iterator[Entry]:
    if not hasattr(run_context.models[0], "needed_flops"):
        notes.append("Other runtimes are compared only for `bundled` and for folders from `wmgym train`.")
        return
    for name, runtime in _RIVALS.items():
        served = runtime.startswith("llama_cpp")
        if not find_spec("gguf" if served else "transformers"):
            notes.append(f"{name} was not run; it needs `pip install '.[bench]'`.")
        elif served and not shutil.which("llama-server"):
            notes.append(f"{name} was not run; it needs `llama-server` on the PATH.")
        else:
            yield "sim", name, envs, runtime


def _matmul_rate(size: int = 2048) -> float:
    """The best of several products in 32 bits, on all cores."""
    matrix, times = np.ones((size, size), np.float32), []
    for _ in range(8):
        started = time.perf_counter()
        np.matmul(matrix, matrix)
        times.append(time.perf_counter() - started)
    return 2 * size**3 / min(times)
