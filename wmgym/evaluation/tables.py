"""The results of `wmgym check` and `wmgym eval` as rows of text and diffs, for the terminal and the HTML page."""

import re
from collections.abc import Iterable, Mapping, Sequence

from rapidfuzz.distance import Indel

from wmgym.core.records import Outcome, Turn
from wmgym.evaluation.accuracy import StepPrediction
from wmgym.evaluation.generation import Generation
from wmgym.evaluation.metrics import CheckMetrics, Ranking
from wmgym.evaluation.plays import Mistake
from wmgym.evaluation.scores import Evaluation, Scores

MetricRow = tuple[str, str, str]
"""A metric's name, its value, and a remark on what it means."""
Table = list[tuple[str, ...]]
"""A header, followed by the rows."""
MarkedText = list[tuple[str, bool]]
"""Pieces of text. The flag is true if the other turn lacks that piece."""
_STEPS_PER_ROW = 5
_SHOWN_CHARACTERS = 300


def check_heading(report: CheckMetrics) -> str:
    """Return one line that says what was checked."""
    player = f"agent {report.agent}" if report.live_agent else "logged actions"
    episodes = "1 episode" if report.episodes == 1 else f"{report.episodes} episodes"
    return f"{report.target} ({report.split}): model {report.model}, {player}, {episodes}"


def fidelity_table(report: CheckMetrics) -> Table:
    """Return the fidelity figures of the model and of its baselines. The last column says what a figure means."""
    reports, rate = [report, *report.baseline_reports], report.probe_results.exploit_rate
    exploits = "no losing probe was played"
    if rate.total:
        exploits = f"{rate} losing probes are paid for; 95% interval {rate.low:.1%} to {rate.high:.1%}"
    ratio = "W2R / Real"
    if interval := report.consistency_interval:
        ratio += f"; 95% interval {interval[0]:.3f} to {interval[1]:.3f}"

    def row(name: str, values: Iterable[float | None], meaning: str) -> tuple[str, ...]:
        return name, *(_percent(value, 1, "-") for value in values), meaning

    return [
        ("", "model", *(baseline.model for baseline in report.baseline_reports), ""),
        row("Exploit rate", (each.exploit_rate for each in reports), exploits),
        row("Faithful episodes", (each.faithful_episodes for each in reports), "have no wrong observation or ending"),
        *_match_table([each.scores for each in reports]),
        ("Consistency ratio", *(_decimal(each.consistency_ratio, 3, "-") for each in reports), ratio),
        row("WM", (each.wm for each in reports), "won in the sim, according to the model"),
        row("W2R", (each.w2r for each in reports), "won by the sim's actions, replayed for real"),
        row("False successes", (each.false_success for each in reports), "won in the sim but not in the replay"),
    ]


def mistake_table(report: CheckMetrics) -> Table:
    """Return the number of plays with each kind of mistake."""
    play, probes = report.mistakes["play"], report.mistakes["probes"]
    header = (
        "plays with a ...",
        f"of {report.episodes:,} episodes",
        f"of {len(report.probe_results.everything):,} probes",
    )
    return [header, *((mistake, f"{play[mistake]:,}", f"{probes[mistake]:,}") for mistake in Mistake)]


def check_rows(report: CheckMetrics) -> list[MetricRow]:
    """Return the figures of a check that have no baseline."""
    rows = [
        ("Real", _percent(report.real, 1, "-"), "won in the real env"),
        ("Real vs real", _percent(report.real_vs_real, 1, "-"), "of real episodes replay identically: the control"),
        ("Errored episodes", str(report.errored), "counted as lost"),
        ("Real steps/s", f"{report.real_steps_per_s:,.1f}", "one env, with resets and the agent"),
        ("Sim steps/s", f"{report.sim_steps_per_s:,.1f}", f"{report.sim_envs} envs, with resets and the agent"),
    ]
    return rows + _local_rows(report.local_steps)


def task_type_table(report: CheckMetrics) -> Table:
    """Return the success rates of each task type in a check."""
    table: Table = [("task type", "episodes", "Real", "WM", "W2R", "false successes")]
    for task_type, metrics in report.task_types.items():
        rates = [_percent(metrics[key], 0, "-") for key in ("real", "wm", "w2r", "false_success")]
        table.append((task_type, str(metrics["episodes"]), *rates))
    return table


