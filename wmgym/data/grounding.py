"""The hidden state that a log lacks, written by a model in hindsight."""

from __future__ import annotations

import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from wmgym.core.episode import Episode
from wmgym.core.errors import ModelError
from wmgym.llm.client import Chat
from wmgym.llm.records import Message, Question, kept_turn_indices
from wmgym.prompts.format import render

_GROUNDING_BATCH = 64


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
