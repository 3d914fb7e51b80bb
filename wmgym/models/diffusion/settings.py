"""The options of a masked-diffusion model. `docs/guides/diffusion.md` explains them."""

from typing import Literal

from pydantic import Field

from wmgym.llm.settings import Options

MAX_BLOCK = 256


class Sampling(Options):
    """The options of every diffusion model. If `block` or `threshold` is `None`, the family's default is used."""

    block: int | None = Field(default=None, gt=0, le=MAX_BLOCK)
    steps: int | None = Field(default=None, gt=0)
    threshold: float | None = Field(default=None, ge=0, le=1)
    temperature: float = Field(default=0.0, ge=0)
    repetition_penalty: float = Field(default=1.0, gt=0)
    max_tokens: int = Field(default=512, gt=0)
    batch: int = Field(default=64, gt=0)
    device: str = "cpu"
    memory_gib: float = Field(default=1.0, ge=0, lt=2**20)


class PublishedSampling(Sampling):
    """The options of a diffusion model that `transformers` runs."""

    batch: int = Field(default=8, gt=0)
    dtype: Literal["auto", "float32", "bfloat16", "float16"] | None = None
    trust_remote_code: bool = False