def comparison_heading(reports: Sequence[CheckMetrics]) -> str:
    """Return one line that says what was compared."""
    first = reports[0]
    return f"{first.target} ({first.split}): the same {first.episodes} episodes for each agent and model"


def comparison_table(reports: Sequence[CheckMetrics]) -> Table:
    """Return one row per pair of agent and model."""
    rows = [
        (
            f"{report.agent} in {report.model}",
            *(_percent(rate, 0) for rate in (report.real, report.wm, report.w2r)),
            _decimal(report.consistency_ratio),
            " to ".join(map(_decimal, report.consistency_interval)) if report.consistency_interval else "undefined",
            _percent(report.false_success, 0),
            _percent(report.exact_match),
            str(report.errored),
        )
        for report in reports
    ]
    return [("agent in model", "Real", "WM", "W2R", "ratio", "95%", "false", "exact", "errored"), *rows]


def verdict_table(reports: Sequence[CheckMetrics]) -> Table:
    """Return the verdict of each pair of agent and model, with the best baseline's masked match."""
    table: Table = [("agent in model", "verdict", "exploit rate", "faithful", "masked", "baseline")]
    for report in reports:
        baseline = max((each.masked_match or 0 for each in report.baseline_reports), default=None)
        rates = (report.exploit_rate, report.faithful_episodes, report.masked_match, baseline)
        table.append((f"{report.agent} in {report.model}", report.verdict, *(_percent(rate, 1, "-") for rate in rates)))
    return table


def comparison_notes(reports: Sequence[CheckMetrics], rankings: Sequence[Ranking]) -> list[str]:
    """Return a line on how each model ranks the agents, followed by the verdict and notes of each report."""
    lines = [
        f"Ranking of the agents in {ranking.model} against Real (Kendall's tau): {_decimal(ranking.wm)} by WM,"
        f" {_decimal(ranking.w2r)} by W2R."
        for ranking in rankings
    ]
    for report in reports:
        verdict = f"{report.verdict_reason} {report.verdict_advice}"
        lines += [f"{report.agent} in {report.model}: {note}" for note in (verdict, *report.notes)]
    return lines


def eval_fidelity_table(evaluation: Evaluation) -> Table:
    """Return the fidelity figures of the model and of its baselines. The last column says what a figure means."""
    evaluations = [evaluation, *evaluation.baselines]
    totals = [each.total() for each in evaluations]
    faithful = (_percent(each.faithful_episodes, 1, "-") for each in evaluations)
    return [
        ("", "model", *(baseline.model for baseline in evaluation.baselines), ""),
        *_match_table(totals),
        ("Faithful episodes", *faithful, "have no wrong observation or ending"),
        (
            "In any order",
            *(_percent(total.match_in_any_order, 2, "-") for total in totals),
            "the same words and outcome",
        ),
        ("Word F1", *(_percent(total.word_f1, 2, "-") for total in totals), ""),
    ]


def eval_rows(evaluation: Evaluation, generation: Generation | None) -> list[MetricRow]:
    """Return the other metrics of `wmgym eval`."""
    total = evaluation.total()
    rows = [
        ("Steps", f"{total.steps:,}", "given to the model"),
        ("Errored episodes", str(len(evaluation.errors)), "scored up to the error"),
        ("Failed predictions", str(total.failed_predictions), "counted as misses"),
        *_local_rows(evaluation.local_steps),
    ]
    for name, outcome in (("Success", total.success), ("Failure", total.failure)):
        rows.append((f"{name} precision", _percent(outcome.precision), f"of {outcome.predicted} predicted"))
        rows.append((f"{name} recall", _percent(outcome.recall), f"of {outcome.real} real"))
    if json_scores := evaluation.json:
        rows += [
            ("Canonical match", _percent(json_scores.canonical_match, 2), f"of {json_scores.steps:,} JSON replies"),
            ("Schema validity", _percent(json_scores.schema_valid, 2), "at the first try"),
            ("Field F1", _percent(json_scores.field_f1, 2), ""),
            ("Final state match", _percent(json_scores.final_state_match, 2), "of episodes that write"),
        ]
    if generation:
        rows += [("BLEU-1", _percent(generation.bleu_1, 2), ""), ("ROUGE-L", _percent(generation.rouge_l, 2), "")]
        if generation.mauve is not None:
            rows.append(("MAUVE", _percent(generation.mauve, 2), ""))
        for name, predicted, real in (
            ("Self-BLEU", generation.predicted.self_bleu, generation.real.self_bleu),
            ("Distinct-1", generation.predicted.distinct_1, generation.real.distinct_1),
            ("Distinct-2", generation.predicted.distinct_2, generation.real.distinct_2),
        ):
            rows.append((name, _percent(predicted, 2), f"the real replies have {_percent(real, 2)}"))
    return rows


