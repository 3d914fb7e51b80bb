"""The records that pass between a chat model and its callers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, TypedDict

from wmgym.core.errors import ModelError


class Message(TypedDict):
    """A chat message, in the format of OpenAI's API and of chat templates."""

    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True, kw_only=True)
class Question:
    """A conversation for a model to continue.

    Attributes:
        messages: A function that returns the conversation, given the number of turns to drop from its middle.
        turns: The number of turns that can be dropped.
        check: A function that gets a reply without its reasoning, and raises `ModelError` if the reply is unusable.
    """

    messages: Callable[[int], Sequence[Message]]
    turns: int = 0
    seed: int = 0
    check: Callable[[str], object] = str

    def next_dropped_count(self, dropped: int) -> int:
        """Return how many turns to drop if `dropped` was not enough. This adds a quarter of the remaining turns."""
        return self.turns - (self.turns - dropped) * 3 // 4


@dataclass(frozen=True, kw_only=True)
class Answer:
    """A complete and usable reply, without its reasoning. `dropped` counts the turns that the model was not shown."""

    text: str
    dropped: int = 0
    probability: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Request:
    """One attempt to get an answer to a question."""

    messages: Sequence[Message]
    seed: int


@dataclass(frozen=True, kw_only=True)
class Completion:
    """The raw text that a model wrote. If the text is incomplete, `cut_off` gives the reason."""

    text: str
    cut_off: str | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    probability: float = 1.0


class TooLongError(ModelError):
    """A prompt leaves no room for the reply."""


class Backend(Protocol):
    """Runs a model. `is_stochastic` says whether asking again can give a different reply."""

    is_stochastic: bool

    def complete(self, requests: Sequence[Request]) -> list[Completion | ModelError]:
        """Return one result per request, in order."""


def kept_turn_indices(count: int, dropped: int) -> list[int]:
    """Return the indices of the turns to keep: a quarter of them from the start, and the rest from the end.

    >>> kept_turn_indices(10, 6)
    [0, 7, 8, 9]
    """
    early = (count - dropped) // 4
    return [*range(early), *range(early + dropped, count)]
