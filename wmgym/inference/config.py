"""The config of a Llama network, the names of its weights, and how to recognise a small model's folder."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

EMBEDDINGS = "model.embed_tokens.weight"
HEAD = "lm_head.weight"
_LLAMA_NAMES = {
    "attention_norm": ("input_layernorm",),
    "qkv": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "out": ("self_attn.o_proj",),
    "mlp_norm": ("post_attention_layernorm",),
    "gate_up": ("mlp.gate_proj", "mlp.up_proj"),
    "down": ("mlp.down_proj",),
}


class Factors(NamedTuple):
    """An embedding table as sums: the embedding of token `t` is `leads[ids[t, 0]] + names[ids[t, 1]]`.

    There are far fewer leads and names than tokens, so choosing a lead and a name is far cheaper than choosing a token.
    """

    leads: NDArray[Any]
    names: NDArray[Any]
    ids: NDArray[Any]

    @classmethod
    def of(cls, table: NDArray[Any]) -> Self:
        """Make each token a lead of its own."""
        ids = np.stack((np.arange(len(table)), np.zeros(len(table), np.int64)), axis=-1)
        return cls(table, np.zeros_like(table[:1]), ids)


def is_small_checkpoint(folder: str | Path) -> bool:
    """Return whether a folder holds a small model, as `wmgym train` writes from scratch: it has a `wmgym.json`."""
    return (Path(folder).expanduser() / "wmgym.json").is_file()


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """The sizes of a network. The fields are named as in a Llama `config.json`."""

    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    head_dim: int = 32
    max_position_embeddings: int = 8192
    rope_theta: float = 100_000.0
    rms_norm_eps: float = 1e-6

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Self:
        """Build the config from the content of a `config.json`."""
        settings = {**config, **config.get("rope_parameters", {})}
        return cls(**{field.name: settings[field.name] for field in fields(cls)})

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shape of each weight of the blocks and the final norm, by its Llama name."""
        width, inner = self.hidden_size, self.intermediate_size
        q_size, kv_size = self.num_attention_heads * self.head_dim, self.num_key_value_heads * self.head_dim
        by_module: dict[str, list[tuple[int, ...]]] = {
            "attention_norm": [(width,)],
            "qkv": [(q_size, width), (kv_size, width), (kv_size, width)],
            "out": [(width, q_size)],
            "mlp_norm": [(width,)],
            "gate_up": [(inner, width), (inner, width)],
            "down": [(width, inner)],
        }
        shapes: dict[str, tuple[int, ...]] = {"model.norm.weight": (width,)}
        for layer in range(self.num_hidden_layers):
            for module, parts in by_module.items():
                shapes.update(zip(llama_names(f"blocks.{layer}.{module}.weight"), parts, strict=True))
        return shapes


def llama_names(name: str) -> list[str]:
    """Return the names of the Llama weights that are concatenated into this weight of a `Network`.

    >>> llama_names("blocks.0.gate_up.weight")
    ['model.layers.0.mlp.gate_proj.weight', 'model.layers.0.mlp.up_proj.weight']
    """
    if name == "norm.weight":
        return ["model.norm.weight"]
    _, layer, module, _ = name.split(".")
    return [f"model.layers.{layer}.{part}.weight" for part in _LLAMA_NAMES[module]]
