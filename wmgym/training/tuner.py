"""Fine-tuning a pretrained model as a world model, in full or with LoRA."""

from __future__ import annotations

import shutil
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import count, islice
from pathlib import Path

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor
from torch.nn.functional import cross_entropy

from wmgym.core.errors import ConfigError, DataError, ModelError, reraise_as
from wmgym.llm.pretrained import Pretrained
from wmgym.llm.settings import HFSettings
from wmgym.models.diffusion.families import MASKED_LM, Masked
from wmgym.prompts.format import STORED_FORMAT_FILE, PromptFormat
from wmgym.training.config import TrainConfig
from wmgym.training.lessons import Lesson
from wmgym.training.noising import Blocks, drawn_size
from wmgym.training.trainer import SAVE_SECONDS, STATE_FILE, Status

LORA_RANK = 16
WARM_UP_SHARE = 0.05


@dataclass(frozen=True, kw_only=True)
class Start:
    """What a fine-tune starts from, and what of it is trained."""

    base: str
    lora: bool


class Tuner:
    """AdamW on the observations' tokens. It saves every three minutes, and when it is stopped."""

    def __init__(
        self, start: Start, form: PromptFormat, recipe: TrainConfig, folder: Path, *, resume: bool = False
    ) -> None:
        resuming = resume and (folder / STATE_FILE).exists()
        if not resuming and any((folder / name).exists() for name in ("config.json", "adapter_config.json")):
            raise ConfigError(f"{folder} holds a model already; pass --resume to go on with it, or choose another")
        if (Path(start.base).expanduser() / "adapter_config.json").exists():
            raise ConfigError(f"{start.base} is a LoRA adapter; train it further with --resume, or name its base")
        torch.manual_seed(recipe.seed)
        # An adapter names its base, which must be found from any working folder.
        base = str(path.resolve()) if (path := Path(start.base).expanduser()).is_dir() else start.base
        settings = HFSettings(device=recipe.device, dtype="bfloat16" if start.lora and recipe.bf16 else "float32")
        self.model = Masked(base, settings) if recipe.block else Pretrained(base, settings)
        if isinstance(self.model, Masked) and self.model.family is not MASKED_LM:
            raise ConfigError(f"--objective diffusion starts from a masked language model or a small one, not {base}")
        self._network, self._format, self._recipe, self._folder = self.model.network, form, recipe, folder
        if start.lora:
            lora = LoraConfig(r=LORA_RANK, lora_alpha=2 * LORA_RANK, target_modules="all-linear", task_type="CAUSAL_LM")
            self._network = get_peft_model(self._network, lora)
        self._weights = {name: own for name, own in self._network.named_parameters() if own.requires_grad}
        self._optimizer = torch.optim.AdamW(self._weights.values(), weight_decay=0.0)
        self._about = {"base": base, "lora": start.lora, "prompt": form.model_dump_json(), "block": recipe.block}
        self.status = Status()
        if resuming:
            self._resume()

    def run(self, lessons: Sequence[Lesson]) -> Generator[Status, None, None]:
        """Train until the budget is spent, yielding after each step."""
        recipe, saved_at = self._recipe, self.status.seconds
        stream = islice(_batches(lessons, recipe.batch_tokens, recipe.seed), self.status.step, None)
        self._network.train()
        try:
            while recipe.spent(self.status.step, self.status.seconds) < 1:
                self._update(next(stream))
                if self.status.seconds - saved_at >= SAVE_SECONDS:
                    saved_at = self.status.seconds
                    self.save()
                yield self.status
        except (KeyboardInterrupt, GeneratorExit):
            self.save()
            raise
        self.save()

    def save(self) -> None:
        """Write a folder that `hf:` loads, and what `resume` needs. Each file is replaced in one move."""
        part = self._folder / "saving.part"
        shutil.rmtree(part, ignore_errors=True)
        self._network.save_pretrained(part)
        self.model.tokenizer.save_pretrained(part)
        (part / STORED_FORMAT_FILE).write_text(self._format.model_dump_json(indent=2), encoding="utf-8")
        state = {"weights": self._weights, "optimizer": self._optimizer.state_dict(), "status": asdict(self.status)}
        torch.save(state | {"about": self._about}, part / STATE_FILE)
        for file in sorted(part.iterdir(), key=lambda file: file.name != STATE_FILE):
            file.replace(self._folder / file.name)
        part.rmdir()

    def _resume(self) -> None:
        with reraise_as(DataError, f"{self._folder / STATE_FILE} is damaged"):
            state = torch.load(self._folder / STATE_FILE, map_location="cpu", weights_only=True)
            if changed := [key for key, value in self._about.items() if state.get("about", {}).get(key) != value]:
                raise ConfigError(f"the run in {self._folder} was started with another --{changed[0]}")
            self._network.load_state_dict(state["weights"], strict=False)
            self._optimizer.load_state_dict(state["optimizer"])
            self.status = Status(**state["status"])

    def _update(self, batch: Sequence[Lesson]) -> None:
        """One row at a time, so that no padding is computed, and logits only where there is a loss."""
        started, before, recipe = time.perf_counter(), self.status, self._recipe
        torch.manual_seed(recipe.seed + before.step)  # For dropout that is the same after a resume.
        self._optimizer.zero_grad()
        total, loss = sum(sum(lesson.weights) for lesson in batch), 0.0
        for lesson in batch:
            tokens, weights = (torch.tensor(own, device=recipe.device) for own in (lesson.tokens, lesson.weights))
            with torch.autocast(tokens.device.type, torch.bfloat16, enabled=recipe.bf16):
                if isinstance(self.model, Masked) and recipe.block:
                    share = _denoising_loss(self.model, tokens, weights, recipe.block) / len(batch)
                else:
                    share = self._surprise(tokens, weights) / total
            share.backward()
            loss += share.item()
        if not np.isfinite(loss):
            raise ModelError(f"training diverged at step {before.step}; lower --learning-rate")
        torch.nn.utils.clip_grad_norm_(self._weights.values(), 1.0)
        spent = recipe.spent(before.step, before.seconds)
        self._optimizer.param_groups[0]["lr"] = recipe.learning_rate * min(0.1 + spent / WARM_UP_SHARE, 1 - spent)
        self._optimizer.step()
        self.status = before.after(time.perf_counter() - started, sum(len(own.tokens) for own in batch), loss)

    def _surprise(self, tokens: Tensor, weights: Tensor) -> Tensor:
        places = weights.nonzero()[:, 0]
        [logits] = self._network(tokens[None], logits_to_keep=places - 1, use_cache=False).logits
        logits = logits if len(logits) == len(places) else logits[places - 1]  # Some ignore `logits_to_keep`.
        return (cross_entropy(logits.float(), tokens[places], reduction="none") * weights[places]).sum()


