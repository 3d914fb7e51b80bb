"""Scoring a program on held-out calls, and deciding how far each of its cases can be trusted."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from wmgym.core.records import Json
from wmgym.learning.examples import Example
from wmgym.programs.language import NOTHING
from wmgym.programs.program import Answer, ToolProgram
from wmgym.programs.situation import looks_refused

LEAST_ACCEPTED, LEAST_SAME_PLACES = 0.9, 0.75
"""A write is learned if the real tool accepts the first share of its calls, and changes its places in the second."""
_PRIOR_CALLS = 3
_Pair = tuple[Example, Answer]


def score_program(
    program: ToolProgram,
    training: Sequence[Example],
    held_out: Sequence[Example],
    answer: Callable[[Example], Answer | None] | None = None,
) -> ToolProgram:
    """Return the program with its score, and with each case's confidence. `answer` runs a program that is Python."""
    pairs: dict[tuple[int, bool], list[_Pair]] = defaultdict(list)
    for example in (*training, *held_out):
        if found := answer(example) if answer else example.answer_of(program):
            pairs[found.case, example.held_out].append((example, found))

    def share(
        case: int, test: Callable[[Example, Answer], bool], keep: Callable[[Answer], bool] = lambda _: True
    ) -> float:
        """The held-out calls decide. Where they are few, the training calls fill in."""
        seen, unseen = ([test(*pair) for pair in pairs[case, flag] if keep(pair[1])] for flag in (False, True))
        return (sum(unseen) + _PRIOR_CALLS * sum(seen) / (len(seen) + 1)) / (len(unseen) + _PRIOR_CALLS)

    def claims_success(found: Answer) -> bool:
        return bool(found.patch) or (not program.python and not looks_refused(found.observation))

    cases, writes = [], any(example.wrote for example in (*training, *held_out))
    for number, case in enumerate(program.cases):
        confidence, learned = share(number, Example.agrees_with, lambda found: not found.guessed), True
        if writes and number == len(program.cases) - 1:
            is_accepted = share(
                number, lambda example, found: example.wrote or example.agrees_with(found), claims_success
            )
            has_same_places = share(
                number, lambda example, found: _places(example.patch) == _places(found.patch), claims_success
            )
            learned = (
                is_accepted >= LEAST_ACCEPTED
                and has_same_places >= LEAST_SAME_PLACES
                and (case.effect != NOTHING or bool(program.python))
            )
        cases.append(replace(case, confidence=round(confidence, 3) if learned else 0.0, learned=learned))
    right = sum(
        example.agrees_with(found)
        for number, case in enumerate(cases)
        if case.learned
        for example, found in pairs[number, True]
    )
    return replace(program, cases=tuple(cases), held_out=len(held_out), right=right)


def _places(patch: Sequence[Json]) -> set[str]:
    """Return the records that a patch changes. A new record counts without its id."""
    return {
        re.sub(r"\d+", "#", "/".join(operation["path"].split("/")[: 2 if operation["op"] == "add" else 3]))
        for operation in patch
    }
