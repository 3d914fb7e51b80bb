"""Reports of several agents and models, side by side."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from wmgym.evaluation.report import Report

VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Ranking:
    """Whether a model puts the agents in the order of their real success.

    Attributes:
        wm: Kendall's tau-b between Real and WM: 1 for the same order, -1 for the reverse, `None` if either is all tied.
        w2r: The same, between Real and W2R.
    """

    model: str
    wm: float | None
    w2r: float | None


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The result of `wmgym.compare`.

    Attributes:
        reports: One per pair of agent and model, with the models of the first agent first.
        agents: How many agents there are.
    """

    reports: tuple[Report, ...]
    agents: int

    @property
    def rankings(self) -> list[Ranking]:
        """One per model, if there are several agents."""
        models = len(self.reports) // self.agents
        columns = [self.reports[first::models] for first in range(models) if self.agents > 1]
        return [Ranking(model=own[0].model, wm=_tau(own, "wm"), w2r=_tau(own, "w2r")) for own in columns]

    def to_json(self) -> dict[str, Any]:
        """The rankings and each report, as JSON data."""
        reports = [report.to_json() for report in self.reports]
        return {"version": VERSION, "rankings": list(map(asdict, self.rankings)), "reports": reports}

    def to_html(self) -> str:
        """One self-contained page: the table, and each report."""
        from wmgym.evaluation.page import render_comparison  # It imports this module.

        return render_comparison(self)


def _tau(reports: Sequence[Report], rate: str) -> float | None:
    from scipy.stats import kendalltau  # Slow to import.

    tau = kendalltau([report.real for report in reports], [getattr(report, rate) for report in reports]).statistic
    return None if math.isnan(tau) else round(float(tau), 12)
