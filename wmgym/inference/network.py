"""The Llama architecture, written out so that training and the decoder can use different attention functions."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from wmgym.inference.config import ModelConfig, llama_names

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Maps queries, keys and values (`[..., tokens, heads, head_size]`) to outputs. Called once per layer, in order."""


def attend_causally(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Apply causal attention to whole sequences of shape `[batch, tokens, heads, head_size]`."""
    queries, keys, values = (part.transpose(1, 2) for part in (queries, keys, values))
    outputs = functional.scaled_dot_product_attention(queries, keys, values, is_causal=True, enable_gqa=True)
    return outputs.transpose(1, 2)


class Block(nn.Module):
    """One attention layer and its gated MLP."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        width, heads = config.hidden_size, config.num_attention_heads
        self.attention_norm = nn.RMSNorm(width, eps=config.rms_norm_eps)
        self.qkv = nn.Linear(width, (heads + 2 * config.num_key_value_heads) * config.head_dim, bias=False)
        self.out = nn.Linear(heads * config.head_dim, width, bias=False)
        self.mlp_norm = nn.RMSNorm(width, eps=config.rms_norm_eps)
        self.gate_up = nn.Linear(width, 2 * config.intermediate_size, bias=False)
        self.down = nn.Linear(config.intermediate_size, width, bias=False)

    def forward(self, hidden: Tensor, cos: Tensor, sin: Tensor, attend: Attend) -> Tensor:
        """Add the output of both sublayers to the hidden states. `cos` and `sin` are the RoPE factors."""
        heads, kv_heads, size = self.config.num_attention_heads, self.config.num_key_value_heads, self.config.head_dim
        projected = self.qkv(self.attention_norm(hidden)).unflatten(-1, (-1, size))
        unrotated, values = projected.split((heads + kv_heads, kv_heads), dim=-2)
        first, second = unrotated.chunk(2, dim=-1)
        rotated = torch.cat((first * cos - second * sin, second * cos + first * sin), dim=-1).to(values.dtype)
        queries, keys = rotated.split((heads, kv_heads), dim=-2)
        hidden = hidden + self.out(attend(queries, keys, values).flatten(-2))
        gate, up = self.gate_up(self.mlp_norm(hidden)).chunk(2, dim=-1)
        return hidden + self.down(functional.silu(gate) * up)


class Network(nn.Module):
    """Maps token embeddings to final hidden states. The caller holds the tied embedding table."""

    frequencies: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.num_hidden_layers))
        self.norm = nn.RMSNorm(config.hidden_size, eps=config.rms_norm_eps)
        frequencies = config.rope_theta ** -(torch.arange(0, config.head_dim, 2, device="cpu") / config.head_dim)
        self.register_buffer("frequencies", frequencies, persistent=False)

    @classmethod
    def from_weights(cls, config: ModelConfig, weights: Mapping[str, Any]) -> Network:
        """Build a network from arrays or tensors by their Llama names."""
        with torch.device("meta"):  # Loading must not advance the user's random number generator.
            network = cls(config)
        fused = {}
        for name in network.state_dict():
            fused[name] = torch.cat([torch.as_tensor(weights[part]) for part in llama_names(name)])
        network.load_state_dict(fused, assign=True)
        return network

    def llama_weights(self) -> dict[str, Tensor]:
        """Return the weights by their Llama names, as `from_weights` takes them."""
        shapes = self.config.weight_shapes()
        weights: dict[str, Tensor] = {}
        for name, fused in self.state_dict().items():
            parts = llama_names(name)
            weights.update(zip(parts, fused.split([shapes[part][0] for part in parts]), strict=True))
        return weights

    def forward(self, hidden: Tensor, positions: Tensor, attend: Attend = attend_causally) -> Tensor:
        """Run all layers. `hidden` may have any leading dimensions that `attend` accepts."""
        angles = positions[..., None, None] * self.frequencies
        cos, sin = angles.cos(), angles.sin()
        for block in self.blocks:
            hidden = block(hidden, cos, sin, attend)
        return self.norm(hidden)
