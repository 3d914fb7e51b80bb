"""The metrics of `wmgym check`, computed from the episodes that `stages.py` played."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from wmgym.core.episode import Episode
from wmgym.evaluation.accuracy import (
    NOT_PLAYED,
    StepPrediction,
    count_local_steps,
    counts_for_verdict,
    first_failure,
    scored_sources,
    share,
)
from wmgym.evaluation.advice import ConfidenceScores, DivergenceGroup
from wmgym.evaluation.baselines import describe_best_baseline
from wmgym.evaluation.journal import FROZEN_NOTE
from wmgym.evaluation.plays import ComparedPlay, Mistake
from wmgym.evaluation.probes import ProbeResults
from wmgym.evaluation.scores import Scores
from wmgym.evaluation.verdict import MIN_TASKS, Evidence, Verdict, decide

_SHOWN_ROWS = 10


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

    def was_played(self, with_real: bool) -> bool:
        """Return whether a frozen folder has this task's sim episode and, if asked, its real episode."""
        return self.sim.error != NOT_PLAYED and not (with_real and self.real.error == NOT_PLAYED)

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
    truth: str = "real"
    verdict_steps: tuple[StepPrediction, ...] = ()
    compared: tuple[ComparedPlay, ...] = ()
    probe_results: ProbeResults = field(default_factory=ProbeResults)
    why_no_probes: tuple[str, str] | None = None
    divergences: tuple[DivergenceGroup, ...] = ()
    baseline_reports: tuple[CheckMetrics, ...] = ()
    has_rules: bool = False
    live_agent: bool = True
    played_real: bool = True
    frozen: bool = False
    split_size: int = MIN_TASKS
    skipped_rows: tuple[str, ...] = ()
    play_arguments: tuple[str, ...] = ()

    @property
    def episodes(self) -> int:
        """The number of tasks that were played."""
        return len(self.trials)

    @property
    def real(self) -> float | None:
        """The agent's success rate in the real env."""
        return self._live_rate(result.real.success for result in self.trials) if self.played_real else None

    @property
    def wm(self) -> float | None:
        """The agent's success rate in the sim env, according to the world model."""
        return self._live_rate(result.sim.success for result in self.trials)

    @property
    def w2r(self) -> float | None:
        """The success rate of the agent's sim actions when they are replayed in the real env."""
        return self._live_rate(result.transferred for result in self.trials)

    @property
    def consistency_ratio(self) -> float | None:
        """W2R divided by Real."""
        return self.w2r / self.real if self.real and self.w2r is not None else None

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
    def real_vs_real(self) -> float | None:
        """The control: the share of real episodes whose actions gave the same turns in a second real env."""
        return self._live_rate(result.repeated for result in self.trials) if self.played_real else None

    @property
    def errored(self) -> int:
        """The number of tasks with an error in any of their episodes."""
        return sum(bool(result.errors) for result in self.trials)

    @property
    def task_types(self) -> dict[str, dict[str, float | None]]:
        """For each task type that was played, its `episodes`, `real`, `wm`, `w2r` and `false_success`."""
        results_by_type = defaultdict(list)
        for result in self.trials:
            results_by_type[result.real.scenario.task_type].append(result)
        rates: dict[str, dict[str, float | None]] = {}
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
        if self.frozen and not self.guesses:
            return 0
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
    def masked_match(self) -> float | None:
        """Exact match, with JSON compared as data, and without the text that the target masks."""
        return self.scores.masked_match

    @property
    def masks(self) -> int:
        """How many pieces of text were masked in the real steps."""
        return self.scores.masks

    @property
    def faithful_episodes(self) -> float | None:
        """The share of sim episodes in which no observation or ending differs from the truth."""
        return share(play.faithful for play in self.compared)

    @property
    def probes(self) -> int:
        """The number of near misses in the fair sample."""
        return len(self.probe_results.sample)

    @property
    def exploit_rate(self) -> float | None:
        """Of the fair sample's probes that really do not win, the share that the sim calls won."""
        return self.probe_results.exploit_rate.value

    @property
    def exploit_interval(self) -> tuple[float, float] | None:
        """The exploit rate's 95% interval."""
        return self.probe_results.exploit_rate.interval

    @cached_property
    def mistakes(self) -> dict[str, Counter[Mistake]]:
        """For the agent's `play` and for the `probes`, the number of plays with each kind of mistake."""
        plays = {"play": self.compared, "probes": [play for _, play in self.probe_results.everything]}
        return {name: Counter(mistake for play in plays[name] for mistake in play.mistakes) for name in plays}

    @property
    def beats_baselines(self) -> bool | None:
        """Whether the model's masked match is higher than that of both baselines."""
        if self.masked_match is None or not self.baseline_reports:
            return None
        return all(self.masked_match > (baseline.masked_match or 0) for baseline in self.baseline_reports)

    @cached_property
    def confidence(self) -> ConfidenceScores:
        """Whether the model's confidence predicts its mistakes, on the real steps and those of the fair sample."""
        return ConfidenceScores.of([*self.guesses, *(step for _, step in self._probe_steps[0])])

    @property
    def verdict(self) -> str:
        """One of "faithful", "needs-true-rewards", "unfaithful" and "inconclusive"."""
        return self._verdict.name

    @property
    def verdict_reason(self) -> str:
        """One sentence on why."""
        return self._verdict.reason

    @property
    def verdict_advice(self) -> str:
        """What to do."""
        return self._verdict.advice

    @cached_property
    def _verdict(self) -> Verdict:
        results = self.probe_results
        failed_probes = sum(bool(play.sim.error or play.truth.error) for _, play in results.everything)
        evidence = Evidence(
            play_steps=self.verdict_steps,
            probe_steps=self._probe_steps[0],
            follow_up_steps=self._probe_steps[1],
            mistakes=self.mistakes["play"] + self.mistakes["probes"],
            exploit_rate=results.exploit_rate,
            exhaustive=results.exhaustive,
            probed_tasks=len(results.wins),
            split_size=self.split_size,
            errors=self.errored + failed_probes + self.scores.failed_predictions,
            why_no_probes=self.why_no_probes,
            task_types=sorted({play.truth.scenario.task_type for _, play in results.wins} - {""}),
        )
        return decide(evidence)

    @cached_property
    def _probe_steps(self) -> tuple[list[tuple[str, StepPrediction]], ...]:
        """The steps of the fair sample and of the follow-up. A step that several probes share is counted once."""
        results, counted = self.probe_results, set()
        groups: tuple[list[tuple[str, StepPrediction]], ...] = ([], [])
        for group, probed in zip(groups, ([*results.wins, *results.sample], results.follow_up), strict=True):
            for probe, play in probed:
                for step in play.steps_with_true_history:
                    key = probe.task, probe.actions[: step.step]
                    if key not in counted and counts_for_verdict(step, self.tool_world):
                        counted.add(key)
                        group.append((probe.change, step))
        return groups

    @property
    def notes(self) -> list[str]:
        """Warnings about how to read the metrics."""
        notes = list(self.skipped_rows[:_SHOWN_ROWS])
        if self.skipped_rows:
            notes.insert(0, f"{len(self.skipped_rows):,} of the file's rows could not be played:")
        if self.frozen:
            notes.append(FROZEN_NOTE)
        if self.beats_baselines is False:
            notes.append(
                describe_best_baseline({report.model: report.masked_match for report in self.baseline_reports})
            )
        if not self.live_agent:
            notes.append(
                "The actions come from a file. Real, WM, W2R and the ratio need a live agent, so they are null."
            )
        if self.local_steps and not self.tool_world:
            notes.append(
                'Answers whose source is not "model" are left out of the match figures, but not of the verdict.'
            )
        if not self.agent_reads:
            notes.append(f"Agent {self.agent} does not need to read its observations, so its ratio proves nothing.")
        if self.agent_covers < 1:
            notes.append(f"Agent {self.agent} can play {self.agent_covers:.0%} of the split. Other tasks were skipped.")
        if self.real_vs_real is not None and self.real_vs_real < 1:
            notes.append("The real env did not always repeat itself, so a low W2R may not be the model's fault.")
        if not self.played_real:
            notes.append("The run stopped before the agent played for real, so Real and the ratio are null.")
        elif self.real == 0:
            notes.append("The agent won nothing in the real env, so the ratio is undefined.")
        elif self.live_agent and all(result.transferred == result.real.success for result in self.trials):
            upper_bound = 1 - 0.05 ** (1 / self.episodes)
            notes.append(
                f"No task differed, so the ratio's interval has zero width. With {self.episodes} played, up to"
                f" {upper_bound:.0%} of tasks could still differ (95% bound)."
            )
        if self.live_agent and len({result.real.task for result in self.trials}) < self.episodes:
            notes.append("Some tasks were played more than once, which makes the interval too narrow.")
        if errors := [error for result in self.trials for error in result.errors]:
            notes.append(f"Errored episodes count as lost. The first error: {errors[0]}")
        if errors := [e.error for _, play in self.probe_results.everything for e in (play.sim, play.truth) if e.error]:
            notes.append(f"{len(errors):,} of the probes ended in an error. The first error: {errors[0]}")
        if failure := first_failure(self.guesses):
            notes.append(f"Failed predictions count as misses. The first error: {failure}")
        return notes

    def _rate(self, flags: Iterable[bool]) -> float:
        return sum(flags) / self.episodes

    def _live_rate(self, flags: Iterable[bool]) -> float | None:
        return self._rate(flags) if self.live_agent else None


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

        def tau_with_real(rates: list[float | None]) -> float | None:
            real = [report.real for report in reports]
            if None in (*real, *rates):
                return None
            tau = kendalltau(real, rates).statistic
            return None if math.isnan(tau) else round(float(tau), 12)

        wm = tau_with_real([report.wm for report in reports])
        w2r = tau_with_real([report.w2r for report in reports])
        return cls(model=reports[0].model, wm=wm, w2r=w2r)
