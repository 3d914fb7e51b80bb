"""Unmasking a reply block by block, the surest tokens first.

Each reply is written by a generator that yields what it asks the network. So it is the same in any batch.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Generator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeVar

import torch
from torch import Tensor

from wmgym.inference.tokens import Tokens, pack_tokens
from wmgym.models.diffusion.protocols import Ask, Denoiser
from wmgym.models.diffusion.settings import Sampling

Result = TypeVar("Result")
Job = Generator[list[Ask], list[Tensor], Result]
Allowed = Mapping[int, Sequence[int]]
"""For some places of a block, the only tokens that may stand there."""


@dataclass(frozen=True)
class Draft:
    """A reply's tokens so far, with the log-probability that each had when it was unmasked."""

    tokens: tuple[int, ...] = ()
    scores: tuple[float, ...] = ()
    ended: bool = False

    @classmethod
    def given(cls, tokens: Sequence[int]) -> Draft:
        """One of tokens that the model did not choose."""
        return cls(tuple(tokens), (0.0,) * len(tokens))

    @property
    def score(self) -> float:
        """The log-probability of all that the model chose."""
        return sum(self.scores)

    def __add__(self, more: Draft) -> Draft:
        return Draft(self.tokens + more.tokens, self.scores + more.scores, more.ended)

    def start(self, length: int) -> Draft:
        """The first tokens."""
        return Draft(self.tokens[:length], self.scores[:length])


class Sampler:
    """Writes one reply. Its random stream is its own."""

    def __init__(self, denoiser: Denoiser, settings: Sampling, prompt: Tokens, seed: int) -> None:
        self.denoiser, self._settings, self._prompt = denoiser, settings, prompt
        self.max_tokens = settings.max_tokens
        self._threshold = denoiser.threshold if settings.threshold is None else settings.threshold
        self._generator = torch.Generator().manual_seed(seed % 2**63)

    def finish(self, draft: Draft, allowed: Allowed) -> Job[Draft]:
        """Add blocks until the reply ends or has `max_tokens`. `allowed` is for the first."""
        while not draft.ended and (left := self.max_tokens - len(draft.tokens)) > 0:
            block = self.padded(draft, [self.denoiser.mask])
            draft, allowed = (yield from self.fill(draft, block, min(len(block), left), allowed)), {}
        return draft

    def padded(self, draft: Draft, block: Sequence[int]) -> list[int]:
        """These places after the draft, and masks up to where a block ends."""
        before = len(self._prompt) + len(draft.tokens) if self.denoiser.aligned else 0
        return [*block, *[self.denoiser.mask] * (-(before + len(block)) % self.denoiser.block)]

    def ask(self, draft: Draft, block: Sequence[int]) -> Ask:
        """The question of what a block after the draft holds."""
        left = max(0, self.max_tokens - len(draft.tokens) - len(block))
        return Ask(self._prompt + pack_tokens(draft.tokens), tuple(block), left)

    def fill(self, draft: Draft, block: list[int], size: int, allowed: Allowed, *, may_end: bool = True) -> Job[Draft]:
        """The draft and a block's first `size` places.

        A step unmasks each token that is above the threshold, and at least enough to be done in `steps` steps. The
        places in `allowed` take a step of their own before that, so that the rest is written with them in sight.
        """
        mask, ends, scores, ending = self.denoiser.mask, self.denoiser.ends, [0.0] * len(block), list[float]()
        for step in count(-bool(allowed)):
            masked = [place for place, token in enumerate(block) if token == mask]
            if not (holes := [place for place in masked if place < size]):
                break
            [logits] = yield [self.ask(draft, block)]
            only = {row: allowed[place] for row, place in enumerate(holes) if place in allowed}
            used = {*draft.tokens, *block} - {mask, *ends}
            tokens, chances = self._choices(logits[: len(holes)], only, used, () if may_end else ends)
            least = math.ceil(len(holes) / (self._settings.steps - step)) if self._settings.steps else 1
            surest = sorted(range(len(holes)), key=lambda row: -chances[row])
            sure = sum(math.exp(chance) > self._threshold for chance in chances)
            for row in sorted(only or surest[: max(least, sure)]):
                block[holes[row]], scores[holes[row]] = tokens[row], chances[row]
                if tokens[row] in ends:
                    size, ending = holes[row], [*ending, chances[row]]
                    break
        return Draft((*draft.tokens, *block[:size]), (*draft.scores, *scores[:size], *ending), bool(ending))

    def noise(self, *shape: int) -> Tensor:
        """What makes the highest of some log-probabilities a sample of them: the Gumbel-max trick."""
        lots = torch.empty(shape, dtype=torch.float64).exponential_(generator=self._generator)
        return -self._settings.temperature * lots.log()

    def _choices(
        self, logits: Tensor, only: Allowed, used: set[int], barred: Collection[int]
    ) -> tuple[list[int], list[float]]:
        """A token for each place, and the log-probability that the model itself gives it."""
        chances, penalty = logits.log_softmax(-1), self._settings.repetition_penalty
        ranks = logits.clone()
        if penalty != 1:
            seen = ranks[:, list(used)]
            ranks[:, list(used)] = torch.where(seen > 0, seen / penalty, seen * penalty)
        for token in (self.denoiser.mask, *barred):
            ranks[:, token] = -torch.inf
        for row, tokens in only.items():
            ranks[row] = torch.full_like(ranks[row], -torch.inf).index_put_(
                (index := torch.tensor(tokens),), ranks[row, index]
            )
        if self._settings.temperature:
            ranks = ranks + self.noise(*ranks.shape)
        chosen = ranks.argmax(-1, keepdim=True)
        return chosen[:, 0].tolist(), chances.gather(1, chosen)[:, 0].tolist()


def together(jobs: Sequence[Job[Result]]) -> Job[list[Result]]:
    """One job that does them all, side by side."""
    results: dict[int, Result] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(jobs)))
    while True:
        asks = {}
        for i, answer in answers.items():
            try:
                asks[i] = jobs[i].send(answer)
            except StopIteration as ended:
                results[i] = ended.value
        if not asks:
            return [results[i] for i in range(len(jobs))]
        logits = iter((yield [ask for own in asks.values() for ask in own]))
        answers = {i: [next(logits) for _ in own] for i, own in asks.items()}


@torch.inference_mode()
def run(job: Job[Result], denoiser: Denoiser, batch: int) -> Result:
    """Answer a job's questions, `batch` at a time."""
    try:
        asks = next(job)
        while True:
            parts = (asks[start : start + batch] for start in range(0, len(asks), batch))
            asks = job.send([logits.float().cpu() for part in parts for logits in denoiser.logits(part)])
    except StopIteration as ended:
        result: Result = ended.value
        return result
