"""Unmasking a reply block by block, the most confident tokens first.

Each reply is written by a `Job`: a generator that yields requests to the network and receives logits. So a reply does
not depend on its batch. A `Denoiser` answers the requests, and a `Codec` turns the tokens into text.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Generator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import torch
from torch import Tensor

from wmgym.core.records import Outcome, Query, Scenario
from wmgym.inference.tokens import Tokens, pack_tokens
from wmgym.models.diffusion.settings import Sampling
from wmgym.prompts.symbols import Symbols


class DenoiseRequest(NamedTuple):
    """A request to predict the masked tokens of `block`, which follows the clean tokens of `context`.

    Attributes:
        remaining: How many more tokens the reply may take after the block.
    """

    context: Tokens
    block: tuple[int, ...]
    remaining: int = 0


class Denoiser(Protocol):
    """A network that predicts masked tokens. It is stateless: a cache changes nothing but rounding.

    Attributes:
        block: The block size.
        threshold: The default probability above which a token is unmasked.
        aligned: Whether blocks are counted from the prompt's first token, instead of from the reply's.
    """

    mask: int
    ends: set[int]
    block: int
    threshold: float
    aligned: bool

    def logits(self, requests: Sequence[DenoiseRequest]) -> list[Tensor]:
        """Return the logits of the masked positions of each block."""


class Codec(Protocol):
    """Translates between records and a model's tokens."""

    @property
    def texts(self) -> Sequence[str]:
        """The text of each token. The text of a special token is empty."""

    def prompt(self, query: Query) -> tuple[Tokens, int]:
        """Return the tokens that the model reads for a query, and the number of turns that were dropped to fit."""

    def symbols_of(self, scenario: Scenario) -> Symbols:
        """Return the symbols that the prompt has, and that the texts of the other methods have."""

    def encode(self, text: str) -> list[int]:
        """Return the tokens of a text, without special tokens."""

    def decode(self, tokens: Sequence[int]) -> str:
        """Return the text of these tokens."""

    def read(self, text: str) -> tuple[str, Outcome]:
        """Return the observation and the outcome in a reply, or raise `ModelError` if they are unclear."""


Result = TypeVar("Result")
Job = Generator[list[DenoiseRequest], list[Tensor], Result]
Allowed = Mapping[int, Sequence[int]]
"""For some positions of a block, the only tokens that are allowed there."""


@dataclass(frozen=True)
class Draft:
    """A reply's tokens so far, with the log-probability that each had when it was unmasked."""

    tokens: tuple[int, ...] = ()
    scores: tuple[float, ...] = ()
    ended: bool = False

    @classmethod
    def fixed(cls, tokens: Sequence[int]) -> Self:
        """Return a draft of tokens that the model did not choose."""
        return cls(tuple(tokens), (0.0,) * len(tokens))

    @property
    def score(self) -> float:
        """The log-probability of all the tokens that the model chose."""
        return sum(self.scores)

    def __add__(self, more: Draft) -> Draft:
        return Draft(self.tokens + more.tokens, self.scores + more.scores, more.ended)

    def prefix(self, length: int) -> Draft:
        """Return a draft of the first `length` tokens."""
        return Draft(self.tokens[:length], self.scores[:length])


