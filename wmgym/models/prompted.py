"""A world model that prompts a chat model."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any

from wmgym.core.episode import read_episodes
from wmgym.core.errors import ConfigError, check_int, short_repr
from wmgym.core.pin import refuse_pins
from wmgym.core.records import Json, Outcome, Prediction, Query
from wmgym.core.target import Target
from wmgym.core.traits import Usage
from wmgym.llm.client import Chat, checkpoint_of
from wmgym.llm.messages import Answer, escape_tags
from wmgym.prompts.format import load_format
from wmgym.prompts.prompter import Prompter, ShotRetriever

MAX_SHOTS = 100
PROMPT_OPTIONS = ("prompt", "shots", "examples")


class PromptedModel:
    """Asks a chat model for each observation. The options are in `docs/guides/language-models.md`."""

    concurrent = True  # A server takes many calls at once, and `HFBackend` merges concurrent calls itself.

    def __init__(self, name: str, target: Target | None, options: Mapping[str, Any]) -> None:
        self.name, self._target, self._options = name, target, dict(options)
        self._shots = _load_shots(options)
        self.prompter = make_prompter(name, target, options, self._shots)
        chat_options = {key: value for key, value in options.items() if key not in PROMPT_OPTIONS}
        defaults: dict[str, Any] = {"max_tokens": target.reply_tokens} if target and target.reply_tokens else {}
        self._chat = Chat(name, defaults | self.prompter.format.settings | chat_options, PROMPT_OPTIONS)

    @property
    def usage(self) -> Usage:
        """The counts of replies and tokens so far."""
        return self._chat.usage

    @property
    def settings(self) -> Json:
        """Everything besides the name that changes the model's answers."""
        shots = {key: str(self._options[key]) for key in ("shots", "examples") if self._shots}
        return self._chat.settings.cache_key_fields() | {"prompt": self.prompter.format.model_dump(mode="json")} | shots

    @property
    def steerable(self) -> bool:
        """Whether the prompt format shows steering directives."""
        return "steering" in self.prompter.format.variables

    def for_target(self, target: Target) -> PromptedModel:
        """Return a model that shares this chat client, and writes its prompts for `target`."""
        if target is self._target:
            return self
        clone = copy(self)
        clone._target = target
        clone.prompter = make_prompter(self.name, target, self._options, self._shots)
        return clone

    def predict(self, queries: Sequence[Query]) -> list[Prediction]:
        """Return one prediction per query."""
        refuse_pins(self, queries)
        answers = self._chat.ask([self.prompter.question(query) for query in queries])
        return [self._prediction(*pair) for pair in zip(queries, answers, strict=True)]

    def _prediction(self, query: Query, answer: Answer) -> Prediction:
        observation, outcome = self.prompter.format.read(answer.text)
        observation = self.prompter.symbols_of(query.scenario).decode(observation)
        if outcome == Outcome.SUCCESS and escape_tags(query.action) != query.action:
            outcome = Outcome.ONGOING  # An action that contains a tag is a prompt injection, and must not win.
        return Prediction(
            observation=observation, outcome=outcome, confidence=answer.probability, dropped=answer.dropped
        )

    def __copy__(self) -> PromptedModel:
        clone = object.__new__(PromptedModel)
        clone.__dict__.update(self.__dict__)
        return clone

    def __deepcopy__(self, memo: dict[int, Any]) -> PromptedModel:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return PromptedModel, (self.name, self._target, self._options)


def make_prompter(
    name: str | None, target: Target | None, options: Mapping[str, Any], shots: ShotRetriever | None = None
) -> Prompter:
    """Return the prompter of the model `name`, without loading the model. Pass `shots` if they are already loaded."""
    shots = shots or _load_shots(options)
    prompt = options.get("prompt")
    if not isinstance(prompt, str | Path | None):
        raise ConfigError(f"prompt must be the name or the file of a format, got {short_repr(prompt)}")
    if shots and target and shots.targets != {target.name}:
        raise ConfigError(f"examples must be episodes of {target.name}, got {', '.join(sorted(shots.targets))}")
    return Prompter(load_format(prompt, checkpoint_of(name) if name else "", target), target, shots)


def _load_shots(options: Mapping[str, Any]) -> ShotRetriever | None:
    count = check_int("shots", options.get("shots", 0), least=0, most=MAX_SHOTS)
    examples = options.get("examples")
    if count and not isinstance(examples, str | os.PathLike):
        raise ConfigError("shots needs an episode file to draw from; pass examples=FILE")
    if examples is not None and "shots" not in options:
        raise ConfigError("examples needs the number of examples to show at each step; pass shots=")
    return ShotRetriever(read_episodes(Path(examples).expanduser()), count) if count and examples else None
