"""What the sampler needs of a model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from torch import Tensor

from wmgym.core.records import Outcome, Query
from wmgym.inference.tokens import Tokens


class Ask(NamedTuple):
    """A block with masks in it, after clean tokens.

    Attributes:
        left: How many more tokens the reply may take after the block.
    """

    context: Tokens
    block: tuple[int, ...]
    left: int = 0


class Denoiser(Protocol):
    """A network that predicts masked tokens. It is stateless: a cache changes nothing but rounding.

    Attributes:
        block: The block size of its family, as is `threshold`.
        aligned: Whether blocks are counted from the prompt's first token, and not from the reply's.
    """

    mask: int
    ends: set[int]
    block: int
    threshold: float
    aligned: bool

    def logits(self, asks: Sequence[Ask]) -> list[Tensor]:
        """For each block, the logits of its masked places."""


class Voice(Protocol):
    """Translates between records and a model's tokens."""

    @property
    def texts(self) -> Sequence[str]:
        """Each token's. A special token has none."""

    def prompt(self, query: Query) -> tuple[Tokens, int]:
        """What the model reads for a query, and how many turns had to be left out."""

    def encode(self, text: str) -> list[int]:
        """The tokens of a text, none of them special."""

    def decode(self, tokens: Sequence[int]) -> str:
        """The text of some tokens."""

    def read(self, text: str) -> tuple[str, Outcome]:
        """The observation and outcome in a reply. One that is not clear raises `ModelError`."""
