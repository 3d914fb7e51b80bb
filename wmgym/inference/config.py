"""The sizes of a Llama network, and the names of its weights."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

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


def is_small_checkpoint(folder: str | Path) -> bool:
    """Return whether a folder holds a small model, as `wmgym train` writes from scratch: it has a `wmgym.json`."""
    return (Path(folder).expanduser() / "wmgym.json").is_file()


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """Fields are named as in a Llama `config.json`."""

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
    def of(cls, config: Mapping[str, Any]) -> ModelConfig:
        """From the content of such a file."""
        settings = {**config, **config.get("rope_parameters", {})}
        return cls(**{own.name: settings[own.name] for own in fields(cls)})

    def weights(self) -> dict[str, tuple[int, ...]]:
        """The dimensions of each weight of the blocks and the last norm, by its Llama name."""
        width, inner = self.hidden_size, self.intermediate_size
        asking, shared = self.num_attention_heads * self.head_dim, self.num_key_value_heads * self.head_dim
        sizes = {
            "attention_norm": [(width,)],
            "qkv": [(asking, width), (shared, width), (shared, width)],
            "out": [(width, asking)],
            "mlp_norm": [(width,)],
            "gate_up": [(inner, width), (inner, width)],
            "down": [(width, inner)],
        }
        return {"model.norm.weight": (width,)} | {
            name: size
            for layer in range(self.num_hidden_layers)
            for module, own in sizes.items()
            for name, size in zip(llama_names(f"blocks.{layer}.{module}.weight"), own, strict=True)  # type: ignore[call-overload]
        }


def llama_names(name: str) -> list[str]:
    """The Llama weights that one of a `Network` is made of.

    >>> llama_names("blocks.0.gate_up.weight")
    ['model.layers.0.mlp.gate_proj.weight', 'model.layers.0.mlp.up_proj.weight']
    """
    if name == "norm.weight":
        return ["model.norm.weight"]
    _, layer, module, _ = name.split(".")
    return [f"model.layers.{layer}.{part}.weight" for part in _LLAMA_NAMES[module]]
