"""What passes between a chat model and those who ask it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, TypedDict

from wmgym.core.errors import ModelError


class Message(TypedDict):
    """As OpenAI's API and chat templates take it."""

    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True, kw_only=True)
class Question:
    """A conversation for a model to continue.

    Attributes:
        messages: Gives the conversation without that many turns of its middle.
        turns: How many can be left out.
        check: Raises `ModelError` for a reply that is of no use. It is given the reply without its reasoning.
    """

    messages: Callable[[int], Sequence[Message]]
    turns: int = 0
    seed: int = 0
    check: Callable[[str], object] = str

    def shorter(self, dropped: int) -> int:
        """How many turns to leave out if `dropped` were too few: a quarter of the rest more."""
        return self.turns - (self.turns - dropped) * 3 // 4


@dataclass(frozen=True, kw_only=True)
class Answer:
    """A whole, usable reply, without its reasoning.

    Attributes:
        dropped: How many turns the model was not shown.
    """

    text: str
    dropped: int = 0
    probability: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Request:
    """One try at a question."""

    messages: Sequence[Message]
    seed: int


@dataclass(frozen=True, kw_only=True)
class Completion:
    """What a model wrote.

    Attributes:
        cut_off: Why it stopped, if that was before its end.
    """

    text: str
    cut_off: str | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    probability: float = 1.0


class TooLongError(ModelError):
    """A prompt leaves no room for the reply."""


class Backend(Protocol):
    """Runs a model.

    Attributes:
        varies: Whether asking again can give another reply.
    """

    varies: bool

    def complete(self, requests: Sequence[Request]) -> list[Completion | ModelError]:
        """One result per request, in order."""


def kept_turn_indices(count: int, dropped: int) -> list[int]:
    """The places of the turns that stay: a quarter from the start, and the rest from the end.

    >>> kept_turn_indices(10, 6)
    [0, 7, 8, 9]
    """
    early = (count - dropped) // 4
    return [*range(early), *range(early + dropped, count)]
