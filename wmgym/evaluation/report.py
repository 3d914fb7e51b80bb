"""How far a world model can be trusted, in figures."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np

from wmgym.evaluation.accuracy import StepPrediction, first_failure, scored_sources, share
from wmgym.evaluation.trial import TaskResult

VERSION = 1
_BY_TYPE = ("episodes", "real", "wm", "w2r", "false_success")
_IN_JSON = """
    target split model agent engine episodes real wm w2r consistency_ratio consistency_interval false_success errored
    exact_match exact_match_steps exact_match_without_refusals refused free_running_match real_steps_per_s
    sim_steps_per_s sim_envs real_vs_real task_types notes local_steps
"""


@dataclass(frozen=True, kw_only=True, repr=False)
class Report:
    """The result of `wmgym.consistency`. Rates are fractions, and `None` where they are undefined.

    An errored episode counts as lost, and stays in every denominator.
    """

    target: str
    split: str
    model: str
    agent: str
    engine: str
    trials: tuple[TaskResult, ...]
    guesses: tuple[StepPrediction, ...]
    real_steps_per_s: float
    sim_steps_per_s: float
    sim_envs: int
    agent_reads: bool = True
    agent_covers: float = 1.0

    @property
    def episodes(self) -> int:
        """How many tasks were played."""
        return len(self.trials)

    @property
    def real(self) -> float:
        """The agent's success rate in the real env."""
        return self._rate(trial.real.success for trial in self.trials)

    @property
    def wm(self) -> float:
        """Its success rate in the sim env, as the world model claims it."""
        return self._rate(trial.sim.success for trial in self.trials)

    @property
    def w2r(self) -> float:
        """The success rate of its sim actions when they are replayed in the real env."""
        return self._rate(trial.transferred for trial in self.trials)

    @property
    def consistency_ratio(self) -> float | None:
        """W2R / Real."""
        return self.w2r / self.real if self.real else None

    @cached_property
    def consistency_interval(self) -> tuple[float, float] | None:
        """The ratio's 95% percentile interval, by a bootstrap over tasks. Resamples with no real win are left out."""
        if self.consistency_ratio is None or self.episodes < 2:
            return None
        from scipy.stats import bootstrap  # Slow to import.

        pairs = np.array([(trial.transferred, trial.real.success) for trial in self.trials], dtype=float).T
        w2r, real = bootstrap(
            tuple(pairs), _totals, paired=True, method="percentile", batch=500, rng=np.random.default_rng(0)
        ).bootstrap_distribution
        low, high = np.percentile(w2r[real > 0] / real[real > 0], (2.5, 97.5))
        return float(low), float(high)

    @property
    def false_success(self) -> float:
        """The share of all episodes that the sim called won and the replay did not."""
        return self._rate(trial.false_success for trial in self.trials)

    @property
    def real_vs_real(self) -> float:
        """The control: the share of real episodes whose actions gave the same turns in a second real env."""
        return self._rate(trial.repeated for trial in self.trials)

    @property
    def task_types(self) -> dict[str, dict[str, float]]:
        """For each task type that was played, its `episodes`, `real`, `wm`, `w2r` and `false_success`."""
        groups = defaultdict(list)
        for trial in self.trials:
            groups[trial.real.scenario.task_type].append(trial)
        parts = {name: replace(self, trials=tuple(groups[name])) for name in sorted(groups)}
        return {name: {key: getattr(part, key) for key in _BY_TYPE} for name, part in parts.items()}

    @property
    def errored(self) -> int:
        """How many tasks had an error in any of their episodes."""
        return sum(bool(trial.errors) for trial in self.trials)

    @property
    def exact_match(self) -> float | None:
        """The share of the real episodes' steps that the model predicts exactly, given the real history."""
        return share(guess.right for guess in self.guesses)

    @property
    def exact_match_steps(self) -> int:
        """How many steps that is measured on."""
        return len(self.guesses)

    @property
    def local_steps(self) -> int:
        """How many more steps a sim answers without the model."""
        return sum(not turn.screened for trial in self.trials for turn in trial.real.turns) - len(self.guesses)

    @property
    def exact_match_without_refusals(self) -> float | None:
        """The same, on the steps that the real env did not refuse."""
        return share(guess.right for guess in self.guesses if not guess.refused)

    @property
    def refused(self) -> float | None:
        """The share of those steps that the real env refused."""
        return share(guess.refused for guess in self.guesses)

    @property
    def free_running_match(self) -> float | None:
        """The share of sim steps that equal their replay, with the model fed its own predictions."""
        return share(match for step in self.matches_by_step for match in step)

    @cached_property
    def matches_by_step(self) -> list[list[bool]]:
        """For each step number, whether sim and replay agree in each episode whose model answered that step."""
        sims = [trial.sim for trial in self.trials]
        sources = scored_sources((turn for sim in sims for turn in sim.turns), sims)
        scored = (
            [match if t.source in sources else None for t, match in zip(trial.sim.turns, trial.matches, strict=False)]
            for trial in self.trials
        )
        return [[match for match in step if match is not None] for step in zip_longest(*scored)]

    @property
    def notes(self) -> list[str]:
        """What to bear in mind when reading the figures."""
        notes = []
        if not self.agent_reads:
            notes.append(f"Agent {self.agent} knows the answer without reading, so its ratio proves nothing.")
        if self.agent_covers < 1:
            notes.append(
                f"Agent {self.agent} can play {self.agent_covers:.0%} of the split's tasks, and only those were drawn."
            )
        if self.real_vs_real < 1:
            notes.append(
                "The real env did not always repeat itself, so W2R can fall short through no fault of the model."
            )
        if not self.real:
            notes.append("The agent won nothing in the real env, so the ratio is undefined.")
        elif all(trial.transferred == trial.real.success for trial in self.trials):
            unseen = 1 - 0.05 ** (1 / self.episodes)
            notes.append(
                f"No task came out differently, so the interval has no width. With {self.episodes} played, up to"
                f" {unseen:.0%} of tasks still could (95% bound)."
            )
        if len({trial.real.task for trial in self.trials}) < self.episodes:
            notes.append("Some tasks were played more than once, which makes the interval too narrow.")
        if errors := [error for trial in self.trials for error in trial.errors]:
            notes.append(f"Errored episodes count as lost. The first: {errors[0]}")
        if failure := first_failure(self.guesses):
            notes.append(f"Failed predictions count as misses. The first: {failure}")
        return notes

    def to_json(self) -> dict[str, Any]:
        """The figures and each task's result, as JSON data."""
        tasks = [
            {
                "task": trial.real.task,
                "seed": trial.real.seed,
                "real": trial.real.success,
                "wm": trial.sim.success,
                "w2r": trial.transferred,
                "first_divergence": trial.first_divergence,
                "errors": trial.errors,
            }
            for trial in self.trials
        ]
        return {"version": VERSION} | {name: getattr(self, name) for name in _IN_JSON.split()} | {"tasks": tasks}

    def to_html(self) -> str:
        """One self-contained page: the figures, drift by step and each diverging episode."""
        from wmgym.evaluation.page import render  # It imports this module.

        return render(self)

    def __repr__(self) -> str:
        names = ("target", "model", "episodes", "real", "wm", "w2r", "consistency_ratio", "exact_match")
        return f"Report({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    def _rate(self, flags: Iterable[bool]) -> float:
        return sum(flags) / self.episodes


def _totals(w2r: Any, real: Any, axis: int) -> Any:
    return np.stack((w2r.sum(axis), real.sum(axis)))
