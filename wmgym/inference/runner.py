"""What the decoder asks of a network, and the choice of what runs it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from wmgym.core.worker.process import usable_cores
from wmgym.inference.config import ModelConfig
from wmgym.inference.kv_cache import CachedSequence
from wmgym.inference.tokens import Tokens

MAX_COMPILED_WIDTH = 384
"""Past this, one product is worth several cores, and torch does better."""


class Span(NamedTuple):
    """Tokens that follow a trace's own, for which its store has room.

    Attributes:
        asked: How many of the last ones want a successor.
        barred: The tokens that none of them may have for one.
    """

    trace: CachedSequence
    tokens: Tokens
    asked: int
    barred: Tokens = ""


class Runner(Protocol):
    """Runs a network over many spans as one flat batch, with no padding.

    Attributes:
        threads: How many passes are worth running at once.
        spans: How many spans are worth putting in one.
        store_bytes: Once their stores add up to this, no further span is.
    """

    threads: int
    spans: int
    store_bytes: float

    def allocate(self, capacity: int) -> Any:
        """A store for so many tokens."""

    def run(self, spans: Sequence[Span]) -> tuple[Tokens, list[float]]:
        """Fill the stores, and return the likeliest successor of each token asked about, and its probability."""


def make_runner(
    shape: ModelConfig, weights: Mapping[str, Any], device: str = "cpu", threads: int | None = None
) -> Runner:
    """Our own kernels for a small network on the CPU, and else torch. The weights have their Llama names."""
    sizes = (shape.hidden_size, shape.intermediate_size, shape.head_dim)
    small = shape.hidden_size <= MAX_COMPILED_WIDTH and not any(size % 32 for size in sizes)
    if small and device == "cpu" and all(str(weight.dtype).endswith("float32") for weight in weights.values()):
        from wmgym.inference.compiled import CompiledRunner

        return CompiledRunner(shape, weights, threads or usable_cores())
    from wmgym.inference.eager import EagerRunner

    return EagerRunner(shape, weights, device)
