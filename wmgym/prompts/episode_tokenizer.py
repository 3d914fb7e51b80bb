"""How much of an episode a small model reads."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from jinja2 import StrictUndefined
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

from wmgym.core.records import Outcome, Scenario, Turn, model_turns, with_notes


@dataclass(frozen=True, kw_only=True)
class ContextConfig:
    """The keys of that name in a prompt file, which its checkpoint keeps.

    Attributes:
        history: If false, each step is read alone, as its notes hold all that bears on it.
        omit: A regular expression for what is left out of an action and its notes.
    """

    history: bool = True
    omit: str = ""

    def __post_init__(self) -> None:
        re.compile(self.omit)

    def question(self, action: str, notes: str) -> str:
        """The text that the model answers."""
        return re.sub(self.omit, "", with_notes(action, notes)) if self.omit else with_notes(action, notes)

    def lessons(self, turns: Iterable[Turn]) -> list[list[Turn]]:
        """The runs of turns that are trained on, each in one piece. A lone turn without notes reaches no model."""
        asked = model_turns(turns)
        return [asked] if self.history else [[turn] for turn in asked if turn.notes]


END = "<|end|>"
REPLY = "<|reply|>"
OUTCOME_MARKERS = {Outcome.ONGOING: "", Outcome.SUCCESS: " [SUCCESS]", Outcome.FAILURE: " [FAILURE]"}
CHAT_TEMPLATE = (
    "{% for message in messages %}{{ message['content'] }}"
    f"{{{{ '{REPLY}' if message['role'] == 'user' else '{END}' }}}}{{% endfor %}}"
)


class ScenarioTemplate:
    """A Jinja template over the fields of a `Scenario`. It is sandboxed, as checkpoints bring their own."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._template = ImmutableSandboxedEnvironment(undefined=StrictUndefined).from_string(source)

    def render(self, scenario: Scenario) -> str:
        """The model's system message."""
        return self._template.render(vars(scenario))


def reply_text(turn: Turn) -> str:
    """What a model should write for a turn."""
    return turn.reply + OUTCOME_MARKERS[turn.outcome]


def marked(text: str) -> tuple[str, Outcome]:
    """The observation and outcome in such a text."""
    outcome = next((o for o, marker in OUTCOME_MARKERS.items() if marker and text.endswith(marker)), Outcome.ONGOING)
    return text.removesuffix(OUTCOME_MARKERS[outcome]), outcome


class EpisodeTokenizer:
    """Translates between records and token ids."""

    def __init__(
        self, tokenizer: Tokenizer, template: ScenarioTemplate, context_config: ContextConfig | None = None
    ) -> None:
        # An action that spells a special token stays text.
        tokenizer.encode_special_tokens = True
        self.tokenizer = tokenizer
        self.template, self.context_config = template, context_config or ContextConfig()
        vocabulary = tokenizer.get_vocab()
        self.end, self._reply = vocabulary[END], vocabulary[REPLY]
        self.encode = lru_cache(maxsize=2**16 if self.context_config.history else 2**8)(self._encode_afresh)

    def opening(self, scenario: Scenario) -> tuple[int, ...]:
        """The tokens before the first action."""
        return (*self._encode_afresh(self.template.render(scenario)), self.end)

    def question(self, action: str, notes: str = "") -> tuple[int, ...]:
        """The tokens after which the model answers an action."""
        return (*self.encode(self.context_config.question(action, notes)), self._reply)

    def answer(self, turn: Turn) -> tuple[int, ...]:
        """The tokens that answer a turn's action."""
        return (*self.encode(reply_text(turn)), self.end)

    def read(self, tokens: Sequence[int]) -> tuple[str, Outcome]:
        """The observation and outcome in a model's answer."""
        return marked(self.tokenizer.decode(list(tokens)))

    def _encode_afresh(self, text: str) -> tuple[int, ...]:
        # The tokenizer cannot take lone surrogates.
        return tuple(self.tokenizer.encode(text.encode(errors="replace").decode()).ids)
