"""How `wmgym eval` prints its figures."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict

from wmgym.cli.terminal import console, escape_control, figure_list, figure_table
from wmgym.core.records import Outcome, Turn
from wmgym.evaluation.generation import Generation
from wmgym.evaluation.scores import Ending, Evaluation, Scores
from wmgym.evaluation.tables import percent

_STEPS_PER_ROW = 5
_SHOWN_CHARACTERS = 300


def show_scores(evaluation: Evaluation, generation: Generation | None, worst: int) -> None:
    """The totals, the tables and the worst misses."""
    out, total = console(), evaluation.total()
    about = f"{evaluation.target}: model {evaluation.model} against {'; '.join(evaluation.answered_by)}"
    out.print(escape_control(f"{about}, {evaluation.episodes:,} episodes"), style="bold", soft_wrap=True)
    totals = [
        ("Steps", f"{total.steps:,}", f"{percent(total.refused)} were refused"),
        ("Errored episodes", str(len(evaluation.errors)), "scored up to the error"),
        ("Failed predictions", str(total.failed_predictions), "counted as misses"),
        ("Exact match", percent(total.exact_match, 2), "given the real history"),
        ("Without refusals", percent(total.exact_match_without_refusals, 2), ""),
        ("In any order", percent(total.match_in_any_order, 2), "the same words and outcome"),
        ("Word F1", percent(total.word_f1, 2), ""),
        ("Free-running match", percent(total.free_running_match, 2), "given its own predictions"),
        *_ending_rows("Success", total.success),
        *_ending_rows("Failure", total.failure),
    ]
    if evaluation.local_steps:
        totals.append(("Local answers", f"{evaluation.local_steps:,}", "needed no model, and are left out"))
    if scores := evaluation.json:
        totals += [
            ("Canonical match", percent(scores.canonical_match, 2), f"of {scores.steps:,} JSON replies"),
            ("Schema validity", percent(scores.schema_valid, 2), "at the first try"),
            ("Field F1", percent(scores.field_f1, 2), ""),
            ("Final state match", percent(scores.final_state_match, 2), "of episodes that write"),
        ]
    out.print(figure_list(totals + (_generation_rows(generation) if generation else [])))
    steps = {f"{first}-{first + _STEPS_PER_ROW - 1}": row for first, row in evaluation.by_step(_STEPS_PER_ROW).items()}
    for name, table in (("task type", evaluation.by_task_type()), ("verb", evaluation.by_verb()), ("step", steps)):
        out.print(figure_table(_rows(name, table)))
    for guess in evaluation.worst(worst):
        lines = (f"{guess.task}, step {guess.step}: {guess.real.action}", f"  real:  {_line(guess.real)}")
        for line in (*lines, f"  model: {_line(guess.predicted)}"):
            out.print(escape_control(line), soft_wrap=True)


def _generation_rows(generation: Generation) -> list[tuple[str, str, str]]:
    labels = {"self_bleu": "Self-BLEU", "distinct_1": "Distinct-1", "distinct_2": "Distinct-2"}
    ours, real = asdict(generation.predicted), asdict(generation.real)
    return [
        ("BLEU-1", percent(generation.bleu_1, 2), ""),
        ("ROUGE-L", percent(generation.rouge_l, 2), ""),
        *[("MAUVE", percent(generation.mauve, 2), "")] * (generation.mauve is not None),
        *(
            (label, percent(ours[key], 2), f"the real replies have {percent(real[key], 2)}")
            for key, label in labels.items()
        ),
    ]


def _ending_rows(name: str, ending: Ending) -> list[tuple[str, str, str]]:
    return [
        (f"{name} precision", percent(ending.precision), f"of {ending.predicted} predicted"),
        (f"{name} recall", percent(ending.recall), f"of {ending.real} real"),
    ]


def _rows(name: str, table: Mapping[str, Scores]) -> list[tuple[str, ...]]:
    def rate(fraction: float | None, digits: int = 1) -> str:
        return "-" if fraction is None else percent(fraction, digits)

    rows = [
        (
            key,
            f"{row.steps:,}",
            *map(rate, (row.exact_match, row.free_running_match, row.word_f1)),
            f"{rate(row.success.precision, 0)}/{rate(row.success.recall, 0)}",
        )
        for key, row in table.items()
    ]
    return [(name, "steps", "exact", "free", "F1", "success P/R"), *rows]


def _line(turn: Turn | None) -> str:
    if turn is None:
        return "(no answer)"
    text = " ".join(turn.observation.split())
    cut = text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + " ..."
    return cut if turn.outcome == Outcome.ONGOING else f"{cut} [{turn.outcome}]"
