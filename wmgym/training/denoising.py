"""A small network in training as a masked-diffusion model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from wmgym.inference.config import ModelConfig
from wmgym.inference.network import attend_causally
from wmgym.models.checkpoint import Checkpoint
from wmgym.models.diffusion.attention import attend_in_blocks
from wmgym.training.noising import Blocks, drawn_size
from wmgym.training.student import Student, attend_in_bands


class DenoisingStudent(Student):
    """Reads a row clean and causally, and in the same pass a noisy copy of its answers' blocks.

    A block is led by the clean token before it, and each place predicts the next. So an autoregressive model's
    weights are a good start. The mask is one more row of the embeddings, which no text can spell.
    """

    block: int
    draws: Tensor
    keeps_embeddings: Tensor

    def __init__(self, shape: ModelConfig, part_numbers: Sequence[Sequence[int]], end: int, block: int) -> None:
        super().__init__(replace(shape, vocab_size=len(part_numbers) + 1), part_numbers, end)
        self.block, self.mask = block, nn.Parameter(torch.randn(shape.hidden_size) * 0.05)
        del self.foresight
        self.register_buffer("draws", torch.randint(2**40, ()))
        self.register_buffer("keeps_embeddings", torch.tensor(False))

    @classmethod
    def after(cls, checkpoint: Checkpoint, block: int) -> DenoisingStudent:
        """One that goes on from a model of either kind. Its embeddings stay, or rare tokens' would drift apart."""
        size = checkpoint.episode_tokenizer.tokenizer.get_vocab_size()
        parts = [[token, 0, 0] for token in range(size)]
        student = cls(checkpoint.network.shape, parts, checkpoint.episode_tokenizer.end, block)
        student.network.load_state_dict(checkpoint.network.state_dict())
        with torch.no_grad():
            student.vectors.zero_()[:size] = checkpoint.embeddings[:size]
            student.keeps_embeddings.fill_(True)
            if checkpoint.block:
                student.mask[:] = checkpoint.embeddings[size]
        return student

    def table(self) -> Tensor:
        """The embeddings, with the mask's last."""
        return torch.cat((super().table(), self.mask[None]))

    def loss(self, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The loss on blocks of one size, which hold at most as many tokens as the rows do."""
        generator = torch.Generator().manual_seed(int(self.draws.add_(1)))
        size = drawn_size(self.block, generator)
        blocks = Blocks.draw(targets, size, max(1, inputs.shape[1] // (size + 1)), self.end, generator)
        loss = blocks.loss(self.logits(inputs, blocks))
        return loss, loss

    def misses(self, inputs: Tensor, targets: Tensor) -> tuple[int, int]:
        """How many answers greedy decoding in blocks of one token would get wrong, and how many there are."""
        blocks = Blocks.draw(targets, 1, inputs.shape[1], self.end, torch.Generator())
        ends = (tokens := blocks.tokens[blocks.asked]) == self.end
        answer = ends.cumsum(0) - ends.long()
        return len(answer[self.logits(inputs, blocks).argmax(-1) != tokens].unique()), int(answer[-1]) + 1

    def logits(self, inputs: Tensor, blocks: Blocks) -> Tensor:
        """Those of the places that the blocks ask for."""
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.keeps_embeddings):
            table = super().table()
        length, (count, size) = inputs.shape[1], blocks.tokens.shape[1:]
        noisy = torch.where(blocks.masked[..., None], self.mask, functional.embedding(blocks.tokens, table))
        leads = functional.embedding(inputs.gather(1, blocks.starts), table)
        vectors = functional.embedding(inputs, table), torch.cat((leads[:, :, None], noisy), dim=2).flatten(1, 2)
        places, offsets = (torch.arange(own, device=inputs.device) for own in (length, size + 1))
        positions = places.expand_as(inputs), (blocks.starts[..., None] + offsets).flatten(1)
        bias = functional.pad(torch.where(places < blocks.starts[..., None], 0, -torch.inf), (0, size + 1))

        def attend(*parts: Tensor) -> Tensor:
            clean, own = zip(*(part.split((length, count * (size + 1)), dim=1) for part in parts), strict=True)
            queries, keys, values = (part.unflatten(1, (count, -1)) for part in own)
            mixed = attend_in_blocks(queries, keys, values, (clean[1].transpose(1, 2), clean[2].transpose(1, 2)), bias)
            return torch.cat(((attend_in_bands if inputs.is_cpu else attend_causally)(*clean), mixed.flatten(1, 2)), 1)

        hidden = self.network(torch.cat(vectors, dim=1), torch.cat(positions, dim=1), attend)
        # Centring changes no probability. Without it, rounding in 16 bits lets all vectors drift off together.
        return hidden[:, length:].unflatten(1, (count, -1))[:, :, :-1][blocks.asked] @ (table - table.mean(0)).T