class Sampler:
    """Writes one reply. Each sampler has a separate random number generator."""

    def __init__(self, denoiser: Denoiser, settings: Sampling, prompt: Tokens, seed: int) -> None:
        self.denoiser, self._settings, self._prompt = denoiser, settings, prompt
        self.max_tokens = settings.max_tokens
        self._threshold = denoiser.threshold if settings.threshold is None else settings.threshold
        self._generator = torch.Generator().manual_seed(seed % 2**63)

    def finish(self, draft: Draft, allowed: Allowed) -> Job[Draft]:
        """Add blocks until the reply ends or has `max_tokens`. `allowed` applies to the first block."""
        while not draft.ended and (remaining := self.max_tokens - len(draft.tokens)) > 0:
            block = self.pad_block(draft, [self.denoiser.mask])
            draft = yield from self.fill(draft, block, min(len(block), remaining), allowed)
            allowed = {}
        return draft

    def pad_block(self, draft: Draft, block: Sequence[int]) -> list[int]:
        """Pad the tokens that follow a draft with masks, up to the next block boundary."""
        before = len(self._prompt) + len(draft.tokens) if self.denoiser.aligned else 0
        return [*block, *[self.denoiser.mask] * (-(before + len(block)) % self.denoiser.block)]

    def make_request(self, draft: Draft, block: Sequence[int]) -> DenoiseRequest:
        """Return the request for a block that follows a draft."""
        remaining = max(0, self.max_tokens - len(draft.tokens) - len(block))
        return DenoiseRequest(self._prompt + pack_tokens(draft.tokens), tuple(block), remaining)

    def fill(self, draft: Draft, block: list[int], size: int, allowed: Allowed, *, may_end: bool = True) -> Job[Draft]:
        """Unmask the first `size` positions of a block, and return the draft with these tokens added.

        A step unmasks each token that is above the threshold, and at least enough to finish in `steps` steps. The
        positions in `allowed` are unmasked first, in an extra step, so that the other positions can see them.
        """
        mask, ends = self.denoiser.mask, self.denoiser.ends
        scores, end_scores = [0.0] * len(block), list[float]()
        for step in count(-1 if allowed else 0):
            masked = [position for position, token in enumerate(block[:size]) if token == mask]
            if not masked:
                break
            [logits] = yield [self.make_request(draft, block)]
            restricted = {row: allowed[position] for row, position in enumerate(masked) if position in allowed}
            used = {*draft.tokens, *block} - {mask, *ends}
            tokens, log_probs = self._pick_tokens(logits[: len(masked)], restricted, used, () if may_end else ends)
            least = math.ceil(len(masked) / (self._settings.steps - step)) if self._settings.steps else 1
            by_confidence = sorted(range(len(masked)), key=lambda row: -log_probs[row])
            confident = sum(math.exp(log_prob) > self._threshold for log_prob in log_probs)
            for row in sorted(restricted or by_confidence[: max(least, confident)]):
                block[masked[row]], scores[masked[row]] = tokens[row], log_probs[row]
                if tokens[row] in ends:
                    size = masked[row]
                    end_scores.append(log_probs[row])
                    break
        return Draft((*draft.tokens, *block[:size]), (*draft.scores, *scores[:size], *end_scores), bool(end_scores))

    def gumbel_noise(self, *shape: int) -> Tensor:
        """Return noise that turns an argmax over log-probabilities into sampling (the Gumbel-max trick)."""
        exponentials = torch.empty(shape, dtype=torch.float64).exponential_(generator=self._generator)
        return -self._settings.temperature * exponentials.log()

    def _pick_tokens(
        self, logits: Tensor, restricted: Allowed, used: set[int], banned: Collection[int]
    ) -> tuple[list[int], list[float]]:
        """Return a token for each row, and its log-probability before any penalty, restriction or temperature."""
        penalty = self._settings.repetition_penalty
        adjusted = logits.clone()
        if penalty != 1:
            repeats = adjusted[:, list(used)]
            adjusted[:, list(used)] = torch.where(repeats > 0, repeats / penalty, repeats * penalty)
        for token in (self.denoiser.mask, *banned):
            adjusted[:, token] = -torch.inf
        for row, tokens in restricted.items():
            index = torch.tensor(tokens)
            adjusted[row] = torch.full_like(adjusted[row], -torch.inf).index_put_((index,), adjusted[row, index])
        if self._settings.temperature:
            adjusted = adjusted + self.gumbel_noise(*adjusted.shape)
        chosen = adjusted.argmax(-1, keepdim=True)
        return chosen[:, 0].tolist(), logits.log_softmax(-1).gather(1, chosen)[:, 0].tolist()


def gather(jobs: Sequence[Job[Result]]) -> Job[list[Result]]:
    """Combine jobs into one job that advances them all together, so that their requests share batches."""
    results: dict[int, Result] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(jobs)))
    while True:
        pending = {}
        for i, answer in answers.items():
            try:
                pending[i] = jobs[i].send(answer)
            except StopIteration as ended:
                results[i] = ended.value
        if not pending:
            return [results[i] for i in range(len(jobs))]
        logits = iter((yield [request for requests in pending.values() for request in requests]))
        answers = {i: [next(logits) for _ in requests] for i, requests in pending.items()}


@torch.inference_mode()
def run_job(job: Job[Result], denoiser: Denoiser, batch_size: int) -> Result:
    """Answer a job's requests, `batch_size` at a time, and return its result."""
    try:
        requests = next(job)
        while True:
            batches = (requests[start : start + batch_size] for start in range(0, len(requests), batch_size))
            requests = job.send([logits.float().cpu() for batch in batches for logits in denoiser.logits(batch)])
    except StopIteration as ended:
        result: Result = ended.value
        return result
