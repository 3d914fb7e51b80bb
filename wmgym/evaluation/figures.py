"""A report's figures in words, as the terminal and the page both show them."""

from __future__ import annotations

from dataclasses import dataclass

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
    refusals = f"{_percent(report.refused)} of the steps were refused"
    timed = "with resets and the agent"
    return [
        Figure("Real", _percent(report.real), "won in the real env"),
        Figure("WM", _percent(report.wm), "won in the world model, by its own word"),
        Figure("W2R", _percent(report.w2r), "won by the sim's actions, replayed for real"),
        Figure("Consistency ratio", "undefined" if ratio is None else f"{ratio:.3f}", f"W2R / Real{spread}"),
        Figure("False successes", _percent(report.false_success), "won in the sim but not in the replay"),
        Figure("Errored episodes", str(report.errored), "counted as lost"),
        Figure("Exact match", _percent(report.exact_match, 2), accuracy),
        Figure("Without refusals", _percent(report.exact_match_without_refusals, 2), refusals),
        Figure("Free-running match", _percent(report.free_running_match, 2), "given its own predictions"),
        Figure("Real steps/s", f"{report.real_steps_per_s:,.1f}", f"one env, {timed}"),
        Figure("Sim steps/s", f"{report.sim_steps_per_s:,.1f}", f"{report.sim_envs} envs, {timed}"),
    ]


def _percent(fraction: float | None, digits: int = 1) -> str:
    return "undefined" if fraction is None else f"{fraction:.{digits}%}"
