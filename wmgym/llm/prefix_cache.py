"""A KV cache for `transformers` models that shares the prefixes of prompts."""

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
    """Computes only the part of a prompt that is not a prefix of an earlier prompt.

    Args:
        block: For a masked-diffusion model, the number of tokens that attend to each other. Prefixes are whole blocks.

    Attributes:
        tokens_computed: The number of tokens that were not found in the cache.
    """

    def __init__(self, network: Any, kv_cache: KVCache, block: int = 1) -> None:
        self._network, self._kv_cache, self._block = network, kv_cache, block
        self.tokens_computed = 0

    @classmethod
    @torch.inference_mode()
    def of(cls, network: Any, budget: int, block: int = 1) -> PrefixCache | None:
        """Return a cache of `budget` bytes, or `None` for a network with sliding windows or a recurrent state."""
        probe = network(torch.zeros(1, 1, dtype=torch.long, device=network.device), use_cache=True)
        layers = getattr(getattr(probe, "cache", None), "layers", None)
        if not layers or any(type(layer) is not DynamicLayer or layer.keys is None for layer in layers):
            return None
        if len({part.shape for layer in layers for part in (layer.keys, layer.values)}) > 1:
            return None
        keys = layers[0].keys
        _, heads, _, size = keys.shape
        return cls(network, KVCache(lambda tokens: keys.new_empty(len(layers), 2, heads, tokens, size), budget), block)

    def cache(self, prompts: Sequence[list[int]]) -> DynamicCache:
        """Return the keys and values of each prompt without its last token, padded on the left."""
        stores, width = [], max(map(len, prompts)) - 1
        # Prompts are computed one at a time, so that each can reuse the earlier prompts, and no padding is computed.
        for prompt in map(pack_tokens, prompts):
            [sequence] = self._kv_cache.check_out([(None, prompt)])
            sequence.tokens = sequence.tokens[: len(sequence.tokens) // self._block * self._block]
            self._extend(sequence, prompt[len(sequence.tokens) : -1])
            stores.append(pad(sequence.store[..., : len(sequence.tokens), :], (0, 0, width - len(sequence.tokens), 0)))
            if len(sequence.tokens) == sequence.store.shape[3]:  # Otherwise it is a prefix of a cached sequence.
                self._kv_cache.check_in(sequence)
        return _to_dynamic_cache(torch.stack(stores, dim=2))

    def _extend(self, sequence: CachedSequence, tokens: Tokens) -> None:
        if tokens:
            cache = _to_dynamic_cache(sequence.store[:, :, None, :, : len(sequence.tokens)])
            blocks = torch.arange(len(sequence.tokens) + len(tokens), device=sequence.store.device) // self._block
            bias = block_bias(blocks, sequence.store.dtype, len(sequence.tokens)) if self._block > 1 else None
            self._network.base_model(blocks.new_tensor([[*map(ord, tokens)]]), attention_mask=bias, cache=cache)
            layers: Any = cache.layers
            sequence.store = torch.stack([torch.cat((layer.keys, layer.values)) for layer in layers])
            sequence.tokens += tokens
            self.tokens_computed += len(tokens)


def block_bias(blocks: Tensor, dtype: torch.dtype, start: int = 0) -> Tensor:
    """Return the attention mask with which each token from `start` on sees its block and all earlier blocks."""
    return torch.where(blocks[start:, None] >= blocks, 0, -torch.inf).to(dtype)[None, None]


def _to_dynamic_cache(store: Tensor) -> DynamicCache:
    """Convert a tensor of shape `[layers, 2, batch, heads, tokens, head_size]`."""
    return DynamicCache((keys, values) for keys, values in store)
