"""The masked-diffusion objective, and a small model that is trained with it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from wmgym.inference.config import EMBEDDINGS, ModelConfig
from wmgym.models.checkpoint import Checkpoint
from wmgym.training.forward import PAD_MULTIPLE, Layout, run_network
from wmgym.training.trainable import TrainableModel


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

    def loss(self, inputs: Tensor, targets: Tensor, layout: Layout) -> tuple[Tensor, Tensor]:
        """Return the loss on blocks of one random size. Together, the blocks are no longer than the rows."""
        generator = torch.Generator().manual_seed(int(self.draws.add_(1)))
        size = draw_block_size(self.block, generator)
        blocks = Blocks.draw(targets, size, max(1, inputs.shape[1] // (size + 1)), self.end, generator)
        hidden, tables = self._hidden_at_masks(inputs, blocks, layout)
        parts = (replace(blocks, tokens=ids) for ids in self.lead_and_name[blocks.tokens].unbind(-1))
        # Centring changes no probability. Without it, 16-bit rounding lets all vectors drift in the same direction.
        lead_loss, name_loss = (
            part.loss(hidden @ (table - table.mean(0)).T) for part, table in zip(parts, tables, strict=True)
        )
        loss = lead_loss + name_loss
        return loss, loss

    def count_errors(self, inputs: Tensor, targets: Tensor, layout: Layout) -> tuple[int, int]:
        """Count the wrong answers and all answers, for greedy decoding in blocks of one token."""
        blocks = Blocks.draw(targets, 1, inputs.shape[1], self.end, torch.Generator())
        tokens = blocks.tokens[blocks.scored]
        return self._count_wrong_answers(tokens, self.logits(inputs, blocks, layout).argmax(-1) != tokens)

    def logits(self, inputs: Tensor, blocks: Blocks, layout: Layout) -> Tensor:
        """Return the logits of the blocks' scored positions."""
        return self._hidden_at_masks(inputs, blocks, layout)[0] @ super().embedding_table().T

    def _hidden_at_masks(self, inputs: Tensor, blocks: Blocks, layout: Layout) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """Return the final hidden states of the scored positions, and the tables of the leads and of the names."""
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.keeps_embeddings):
            lead_table, name_table = self.lead_and_name_tables()
            tables = lead_table.clone(), name_table  # A view would carry gradients although they are turned off.
            clean, true_tokens, leads = map(self.embed, (inputs, blocks.tokens, inputs.gather(1, blocks.starts)))
        size = blocks.tokens.shape[2]
        noisy = torch.where(blocks.masked[..., None], self.mask, true_tokens)
        in_blocks = torch.cat((leads[:, :, None], noisy), dim=2).flatten(1, 2)
        vectors = torch.cat((clean, in_blocks), dim=1)
        vectors = functional.pad(vectors, (0, 0, 0, -vectors.shape[1] % PAD_MULTIPLE))
        places, layout = _insert_blocks(layout, blocks.starts, size + 1, vectors.shape[1])
        rows = torch.arange(len(inputs), device=inputs.device)[:, None]
        hidden = run_network(self.network, vectors[rows, places.argsort(1)], layout)
        block_places = places[:, inputs.shape[1] :][:, : in_blocks.shape[1]].unflatten(1, (-1, size + 1))
        return hidden[rows[..., None], block_places[:, :, :-1]][blocks.scored], tables


def _insert_blocks(layout: Layout, starts: Tensor, size: int, total: int) -> tuple[Tensor, Layout]:
    """Make each block a branch that stands just before the clean token at its start, and whose tokens see each other.

    Return the new index of each clean token, then of each token of the blocks, then of the padding up to `total`
    tokens, and the layout in the new order.
    """
    (rows, length), count = layout.positions.shape, starts.shape[1]
    indices = torch.arange(total + 1, device=starts.device).repeat(rows, 1)
    clean = indices[:, :length] + size * torch.searchsorted(starts, indices[:, :length].contiguous(), right=True)
    firsts = (starts + size * indices[:, :count]).repeat_interleave(size, dim=1)
    offsets, padding = indices[:, :size].repeat(1, count), indices[:, length + count * size : total]
    ends = layout.spans[..., 1].contiguous()
    spans = (
        torch.stack((clean, ends + size * torch.searchsorted(starts, ends)), dim=-1),
        torch.stack((firsts, firsts + size), dim=-1),
        torch.stack((padding, padding + 1), dim=-1),
    )
    positions = layout.positions, layout.positions.gather(1, starts).repeat_interleave(size, dim=1) + offsets, padding
    places = torch.cat((clean, firsts + offsets, padding), dim=1)
    order = torch.arange(rows, device=starts.device)[:, None], places.argsort(1)
    return places, Layout(torch.cat(positions, dim=1)[order], torch.cat(spans, dim=1)[order])
