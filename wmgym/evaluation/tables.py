"""A report's figures in words, as the terminal and the page both show them."""

from __future__ import annotations

from dataclasses import dataclass

from wmgym.evaluation.comparison import Comparison
from wmgym.evaluation.report import Report


@dataclass(frozen=True)
class Figure:
    """One row of the table."""

    name: str
    value: str
    meaning: str


def heading(report: Report) -> str:
    """What was measured."""
    return f"{report.target} ({report.split}): model {report.model}, agent {report.agent}, {report.episodes} episodes"


def figures(report: Report) -> list[Figure]:
    """The table."""
    ratio, interval = report.consistency_ratio, report.consistency_interval
    spread = "" if interval is None else f"; 95% interval {interval[0]:.3f} to {interval[1]:.3f}"
    accuracy = f"of {report.exact_match_steps:,} steps, given the real history"
    accuracy += f"; {report.local_steps:,} more need no model" * bool(report.local_steps)
    refusals = f"{percent(report.refused)} of the steps were refused"
    timed = "with resets and the agent"
    return [
        Figure("Real", percent(report.real), "won in the real env"),
        Figure("WM", percent(report.wm), "won in the world model, by its own word"),
        Figure("W2R", percent(report.w2r), "won by the sim's actions, replayed for real"),
        Figure("Consistency ratio", "undefined" if ratio is None else f"{ratio:.3f}", f"W2R / Real{spread}"),
        Figure("False successes", percent(report.false_success), "won in the sim but not in the replay"),
        Figure("Real vs real", percent(report.real_vs_real), "of real episodes replay identically: the control"),
        Figure("Errored episodes", str(report.errored), "counted as lost"),
        Figure("Exact match", percent(report.exact_match, 2), accuracy),
        Figure("Without refusals", percent(report.exact_match_without_refusals, 2), refusals),
        Figure("Free-running match", percent(report.free_running_match, 2), "given its own predictions"),
        Figure("Real steps/s", f"{report.real_steps_per_s:,.1f}", f"one env, {timed}"),
        Figure("Sim steps/s", f"{report.sim_steps_per_s:,.1f}", f"{report.sim_envs} envs, {timed}"),
    ]


def task_type_rows(report: Report) -> list[tuple[str, ...]]:
    """The table of task types, with its header first."""
    rates = ("real", "wm", "w2r", "false_success")
    rows = [
        (name, str(own["episodes"]), *(percent(own[key], 0) for key in rates))
        for name, own in report.task_types.items()
    ]
    return [("task type", "episodes", "Real", "WM", "W2R", "false successes"), *rows]


def comparison_heading(comparison: Comparison) -> str:
    """What was compared."""
    first = comparison.reports[0]
    return f"{first.target} ({first.split}): the same {first.episodes} episodes for each agent and model"


def comparison_rows(comparison: Comparison) -> list[tuple[str, ...]]:
    """The table of a comparison, with its header first."""
    rows = [
        (
            f"{report.agent} in {report.model}",
            *(percent(rate, 0) for rate in (report.real, report.wm, report.w2r)),
            _number(report.consistency_ratio),
            " to ".join(map(_number, report.consistency_interval or (None,))),
            percent(report.false_success, 0),
            percent(report.exact_match),
            str(report.errored),
        )
        for report in comparison.reports
    ]
    return [("agent in model", "Real", "WM", "W2R", "ratio", "95%", "false", "exact", "errored"), *rows]


def comparison_remarks(comparison: Comparison) -> list[str]:
    """How each model ranks the agents, and the reports' notes."""
    rankings = [
        f"Ranking of the agents in {own.model} against Real (Kendall's tau): {_number(own.wm)} by WM,"
        f" {_number(own.w2r)} by W2R."
        for own in comparison.rankings
    ]
    return rankings + [f"{own.agent} in {own.model}: {note}" for own in comparison.reports for note in own.notes]


def _number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.2f}"


def percent(fraction: float | None, digits: int = 1) -> str:
    """A fraction as it is shown."""
    return "undefined" if fraction is None else f"{fraction:.{digits}%}"
