"""The training loop, which can stop at any moment and go on later."""

from __future__ import annotations

import time
from collections.abc import Generator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wmgym.core.errors import ModelError
from wmgym.models.checkpoint import Checkpoint
from wmgym.prompts.episode_tokenizer import EpisodeTokenizer
from wmgym.training.config import TrainConfig
from wmgym.training.copying import FIRST_DRILLS, Swaps, for_copying
from wmgym.training.corpus import Corpus, Row, batches, endless, stack
from wmgym.training.muon import Muon
from wmgym.training.scrambling import scrambled
from wmgym.training.student import Student

STATE_FILE = "training.pt"
SAVE_SECONDS = 180
SCORED_EPISODES = 400


@dataclass(frozen=True, kw_only=True)
class Status:
    """How a run stands.

    Attributes:
        exact_match: On the held-out episodes, given their true history. It is set only just after a checkpoint.
    """

    step: int = 0
    seconds: float = 0.0
    tokens: int = 0
    loss: float = 0.0
    exact_match: float | None = None
    scored_steps: int = 0

    def after(self, seconds: float, tokens: int, loss: float) -> Status:
        """The status after one more update. Its loss is a running mean."""
        mean = self.loss + (loss - self.loss) / min(self.step + 1, 100)
        return Status(step=self.step + 1, seconds=self.seconds + seconds, tokens=self.tokens + tokens, loss=mean)


class Trainer:
    """Trains the blocks with Muon and the rest with AdamW at twice the rate, with a loss on answers only."""

    def __init__(
        self,
        student: Student,
        episode_tokenizer: EpisodeTokenizer,
        target: str,
        recipe: TrainConfig,
        folder: Path,
        *,
        others: Mapping[str, EpisodeTokenizer] | None = None,
        swaps: Swaps | None = None,
        copied: Sequence[int] = (),
        drills: int = FIRST_DRILLS,
    ) -> None:
        self.student = student.to(recipe.device)
        self.episode_tokenizer, self.target, self.recipe, self.folder = episode_tokenizer, target, recipe, folder
        self.others, self.swaps, self.copied, self.drills = others or {}, swaps or [], list(copied), drills
        self.status = Status()
        rest = [student.vectors, *(weight for weight in student.parameters() if weight.ndim == 1)]
        self.optimizers = (
            Muon(student.matrices()),
            torch.optim.AdamW(rest, betas=(0.9, 0.98), weight_decay=0.0, fused=True),
        )
        if recipe.compile:
            for block in student.network.blocks:
                block.compile(dynamic=True)

    def resume(self, state: dict[str, Any]) -> None:
        """Take up the weights, optimizers and clock that `save` wrote."""
        self.student.load_state_dict(state["student"])
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        self.status = Status(**state["status"])

    def run(self, corpus: Corpus) -> Generator[Status, None, None]:
        """Train until the budget is spent, yielding after each step. Closing the iterator early saves too."""
        recipe, saved_at = self.recipe, self.status.seconds
        vary = partial(scrambled, self.copied, self.episode_tokenizer.tokenizer) if self.copied else None
        stream = endless(corpus.training, recipe.batch_tokens, recipe.seed, vary)
        if self.swaps or self.copied:
            tokenizer = self.episode_tokenizer.tokenizer
            stream = for_copying(stream, self.swaps, tokenizer, recipe.batch_tokens, recipe.seed, self.drills)
        stream = islice(stream, self.status.step, None)
        try:
            while recipe.spent(self.status.step, self.status.seconds) < 1:
                self._update(next(stream))
                if self.status.seconds - saved_at < SAVE_SECONDS:
                    yield self.status
                else:
                    saved_at = self.status.seconds
                    self.save()
                    yield self.scored(corpus.held_out)
        except (KeyboardInterrupt, GeneratorExit):
            self.save()
            raise
        self.save()
        yield self.scored(corpus.held_out)

    def save(self) -> None:
        """Write the model as it stands, and what `resume` needs."""
        Checkpoint(
            target=self.target,
            episode_tokenizer=self.episode_tokenizer,
            network=self.student.network,
            embeddings=self.student.table(),
            others=self.others,
            block=self.student.block,
        ).save(self.folder)
        optimizers = [optimizer.state_dict() for optimizer in self.optimizers]
        part = self.folder / f"{STATE_FILE}.part"
        state = {"student": self.student.state_dict(), "optimizers": optimizers, "status": asdict(self.status)}
        torch.save(state | {"swaps": self.swaps, "copied": self.copied, "drills": self.drills}, part)
        part.replace(self.folder / STATE_FILE)

    @torch.no_grad()
    def scored(self, rows: Sequence[Row]) -> Status:
        """The status with the share of whole answers that are right, which is what greedy decoding would get."""
        sample = batches(
            rows[:: max(1, len(rows) // SCORED_EPISODES)], self.recipe.batch_tokens, np.random.default_rng(0)
        )
        with torch.compiler.set_stance("force_eager"):
            counts = [self.student.misses(*stack(batch, self.recipe.device)) for batch in sample]
        wrong, steps = sum(wrong for wrong, _ in counts), sum(steps for _, steps in counts)
        return replace(self.status, exact_match=1 - wrong / steps if steps else None, scored_steps=steps)

    def _update(self, batch: Sequence[Row]) -> None:
        started, before = time.perf_counter(), self.status
        inputs, targets = stack(batch, self.recipe.device)
        precision = torch.autocast(inputs.device.type, torch.bfloat16, enabled=self.recipe.bf16)
        with precision:
            loss, total = self.student.loss(inputs, targets)
        if not loss.isfinite():
            raise ModelError(f"training diverged at step {before.step}; lower --learning-rate")
        self.student.zero_grad()
        total.backward()
        torch.nn.utils.clip_grad_norm_(self.student.parameters(), 1.0)
        for optimizer, boost in zip(self.optimizers, (1, 2), strict=True):
            optimizer.param_groups[0]["lr"] = boost * self.recipe.rate(before.step, before.seconds)
            with precision:
                optimizer.step()
        self.status = before.after(time.perf_counter() - started, sum(map(len, batch)), loss.item())
