"""The metrics of `wmgym check`, computed from the episodes that `check.py` played."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from wmgym.core.episode import Episode
from wmgym.evaluation.accuracy import StepPrediction, count_local_steps, first_failure, scored_sources, share
from wmgym.evaluation.scores import Scores


@dataclass(frozen=True, kw_only=True)
class TaskResult:
    """The four episodes of one task.

    Attributes:
        real: The agent's play in the real env.
        sim: The agent's play in the sim env.
        replay: The actions of `sim`, replayed in the real env.
        control: The actions of `real`, replayed in a second real env.
    """

    real: Episode
    sim: Episode
    replay: Episode
    control: Episode | None = None

    @property
    def errors(self) -> list[str]:
        """The error messages of the four episodes."""
        episodes = (self.real, self.sim, self.replay, self.control)
        return [episode.error for episode in episodes if episode and episode.error]

    @property
    def repeated(self) -> bool:
        """Whether the real env gave the same turns a second time."""
        return self.control is not None and self.control.error is None and self.control.turns == self.real.turns

    @property
    def transferred(self) -> bool:
        """Whether the sim's actions won in the real env. A sim episode with an error never counts."""
        return self.replay.success and self.sim.error is None

    @property
    def false_success(self) -> bool:
        """Whether the sim reported a win, but the replay ran without an error and did not win."""
        return self.sim.success and not self.replay.success and self.replay.error is None

    @property
    def matches(self) -> list[bool]:
        """For each step that both the sim and the replay took, whether they agree."""
        return [sim.matches(real) for sim, real in zip(self.sim.turns, self.replay.turns, strict=False)]

    @property
    def first_divergence(self) -> int:
        """The first step (from 1) at which the sim and the replay differ, or 0 if they never differ."""
        return next((step for step, match in enumerate(self.matches, start=1) if not match), 0)


