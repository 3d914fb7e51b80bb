"""The results of `wmgym check`, and their JSON and HTML forms."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from wmgym.evaluation import findings, tables
from wmgym.evaluation.metrics import CheckMetrics, Ranking
from wmgym.evaluation.plays import Mistake

VERSION = 1
_JSON_KEYS = """
    target split model agent engine episodes real wm w2r consistency_ratio consistency_interval false_success errored
    exact_match exact_match_steps exact_match_without_refusals refused free_running_match real_steps_per_s
    sim_steps_per_s sim_envs real_vs_real task_types notes local_steps
    truth verdict verdict_reason verdict_advice masked_match masks faithful_episodes probes exploit_rate
    exploit_interval baselines beats_baselines skipped_rows
"""
_BASELINE_KEYS = """
    exact_match exact_match_without_refusals masked_match free_running_match faithful_episodes exploit_rate wm w2r
    consistency_ratio false_success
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
        truth: What the sim was compared with: "real", "rules" or "recorded".
        divergences: The plays that diverge, grouped by kind of action, with what would fix them.
        live_agent: False if the actions came from a file.
        skipped_rows: For each row of that file that could not be played, its line and the reason.
    """

    @property
    def baselines(self) -> dict[str, dict[str, float | None]]:
        """The same figures for a `constant` reply, and for a `table` of the commonest reply to each action."""
        keys = _BASELINE_KEYS.split()
        return {report.model: {key: getattr(report, key) for key in keys} for report in self.baseline_reports}

    @property
    def exploits(self) -> list[dict[str, Any]]:
        """The shortest false win of each kind: its `task`, `actions`, `explanation` and the `command` to replay it."""
        return [
            {
                "task": exploit.probe.task,
                "seed": exploit.probe.seed,
                "actions": exploit.play.sim.actions,
                "mutation": exploit.probe.mutation,
                "count": exploit.count,
                "explanation": " ".join(findings.explain_exploit(self, exploit)),
                "command": findings.replay_command(self, exploit),
            }
            for exploit in self.probe_results.exploits
        ]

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
        results, total = self.probe_results, self.mistakes["play"] + self.mistakes["probes"]
        details = {
            "losing_probes": results.exploit_rate.total,
            "mutations": {
                name: {"losing_probes": rate.total, "false_wins": rate.count}
                for name, rate in results.exploit_rate_by_mutation.items()
            },
            "false_wins": total[Mistake.FALSE_WIN],
            "missed_wins": total[Mistake.MISSED_WIN],
            "false_losses": total[Mistake.FALSE_LOSS],
            "missed_losses": total[Mistake.MISSED_LOSS],
            "refusals_ignored": total[Mistake.REFUSAL_IGNORED],
            "mistakes": {name: {kind: counts[kind] for kind in Mistake} for name, counts in self.mistakes.items()},
            "search": {
                "candidates": results.search_candidates,
                "accepted": results.search_accepted,
                "checked": len(results.search_checked),
                "false_wins": results.search_false_wins,
            },
            "exploits": self.exploits,
            "divergences": [asdict(group) for group in self.divergences],
            "confidence": asdict(self.confidence),
            "tasks": tasks,
        }
        return {"version": VERSION} | {key: getattr(self, key) for key in _JSON_KEYS.split()} | details

    def to_html(self) -> str:
        """Return a self-contained page with the verdict, the exploits, the metrics and each episode that diverges."""
        return _render(
            "report.jinja",
            report=self,
            tables=tables,
            findings=findings,
        )

    def __repr__(self) -> str:
        names = ("target", "model", "verdict", "episodes", "real", "wm", "w2r", "consistency_ratio", "exact_match")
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
            verdicts=tables.verdict_table(self.reports),
            table=tables.comparison_table(self.reports),
            notes=tables.comparison_notes(self.reports, self.rankings),
            pages=[(tables.check_heading(report), report.to_html()) for report in self.reports],
        )


def _render(template_name: str, **variables: object) -> str:
    """Fill a template. All text from agents, models and games is escaped, and lone surrogates are replaced."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_name(template_name).read_text(encoding="utf-8"))
    return template.render(variables).encode(errors="replace").decode()
