"""The settings of a training run."""

from __future__ import annotations

from dataclasses import dataclass

from wmgym.core.errors import ConfigError, check_int
from wmgym.models.diffusion.settings import MAX_BLOCK

WARM_UP_STEPS = 100
DECAY_SHARE = 0.6
BLOCK = 16


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """The run ends after `minutes` of training or `steps` updates, whichever comes first, counted over all resumes.

    Attributes:
        block: For the masked-diffusion objective, the largest block.
    """

    minutes: float | None = None
    steps: int | None = None
    episodes_limit: int | None = None
    width: int = 96
    layers: int = 6
    batch_tokens: int = 3072
    learning_rate: float = 3e-3
    seed: int = 0
    device: str = "cpu"
    bf16: bool = False
    compile: bool = False
    block: int | None = None

    def __post_init__(self) -> None:
        if self.minutes is None and self.steps is None:
            raise ConfigError("training needs a budget: pass --minutes or --steps")
        for name in ("minutes", "steps", "episodes_limit", "width", "layers", "batch_tokens", "learning_rate"):
            if (value := getattr(self, name)) is not None and not 0 < value < float("inf"):
                raise ConfigError(f"--{name.replace('_', '-')} must be a number above 0, not {value}")
        check_int("--seed", self.seed, least=0)
        if self.block is not None and not 0 < self.block <= MAX_BLOCK:
            raise ConfigError(f"--block is from 1 to {MAX_BLOCK}, not {self.block}")
        if self.width % 32:
            raise ConfigError(f"--width must be a multiple of 32, not {self.width}")

    def spent(self, step: int, seconds: float) -> float:
        """The share of the budget that is used up."""
        return min(1.0, max(step / self.steps if self.steps else 0, seconds / 60 / self.minutes if self.minutes else 0))

    def rate(self, step: int, seconds: float) -> float:
        """The learning rate: it warms up, holds, and falls to zero with the budget."""
        return self.learning_rate * min((step + 1) / WARM_UP_STEPS, 1, (1 - self.spent(step, seconds)) / DECAY_SHARE)
