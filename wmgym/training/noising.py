"""The masked-diffusion objective: which blocks of the answers are masked where, and what that costs."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True, kw_only=True, eq=False)
class Blocks:
    """Blocks of answers, each tensor `[rows, blocks, ...]`. An answer's last block is filled up with its end token.

    Attributes:
        starts: The place in its row of the clean token just before each block.
        tokens: What the blocks really hold.
        counted: False for a place that has no right token: in a spare block, or after a row that was cut.
        masked: The places that the model is shown as masks.
    """

    starts: Tensor
    tokens: Tensor
    counted: Tensor
    masked: Tensor

    @classmethod
    def draw(cls, targets: Tensor, size: int, most: int, end: int, generator: torch.Generator) -> Blocks:
        """Cut each answer into blocks, and take up to `most` of each row. Mask from 1 to all of a block's places.

        Args:
            targets: For each token of each row the next one, if that is an answer's, else a negative number.
        """
        places, written = torch.arange(length := targets.shape[1], device=targets.device), targets >= 0
        firsts = torch.where(written, -1, places).cummax(1).values + 1
        lasts = torch.where(written, length, places).flip(1).cummin(1).values.flip(1) - 1
        begins = written & ((places - firsts) % size == 0)

        def lots(*shape: int) -> Tensor:
            return torch.rand(shape, generator=generator).to(targets.device)

        starts = (lots(*begins.shape) + 2 * begins).topk(min(most, int(begins.sum(1).max()))).indices.sort().values
        spans, last = starts[..., None] + torch.arange(size, device=targets.device), lasts.gather(1, starts)[..., None]
        tokens = targets.gather(1, spans.minimum(last).clamp(min=0).flatten(1)).view_as(spans).clamp(min=0)
        counted = begins.gather(1, starts)[..., None] & ((spans <= last) | (tokens == end))
        ranks = (lots(*spans.shape) + 2 * ~counted).argsort(-1).argsort(-1)
        masked = ~counted | (ranks <= (lots(*last.shape) * counted.sum(-1, keepdim=True)).long())
        return cls(starts=starts, tokens=tokens, counted=counted, masked=masked)

    @property
    def asked(self) -> Tensor:
        """The places that have a loss."""
        return self.masked & self.counted

    def loss(self, logits: Tensor) -> Tensor:
        """The bound on the negative log-likelihood per token, from the logits of the `asked` places.

        A block's cross-entropy is divided by its masked share. With that share drawn as a count, this has the mean of
        the continuous-time bound and less variance (Ou et al., 2024; Nie et al., 2025).
        """
        asked = self.asked
        weights = self.counted.sum(-1, keepdim=True) / asked.sum(-1, keepdim=True)
        surprises = functional.cross_entropy(logits.float(), self.tokens[asked], reduction="none")
        return (surprises * weights.expand_as(asked)[asked]).sum() / self.counted.sum()


def drawn_size(largest: int, generator: torch.Generator) -> int:
    """A power of two below `largest`, or that. So one model serves every block size up to it."""
    sizes = sorted({2**power for power in range(largest.bit_length())} | {largest})
    return sizes[int(torch.randint(len(sizes), (), generator=generator))]
