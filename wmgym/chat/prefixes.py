"""The prefix cache of a `transformers` model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import DynamicCache, DynamicLayer

from wmgym.inference.memory import Memory, Trace
from wmgym.inference.tokens import Tokens, packed


class Prefixes:
    """Computes only the tokens of a prompt that no earlier one began with.

    Attributes:
        tokens_computed: How many that have been.
    """

    def __init__(self, network: Any, memory: Memory) -> None:
        self._network, self._memory = network, memory
        self.tokens_computed = 0

    @classmethod
    @torch.inference_mode()
    def of(cls, network: Any, budget: int) -> Prefixes | None:
        """`None` for a network whose cache cannot be cut: one with sliding windows or a recurrent state."""
        probe = network(torch.zeros(1, 1, dtype=torch.long, device=network.device), use_cache=True)
        layers = getattr(getattr(probe, "cache", None), "layers", None)
        if not layers or any(type(layer) is not DynamicLayer or layer.keys is None for layer in layers):
            return None
        if len({part.shape for layer in layers for part in (layer.keys, layer.values)}) > 1:
            return None
        _, heads, _, size = (keys := layers[0].keys).shape
        return cls(network, Memory(lambda tokens: keys.new_empty(len(layers), 2, heads, tokens, size), budget))

    def cache(self, prompts: Sequence[list[int]]) -> DynamicCache:
        """The keys and values of all but each prompt's last token, padded on the left."""
        stores, width = [], max(map(len, prompts)) - 1
        # One at a time, so that each can use what the last has computed, and no padding is computed.
        for prompt in map(packed, prompts):
            [trace] = self._memory.check_out([(None, prompt)])
            self._extend(trace, prompt[len(trace.tokens) : -1])
            stores.append(pad(trace.store[..., : len(trace.tokens), :], (0, 0, width - len(trace.tokens), 0)))
            if len(trace.tokens) == trace.store.shape[3]:  # Or it has only borrowed the start of another.
                self._memory.check_in(trace)
        return _cache(torch.stack(stores, dim=2))

    def _extend(self, trace: Trace, tokens: Tokens) -> None:
        if tokens:
            cache = _cache(trace.store[:, :, None, :, : len(trace.tokens)])
            self._network.base_model(torch.tensor([[*map(ord, tokens)]], device=trace.store.device), cache=cache)
            layers: Any = cache.layers
            trace.store = torch.stack([torch.cat((layer.keys, layer.values)) for layer in layers])
            trace.tokens += tokens
            self.tokens_computed += len(tokens)


def _cache(store: Tensor) -> DynamicCache:
    """From `[layers, 2, batch, heads, tokens, head_size]`."""
    return DynamicCache((keys, values) for keys, values in store)
