"""A small model on disk: an ordinary Hugging Face Llama folder, plus `wmgym.json` with its scenario template."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save
from tokenizers import Tokenizer
from torch import Tensor

from wmgym.core.errors import DataError, quoted, reported_as
from wmgym.models.dialogue import CHAT_TEMPLATE, END, Dialogue, ScenarioTemplate
from wmgym.models.network import Network, Shape

VERSION = 1
_EMBEDDINGS = "model.embed_tokens.weight"
_LLAMA_NAMES = {
    "attention_norm": ("input_layernorm",),
    "qkv": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "out": ("self_attn.o_proj",),
    "mlp_norm": ("post_attention_layernorm",),
    "gate_up": ("mlp.gate_proj", "mlp.up_proj"),
    "down": ("mlp.down_proj",),
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Checkpoint:
    """A trained model.

    Attributes:
        others: The dialogues of any further targets that it was trained on, by name. All share a tokenizer.
    """

    target: str
    dialogue: Dialogue
    network: Network
    embeddings: Tensor
    others: Mapping[str, Dialogue] = field(default_factory=dict)

    def save(self, folder: Path) -> None:
        """Write the folder, with the weights in 16 bits. Each file is replaced in one move."""
        dialogue = self.dialogue
        own: dict[str, Any] = {"version": VERSION, "target": self.target, "scenario": dialogue.template.source}
        if self.others:
            own["other_targets"] = {name: other.template.source for name, other in self.others.items()}
        shape, end = self.network.shape, dialogue.end
        llama = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "hidden_act": "silu", "dtype": "float32"}
        tokens = {"bos_token_id": None, "eos_token_id": end, "pad_token_id": end}
        documents = {
            "config.json": llama | asdict(shape) | tokens | {"tie_word_embeddings": True},
            "generation_config.json": tokens | {"do_sample": False, "max_new_tokens": 512},
            "tokenizer_config.json": {
                "tokenizer_class": "PreTrainedTokenizerFast",
                "eos_token": END,
                "pad_token": END,
                "clean_up_tokenization_spaces": False,
                "model_input_names": ["input_ids", "attention_mask"],
                "model_max_length": shape.max_position_embeddings,
            },
            "wmgym.json": own,
        }
        weights = {_EMBEDDINGS: self.embeddings}
        for name, fused in self.network.state_dict().items():
            parts = _parts(name)
            weights.update(zip(parts, fused.split(_rows(shape, len(parts), len(fused))), strict=True))
        contents = {name: (json.dumps(document, indent=2) + "\n").encode() for name, document in documents.items()} | {
            "chat_template.jinja": CHAT_TEMPLATE.encode(),
            "tokenizer.json": dialogue.tokenizer.to_str().encode(),
            "model.safetensors": save({k: v.detach().cpu().half() for k, v in weights.items()}, {"format": "pt"}),
        }
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            (folder / f"{name}.part").write_bytes(content)
            (folder / f"{name}.part").replace(folder / name)

    @classmethod
    def load(cls, folder: Path) -> Checkpoint:
        """Read a folder that `save` wrote."""
        if not (folder / "wmgym.json").is_file():
            raise DataError(f"{folder} is not a folder written by `wmgym train`: it has no wmgym.json")
        with reported_as(DataError, f"checkpoint {folder} is damaged"):
            own, config = (json.loads((folder / name).read_bytes()) for name in ("wmgym.json", "config.json"))
            if own["version"] != VERSION:
                raise DataError(f"{folder} has format version {quoted(own['version'])} and this wmgym reads {VERSION}")
            with torch.random.fork_rng(devices=[]):  # Loading must not move the user's random stream.
                network = Network(_shape(config))
            weights = {name: tensor.float() for name, tensor in load_file(folder / "model.safetensors").items()}
            network.load_state_dict(
                {name: torch.cat([weights[p] for p in _parts(name)]) for name in network.state_dict()}
            )
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            dialogue, sources = Dialogue(tokenizer, ScenarioTemplate(own["scenario"])), own.get("other_targets", {})
            others = {name: Dialogue(tokenizer, ScenarioTemplate(source)) for name, source in sources.items()}
            return cls(
                target=own["target"], dialogue=dialogue, network=network, embeddings=weights[_EMBEDDINGS], others=others
            )


def _shape(config: dict[str, Any]) -> Shape:
    settings = config | config.get("rope_parameters", {})
    return Shape(**{own.name: settings[own.name] for own in fields(Shape)})


def _parts(name: str) -> list[str]:
    """The Llama weights that one of the network's is made of."""
    if name == "norm.weight":
        return ["model.norm.weight"]
    _, layer, module, _ = name.split(".")
    return [f"model.layers.{layer}.{part}.weight" for part in _LLAMA_NAMES[module]]


def _rows(shape: Shape, parts: int, total: int) -> list[int]:
    shared = shape.num_key_value_heads * shape.head_dim
    return [total - 2 * shared, shared, shared] if parts == 3 else [total // parts] * parts
