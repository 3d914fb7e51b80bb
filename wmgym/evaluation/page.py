"""A report, or several, as one HTML page that loads nothing. All text from agents, models and games is escaped."""

from __future__ import annotations

from pathlib import Path

from jinja2 import Environment, StrictUndefined

from wmgym.evaluation import tables
from wmgym.evaluation.comparison import Comparison
from wmgym.evaluation.report import Report
from wmgym.evaluation.word_diff import difference


def render(report: Report) -> str:
    """The page of one report."""
    return _filled(
        "report.jinja",
        report=report,
        difference=difference,
        heading=tables.heading(report),
        figures=tables.figures(report),
        task_types=tables.task_type_rows(report),
    )


def render_comparison(comparison: Comparison) -> str:
    """The table of a comparison, with each report's page folded away under it."""
    return _filled(
        "comparison.jinja",
        heading=tables.comparison_heading(comparison),
        table=tables.comparison_rows(comparison),
        remarks=tables.comparison_remarks(comparison),
        pages=[(tables.heading(report), render(report)) for report in comparison.reports],
    )


def _filled(name: str, **variables: object) -> str:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_name(name).read_text(encoding="utf-8"))
    return template.render(variables).encode(errors="replace").decode()
