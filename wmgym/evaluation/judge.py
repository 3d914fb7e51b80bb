"""A language model's grades for replies that cannot be expected to match exactly."""

from __future__ import annotations

import inspect
import pkgutil
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

from wmgym.core.errors import ConfigError, DataError, ModelError, reraise_as, short_repr
from wmgym.core.jsondata import json_items, try_parse_json
from wmgym.llm.client import Chat
from wmgym.llm.records import Message, Question, kept_turn_indices
from wmgym.prompts.format import render

DIMENSIONS = ("format", "factuality", "consistency", "realism", "quality")
BATCH = 64
_WORDS = tomllib.loads(Path(__file__).with_name("judge.toml").read_text(encoding="utf-8"))
_OPENS, _CLOSES = "<final_evaluation>", "</final_evaluation>"
Grades = Mapping[str, int]
Verdict = Grades | str
"""The grades from 1 to 5, or why there are none."""


@dataclass(frozen=True, kw_only=True)
class Case:
    """A predicted reply beside the real one.

    Attributes:
        history: The earlier actions, each with its reply.
    """

    domain: str
    history: Sequence[tuple[str, str]]
    action: str
    predicted: str
    real: str


@dataclass(frozen=True, kw_only=True)
class Judgement:
    """Means on a scale from 0 to 100.

    Attributes:
        failed: The replies with no grades, as the world model or the judge failed. Each counts as 0.
        score_of_judged: The score without those, as AgentWorldBench reports it.
    """

    replies: int
    failed: int
    first_failure: str | None
    score: float
    score_of_judged: float | None
    dimensions: Mapping[str, float]

    @classmethod
    def of(cls, verdicts: Sequence[Verdict]) -> Judgement:
        """The means of at least one verdict."""
        graded = [own for own in verdicts if not isinstance(own, str)]
        dimensions = {name: sum(25 * (own[name] - 1) for own in graded) / len(verdicts) for name in DIMENSIONS}
        return cls(
            replies=len(verdicts),
            failed=len(verdicts) - len(graded),
            first_failure=next((own for own in verdicts if isinstance(own, str)), None),
            score=(score := fmean(dimensions.values())),
            score_of_judged=score * len(verdicts) / len(graded) if graded else None,
            dimensions=dimensions,
        )


class Judge:
    """Asks a chat model, or a "python:" function from messages to text.

    Args:
        prompts: A file with a system prompt, or a folder with a `DOMAIN/judge_system_prompt.txt` for each domain.
    """

    def __init__(self, model: str, options: Mapping[str, Any], prompts: Path | None = None) -> None:
        self.name, self._prompts, self._systems = model, prompts, dict[str, str]()
        self.chat = None if model.startswith("python:") else Chat(model, {"max_tokens": 2048, **options})
        if self.chat is None:
            with reraise_as(ConfigError, f"cannot load judge {short_repr(model)}"):
                self._function: Callable[[Sequence[Message]], str] = partial(
                    pkgutil.resolve_name(model.removeprefix("python:")), **options
                )
                inspect.signature(self._function).bind([])

    def system(self, domain: str) -> str:
        """Its system prompt for a domain."""
        if self._prompts is None:
            return str(_WORDS["system"])
        if domain not in self._systems:
            path = (
                self._prompts / domain.lower() / "judge_system_prompt.txt" if self._prompts.is_dir() else self._prompts
            )
            with reraise_as(DataError, f"cannot read the judge's prompt for {domain}"):
                self._systems[domain] = path.read_text(encoding="utf-8-sig").strip()
        return self._systems[domain]

    def verdicts(self, cases: Iterable[Case | Verdict]) -> Iterator[Verdict]:
        """One for each case, in order. A verdict among them is passed through."""
        waiting = iter(cases)
        while batch := list(islice(waiting, BATCH)):
            questions = [self._question(own) for own in batch if isinstance(own, Case)]
            replies = iter(self.chat.ask_each(questions) if self.chat else map(self._called, questions))
            for own in batch:
                if not isinstance(own, Case):
                    yield own
                else:
                    yield grades_in(reply) if isinstance(reply := next(replies), str) else str(reply)

    def _question(self, case: Case) -> Question:
        def messages(dropped: int) -> list[Message]:
            history = [case.history[place] for place in kept_turn_indices(len(case.history), dropped)]
            asked = render(_WORDS["user"], {"case": case, "history": history}).strip()
            return [Message(role="system", content=self.system(case.domain)), Message(role="user", content=asked)]

        return Question(messages=messages, turns=len(case.history), check=grades_in)

    def _called(self, question: Question) -> str | ModelError:
        try:
            with reraise_as(ModelError, f"judge {self.name} failed"):
                grades_in(text := self._function(question.messages(0)))
        except ModelError as error:
            return error
        return text


def grades_in(reply: str) -> Grades:
    """Those of the last block in a judge's reply. Unless all five are there, that is a `ModelError`.

    >>> grades_in('<final_evaluation>{"scores": {"format": 5}}</final_evaluation>')
    Traceback (most recent call last):
    wmgym.core.errors.ModelError: it gives no grade from 1 to 5 for factuality
    """
    _, opened, block = reply.rpartition(_OPENS)
    data = try_parse_json(re.sub(r"^```\w*|```$", "", block.partition(_CLOSES)[0].strip()))
    if not opened or not isinstance(data, dict):
        raise ModelError(f"it has no JSON object in {_OPENS}")
    scores = {name.lower(): own for name, own in json_items(data.get("scores")).items()}
    for name in DIMENSIONS:
        if str(scores.get(name)).removesuffix(".0") not in ("1", "2", "3", "4", "5"):
            raise ModelError(f"it gives no grade from 1 to 5 for {name}")
    return {name: int(float(scores[name])) for name in DIMENSIONS}
