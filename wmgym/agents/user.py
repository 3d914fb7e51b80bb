"""The simulated user of a tool world."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wmgym.llm.client import Chat
from wmgym.llm.messages import Message, Question, escape_tags
from wmgym.prompts.format import render


class ChatUser:
    """A user played by a chat model. It sees the task, its persona and the messages, but nothing of the tools."""

    def __init__(self, name: str, **options: Any) -> None:
        self._chat = Chat(name, options)
        self._system = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))["system"]

    def __call__(self, persona: str, texts: Sequence[str]) -> str:
        """Return the reply to the last message. `texts` alternates between agent and user, starting with the agent."""
        system = Message(role="system", content=render(self._system, {"persona": persona}))
        escaped = map(escape_tags, texts)
        turns = [Message(role="assistant" if i % 2 else "user", content=text) for i, text in enumerate(escaped)]
        return self._chat.ask([Question(messages=lambda _: [system, *turns])])[0].text
