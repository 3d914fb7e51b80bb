"""A report as one HTML page that loads nothing."""

from __future__ import annotations

from pathlib import Path

from jinja2 import Environment, StrictUndefined

from wmgym.evaluation.difference import difference
from wmgym.evaluation.figures import figures, heading, task_type_rows
from wmgym.evaluation.report import Report


def render(report: Report) -> str:
    """The page. All text from agents, models and games is escaped."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_suffix(".jinja").read_text(encoding="utf-8"))
    shown = {"heading": heading(report), "figures": figures(report), "task_types": task_type_rows(report)}
    page = template.render(report=report, difference=difference, **shown)
    return page.encode(errors="replace").decode()
