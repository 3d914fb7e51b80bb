"""An agent that is a chat model, prompted to think and then act (ReAct; Yao et al., 2022)."""

from __future__ import annotations

import tomllib
from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

from wmgym.agents.parsing import parse_action
from wmgym.core.errors import AgentError, ConfigError, DataError, ModelError, reraise_as, short_repr
from wmgym.core.records import History, Json, Transcript, step_seed
from wmgym.core.traits import Usage
from wmgym.llm.client import Chat
from wmgym.llm.markup import escape_tags
from wmgym.llm.records import Message, Question, kept_turn_indices
from wmgym.prompts.format import render

MAX_THOUGHTS = 3
"""How many replies in a row may have no action."""
_REMEMBERED_REPLIES = 2**17


class ReActPrompt:
    """Writes an agent's messages. It remembers the replies behind past actions, so that the agent sees its thoughts."""

    def __init__(self, manual: str, path: str | Path | None = None) -> None:
        self.templates, self._manual = _read(Path(__file__).with_suffix(".toml")), manual
        usual = {key: self.templates[key] for key in ("assistant", "foresee")}
        if not isinstance(path, str | Path | None):
            raise ConfigError(f"an agent's prompt is a TOML file, not {short_repr(path)}")
        if path is not None:
            own = _read(Path(path).expanduser())
            if not own or own.keys() - self.templates.keys() or not all(isinstance(t, str) for t in own.values()):
                raise DataError(f"{path} is not an agent's prompt, whose keys are {', '.join(self.templates)}")
            self.templates |= own
        # A journal of a check is resumed only with equal settings, and may have been written without these keys.
        self.settings = {key: own for key, own in self.templates.items() if own != usual.get(key)}
        self._replies: OrderedDict[Hashable, str] = OrderedDict()

    def question(self, seen: Transcript, thoughts: Sequence[str] = ()) -> Question:
        """What the agent is asked, after any replies to the same observation that had no action."""
        system = Message(
            role="system", content=render(self.templates["system"], {"manual": self._manual, "tools": seen.tools})
        )
        first, history = self._shown(seen.first_observation, seen, 0), History()
        opening = [system, first] if system["content"] else [first]
        exchanges = []
        for number, turn in enumerate(seen.history, start=1):
            said = self._replies.get(_key(seen, history, turn.action)) or self.reply(turn.action)["content"]
            exchanges.append((_said(said), self._shown(turn.observation, seen, number)))
            history = history.append(turn)
        reminder = Message(role="user", content=self.templates["reminder"])
        newest = [*(exchanges.pop() if exchanges else ()), *(m for own in thoughts for m in (_said(own), reminder))]

        def messages(dropped: int) -> list[Message]:
            return [*opening, *(m for i in kept_turn_indices(len(exchanges), dropped) for m in exchanges[i]), *newest]

        return Question(messages=messages, turns=len(exchanges), seed=step_seed(seen.seed, len(seen.history)))

    def reply(self, action: str) -> Message:
        """An action as the agent would have written it, without a thought."""
        return _said(render(self.templates["assistant"], {"action": action}))

    def newest(self, seen: Transcript) -> Message:
        """The last message of `question`."""
        return self._shown(seen.observation, seen, len(seen.history))

    def foreseeing(self, seen: Transcript, action: str) -> list[Message]:
        """The conversation that asks for an action's observation in the place of an action."""
        asked = render(self.templates["foresee"], {"observation": seen.observation, "action": action})
        return [*self.question(seen).messages(0)[:-1], Message(role="user", content=asked)]

    def remember(self, seen: Transcript, action: str, reply: str) -> None:
        """Keep a reply, up to the end of its action."""
        self._replies[_key(seen, seen.history, action)] = reply.partition("\nObservation")[0]
        if len(self._replies) > _REMEMBERED_REPLIES:
            self._replies.popitem(last=False)

    def _shown(self, observation: str, seen: Transcript, number: int) -> Message:
        hints = seen.admissible_actions if number == len(seen.history) else None
        content = render(self.templates["user"], {"observation": observation, "admissible_actions": hints})
        return Message(role="user", content=content)


class ReActAgent:
    """A reply with only a thought is no step: the agent is asked again. The options are in `docs/guides/agents.md`."""

    def __init__(self, name: str, manual: str, options: Mapping[str, Any]) -> None:
        own = dict(options)
        self.name, self._prompt = name, ReActPrompt(manual, own.pop("prompt", None))
        self._chat = Chat(name, own, ["prompt"])

    @property
    def usage(self) -> Usage:
        """Its replies and tokens so far."""
        return self._chat.usage

    @property
    def settings(self) -> Json:
        """All that shapes its actions, besides its name."""
        return self._chat.settings.cache_key_fields() | {"prompt": self._prompt.settings}

    def act(self, transcripts: Sequence[Transcript]) -> list[str]:
        """One action per transcript."""
        actions: dict[int, str] = {}
        thoughts: dict[int, list[str]] = {i: [] for i in range(len(transcripts))}
        while thoughts:
            try:
                answers = self._chat.ask([self._prompt.question(transcripts[i], own) for i, own in thoughts.items()])
            except ModelError as error:
                raise AgentError(f"the agent's {error}") from error
            for i, answer in zip(list(thoughts), answers, strict=True):
                thoughts[i].append(answer.text)
                if action := parse_action(answer.text):
                    actions[i] = action
                    self._prompt.remember(transcripts[i], action, "\n".join(thoughts.pop(i)))
                elif len(thoughts[i]) > MAX_THOUGHTS:
                    last = short_repr(answer.text)
                    raise AgentError(
                        f"agent {self.name} gave no action in {len(thoughts[i])} replies; the last: {last}"
                    )
        return [actions[i] for i in range(len(transcripts))]


def _read(path: Path) -> dict[str, str]:
    with reraise_as(DataError, f"cannot read the agent's prompt {path}"):
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))


def _key(seen: Transcript, history: History, action: str) -> Hashable:
    return seen.task, seen.seed, history.digest, action


def _said(reply: str) -> Message:
    return Message(role="assistant", content=escape_tags(reply))