def eval_tables(evaluation: Evaluation) -> list[Table]:
    """Return the metrics of `wmgym eval` by task type, by verb and by step number."""
    by_step = {
        f"{first}-{first + _STEPS_PER_ROW - 1}": row for first, row in evaluation.by_step(_STEPS_PER_ROW).items()
    }
    breakdowns = {"task type": evaluation.by_task_type(), "verb": evaluation.by_verb(), "step": by_step}
    return [_scores_table(title, groups) for title, groups in breakdowns.items()]


def miss_lines(miss: StepPrediction) -> list[str]:
    """Return the action, the real reply and the predicted reply of a step, each on one line."""
    predicted = _one_line(miss.predicted) if miss.predicted else "(no answer)"
    heading = f"{miss.task}, step {miss.step}: {miss.real.action}"
    return [heading, f"  real:  {_one_line(miss.real)}", f"  model: {predicted}"]


def diff_turns(sim: Turn, real: Turn) -> tuple[MarkedText, MarkedText]:
    """Return the observation and any ending of each turn, with the differences marked."""
    left, right = _words(sim), _words(real)
    edits = Indel.opcodes([word.strip() for word in left], [word.strip() for word in right])
    return (
        [("".join(left[op.src_start : op.src_end]), op.tag != "equal") for op in edits if op.tag != "insert"],
        [("".join(right[op.dest_start : op.dest_end]), op.tag != "equal") for op in edits if op.tag != "delete"],
    )


def _words(turn: Turn) -> list[str]:
    text = turn.observation if turn.outcome == Outcome.ONGOING else f"{turn.observation} [{turn.outcome}]"
    return re.findall(r"\w+\s*|\W\s*", text)


def _match_table(scores: Sequence[Scores]) -> Table:
    """Return the rows of the match figures, with one column for the model and one for each baseline."""
    model = scores[0]
    figures = {
        ("Exact match", f"of {model.steps:,} steps, given the real history"): [each.exact_match for each in scores],
        ("Masked match", f"JSON compared as data; masks: {model.masks:,}"): [each.masked_match for each in scores],
        ("Without refusals", f"{_percent(model.refused or 0)} of the steps were refused"): [
            each.exact_match_without_refusals for each in scores
        ],
        ("Free-running match", "given the model's earlier predictions"): [each.free_running_match for each in scores],
    }
    return [
        (name, *(_percent(value, 2, "-") for value in values), meaning) for (name, meaning), values in figures.items()
    ]


def _local_rows(local_steps: int) -> list[MetricRow]:
    return [("Local answers", f"{local_steps:,}", "needed no model, and are left out")] if local_steps else []


def _scores_table(title: str, groups: Mapping[str, Scores]) -> Table:
    table: Table = [(title, "steps", "exact", "free", "F1", "success P/R")]
    for name, scores in groups.items():
        rates = [_percent(rate, 1, "-") for rate in (scores.exact_match, scores.free_running_match, scores.word_f1)]
        success = f"{_percent(scores.success.precision, 0, '-')}/{_percent(scores.success.recall, 0, '-')}"
        table.append((name, f"{scores.steps:,}", *rates, success))
    return table


def _one_line(turn: Turn) -> str:
    text = " ".join(turn.observation.split())
    if len(text) > _SHOWN_CHARACTERS:
        text = text[:_SHOWN_CHARACTERS] + " ..."
    return text if turn.outcome == Outcome.ONGOING else f"{text} [{turn.outcome}]"


def _decimal(value: float | None, digits: int = 2, undefined: str = "undefined") -> str:
    return undefined if value is None else f"{value:.{digits}f}"


def _percent(fraction: float | None, digits: int = 1, undefined: str = "undefined") -> str:
    return undefined if fraction is None else f"{fraction:.{digits}%}"
