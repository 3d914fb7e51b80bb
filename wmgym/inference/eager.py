"""A network of any size on torch, on any device."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate, count
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from wmgym.inference.config import EMBEDDINGS, HEAD, ModelConfig
from wmgym.inference.network import Network
from wmgym.inference.runner import Span
from wmgym.inference.tokens import Tokens, pack_tokens

if hasattr(os, "register_at_fork"):
    # A forked child, such as a worker of an async vector env, would wait for ever on its parent's thread pool.
    os.register_at_fork(after_in_child=partial(torch.set_num_threads, 1))


class EagerRunner:
    """Torch spreads one pass over the cores itself."""

    threads, spans, store_bytes = 1, 64, torch.inf

    def __init__(self, shape: ModelConfig, weights: Mapping[str, Any], device: str) -> None:
        self.network = Network.of(shape, weights).to(device)
        self.embeddings = torch.as_tensor(weights[EMBEDDINGS], device=device)
        self._head = torch.as_tensor(weights[HEAD], device=device) if HEAD in weights else self.embeddings

    def allocate(self, capacity: int) -> Tensor:
        """A store for so many tokens."""
        shape = self.network.shape
        return self._head.new_empty(shape.num_hidden_layers, 2, shape.num_key_value_heads, capacity, shape.head_dim)

    @torch.no_grad()
    def run(self, spans: Sequence[Span]) -> tuple[Tokens, list[float]]:
        """One pass."""
        device, sizes, layers = self._head.device, [len(span.tokens) for span in spans], count()
        places = [_Place(span) for span in spans]

        def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            layer = next(layers)
            asking = queries.transpose(0, 1)[None].split(sizes, dim=2)
            stored = torch.stack((keys, values)).transpose(1, 2).split(sizes, dim=2)
            mixed = [place.attend(layer, *own) for place, *own in zip(places, asking, stored, strict=True)]
            return torch.cat(mixed, dim=2)[0].transpose(0, 1)

        tokens = torch.tensor([ord(token) for span in spans for token in span.tokens], device=device)
        positions = torch.tensor([position for place in places for position in place.positions], device=device)
        hidden = self.network(self.embeddings[tokens], positions, attend)
        rows = [row for span, end in zip(spans, accumulate(sizes), strict=True) for row in range(end - span.asked, end)]
        chances = (hidden[rows] @ self._head.T).float().softmax(-1)
        for span, own in zip(spans, chances.split([span.asked for span in spans]), strict=True):
            if span.barred:
                own[:, list(map(ord, span.barred))] = -1
        probabilities, chosen = chances.max(-1)
        return pack_tokens(chosen.tolist()), probabilities.tolist()


class _Place:
    """Where a span goes in its store. Its views are made once for all layers, as each costs microseconds."""

    def __init__(self, span: Span) -> None:
        start, size, store = len(span.trace.tokens), len(span.tokens), span.trace.store
        self.positions = range(start, start + size)
        self._fresh = store.narrow(3, start, size).unbind()
        self._known = store.narrow(3, 0, start + size).flatten(0, 1).unsqueeze(1).unbind()
        self._mask = store.new_full((size, start + size), -torch.inf).triu_(start + 1) if size > 1 else None

    def attend(self, layer: int, queries: Tensor, keys_and_values: Tensor) -> Tensor:
        self._fresh[layer].copy_(keys_and_values)
        keys, values = self._known[2 * layer : 2 * layer + 2]
        return scaled_dot_product_attention(queries, keys, values, self._mask, enable_gqa=True)
