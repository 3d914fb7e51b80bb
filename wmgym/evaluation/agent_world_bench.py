"""The files of AgentWorldBench: single turns in seven domains, each with its own prompt."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wmgym.core.errors import DataError, ModelError
from wmgym.core.protocols import call_model
from wmgym.core.records import History, Json, Query, Scenario, Turn
from wmgym.data.log_records import read_log_records
from wmgym.evaluation.judge import BATCH, Case
from wmgym.llm.client import CHAT_SCHEMES, Chat
from wmgym.llm.records import Message, Question, kept_turn_indices
from wmgym.models.loading import load_model
from wmgym.prompts.format import load_format

NAME = "AgentWorldBench"
_TAG, _LABEL = "predicted_observation", "**Environment Observation:**"


@dataclass(frozen=True, kw_only=True)
class Row:
    """One turn to predict, after the earlier ones."""

    id: str
    domain: str
    system: str
    history: tuple[tuple[str, str], ...]
    action: str
    real: str

    @classmethod
    def of(cls, record: Json) -> Row:
        """From a line of a file. What is wrong with it raises `ValueError`."""
        if lacking := [
            key for key in ("task", "prompt", "response") if not isinstance(record, dict) or key not in record
        ]:
            raise ValueError(f"it has no {lacking[0]}")
        prompts, replies = (own if isinstance(own, list) else [own] for own in (record["prompt"], record["response"]))
        turn, system, current = (
            record.get("turn_idx", 1),
            record.get("system_str") or "",
            record.get("current_prompt") or "",
        )
        if not all(isinstance(own, str) for own in (record["task"], system, current, *prompts, *replies)):
            raise ValueError("its task, prompts and responses are not all text")
        if not isinstance(turn, int) or not 0 < turn <= min(len(prompts) + bool(current), len(replies)):
            raise ValueError("its turn_idx is not the number of one of its turns, from 1")
        return cls(
            id=str(record.get("id", "")),
            domain=record["task"].rpartition("/")[2].lower(),
            system=system,
            history=tuple(zip(prompts[: turn - 1], replies[: turn - 1], strict=True)),
            action=current or prompts[turn - 1],
            real=observation_in(replies[turn - 1]),
        )

    def question(self) -> Question:
        """The row's own messages, word for word."""

        def messages(dropped: int) -> list[Message]:
            said = [Message(role="system", content=self.system)] * bool(self.system)
            for action, reply in (self.history[place] for place in kept_turn_indices(len(self.history), dropped)):
                said += [Message(role="user", content=action), Message(role="assistant", content=reply)]
            return [*said, Message(role="user", content=self.action)]

        return Question(messages=messages, turns=len(self.history))

    def query(self) -> Query:
        """The same for a world model that is no chat model. The system prompt is the scenario's one rule."""
        turns = (Turn(action=action, observation=observation_in(reply)) for action, reply in self.history)
        scenario = Scenario(task=self.id, task_type=self.domain, observation="", rules=(self.system,))
        return Query(scenario=scenario, history=History.of(turns), action=self.action)


def files_at(path: Path) -> list[Path]:
    """A file, or each `*_test.jsonl` in a folder."""
    return sorted(path.glob("*_test.jsonl")) if path.is_dir() else [path]


def read_rows(path: Path) -> list[Row]:
    """The rows of those files."""
    rows = []
    for file in files_at(path):
        for place, record in read_log_records(file):
            try:
                rows.append(Row.of(record))
            except ValueError as error:
                raise DataError(f"{place} is not a row of {NAME}: {error}") from None
    if not rows:
        raise DataError(f"no rows in {path}; a folder's files are named DOMAIN_test.jsonl")
    return rows


def observation_in(reply: str) -> str:
    """The last tagged block, even if it is not closed, or else all of it, without the label."""
    return reply.rpartition(f"<{_TAG}>")[2].partition(f"</{_TAG}>")[0].strip().removeprefix(_LABEL).strip()


class Candidate:
    """A model string that answers rows. By default a chat model samples as the benchmark does."""

    def __init__(self, model: str, options: Mapping[str, Any]) -> None:
        self.chat = (
            Chat(model, load_format("agentworld").settings | dict(options)) if model.startswith(CHAT_SCHEMES) else None
        )
        self._model = None if self.chat else load_model(model, **options)

    def cases(self, rows: Sequence[Row]) -> Iterator[Case | str]:
        """Each row with its prediction, or why there is none."""
        for batch in (rows[start : start + BATCH] for start in range(0, len(rows), BATCH)):
            replies = (
                self.chat.ask_each([row.question() for row in batch]) if self.chat else map(self._predicted, batch)
            )
            for row, reply in zip(batch, replies, strict=True):
                if isinstance(reply, ModelError):
                    yield str(reply)
                else:
                    yield Case(
                        domain=row.domain,
                        history=row.history,
                        action=row.action,
                        predicted=observation_in(reply),
                        real=row.real,
                    )

    def _predicted(self, row: Row) -> str | ModelError:
        assert self._model
        try:
            return call_model(self._model, [row.query()])[0].observation
        except ModelError as error:
            return error
