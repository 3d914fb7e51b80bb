"""The prefix cache of a `transformers` model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import DynamicCache, DynamicLayer

from wmgym.inference.kv_cache import CachedSequence, KVCache
from wmgym.inference.tokens import Tokens, pack_tokens


class PrefixCache:
    """Computes only the tokens of a prompt that no earlier one began with.

    Args:
        block: For a masked-diffusion model, how many tokens see each other. Prefixes are whole blocks then.

    Attributes:
        tokens_computed: How many that have been.
    """

    def __init__(self, network: Any, memory: KVCache, block: int = 1) -> None:
        self._network, self._memory, self._block = network, memory, block
        self.tokens_computed = 0

    @classmethod
    @torch.inference_mode()
    def of(cls, network: Any, budget: int, block: int = 1) -> PrefixCache | None:
        """`None` for a network whose cache cannot be cut: one with sliding windows or a recurrent state."""
        probe = network(torch.zeros(1, 1, dtype=torch.long, device=network.device), use_cache=True)
        layers = getattr(getattr(probe, "cache", None), "layers", None)
        if not layers or any(type(layer) is not DynamicLayer or layer.keys is None for layer in layers):
            return None
        if len({part.shape for layer in layers for part in (layer.keys, layer.values)}) > 1:
            return None
        _, heads, _, size = (keys := layers[0].keys).shape
        return cls(network, KVCache(lambda tokens: keys.new_empty(len(layers), 2, heads, tokens, size), budget), block)

    def cache(self, prompts: Sequence[list[int]]) -> DynamicCache:
        """The keys and values of all but each prompt's last token, padded on the left."""
        stores, width = [], max(map(len, prompts)) - 1
        # One at a time, so that each can use what the last has computed, and no padding is computed.
        for prompt in map(pack_tokens, prompts):
            [trace] = self._memory.check_out([(None, prompt)])
            trace.tokens = trace.tokens[: len(trace.tokens) // self._block * self._block]
            self._extend(trace, prompt[len(trace.tokens) : -1])
            stores.append(pad(trace.store[..., : len(trace.tokens), :], (0, 0, width - len(trace.tokens), 0)))
            if len(trace.tokens) == trace.store.shape[3]:  # Or it has only borrowed the start of another.
                self._memory.check_in(trace)
        return _cache(torch.stack(stores, dim=2))

    def _extend(self, trace: CachedSequence, tokens: Tokens) -> None:
        if tokens:
            cache = _cache(trace.store[:, :, None, :, : len(trace.tokens)])
            blocks = torch.arange(len(trace.tokens) + len(tokens), device=trace.store.device) // self._block
            bias = block_bias(blocks, trace.store.dtype, len(trace.tokens)) if self._block > 1 else None
            self._network.base_model(blocks.new_tensor([[*map(ord, tokens)]]), attention_mask=bias, cache=cache)
            layers: Any = cache.layers
            trace.store = torch.stack([torch.cat((layer.keys, layer.values)) for layer in layers])
            trace.tokens += tokens
            self.tokens_computed += len(tokens)


def block_bias(blocks: Tensor, dtype: torch.dtype, start: int = 0) -> Tensor:
    """The attention mask under which each token from `start` on sees its block and the earlier ones."""
    return torch.where(blocks[start:, None] >= blocks, 0, -torch.inf).to(dtype)[None, None]


def _cache(store: Tensor) -> DynamicCache:
    """From `[layers, 2, batch, heads, tokens, head_size]`."""
    return DynamicCache((keys, values) for keys, values in store)
