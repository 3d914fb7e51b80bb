"""The keys and values of episodes under way, so that a step costs only its new tokens."""

from __future__ import annotations

from bisect import bisect_right, insort
from collections import OrderedDict, deque
from collections.abc import Callable, Container, Hashable, Sequence
from operator import attrgetter
from typing import Any

from wmgym.inference.tokens import Tokens, shared_length

BLOCK = 32
"""Stores are sized and copied in blocks of this many tokens, within which a runner may order them as it likes."""
_TOKENS = attrgetter("tokens")
Prompt = tuple[Hashable, Tokens]
"""Tokens, after a group that is the same for all that may share a prefix."""
Allocate = Callable[[int], Any]
"""Gives an array or tensor for so many tokens, shaped `[layers, 2, heads, tokens, head_size]`."""


class CachedSequence:
    """The keys and values of one token sequence. Its store may be another's until `reserve` is called."""

    def __init__(self, group: Hashable, tokens: Tokens, store: Any, *, borrowed: bool = False) -> None:
        self.group, self.tokens, self.store = group, tokens, store
        self.capacity = 0 if borrowed else store.shape[3]

    def reserve(self, more: int, allocate: Allocate) -> None:
        """Make room for more tokens, in a store of its own."""
        if (needed := len(self.tokens) + more) > self.capacity:
            self.capacity, used = _in_blocks(needed * 3 // 2 + BLOCK), _in_blocks(len(self.tokens))
            larger = allocate(self.capacity)
            larger[..., :used, :] = self.store[..., :used, :]
            self.store = larger


class KVCache:
    """Finds traces by their tokens, so it needs no notion of envs, forks or corrections. The least recent go first.

    Attributes:
        size: The bytes that it holds, with those of the traces that are checked out.
    """

    def __init__(self, allocate: Allocate, budget: int) -> None:
        self.budget, self.size = budget, 0
        self._empty = allocate(0)
        self._groups: dict[Hashable, list[CachedSequence]] = {}
        self._kept: OrderedDict[CachedSequence, int] = OrderedDict()
        self._lent: dict[CachedSequence, int] = {}
        self._released: deque[Hashable] = deque()

    def known(self, group: Hashable, tokens: Tokens) -> int:
        """How many of the first tokens would not be computed."""
        return _closest(self._groups.get(group, []), tokens, ())[0]

    def check_out(self, prompts: Sequence[Prompt]) -> list[CachedSequence]:
        """For each prompt, a trace with as much as is known, short of the last token. Earlier loans are written off."""
        self.size -= sum(self._lent.values())
        self._lent = {}
        while self._released:
            for trace in self._groups.get(self._released.pop(), [])[::-1]:
                self._forget(trace)
        traces: dict[CachedSequence, None] = {}
        for group, prompt in prompts:
            shared, best = _closest(self._groups.get(group, []), prompt[:-1], traces)
            if best is None or shared < len(best.tokens) or best in traces:
                # The original may be another episode's. That only appends, so the copy can wait until it is needed.
                best = CachedSequence(group, prompt[:shared], best.store if best else self._empty, borrowed=True)
            traces[best] = None
        for trace in traces:
            if trace in self._kept:
                self._lent[trace] = self._forget(trace)
        self.size += sum(self._lent.values())
        return list(traces)

    def check_in(self, trace: CachedSequence) -> None:
        """Keep a trace for later steps, and drop what is over the budget."""
        insort(self._groups.setdefault(trace.group, []), trace, key=_TOKENS)
        self._kept[trace] = size = trace.store.nbytes
        self.size += size - self._lent.pop(trace, 0)
        while self.size > self.budget and self._kept:
            self._forget(next(iter(self._kept)))

    def release(self, group: Hashable) -> None:
        """Drop a group's traces at the next check-out. Any thread may call this, at any time."""
        self._released.append(group)

    def _forget(self, trace: CachedSequence) -> int:
        self.size -= (size := self._kept.pop(trace))
        self._groups[trace.group].remove(trace)
        if not self._groups[trace.group]:
            del self._groups[trace.group]
        return size


def _in_blocks(tokens: int) -> int:
    return -(-tokens // BLOCK) * BLOCK


def _closest(
    known: list[CachedSequence], wanted: Tokens, taken: Container[CachedSequence]
) -> tuple[int, CachedSequence | None]:
    """The longest common prefix with any trace, and that trace. In their sorted order it is next to `wanted`."""
    after = bisect_right(known, wanted, key=_TOKENS)
    before = after - 1
    while before > 0 and known[before] in taken and known[before - 1].tokens == known[before].tokens:
        before -= 1
    best: tuple[int, CachedSequence | None] = 0, None
    for trace in known[max(before, 0) : before + 1] + known[after : after + 1]:
        if (shared := shared_length(trace.tokens, wanted)) > best[0]:
            best = shared, trace
    return best
