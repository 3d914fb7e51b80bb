"""A small model on disk: an ordinary Hugging Face Llama folder, plus `wmgym.json`. Neither direction needs torch."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save
from tokenizers import Tokenizer

from wmgym.core.errors import ConfigError, DataError, reraise_as, short_repr
from wmgym.core.files import atomic_write
from wmgym.inference.config import EMBEDDINGS, HEAD, Factors, ModelConfig, is_small_checkpoint
from wmgym.prompts.episode_tokenizer import CHAT_TEMPLATE, END, ContextConfig, EpisodeTokenizer, ScenarioTemplate

VERSION = 1
FACTORS_FILE = "factors.safetensors"


@dataclass(frozen=True, kw_only=True, eq=False)
class Checkpoint:
    """A trained small model.

    Attributes:
        tokenizers: The episode tokenizer of each target that the model was trained on. They share one vocabulary.
        weights: 32-bit arrays, by their Llama names.
        block: For a masked-diffusion model, the largest block that it was trained on. Its mask is the last embedding.
        factors: The embeddings as sums, if training made them so. They only save time.
    """

    tokenizers: Mapping[str, EpisodeTokenizer]
    config: ModelConfig
    weights: Mapping[str, NDArray[Any]]
    block: int | None = None
    factors: Factors | None = None

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read a folder that `save` wrote, and check that its files belong together."""
        if not is_small_checkpoint(folder):
            raise DataError(f"{folder} is not a folder written by `wmgym train`: it has no wmgym.json")
        with reraise_as(DataError, f"checkpoint {folder} is damaged"):
            metadata, llama = (json.loads((folder / name).read_bytes()) for name in ("wmgym.json", "config.json"))
            if (version := metadata["version"]) != VERSION:
                raise DataError(f"{folder} has format version {short_repr(version)} and this wmgym reads {VERSION}")
            config = ModelConfig.of(llama)
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            weights = {name: array.astype("float32") for name, array in load_file(folder / "model.safetensors").items()}
            _check_shapes(config, weights)
            templates = {metadata["target"]: metadata["scenario"]} | metadata.get("other_targets", {})
            tokenizers = {}
            for target, source in templates.items():
                context_config = ContextConfig(**metadata.get("readings", {}).get(target, {}))
                tokenizers[target] = EpisodeTokenizer(tokenizer, ScenarioTemplate(source), context_config)
            block, factors = metadata.get("block"), _read_factors(folder / FACTORS_FILE, weights)
            return cls(tokenizers=tokenizers, config=config, weights=weights, block=block, factors=factors)

    def save(self, folder: Path) -> None:
        """Write the folder, with the weights in 16 bits. Each file is replaced atomically."""
        config, episode_tokenizer = self.config, next(iter(self.tokenizers.values()))
        llama: dict[str, Any] = {"architectures": ["LlamaForCausalLM"], "model_type": "llama"}
        llama |= {"hidden_act": "silu", "dtype": "float32"}
        if self.block:
            llama["mask_token_id"] = config.vocab_size - 1
        tokens = {"bos_token_id": None, "eos_token_id": episode_tokenizer.end, "pad_token_id": episode_tokenizer.end}
        documents = {
            "config.json": llama | asdict(config) | tokens | {"tie_word_embeddings": True},
            "generation_config.json": tokens | {"do_sample": False, "max_new_tokens": 512},
            "tokenizer_config.json": {
                "tokenizer_class": "PreTrainedTokenizerFast",
                "eos_token": END,
                "pad_token": END,
                "clean_up_tokenization_spaces": False,
                "model_input_names": ["input_ids", "attention_mask"],
                "model_max_length": config.max_position_embeddings,
            },
            "wmgym.json": self._metadata(),
        }
        half_weights = {name: array.astype("float16") for name, array in self.weights.items()}
        contents = {name: (json.dumps(document, indent=2) + "\n").encode() for name, document in documents.items()} | {
            "chat_template.jinja": CHAT_TEMPLATE.encode(),
            "tokenizer.json": episode_tokenizer.tokenizer.to_str().encode(),
            "model.safetensors": save(half_weights, {"format": "pt"}),
        }
        if self.factors:
            leads, names, ids = self.factors
            arrays = {"leads": leads.astype("float16"), "names": names.astype("float16"), "ids": ids.astype("int16")}
            contents[FACTORS_FILE] = save(arrays)
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            with atomic_write(folder / name) as partial:
                partial.write_bytes(content)

    def choose_target(self, model_name: str, target: str | None) -> str:
        """Return the target to simulate. `target` may be `None` if the model was trained on only one."""
        known = list(self.tokenizers)
        if target is None and len(known) > 1:
            raise ConfigError(f"{model_name} was trained on {', '.join(known)}; say which to simulate with target=")
        if target not in (None, *known):
            raise ConfigError(f"{model_name} was trained on {', '.join(known)}, not on {target}")
        return target or known[0]

    def _metadata(self) -> dict[str, Any]:
        """Return the content of `wmgym.json`."""
        (target, first), *others = self.tokenizers.items()
        metadata: dict[str, Any] = {"version": VERSION, "target": target, "scenario": first.template.source}
        if others:
            metadata["other_targets"] = {name: tokenizer.template.source for name, tokenizer in others}
        for name, tokenizer in self.tokenizers.items():
            if tokenizer.context_config != ContextConfig():
                reading = asdict(tokenizer.context_config)
                metadata.setdefault("readings", {})[name] = {
                    key: value for key, value in reading.items() if value or key in ("history", "omit")
                }
        if self.block:
            metadata["block"] = self.block
        return metadata


def _read_factors(path: Path, weights: Mapping[str, NDArray[Any]]) -> Factors | None:
    """Return the factors only if they add up to the embeddings, which another library may have trained since."""
    if not path.exists() or HEAD in weights:
        return None
    arrays, table = load_file(path), weights[EMBEDDINGS]
    leads, names, ids = arrays["leads"].astype("float32"), arrays["names"].astype("float32"), arrays["ids"]
    sums = leads[ids[:, 0]] + names[ids[:, 1]]
    is_current = sums.shape == table.shape and ids.min() >= 0 and np.allclose(sums, table, rtol=2e-3, atol=4e-3)
    return Factors(leads, names, ids.astype("int64")) if is_current else None


def _check_shapes(config: ModelConfig, weights: Mapping[str, NDArray[Any]]) -> None:
    """Check the weights against the config, because the compiled kernels check no bounds."""
    if config.num_attention_heads % config.num_key_value_heads:
        raise ValueError("num_attention_heads must be a multiple of num_key_value_heads")
    tables = [EMBEDDINGS, HEAD] if HEAD in weights else [EMBEDDINGS]
    shapes = config.weight_shapes() | dict.fromkeys(tables, (config.vocab_size, config.hidden_size))
    for name, shape in shapes.items():
        if weights[name].shape != shape:
            raise ValueError(f"{name} has the shape {weights[name].shape}, but config.json says {shape}")
