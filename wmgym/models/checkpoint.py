"""A small model on disk: an ordinary Hugging Face Llama folder, plus `wmgym.json` with its scenario template."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save
from torch import Tensor

from wmgym.inference.config import EMBEDDINGS, llama_names
from wmgym.inference.network import Network
from wmgym.models.folder import VERSION, CheckpointFiles
from wmgym.prompts.episode_tokenizer import CHAT_TEMPLATE, END, ContextConfig, EpisodeTokenizer


@dataclass(frozen=True, kw_only=True, eq=False)
class Checkpoint:
    """A trained model.

    Attributes:
        others: The dialogues of any further targets that it was trained on, by name. All share a tokenizer.
        block: For a masked-diffusion model, the largest block that it was trained on. The last embedding is its mask.
    """

    target: str
    episode_tokenizer: EpisodeTokenizer
    network: Network
    embeddings: Tensor
    others: Mapping[str, EpisodeTokenizer] = field(default_factory=dict)
    block: int | None = None

    def save(self, folder: Path) -> None:
        """Write the folder, with the weights in 16 bits. Each file is replaced in one move."""
        episode_tokenizer = self.episode_tokenizer
        own: dict[str, Any] = {"version": VERSION, "target": self.target, "scenario": episode_tokenizer.template.source}
        if self.others:
            own["other_targets"] = {name: other.template.source for name, other in self.others.items()}
        readings = {
            name: other.context_config for name, other in {self.target: episode_tokenizer, **self.others}.items()
        }
        if unusual := {
            name: asdict(context_config)
            for name, context_config in readings.items()
            if context_config != ContextConfig()
        }:
            own["readings"] = unusual
        shape, end = self.network.shape, episode_tokenizer.end
        llama: dict[str, Any] = {"architectures": ["LlamaForCausalLM"], "model_type": "llama"}
        llama |= {"hidden_act": "silu", "dtype": "float32"}
        tokens = {"bos_token_id": None, "eos_token_id": end, "pad_token_id": end}
        if self.block:
            own["block"], llama["mask_token_id"] = self.block, shape.vocab_size - 1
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
        weights, sizes = {EMBEDDINGS: self.embeddings}, shape.weights()
        for name, fused in self.network.state_dict().items():
            parts = llama_names(name)
            weights.update(zip(parts, fused.split([sizes[part][0] for part in parts]), strict=True))
        contents = {name: (json.dumps(document, indent=2) + "\n").encode() for name, document in documents.items()} | {
            "chat_template.jinja": CHAT_TEMPLATE.encode(),
            "tokenizer.json": episode_tokenizer.tokenizer.to_str().encode(),
            "model.safetensors": save({k: v.detach().cpu().half() for k, v in weights.items()}, {"format": "pt"}),
        }
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            (folder / f"{name}.part").write_bytes(content)
            (folder / f"{name}.part").replace(folder / name)

    @classmethod
    def load(cls, folder: Path) -> Checkpoint:
        """Read a folder that `save` wrote."""
        read = CheckpointFiles.read(folder)
        (target, episode_tokenizer), *others = read.dialogues.items()
        network, embeddings = Network.of(read.shape, read.weights), torch.from_numpy(read.weights[EMBEDDINGS])
        return cls(
            target=target,
            episode_tokenizer=episode_tokenizer,
            network=network,
            embeddings=embeddings,
            others=dict(others),
            block=read.block,
        )
