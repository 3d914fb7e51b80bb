"""The Llama architecture, written out so that training and the decoder can each bring their own attention."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from wmgym.inference.config import ModelConfig, llama_names

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Maps queries, keys and values, each `[..., tokens, heads, head_size]`, to mixed values.

It is called once per layer, in order.
"""


def attend_causally(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Attention over whole sequences, shaped `[batch, tokens, heads, head_size]`."""
    queries, keys, values = (part.transpose(1, 2) for part in (queries, keys, values))
    return functional.scaled_dot_product_attention(queries, keys, values, is_causal=True, enable_gqa=True).transpose(
        1, 2
    )


class Block(nn.Module):
    """One attention layer and its gated MLP."""

    def __init__(self, shape: ModelConfig) -> None:
        super().__init__()
        self.shape = shape
        width, heads = shape.hidden_size, shape.num_attention_heads
        self.attention_norm = nn.RMSNorm(width, eps=shape.rms_norm_eps)
        self.qkv = nn.Linear(width, (heads + 2 * shape.num_key_value_heads) * shape.head_dim, bias=False)
        self.out = nn.Linear(heads * shape.head_dim, width, bias=False)
        self.mlp_norm = nn.RMSNorm(width, eps=shape.rms_norm_eps)
        self.gate_up = nn.Linear(width, 2 * shape.intermediate_size, bias=False)
        self.down = nn.Linear(shape.intermediate_size, width, bias=False)

    def forward(self, hidden: Tensor, cos: Tensor, sin: Tensor, attend: Attend) -> Tensor:
        """Add both sublayers' output to the hidden states. `cos` and `sin` rotate by position."""
        heads, shared, size = self.shape.num_attention_heads, self.shape.num_key_value_heads, self.shape.head_dim
        projected = self.qkv(self.attention_norm(hidden)).unflatten(-1, (-1, size))
        turning, values = projected.split((heads + shared, shared), dim=-2)
        first, second = turning.chunk(2, dim=-1)
        turned = torch.cat((first * cos - second * sin, second * cos + first * sin), dim=-1).to(values.dtype)
        queries, keys = turned.split((heads, shared), dim=-2)
        hidden = hidden + self.out(attend(queries, keys, values).flatten(-2))
        gate, up = self.gate_up(self.mlp_norm(hidden)).chunk(2, dim=-1)
        return hidden + self.down(functional.silu(gate) * up)


class Network(nn.Module):
    """Token vectors in, final hidden states out. The tied embedding table is the caller's."""

    frequencies: Tensor

    def __init__(self, shape: ModelConfig) -> None:
        super().__init__()
        self.shape = shape
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.num_hidden_layers))
        self.norm = nn.RMSNorm(shape.hidden_size, eps=shape.rms_norm_eps)
        frequencies = shape.rope_theta ** -(torch.arange(0, shape.head_dim, 2, device="cpu") / shape.head_dim)
        self.register_buffer("frequencies", frequencies, persistent=False)

    @classmethod
    def of(cls, shape: ModelConfig, weights: Mapping[str, Any]) -> Network:
        """The network with these arrays or tensors, which have their Llama names."""
        with torch.device("meta"):  # Loading must not move the user's random stream.
            network = cls(shape)
        parts = {name: [torch.as_tensor(weights[own]) for own in llama_names(name)] for name in network.state_dict()}
        network.load_state_dict({name: torch.cat(own) for name, own in parts.items()}, assign=True)
        return network

    def forward(self, hidden: Tensor, positions: Tensor, attend: Attend = attend_causally) -> Tensor:
        """Run all layers. Any leading dimensions of `hidden` are for `attend` to make sense of."""
        angles = positions[..., None, None] * self.frequencies
        cos, sin = angles.cos(), angles.sin()
        for block in self.blocks:
            hidden = block(hidden, cos, sin, attend)
        return self.norm(hidden)
