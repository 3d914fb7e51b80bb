"""Episodes as rows of a pretrained model's tokens, with a weight on each."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from wmgym.core.episode import Episode
from wmgym.core.errors import DataError
from wmgym.core.records import Outcome, Turn
from wmgym.llm.pretrained import Pretrained
from wmgym.prompts.prompter import Prompter

MAX_TOKENS = 8192
ECHOED_SHARE = 0.8


@dataclass(kw_only=True)
class Lesson:
    """Tokens, of which those that the model only reads weigh 0."""

    text: str = ""
    tokens: list[int] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)


def echoes(turn: Turn, before: str) -> bool:
    """Whether nearly all of an observation's words are in its action or the observation before. An ending never is.

    >>> echoes(Turn(action="set lamp on", observation="lamp: on"), "")
    True
    """
    said, known = (set(re.findall(r"\w+", text.lower())) for text in (turn.observation, f"{turn.action} {before}"))
    return turn.outcome == Outcome.ONGOING and len(said & known) >= ECHOED_SHARE * len(said)


def lessons(episode: Episode, prompter: Prompter, model: Pretrained, echo_weight: float) -> Iterator[Lesson]:
    """Each step as the model will be asked it. Steps share a row for as long as each goes on from the last."""
    limit, before, lesson = min(MAX_TOKENS, model.context or MAX_TOKENS), episode.scenario.observation, Lesson()
    for question, reply, turn in prompter.lessons(episode):
        dropped = 0
        while True:
            messages = question.messages(dropped)
            prompt, whole = model.text(messages), model.text([*messages, reply])
            # A template may write a past reply otherwise than it prompts for a new one.
            answer = whole[len(prompt) :] if whole.startswith(prompt) else reply["content"] + model.tokenizer.eos_token
            row = lesson if prompt.startswith(lesson.text) else Lesson()
            read, written = model.tokens(prompt[len(row.text) :]), model.tokens(answer)
            if len(row.tokens) + len(read) + len(written) <= limit:
                break
            if dropped == question.turns:
                raise DataError(f"a step of {episode.task} takes over {limit:,} tokens even without its history")
            dropped = question.shorter(dropped)
        if row is not lesson and any(lesson.weights):
            yield lesson
        lesson, weight = row, echo_weight if echoes(turn, before) else 1.0
        lesson.text, before = prompt + answer, turn.observation
        lesson.tokens += read + written
        lesson.weights += [0.0] * len(read) + [weight] * len(written)
    if any(lesson.weights):
        yield lesson
