"""The conventions of published masked-diffusion models, as their own generation code has them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import transformers

from wmgym.core.errors import ConfigError
from wmgym.llm.pretrained import Pretrained


@dataclass(frozen=True, kw_only=True)
class Family:
    """In all of them a masked place predicts its own token.

    Attributes:
        mask: The mask's id, unless the checkpoint names another.
        causal: Whether a block sees only itself and earlier ones, counted from the prompt's first token.
        canvas: Whether all of a reply's places stand masked from the start.
        remote: The class of `transformers` that loads the checkpoint's own code, if it needs that.
    """

    mask: int | None
    block: int
    threshold: float
    causal: bool = False
    canvas: bool = False
    remote: str | None = None


SDAR = Family(mask=151669, block=4, threshold=0.85, causal=True)
MASKED_LM = Family(mask=None, block=8, threshold=0.9)
FAMILIES = {
    "SDARForCausalLM": SDAR,
    "LLaDAModelLM": Family(mask=126336, block=32, threshold=1, canvas=True, remote="AutoModel"),
    "LLaDAMoEModelLM": Family(mask=156895, block=32, threshold=1, canvas=True, remote="AutoModel"),
    "LLaDA2MoeModelLM": Family(mask=156895, block=32, threshold=0.95, causal=True, remote="AutoModelForCausalLM"),
}


class Masked(Pretrained):
    """A checkpoint of one of the families, or a masked language model."""

    family: Family

    @property
    def mask(self) -> int:
        """The id of its mask."""
        known = (getattr(self.network.config, "mask_token_id", None), self.tokenizer.mask_token_id, self.family.mask)
        return int(next(own for own in known if own is not None))

    def _load(self, source: str, dtype: str, trust: bool) -> tuple[Any, Any]:
        stored, _ = transformers.PreTrainedConfig.get_config_dict(source)
        if not stored:
            raise FileNotFoundError("it has no config.json")
        architecture = next(iter(stored.get("architectures") or ()), "")
        if architecture not in FAMILIES and not architecture.endswith("ForMaskedLM"):
            known = ", ".join(FAMILIES)
            raise ConfigError(f"{source} is a {architecture}; diffusion takes a masked language model, or {known}")
        self.family = family = FAMILIES.get(architecture, MASKED_LM)
        if family.remote and not trust:
            raise ConfigError(
                f"{source} runs code from its own repository; if you trust that, pass trust_remote_code=True"
            )
        options: dict[str, Any] = {"trust_remote_code": trust and family is not SDAR}
        if family is SDAR:  # It is Qwen3 under another attention mask, and its own code needs flash-attn.
            renamed = {key: own for key, own in stored.items() if key not in ("model_type", "auto_map")}
            options["config"] = transformers.Qwen3Config(**renamed)
        loader = getattr(
            transformers, family.remote or ("AutoModelForCausalLM" if family is SDAR else "AutoModelForMaskedLM")
        )
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(source, **options)
        if family is MASKED_LM:
            tokenizer.bos_token = tokenizer.bos_token or tokenizer.cls_token
            tokenizer.eos_token = tokenizer.eos_token or tokenizer.sep_token
        return tokenizer, loader.from_pretrained(source, dtype=dtype, **options)
