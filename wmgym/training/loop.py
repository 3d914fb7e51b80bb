"""The training loop, which can stop at any moment and resume later."""

from __future__ import annotations

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar

from wmgym.core.errors import ModelError
from wmgym.training.config import TrainConfig

STATE_FILE = "training.pt"
SAVE_SECONDS = 180
Batch = TypeVar("Batch")


@dataclass(frozen=True, kw_only=True)
class Status:
    """The progress of a run.

    Attributes:
        loss: A running mean.
        exact_match: Measured on the held-out episodes, given their true history. It is set only just after a save.
    """

    step: int = 0
    seconds: float = 0.0
    tokens: int = 0
    loss: float = 0.0
    exact_match: float | None = None
    scored_steps: int = 0

    def advance(self, seconds: float, tokens: int, loss: float) -> Status:
        """Return the status after one more update."""
        mean = self.loss + (loss - self.loss) / min(self.step + 1, 100)
        return Status(step=self.step + 1, seconds=self.seconds + seconds, tokens=self.tokens + tokens, loss=mean)


class TrainingLoop(ABC, Generic[Batch]):
    """Handles the budget, saving and interrupts. A subclass says how to update the model and how to save it."""

    config: TrainConfig
    status = Status()

    @abstractmethod
    def save(self) -> None:
        """Write the model, and the state that is needed to resume."""

    @abstractmethod
    def _update(self, batch: Batch) -> tuple[int, float]:
        """Take one optimizer step. Return the number of tokens in the batch, and the loss."""

    def fit(self, batches: Iterator[Batch], evaluate: Callable[[], Status]) -> Generator[Status, None, None]:
        """Train until the budget is spent, and yield the status after each step. Ctrl-C and `close()` save too.

        Args:
            batches: An endless stream from the start of the run. A resumed run skips the batches that it has used.
            evaluate: Returns the status to yield after a save.
        """
        batches = islice(batches, self.status.step, None)
        saved_at = self.status.seconds
        try:
            while self.config.progress(self.status.step, self.status.seconds) < 1:
                batch = next(batches)
                started = time.perf_counter()
                tokens, loss = self._update(batch)
                self.status = self.status.advance(time.perf_counter() - started, tokens, loss)
                if self.status.seconds - saved_at < SAVE_SECONDS:
                    yield self.status
                else:
                    saved_at = self.status.seconds
                    self.save()
                    yield evaluate()
        except (KeyboardInterrupt, GeneratorExit):
            self.save()
            raise
        self.save()
        yield evaluate()

    def _check_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise ModelError(f"training diverged at step {self.status.step}; lower learning_rate (--learning-rate)")