def _denoising_loss(model: Masked, tokens: Tensor, weights: Tensor, largest: int) -> Tensor:
    """On one block of a row, and without what follows it, since every token of this network sees all others."""
    end, generator = model.tokenizer.eos_token_id, torch.default_generator
    ended = (ends := ((tokens == end) & (weights > 0)).long()).cumsum(0) - ends
    # A template may go on after an answer's end token.
    answered = ended == torch.where(weights > 0, 0, ended).cummax(0).values
    targets = torch.where((weights > 0) & answered, tokens, -1)[None, 1:]
    blocks = Blocks.draw(targets, drawn_size(largest, generator), 1, end, generator)
    noisy = torch.where(blocks.masked, model.mask, blocks.tokens)[0, 0]
    row = torch.cat((tokens[: int(blocks.starts) + 1], noisy))[-(model.context or 0) :]
    return blocks.loss(model.network(row[None]).logits[0, -len(noisy) :][blocks.asked[0, 0]])


def _batches(lessons: Sequence[Lesson], tokens: int, seed: int) -> Iterator[list[Lesson]]:
    batch: list[Lesson] = []
    for epoch in count():
        for place in np.random.default_rng((seed, epoch)).permutation(len(lessons)):
            batch.append(lessons[place])
            if sum(len(lesson.tokens) for lesson in batch) >= tokens:
                yield batch
                batch = []
