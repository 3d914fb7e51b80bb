"""Greedy decoding of many prompts at once, with no padding."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, count

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from wmgym.models.memory import Memory, Trace
from wmgym.models.network import Network

MAX_REPEATS = 8
"""How often a run of tokens may be written in a row. Greedy decoding would never leave such a loop."""


@dataclass(kw_only=True)
class Reply:
    """The tokens written after a prompt, without the end token, and the probability that the model gave them.

    Attributes:
        barred: The tokens of the loops that it fell into, which the rest of it may not use.
    """

    tokens: list[int] = field(default_factory=list)
    probability: float = 1.0
    finished: bool = False
    barred: list[int] = field(default_factory=list)


class Decoder:
    """All prompts' new tokens go through the network as one flat batch, and each attends to its own trace.

    Attributes:
        tokens_computed: How many tokens have gone through the network.
    """

    def __init__(self, network: Network, embeddings: Tensor, end: int) -> None:
        self._network, self._embeddings, self._end = network, embeddings, end
        self.memory = Memory(network.shape, embeddings.device)
        self.tokens_computed = 0

    @torch.inference_mode()
    def complete(self, prompts: Sequence[tuple[Hashable, list[int]]], max_tokens: int) -> list[Reply]:
        """Continue each prompt to its end token. Prompts that may share a prefix come with the same group."""
        traces = self.memory.check_out(prompts)
        replies = [Reply() for _ in prompts]
        pending = {i: prompt[len(traces[i].tokens) :] for i, (_, prompt) in enumerate(prompts)}
        while pending:
            chances = self._extend([traces[i] for i in pending], list(pending.values())).softmax(-1)
            for row, i in enumerate(pending):
                replies[i].barred += loop_in(replies[i].tokens)
                if replies[i].barred:
                    chances[row, replies[i].barred] = -1
            probabilities, tokens = chances.max(-1)
            for i, probability, token in zip(list(pending), probabilities.tolist(), tokens.tolist(), strict=True):
                reply = replies[i]
                reply.probability *= probability
                reply.finished = token == self._end
                if reply.finished or len(reply.tokens) == max_tokens:
                    del pending[i]
                else:
                    reply.tokens.append(token)
                    pending[i] = [token]
        self.memory.check_in(traces)
        return replies

    def _extend(self, traces: Sequence[Trace], chunks: Sequence[list[int]]) -> Tensor:
        """Add a chunk of tokens to each trace, and return the logits of the token that follows each."""
        device = self._embeddings.device
        sizes = [len(chunk) for chunk in chunks]
        spans = []
        for trace, chunk in zip(traces, chunks, strict=True):
            trace.reserve(len(chunk))
            spans.append(_Span(trace, len(chunk)))
            trace.tokens += chunk
        layers = count()

        def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            layer = next(layers)
            asking = queries.transpose(0, 1)[None].split(sizes, dim=2)
            stored = torch.stack((keys, values)).transpose(1, 2).split(sizes, dim=2)
            mixed = [span.attend(layer, *own) for span, *own in zip(spans, asking, stored, strict=True)]
            return torch.cat(mixed, dim=2)[0].transpose(0, 1)

        tokens = torch.tensor([token for chunk in chunks for token in chunk], device=device)
        positions = torch.tensor([position for span in spans for position in span.positions], device=device)
        hidden = self._network(self._embeddings[tokens], positions, attend)
        self.tokens_computed += len(tokens)
        return hidden[[end - 1 for end in accumulate(sizes)]] @ self._embeddings.T


def loop_in(tokens: list[int]) -> list[int]:
    """The run of tokens that has just been written `MAX_REPEATS` times, if there is one.

    >>> loop_in([7] + [1, 2] * 8), loop_in([7] + [1, 2] * 7)
    ([1, 2], [])
    """
    for size in range(1, len(tokens) // MAX_REPEATS + 1):
        if tokens[-1] == tokens[-1 - size] and tokens[-MAX_REPEATS * size :] == tokens[-size:] * MAX_REPEATS:
            return tokens[-size:]
    return []


class _Span:
    """The place of some new tokens in a trace. Its views are made once for all layers, as each costs microseconds."""

    def __init__(self, trace: Trace, size: int) -> None:
        start = len(trace.tokens)
        self.positions = range(start, start + size)
        self._fresh = trace.store.narrow(3, start, size).unbind()
        self._known = trace.store.narrow(3, 0, start + size).flatten(0, 1).unsqueeze(1).unbind()
        self._mask = None
        if size > 1:
            self._mask = trace.store.new_full((size, start + size), -torch.inf).triu_(start + 1)

    def attend(self, layer: int, queries: Tensor, keys_and_values: Tensor) -> Tensor:
        self._fresh[layer].copy_(keys_and_values)
        keys, values = self._known[2 * layer : 2 * layer + 2]
        return scaled_dot_product_attention(queries, keys, values, self._mask, enable_gqa=True)
