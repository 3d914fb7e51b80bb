"""From queries to turns, with each target's say in what its world model is asked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from wmgym.core.records import History, Prediction, Query, Turn
from wmgym.core.target import Target


def consulted(ask: Callable[[list[Query]], Sequence[Prediction]], asked: Sequence[tuple[Target, Query]]) -> list[Turn]:
    """Run each `Target.consult` to its end. What they ask in the same round is one batch."""
    talks = [target.consult(_without_faults(query)) for target, query in asked]
    turns: dict[int, Turn] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(talks)))
    while replies:
        questions = {}
        for i, reply in replies.items():
            try:
                questions[i] = talks[i].send(reply)
            except StopIteration as ended:
                turns[i] = ended.value
        replies = dict(zip(questions, ask(list(questions.values())), strict=True)) if questions else {}
    return [turns[i] for i in range(len(talks))]


def _without_faults(query: Query) -> Query:
    """A model that saw an intercepted action might take it to have run."""
    return (
        replace(query, history=query.history.fold(_unless_fault, History, _unless_fault))
        if query.history.faulted
        else query
    )


def _unless_fault(history: History, turn: Turn) -> History:
    return history if turn.intercepted else history.append(turn)
