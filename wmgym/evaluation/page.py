"""A report, or several, as one HTML page that loads nothing. All text from agents, models and games is escaped."""

from __future__ import annotations

from pathlib import Path

from jinja2 import Environment, StrictUndefined

from wmgym.evaluation import figures
from wmgym.evaluation.comparison import Comparison
from wmgym.evaluation.difference import difference
from wmgym.evaluation.report import Report


def render(report: Report) -> str:
    """The page of one report."""
    return _filled(
        "page.jinja",
        report=report,
        difference=difference,
        heading=figures.heading(report),
        figures=figures.figures(report),
        task_types=figures.task_type_rows(report),
    )


def render_comparison(comparison: Comparison) -> str:
    """The table of a comparison, with each report's page folded away under it."""
    return _filled(
        "comparison.jinja",
        heading=figures.comparison_heading(comparison),
        table=figures.comparison_rows(comparison),
        remarks=figures.comparison_remarks(comparison),
        pages=[(figures.heading(report), render(report)) for report in comparison.reports],
    )


def _filled(name: str, **variables: object) -> str:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_name(name).read_text(encoding="utf-8"))
    return template.render(variables).encode(errors="replace").decode()
