"""Converting logged conversations to episodes, and adding the hidden state that logs lack."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Literal

from wmgym.agents.parsing import is_thought, parse_action
from wmgym.core.episode import Episode
from wmgym.core.errors import DataError, ModelError
from wmgym.core.records import Json, Outcome, Scenario, Turn
from wmgym.data.log_records import LogMessage, parse_messages, parse_tools, read_log_records
from wmgym.llm.client import Chat
from wmgym.llm.messages import Message, Question, kept_turn_indices
from wmgym.prompts.format import render

TARGET = "Logs"
IMPORTED = "a log"
"""The `engine` of imported episodes."""
_MARKER = re.compile(r"\[(SUCCESS|FAILURE)]\Z")
_HIDDEN_HEADING = "# Environment Information (Only visible to Assistant)\n"
_SHOWN_HEADING = "\n# User Environment Information (Displayed to User)\n"
_ID_KEYS = ("task_id", "id", "data_idx")
_GROUNDING_BATCH = 64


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
        return Episode(target=TARGET, scenario=scenario, turns=turns, seed=number, reward=reward, engine=IMPORTED)

    def _task_id(self, record: Json, number: int, scenario: Scenario) -> str:
        """Return the record's id, or "log/NUMBER". If an id comes with different scenarios, they get #2, #3 ..."""
        ids = [record.get(key) for key in _ID_KEYS] if isinstance(record, dict) else []
        name = next((str(value) for value in ids if isinstance(value, str | int)), f"log/{number}")
        variants = self._tasks.setdefault(name, {})
        return variants.setdefault(scenario.digest, f"{name}#{len(variants) + 1}" if variants else name)

    def _turns(self, messages: Sequence[LogMessage]) -> Iterator[Turn]:
        pairs = self._pair_actions_with_answers(messages)
        for index, (action, answers) in enumerate(pairs):
            is_react = action.call_id is None and not self._verbatim
            if not answers or (is_react and is_thought(action.text)):
                self.left_out["thoughts" if answers else "actions without an answer"] += 1
                continue
            observation, *marker = _MARKER.split("\n".join(answers).strip())
            won = self._success and self._success.search(observation)
            outcome = Outcome.SUCCESS if won else Outcome.ONGOING
            if marker:
                outcome = Outcome(marker[0].lower())
            command = (is_react and parse_action(action.text)) or action.text.strip()
            yield Turn(action=command, observation=observation.strip(), outcome=outcome, source="log")
            if outcome != Outcome.ONGOING:
                self.left_out["actions after the end"] += len(pairs) - index - 1
                return

    def _pair_actions_with_answers(self, messages: Sequence[LogMessage]) -> list[tuple[LogMessage, list[str]]]:
        """A tool message answers the call with the same id, or else the first call that has no answer yet."""
        pairs: list[tuple[LogMessage, list[str]]] = []
        waiting: list[tuple[LogMessage, list[str]]] = []
        for message in messages:
            if message.role == self._acts:
                pairs.append((message, []))
                waiting = [*waiting, pairs[-1]] if message.call_id is not None else []
            elif message.role == "tool" and waiting:
                matches = (i for i, (call, _) in enumerate(waiting) if call.call_id and call.call_id == message.call_id)
                _, answers = waiting.pop(next(matches, 0))
                answers.append(message.text)
            else:
                pairs[-1][1].append(message.text)
        return pairs


def ground_episodes(episodes: Sequence[Episode], chat: Chat) -> Iterator[Episode]:
    """Have a model write the hidden state of each episode that has none. Each such episode becomes a separate task."""
    templates = tomllib.loads(Path(__file__).with_name("grounding.toml").read_text(encoding="utf-8"))

    def question(episode: Episode) -> Question:
        def messages(dropped: int) -> list[Message]:
            turns = [episode.turns[i] for i in kept_turn_indices(len(episode.turns), dropped)]
            shown = render(templates["user"], {"observation": episode.scenario.observation, "turns": turns})
            return [Message(role="system", content=templates["system"]), Message(role="user", content=shown)]

        return Question(messages=messages, turns=len(episode.turns))

    for start in range(0, len(episodes), _GROUNDING_BATCH):
        batch = episodes[start : start + _GROUNDING_BATCH]
        try:
            answers = iter(chat.ask([question(episode) for episode in batch if episode.scenario.state is None]))
        except ModelError as error:
            raise ModelError(f"cannot ground conversations {start + 1} to {start + len(batch)}: {error}") from None
        for episode in batch:
            if episode.scenario.state is None:
                state = {"model_written": next(answers).text, "written_by": chat.name}
                scenario = replace(episode.scenario, task=f"{episode.task}@{episode.seed}", state=state)
                episode = replace(episode, scenario=scenario)
            yield episode
