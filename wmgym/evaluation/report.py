"""The results of `wmgym check`, and their JSON and HTML forms."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from wmgym.evaluation import tables
from wmgym.evaluation.metrics import CheckMetrics, Ranking

VERSION = 1
_JSON_KEYS = """
    target split model agent engine episodes real wm w2r consistency_ratio consistency_interval false_success errored
    exact_match exact_match_steps exact_match_without_refusals refused free_running_match real_steps_per_s
    sim_steps_per_s sim_envs real_vs_real task_types notes local_steps
"""


@dataclass(frozen=True, kw_only=True, repr=False)
class Report(CheckMetrics):
    """The result of `wmgym.consistency`. Rates are fractions, and `None` where they are undefined.

    An episode with an error counts as lost, and stays in every denominator.

    Attributes:
        engine: The version of the real engine.
        trials: For each task, its `real`, `sim`, `replay` and `control` episodes.
        guesses: For each real step, the model's prediction given the real history.
        sim_envs: The number of sim envs that played at once.
        agent_reads: Whether the agent depends on its observations.
        agent_covers: The share of the split's tasks that the agent can play.
        tool_world: Whether the actions are tool calls.
    """

    def to_json(self) -> dict[str, Any]:
        """Return the metrics and each task's result as JSON data."""
        tasks = [
            {
                "task": result.real.task,
                "seed": result.real.seed,
                "real": result.real.success,
                "wm": result.sim.success,
                "w2r": result.transferred,
                "first_divergence": result.first_divergence,
                "errors": result.errors,
            }
            for result in self.trials
        ]
        return {"version": VERSION} | {key: getattr(self, key) for key in _JSON_KEYS.split()} | {"tasks": tasks}

    def to_html(self) -> str:
        """Return a self-contained page with the metrics, the drift by step, and each episode that diverges."""
        return _render(
            "report.jinja",
            report=self,
            diff_turns=tables.diff_turns,
            heading=tables.check_heading(self),
            metrics=tables.check_rows(self),
            task_types=tables.task_type_table(self),
        )

    def __repr__(self) -> str:
        names = ("target", "model", "episodes", "real", "wm", "w2r", "consistency_ratio", "exact_match")
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"Report({fields})"


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The result of `wmgym.compare`.

    Attributes:
        reports: One report per pair of agent and model. The reports of the first agent come first.
        agents: The number of agents.
    """

    reports: tuple[Report, ...]
    agents: int

    @property
    def rankings(self) -> list[Ranking]:
        """For each model, how well it ranks the agents. The list is empty if there is only one agent."""
        if self.agents == 1:
            return []
        model_count = len(self.reports) // self.agents
        return [Ranking.of(self.reports[model_index::model_count]) for model_index in range(model_count)]

    def to_json(self) -> dict[str, Any]:
        """Return the rankings and each report as JSON data."""
        rankings = [asdict(ranking) for ranking in self.rankings]
        return {"version": VERSION, "rankings": rankings, "reports": [report.to_json() for report in self.reports]}

    def to_html(self) -> str:
        """Return a self-contained page with the comparison table and each report."""
        return _render(
            "comparison.jinja",
            heading=tables.comparison_heading(self.reports),
            table=tables.comparison_table(self.reports),
            notes=tables.comparison_notes(self.reports, self.rankings),
            pages=[(tables.check_heading(report), report.to_html()) for report in self.reports],
        )


def _render(template_name: str, **variables: object) -> str:
    """Fill a template. All text from agents, models and games is escaped, and lone surrogates are replaced."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_name(template_name).read_text(encoding="utf-8"))
    return template.render(variables).encode(errors="replace").decode()
