"""Converting logged conversations to episodes, and adding the hidden state that logs lack."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Literal

from wmgym.agents.parsing import is_thought, parse_action
from wmgym.core.episode import Episode
from wmgym.core.errors import DataError
from wmgym.core.records import Json, Outcome, Scenario, Turn
from wmgym.data.log_records import LogMessage, parse_messages, parse_tools, read_log_records

TARGET = "Logs"
_MARKER = re.compile(r"\[(SUCCESS|FAILURE)]\Z")
_HIDDEN_HEADING = "# Environment Information (Only visible to Assistant)\n"
_SHOWN_HEADING = "\n# User Environment Information (Displayed to User)\n"
_ID_KEYS = ("task_id", "id", "data_idx")


class Importer:
    """Converts each conversation to an episode.

    Args:
        acts: The role whose messages are the actions.
        skip: The number of messages to ignore at the start of each conversation.
        success: An observation that contains this pattern ends its episode with a win.
        verbatim: Whether to take each message whole as the action, without removing thoughts or labels.

    Attributes:
        left_out: The number of messages that did not become a step, for each reason.
    """

    def __init__(
        self,
        acts: Literal["user", "assistant"],
        skip: int = 0,
        success: re.Pattern[str] | None = None,
        *,
        verbatim: bool = False,
    ) -> None:
        self._acts, self._skip, self._success, self._verbatim = acts, skip, success, verbatim
        self._tasks: dict[str, dict[str, str]] = {}
        self.left_out = Counter[str]()

    def episodes(self, files: Iterable[Path]) -> Iterator[Episode]:
        """Yield the episodes of the files, in order. A bad record raises a `DataError` that gives its location."""
        for number, (location, record) in enumerate(entry for file in files for entry in read_log_records(file)):
            try:
                yield self._episode(record, number)
            except (ValueError, RecursionError) as error:
                raise DataError(f"{location} is not a conversation: {error}") from None

    def _episode(self, record: Json, number: int) -> Episode:
        messages = parse_messages(record)[self._skip :]
        if self._acts == "user" and any(message.role == "tool" or message.call_id is not None for message in messages):
            raise ValueError("its assistant calls tools, so the assistant must be the agent; pass --acts assistant")
        opening = list(takewhile(lambda message: message.role != self._acts, messages))
        observation, state = "\n\n".join(message.text.strip() for message in opening), None
        if observation.startswith(_HIDDEN_HEADING) and _SHOWN_HEADING in observation:
            hidden, _, observation = observation.removeprefix(_HIDDEN_HEADING).partition(_SHOWN_HEADING)
            state = {"logged": hidden.removeprefix("\n").removesuffix("\n")}
        scenario = Scenario(task="", observation=observation.strip(), state=state, tools=parse_tools(record))
        turns = tuple(self._turns(messages[len(opening) :]))
        reward = float(bool(turns) and turns[-1].outcome == Outcome.SUCCESS)
        scenario = replace(scenario, task=self._task_id(record, number, scenario))
        return Episode(target=TARGET, scenario=scenario, turns=turns, seed=number, reward=reward, engine="a log")

    def _task_id(self, record: Json, number: int, start: Scenario) -> str:
        """The record's own id, if it has one. An id that comes with several starts is numbered."""
        given = (record[key] for key in _ID_KEYS if isinstance(record, dict) and isinstance(record.get(key), str | int))
        known = self._tasks.setdefault(name := str(next(given, f"log/{number}")), {})
        return known.setdefault(start.digest, f"{name}#{len(known) + 1}" if known else name)

    def _turns(self, messages: Sequence[LogMessage]) -> Iterator[Turn]:
        pairs = self._pair_actions_with_answers(messages)
        for index, (action, answers) in enumerate(pairs):
            is_react = action.call_id is None and not self._verbatim
            if not answers or (is_react and is_thought(action.text)):
                self.left_out["thoughts" if answers else "actions without an answer"] += 1
                continue
            observation, *marker = _MARKER.split("\n".join(answers).strip())
            won = self._success and self._success.search(observation)
            outcome = Outcome(marker[0].lower()) if marker else Outcome.SUCCESS if won else Outcome.ONGOING
            command = (is_react and parse_action(action.text)) or action.text.strip()
            yield Turn(action=command, observation=observation.strip(), outcome=outcome, source="log")
            if outcome != Outcome.ONGOING:
                self.left_out["actions after the end"] += len(pairs) - index - 1
                return

    def _pair_actions_with_answers(self, messages: Sequence[LogMessage]) -> list[tuple[LogMessage, list[str]]]:
        """Each action with its answers. A tool answers the call with its id, or else the first that is waiting."""
        pairs: list[tuple[LogMessage, list[str]]] = []
        waiting: list[tuple[LogMessage, list[str]]] = []
        for own in messages:
            if own.role == self._acts:
                pairs.append((own, []))
                waiting = [*waiting, pairs[-1]] if own.call_id is not None else []
            elif own.role == "tool" and waiting:
                place = next(
                    (i for i, (call_id, _) in enumerate(waiting) if own.call_id and call_id.call_id == own.call_id), 0
                )
                waiting.pop(place)[1].append(own.text)
            else:
                pairs[-1][1].append(own.text)
        return pairs
