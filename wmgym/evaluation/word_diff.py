"""Where two answers differ, word by word."""

from __future__ import annotations

import re

from rapidfuzz.distance import Indel

from wmgym.core.records import Outcome, Turn

Marked = list[tuple[str, bool]]
"""Runs of text, each with whether it is missing from the other side."""


def difference(sim: Turn, real: Turn) -> tuple[Marked, Marked]:
    """Both turns' observations, followed by any ending, with the differences marked."""
    left, right = (re.findall(r"\w+\s*|\W\s*", _text(turn)) for turn in (sim, real))
    runs = Indel.opcodes([word.strip() for word in left], [word.strip() for word in right])
    return (
        [("".join(left[run.src_start : run.src_end]), run.tag != "equal") for run in runs if run.tag != "insert"],
        [("".join(right[run.dest_start : run.dest_end]), run.tag != "equal") for run in runs if run.tag != "delete"],
    )


def _text(turn: Turn) -> str:
    return turn.observation if turn.outcome == Outcome.ONGOING else f"{turn.observation} [{turn.outcome}]"
