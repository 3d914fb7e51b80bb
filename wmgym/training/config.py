"""The settings of a training run."""

from dataclasses import dataclass
from pathlib import Path

from wmgym.core.errors import ConfigError, check_int
from wmgym.core.target import BUNDLED_MODELS
from wmgym.inference.config import is_small_checkpoint
from wmgym.models.diffusion.settings import MAX_BLOCK
from wmgym.prompts.format import STORED_FORMAT_FILE

DEFAULT_BLOCK = 16
MAX_MISTAKE_ROUNDS = 1000
MAX_BRANCHES = 200
DEFAULT_PROBES, MAX_PROBES = 2000, 1_000_000


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """The run ends after `minutes` of training or `steps` updates, whichever comes first, counted over all resumes.

    Attributes:
        block: The largest block of the masked-diffusion objective. `None` means the autoregressive objective.
        mistake_rounds: How many times training stops to look for the model's mistakes.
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
    mistake_rounds: int = 0

    def __post_init__(self) -> None:
        if self.minutes is None and self.steps is None:
            raise ConfigError("training needs a budget: set minutes or steps (--minutes or --steps)")
        for name in ("minutes", "steps", "episodes_limit", "width", "layers", "batch_tokens", "learning_rate"):
            if (value := getattr(self, name)) is not None and not 0 < value < float("inf"):
                raise ConfigError(f"{name} (--{name.replace('_', '-')}) must be a number above 0, got {value}")
        check_int("seed (--seed)", self.seed, least=0)
        check_int("mistake_rounds (--mistake-rounds)", self.mistake_rounds, least=0, most=MAX_MISTAKE_ROUNDS)
        if self.block is not None:
            check_int("block (--block)", self.block, most=MAX_BLOCK)
        if self.width % 32:
            raise ConfigError(f"width (--width) must be a multiple of 32, got {self.width}")

    def progress(self, step: int, seconds: float) -> float:
        """Return the share of the budget that is used up."""
        of_steps = step / self.steps if self.steps else 0
        of_time = seconds / 60 / self.minutes if self.minutes else 0
        return min(1.0, max(of_steps, of_time))


@dataclass(frozen=True, kw_only=True)
class FineTuneConfig:
    """The model that a run starts from, and how it is fine-tuned. `wmgym train --help` explains the fields."""

    base: str
    lora: bool = False
    prompt: str | None = None
    echo_weight: float = 1.0
    retokenize: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.echo_weight <= 1:
            raise ConfigError(f"echo_weight (--echo-weight) must be from 0 to 1, got {self.echo_weight}")
        if self.base in BUNDLED_MODELS and self._needs_transformers:
            raise ConfigError(
                f"base {self.base} takes no lora, prompt or echo_weight (--lora, --prompt, --echo-weight)"
            )

    @property
    def has_small_base(self) -> bool:
        """Whether `base` is a model that wmgym trained from scratch."""
        return self.base in BUNDLED_MODELS or is_small_checkpoint(self.base)

    def uses_transformers(self, folder: Path) -> bool:
        """Return whether `FineTuner` trains the model in `folder`, instead of `Trainer`, which is for small models."""
        # A run that began with `FineTuner` has stored its prompt format, and must be resumed with `FineTuner`.
        return not self.has_small_base or self._needs_transformers or (folder / STORED_FORMAT_FILE).exists()

    def default_learning_rate(self, folder: Path) -> float:
        """Return the peak learning rate for a run in `folder`. Fully training a pretrained model needs a low rate."""
        return 2e-5 if self.uses_transformers(folder) and not self.lora else 5e-4

    @property
    def _needs_transformers(self) -> bool:
        return bool(self.lora or self.prompt or self.echo_weight != 1)
