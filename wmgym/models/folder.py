"""Reading a small model's folder, without torch."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from wmgym.core.errors import ConfigError, DataError, reraise_as, short_repr
from wmgym.inference.config import EMBEDDINGS, HEAD, ModelConfig
from wmgym.prompts.episode_tokenizer import ContextConfig, EpisodeTokenizer, ScenarioTemplate

VERSION = 1


@dataclass(frozen=True, kw_only=True, eq=False)
class CheckpointFiles:
    """What `Checkpoint.save` wrote.

    Attributes:
        dialogues: One for each target that it was trained on, by name. All share a tokenizer.
        weights: In 32 bits, by their Llama names.
        block: As in a `Checkpoint`.
    """

    dialogues: Mapping[str, EpisodeTokenizer]
    shape: ModelConfig
    weights: Mapping[str, NDArray[Any]]
    block: int | None = None

    @classmethod
    def read(cls, path: Path) -> CheckpointFiles:
        """Read it, and check that its files belong together."""
        if not (path / "wmgym.json").is_file():
            raise DataError(f"{path} is not a folder written by `wmgym train`: it has no wmgym.json")
        with reraise_as(DataError, f"checkpoint {path} is damaged"):
            own, config = (json.loads((path / name).read_bytes()) for name in ("wmgym.json", "config.json"))
            if own["version"] != VERSION:
                raise DataError(
                    f"{path} has format version {short_repr(own['version'])} and this wmgym reads {VERSION}"
                )
            shape, tokenizer = ModelConfig.of(config), Tokenizer.from_file(str(path / "tokenizer.json"))
            weights = {name: array.astype("float32") for name, array in load_file(path / "model.safetensors").items()}
            # The compiled kernels check no bounds.
            tables = dict.fromkeys({EMBEDDINGS} | ({HEAD} & weights.keys()), (shape.vocab_size, shape.hidden_size))
            if shape.num_attention_heads % shape.num_key_value_heads:
                raise ValueError("its heads are not a multiple of its key-value heads")
            for name, size in (shape.weights() | tables).items():
                if weights[name].shape != size:
                    raise ValueError(f"{name} has the shape {weights[name].shape}, and config.json says {size}")
            sources = {own["target"]: own["scenario"]} | own.get("other_targets", {})
            dialogues = {
                name: EpisodeTokenizer(
                    tokenizer, ScenarioTemplate(source), ContextConfig(**own.get("readings", {}).get(name, {}))
                )
                for name, source in sources.items()
            }
            return cls(dialogues=dialogues, shape=shape, weights=weights, block=own.get("block"))

    def chosen(self, name: str, target: str | None) -> str:
        """The target that the model of this name is to simulate."""
        known = list(self.dialogues)
        if target is None and len(known) > 1:
            raise ConfigError(f"{name} was trained on {', '.join(known)}; say which is meant with target=")
        if target not in (None, *known):
            raise ConfigError(f"{name} was trained on {', '.join(known)}, not on {target}")
        return target or known[0]
