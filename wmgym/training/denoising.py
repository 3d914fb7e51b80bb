"""The masked-diffusion objective, and a small model that is trained with it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from wmgym.inference.config import EMBEDDINGS, ModelConfig
from wmgym.inference.network import attend_causally
from wmgym.models.checkpoint import Checkpoint
from wmgym.models.diffusion.small import attend_in_blocks
from wmgym.training.trainable import TrainableModel, attend_in_bands


@dataclass(frozen=True, kw_only=True, eq=False)
class Blocks:
    """Noisy blocks, as tensors of shape `[rows, blocks, ...]`. An answer's last block is padded with end tokens.

    Attributes:
        starts: The position in its row of the clean token just before each block.
        tokens: The true tokens of the blocks.
        valid: False for a position that has no true token: in a padding block, or after the end of a cut row.
        masked: The positions that the model is shown as masks.
    """

    starts: Tensor
    tokens: Tensor
    valid: Tensor
    masked: Tensor

    @classmethod
    def draw(cls, targets: Tensor, size: int, max_blocks: int, end: int, generator: torch.Generator) -> Blocks:
        """Cut each answer into blocks, take up to `max_blocks` per row, and mask from 1 to all tokens of each.

        Args:
            targets: The next token at each position, or a negative number if that token is not part of an answer.
        """
        length, is_answer = targets.shape[1], targets >= 0
        positions = torch.arange(length, device=targets.device)
        firsts = torch.where(is_answer, -1, positions).cummax(1).values + 1
        lasts = torch.where(is_answer, length, positions).flip(1).cummin(1).values.flip(1) - 1
        begins = is_answer & ((positions - firsts) % size == 0)

        def uniform(*shape: int) -> Tensor:
            return torch.rand(shape, generator=generator).to(targets.device)

        count = min(max_blocks, int(begins.sum(1).max()))
        starts = (uniform(*begins.shape) + 2 * begins).topk(count).indices.sort().values
        spans = starts[..., None] + torch.arange(size, device=targets.device)
        last = lasts.gather(1, starts)[..., None]
        tokens = targets.gather(1, spans.minimum(last).clamp(min=0).flatten(1)).view_as(spans).clamp(min=0)
        valid = begins.gather(1, starts)[..., None] & ((spans <= last) | (tokens == end))
        ranks = (uniform(*spans.shape) + 2 * ~valid).argsort(-1).argsort(-1)
        masked = ~valid | (ranks <= (uniform(*last.shape) * valid.sum(-1, keepdim=True)).long())
        return cls(starts=starts, tokens=tokens, valid=valid, masked=masked)

    @property
    def scored(self) -> Tensor:
        """The positions that have a loss."""
        return self.masked & self.valid

    def loss(self, logits: Tensor) -> Tensor:
        """Return the bound on the negative log-likelihood per token, from the logits of the `scored` positions.

        A block's cross-entropy is divided by its masked share. Drawing the number of masks gives the same mean as
        the continuous-time bound, with less variance (Ou et al., 2024; Nie et al., 2025).
        """
        scored = self.scored
        weights = self.valid.sum(-1, keepdim=True) / scored.sum(-1, keepdim=True)
        losses = functional.cross_entropy(logits.float(), self.tokens[scored], reduction="none")
        return (losses * weights.expand_as(scored)[scored]).sum() / self.valid.sum()


def draw_block_size(largest: int, generator: torch.Generator) -> int:
    """Draw `largest` or a smaller power of two, so that one model works with every block size up to `largest`."""
    sizes = sorted({2**power for power in range(largest.bit_length())} | {largest})
    return sizes[int(torch.randint(len(sizes), (), generator=generator))]


class DenoisingModel(TrainableModel):
    """Reads a clean row causally and, in the same pass, noisy copies of the blocks of its answers.

    A block starts with the clean token before it, and each position predicts the next token. So the weights of an
    autoregressive model are a good start. The mask is an extra embedding, which no text is tokenized to.
    """

    block: int
    draws: Tensor
    keeps_embeddings: Tensor

    def __init__(self, config: ModelConfig, part_ids: Sequence[Sequence[int]], end: int, block: int) -> None:
        super().__init__(replace(config, vocab_size=len(part_ids) + 1), part_ids, end)
        self.block, self.mask = block, nn.Parameter(torch.randn(config.hidden_size) * 0.05)
        del self.foresight
        self.register_buffer("draws", torch.randint(2**40, ()))
        self.register_buffer("keeps_embeddings", torch.tensor(False))

    @torch.no_grad()
    def load_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Take the weights of a model of either kind. Embeddings are frozen, or those of rare tokens would drift."""
        super().load_checkpoint(checkpoint)
        self.keeps_embeddings.fill_(True)
        if checkpoint.block:
            self.mask[:] = torch.from_numpy(checkpoint.weights[EMBEDDINGS][-1])

    def embedding_table(self) -> Tensor:
        """Return all embeddings. The mask's embedding comes last."""
        return torch.cat((super().embedding_table(), self.mask[None]))

    def loss(self, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss on blocks of one random size. Together, the blocks are no longer than the rows."""
        generator = torch.Generator().manual_seed(int(self.draws.add_(1)))
        size = draw_block_size(self.block, generator)
        blocks = Blocks.draw(targets, size, max(1, inputs.shape[1] // (size + 1)), self.end, generator)
        loss = blocks.loss(self.logits(inputs, blocks))
        return loss, loss

    def count_errors(self, inputs: Tensor, targets: Tensor) -> tuple[int, int]:
        """Count the wrong answers and all answers, for greedy decoding in blocks of one token."""
        blocks = Blocks.draw(targets, 1, inputs.shape[1], self.end, torch.Generator())
        tokens = blocks.tokens[blocks.scored]
        return self._count_wrong_answers(tokens, self.logits(inputs, blocks).argmax(-1) != tokens)

    def logits(self, inputs: Tensor, blocks: Blocks) -> Tensor:
        """Return the logits of the blocks' scored positions."""
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.keeps_embeddings):
            table = super().embedding_table()
        length = inputs.shape[1]
        count, size = blocks.tokens.shape[1:]
        noisy = torch.where(blocks.masked[..., None], self.mask, functional.embedding(blocks.tokens, table))
        leads = functional.embedding(inputs.gather(1, blocks.starts), table)
        vectors = functional.embedding(inputs, table), torch.cat((leads[:, :, None], noisy), dim=2).flatten(1, 2)
        indices, offsets = torch.arange(length, device=inputs.device), torch.arange(size + 1, device=inputs.device)
        positions = indices.expand_as(inputs), (blocks.starts[..., None] + offsets).flatten(1)
        bias = functional.pad(torch.where(indices < blocks.starts[..., None], 0, -torch.inf), (0, size + 1))

        def attend(*parts: Tensor) -> Tensor:
            clean, in_blocks = zip(*(part.split((length, count * (size + 1)), dim=1) for part in parts), strict=True)
            queries, keys, values = (part.unflatten(1, (count, -1)) for part in in_blocks)
            clean_kv = clean[1].transpose(1, 2), clean[2].transpose(1, 2)
            block_outputs = attend_in_blocks(queries, keys, values, clean_kv, bias)
            attend_clean = attend_in_bands if inputs.is_cpu else attend_causally
            return torch.cat((attend_clean(*clean), block_outputs.flatten(1, 2)), dim=1)

        hidden = self.network(torch.cat(vectors, dim=1), torch.cat(positions, dim=1), attend)
        # Centring changes no probability. Without it, 16-bit rounding lets all vectors drift in the same direction.
        return hidden[:, length:].unflatten(1, (count, -1))[:, :, :-1][blocks.scored] @ (table - table.mean(0)).T
