"""The keys and values of episodes under way, so that a step costs only its new tokens."""

from __future__ import annotations

from bisect import bisect_right, insort
from collections.abc import Container, Hashable, Sequence
from operator import attrgetter

import torch
from torch import Tensor

from wmgym.models.network import Shape

BUDGET_BYTES = 2**30
_SPARE_TOKENS = 128
_TOKENS = attrgetter("tokens")


class Trace:
    """The keys and values of one token sequence.

    Attributes:
        group: Traces that may share a prefix have the same group.
        store: Shaped `[layers, 2, heads, capacity, head_size]`.
    """

    def __init__(self, group: Hashable, tokens: list[int], store: Tensor) -> None:
        self.group, self.tokens, self.store = group, tokens, store

    def reserve(self, more: int) -> None:
        """Make room for more tokens."""
        used, (*outer, capacity, size) = len(self.tokens), self.store.shape
        if used + more > capacity:
            larger = self.store.new_empty((*outer, max(used + more + _SPARE_TOKENS, capacity * 3 // 2), size))
            larger[..., :used, :] = self.store[..., :used, :]
            self.store = larger

    def shared_with(self, tokens: list[int]) -> int:
        """The length of the common prefix."""
        if tokens[: len(self.tokens)] == self.tokens:
            return len(self.tokens)
        return next((i for i, (a, b) in enumerate(zip(self.tokens, tokens, strict=False)) if a != b), len(tokens))


class Memory:
    """Finds traces by their tokens, so it needs no notion of envs, forks or corrections. The least recent go first."""

    def __init__(
        self, shape: Shape, device: torch.device, budget: int = BUDGET_BYTES, *, dtype: torch.dtype = torch.float32
    ) -> None:
        self._empty = torch.empty(
            shape.num_hidden_layers, 2, shape.num_key_value_heads, 0, shape.head_dim, device=device, dtype=dtype
        )
        self._budget = budget
        self._groups: dict[Hashable, list[Trace]] = {}
        self._sizes: dict[Trace, int] = {}
        self.size = 0

    def check_out(self, prompts: Sequence[tuple[Hashable, list[int]]]) -> list[Trace]:
        """For each group and prompt, a trace of its own with as much as is known, short of the last token."""
        traces: dict[Trace, None] = {}
        for group, prompt in prompts:
            wanted = prompt[:-1]
            shared, best = _closest(self._groups.get(group, []), wanted, traces)
            if best is None or shared < len(best.tokens) or best in traces:
                # The original may be another episode's, so this one goes on from a copy.
                best = Trace(group, wanted[:shared], (best.store if best else self._empty)[..., :shared, :].clone())
            traces[best] = None
        for trace in traces:
            self._forget(trace)
        return list(traces)

    def check_in(self, traces: Sequence[Trace]) -> None:
        """Keep traces for later steps."""
        for trace in traces:
            insort(self._groups.setdefault(trace.group, []), trace, key=_TOKENS)
            self._sizes[trace] = trace.store.nbytes
            self.size += trace.store.nbytes
        while self.size > self._budget:
            self._forget(next(iter(self._sizes)))

    def _forget(self, trace: Trace) -> None:
        if trace in self._sizes:
            self.size -= self._sizes.pop(trace)
            self._groups[trace.group].remove(trace)
            if not self._groups[trace.group]:
                del self._groups[trace.group]


def _closest(known: Sequence[Trace], wanted: list[int], taken: Container[Trace]) -> tuple[int, Trace | None]:
    """The longest common prefix with any trace, and that trace. In their sorted order it is next to `wanted`."""
    after = bisect_right(known, wanted, key=_TOKENS)
    before = after - 1
    while before > 0 and known[before] in taken and known[before - 1].tokens == known[before].tokens:
        before -= 1
    neighbours = [known[i] for i in (before, after) if 0 <= i < len(known)]
    return max(((trace.shared_with(wanted), trace) for trace in neighbours), key=lambda m: m[0], default=(0, None))
