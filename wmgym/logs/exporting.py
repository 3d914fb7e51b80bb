"""Episodes as conversations to train on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from wmgym.agents.react import ReActPrompt
from wmgym.chat.markup import defused
from wmgym.chat.records import Message
from wmgym.core.episode import Episode
from wmgym.core.records import History, Json, Transcript
from wmgym.prompts.prompter import Prompter


def for_world_model(episode: Episode, prompter: Prompter) -> Iterator[Json]:
    """The assistant writes the observations."""
    return _rows((question.messages(0), reply) for question, reply, _ in prompter.lessons(episode))


def for_agent(episode: Episode, prompt: ReActPrompt) -> Iterator[Json]:
    """The assistant writes the actions."""
    history, lessons = History(), []
    for turn in episode.turns:
        seen = Transcript(
            task=episode.task,
            first_observation=episode.scenario.observation,
            history=history,
            tools=episode.scenario.tools,
        )
        reply = Message(role="assistant", content=defused(f"Action: {turn.action}"))
        lessons.append((prompt.question(seen).messages(0), reply))
        history = history.append(turn)
    return _rows(lessons)


def _rows(lessons: Iterable[tuple[Sequence[Message], Message]]) -> Iterator[Json]:
    """Steps share a row for as long as each prompt goes on from the last reply. Otherwise past replies weigh 0."""
    said: list[Message] = []
    row: list[Json] = []
    for messages, reply in lessons:
        if list(messages[: len(said)]) != said:
            yield {"messages": row}
            said, row = [], []
        row += [{**own, "weight": 0} if own["role"] == "assistant" else own for own in messages[len(said) :]] + [reply]
        said = [*messages, reply]
    if row:
        yield {"messages": row}