@dataclass(frozen=True, kw_only=True, repr=False)
class CheckMetrics:
    """The metrics of one agent with one world model. `Report` adds the output formats and describes the fields."""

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
    tool_world: bool = False

    @property
    def episodes(self) -> int:
        """The number of tasks that were played."""
        return len(self.trials)

    @property
    def real(self) -> float:
        """The agent's success rate in the real env."""
        return self._rate(result.real.success for result in self.trials)

    @property
    def wm(self) -> float:
        """The agent's success rate in the sim env, according to the world model."""
        return self._rate(result.sim.success for result in self.trials)

    @property
    def w2r(self) -> float:
        """The success rate of the agent's sim actions when they are replayed in the real env."""
        return self._rate(result.transferred for result in self.trials)

    @property
    def consistency_ratio(self) -> float | None:
        """W2R divided by Real."""
        return self.w2r / self.real if self.real else None

    @cached_property
    def consistency_interval(self) -> tuple[float, float] | None:
        """The ratio's 95% percentile interval, by a bootstrap over tasks. Resamples with no real win are left out."""
        if self.consistency_ratio is None or self.episodes < 2:
            return None
        from scipy.stats import bootstrap  # Slow to import.

        def count_wins(w2r: Any, real: Any, axis: int) -> Any:
            return np.stack((w2r.sum(axis), real.sum(axis)))

        wins = np.array([(result.transferred, result.real.success) for result in self.trials], dtype=float).T
        w2r, real = bootstrap(
            tuple(wins), count_wins, paired=True, method="percentile", batch=500, rng=np.random.default_rng(0)
        ).bootstrap_distribution
        low, high = np.percentile(w2r[real > 0] / real[real > 0], (2.5, 97.5))
        return float(low), float(high)

    @property
    def false_success(self) -> float:
        """The share of all episodes that were won in the sim but not in the replay."""
        return self._rate(result.false_success for result in self.trials)

    @property
    def real_vs_real(self) -> float:
        """The control: the share of real episodes whose actions gave the same turns in a second real env."""
        return self._rate(result.repeated for result in self.trials)

    @property
    def errored(self) -> int:
        """The number of tasks with an error in any of their episodes."""
        return sum(bool(result.errors) for result in self.trials)

    @property
    def task_types(self) -> dict[str, dict[str, float]]:
        """For each task type that was played, its `episodes`, `real`, `wm`, `w2r` and `false_success`."""
        results_by_type = defaultdict(list)
        for result in self.trials:
            results_by_type[result.real.scenario.task_type].append(result)
        rates = {}
        for task_type in sorted(results_by_type):
            subset = replace(self, trials=tuple(results_by_type[task_type]))
            rates[task_type] = {
                "episodes": subset.episodes,
                "real": subset.real,
                "wm": subset.wm,
                "w2r": subset.w2r,
                "false_success": subset.false_success,
            }
        return rates

    @cached_property
    def scores(self) -> Scores:
        """The metrics of single steps, as `wmgym eval` computes them."""
        return replace(Scores.of(self.guesses, ()), free_running_match=self.free_running_match)

    @property
    def exact_match(self) -> float | None:
        """The share of real steps that the model predicts exactly, given the real history."""
        return self.scores.exact_match

    @property
    def exact_match_steps(self) -> int:
        """The number of steps on which exact match is measured."""
        return self.scores.steps

    @property
    def refused(self) -> float | None:
        """The share of the measured steps that the real env refused."""
        return self.scores.refused

    @property
    def exact_match_without_refusals(self) -> float | None:
        """Exact match on the steps that the real env did not refuse."""
        return self.scores.exact_match_without_refusals

    @property
    def local_steps(self) -> int:
        """The number of real steps that the sim answers without the model. No match metric includes them."""
        return count_local_steps((result.real for result in self.trials), self.guesses)

    @property
    def free_running_match(self) -> float | None:
        """The share of sim steps that equal their replay. Here the model's history holds its earlier predictions."""
        return share(match for matches in self.matches_by_step for match in matches)

    @cached_property
    def matches_by_step(self) -> list[list[bool]]:
        """For each step number, whether sim and replay agree, in each episode where the model answered that step."""
        sources = scored_sources((turn for result in self.trials for turn in result.sim.turns), self.tool_world)
        matches_by_step: list[list[bool]] = []
        for result in self.trials:
            for step, match in enumerate(result.matches):
                if step == len(matches_by_step):
                    matches_by_step.append([])
                if result.sim.turns[step].source in sources:
                    matches_by_step[step].append(match)
        return matches_by_step

    @property
    def notes(self) -> list[str]:
        """Warnings about how to read the metrics."""
        notes = []
        if not self.agent_reads:
            notes.append(f"Agent {self.agent} does not need to read its observations, so its ratio proves nothing.")
        if self.agent_covers < 1:
            notes.append(f"Agent {self.agent} can play {self.agent_covers:.0%} of the split. Other tasks were skipped.")
        if self.real_vs_real < 1:
            notes.append("The real env did not always repeat itself, so a low W2R may not be the model's fault.")
        if not self.real:
            notes.append("The agent won nothing in the real env, so the ratio is undefined.")
        elif all(result.transferred == result.real.success for result in self.trials):
            upper_bound = 1 - 0.05 ** (1 / self.episodes)
            notes.append(
                f"No task had a different result, so the interval has zero width. With {self.episodes} played, up to"
                f" {upper_bound:.0%} of tasks could still differ (95% bound)."
            )
        if len({result.real.task for result in self.trials}) < self.episodes:
            notes.append("Some tasks were played more than once, which makes the interval too narrow.")
        if errors := [error for result in self.trials for error in result.errors]:
            notes.append(f"Errored episodes count as lost. The first error: {errors[0]}")
        if failure := first_failure(self.guesses):
            notes.append(f"Failed predictions count as misses. The first error: {failure}")
        return notes

    def _rate(self, flags: Iterable[bool]) -> float:
        return sum(flags) / self.episodes


@dataclass(frozen=True, kw_only=True)
class Ranking:
    """Whether a model ranks the agents in the order of their real success.

    Attributes:
        wm: Kendall's tau-b between Real and WM: 1 for the same order, -1 for the reverse, `None` if either is all tied.
        w2r: Kendall's tau-b between Real and W2R.
    """

    model: str
    wm: float | None
    w2r: float | None

    @classmethod
    def of(cls, reports: Sequence[CheckMetrics]) -> Ranking:
        """Compute the ranking from one model's reports, one per agent."""
        from scipy.stats import kendalltau  # Slow to import.

        def tau_with_real(rates: list[float]) -> float | None:
            tau = kendalltau([report.real for report in reports], rates).statistic
            return None if math.isnan(tau) else round(float(tau), 12)

        wm = tau_with_real([report.wm for report in reports])
        w2r = tau_with_real([report.w2r for report in reports])
        return cls(model=reports[0].model, wm=wm, w2r=w2r)
