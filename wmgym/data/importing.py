"""From conversations to episodes."""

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
from wmgym.data.log_records import Said, messages_of, read_log_records, tools_of

TARGET = "Logs"
_MARKER = re.compile(r"\[(SUCCESS|FAILURE)]\Z")
_HIDDEN = "# Environment Information (Only visible to Assistant)\n"
_SHOWN = "\n# User Environment Information (Displayed to User)\n"
_IDS = ("task_id", "id", "data_idx")


class Importer:
    """Makes one episode of each conversation.

    Args:
        acts: The role whose messages are the actions.
        skip: How many messages at the start of each conversation are not part of the episode.
        success: An observation in which this is found ends its episode with a win.
        verbatim: Whether each message is an action as it stands, with no thought or label to remove.

    Attributes:
        left_out: How many messages became no step, by the reason.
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
        """The episodes of the files, in order. A bad record raises `DataError` with its place."""
        for number, (place, record) in enumerate(own for file in files for own in read_log_records(file)):
            try:
                yield self._episode(record, number)
            except (ValueError, RecursionError) as error:
                raise DataError(f"{place} is not a conversation: {error}") from None

    def _episode(self, record: Json, number: int) -> Episode:
        said = messages_of(record)[self._skip :]
        if self._acts == "user" and any(own.role == "tool" or own.call is not None for own in said):
            raise ValueError("its assistant calls tools, so it is the one that acts; pass --acts assistant")
        opening = list(takewhile(lambda own: own.role != self._acts, said))
        shown, state = "\n\n".join(own.text.strip() for own in opening), None
        if shown.startswith(_HIDDEN) and _SHOWN in shown:
            hidden, _, shown = shown.removeprefix(_HIDDEN).partition(_SHOWN)
            state = {"logged": hidden.removeprefix("\n").removesuffix("\n")}
        scenario = Scenario(task="", observation=shown.strip(), state=state, tools=tools_of(record))
        turns = tuple(self._turns(said[len(opening) :]))
        reward = float(bool(turns) and turns[-1].outcome == Outcome.SUCCESS)
        named = replace(scenario, task=self._task(record, number, scenario))
        return Episode(target=TARGET, scenario=named, turns=turns, seed=number, reward=reward, engine="a log")

    def _task(self, record: Json, number: int, start: Scenario) -> str:
        """The record's own id, if it has one. An id that comes with several starts is numbered."""
        given = (record[key] for key in _IDS if isinstance(record, dict) and isinstance(record.get(key), str | int))
        known = self._tasks.setdefault(name := str(next(given, f"log/{number}")), {})
        return known.setdefault(start.digest, f"{name}#{len(known) + 1}" if known else name)

    def _turns(self, said: Sequence[Said]) -> Iterator[Turn]:
        pairs = self._pairs(said)
        for place, (action, answers) in enumerate(pairs):
            parsed = action.call is None and not self._verbatim
            if not answers or (parsed and is_thought(action.text)):
                self.left_out["thoughts" if answers else "actions without an answer"] += 1
                continue
            observation, *marked = _MARKER.split("\n".join(answers).strip())
            won = self._success and self._success.search(observation)
            outcome = Outcome(marked[0].lower()) if marked else Outcome.SUCCESS if won else Outcome.ONGOING
            command = (parsed and parse_action(action.text)) or action.text.strip()
            yield Turn(action=command, observation=observation.strip(), outcome=outcome, source="log")
            if outcome != Outcome.ONGOING:
                self.left_out["actions after the end"] += len(pairs) - place - 1
                return

    def _pairs(self, said: Sequence[Said]) -> list[tuple[Said, list[str]]]:
        """Each action with its answers. A tool answers the call with its id, or else the first that is waiting."""
        pairs: list[tuple[Said, list[str]]] = []
        waiting: list[tuple[Said, list[str]]] = []
        for own in said:
            if own.role == self._acts:
                pairs.append((own, []))
                waiting = [*waiting, pairs[-1]] if own.call is not None else []
            elif own.role == "tool" and waiting:
                place = next((i for i, (call, _) in enumerate(waiting) if own.call and call.call == own.call), 0)
                waiting.pop(place)[1].append(own.text)
            else:
                pairs[-1][1].append(own.text)
        return pairs
