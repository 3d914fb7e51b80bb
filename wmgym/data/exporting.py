"""Converting episodes to conversations for training."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from wmgym.agents.react import ReActPrompt
from wmgym.core.episode import Episode, iter_transcripts
from wmgym.core.records import Json
from wmgym.llm.markup import escape_tags
from wmgym.llm.records import Message
from wmgym.prompts.prompter import Prompter


def world_model_rows(episode: Episode, prompter: Prompter) -> Iterator[Json]:
    """Yield conversations in which the assistant writes the observations."""
    return _merge_into_rows((question.messages(0), reply) for question, reply, _ in prompter.lessons(episode))


def agent_rows(episode: Episode, prompt: ReActPrompt, tools: Sequence[Json] | None = None) -> Iterator[Json]:
    """Yield conversations in which the assistant writes the actions. `tools` overrides the scenario's tools."""
    steps = zip(iter_transcripts(episode, tools), episode.turns, strict=False)
    return _merge_into_rows(
        (prompt.question(transcript).messages(0), prompt.reply(turn.action)) for transcript, turn in steps
    )


def next_state_rows(episode: Episode, prompt: ReActPrompt, tools: Sequence[Json] | None = None) -> Iterator[Json]:
    """The assistant, which knows only what the agent saw, writes the last turn's observation."""
    if episode.turns:
        *_, transcript = iter_transcripts(episode, tools)
        last = episode.turns[-1]
        yield from _merge_into_rows(
            [
                (
                    prompt.next_state_messages(transcript, last.action),
                    Message(role="assistant", content=escape_tags(last.observation)),
                )
            ]
        )


def _merge_into_rows(lessons: Iterable[tuple[Sequence[Message], Message]]) -> Iterator[Json]:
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
