"""A network in training."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from wmgym.models.network import Network, Shape, attend_causally

_QUERIES_AT_ONCE = 64


class Student(nn.Module):
    """A network whose token embeddings are sums of word vectors, so that what it learns of "mug 1" holds for "mug 4".

    The sums are stored as an ordinary embedding table, so nothing of this shows in a checkpoint.
    """

    words: Tensor
    offsets: Tensor

    def __init__(self, shape: Shape, word_table: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.network = Network(shape)
        self.register_buffer("words", torch.tensor([word for words in word_table for word in words]))
        self.register_buffer("offsets", torch.tensor([0, *map(len, word_table[:-1])]).cumsum(0))
        self.vectors = nn.Parameter(torch.randn(int(self.words.max()) + 1, shape.hidden_size) * 0.05)
        for matrix in self.matrices():
            nn.init.normal_(matrix, std=0.02)

    def matrices(self) -> list[nn.Parameter]:
        """The weights that Muon trains."""
        return [weight for weight in self.network.parameters() if weight.ndim == 2]

    def embeddings(self) -> Tensor:
        """One vector per token."""
        return functional.embedding_bag(self.words, self.vectors, self.offsets, mode="sum")

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """The logits at the places that have a target."""
        table = self.embeddings()
        attend = attend_in_bands if inputs.is_cpu else attend_causally
        hidden = self.network(
            functional.embedding(inputs, table), torch.arange(inputs.shape[1], device=inputs.device), attend
        )
        return functional.linear(hidden[targets >= 0], table).float()


@torch.compiler.disable
def attend_in_bands(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Causal attention as plain matrix products. For small heads on a CPU it trains twice as fast as the fused kernel."""
    batch, length, heads, size = queries.shape
    group = heads // keys.shape[2]
    queries = (queries * size**-0.5).unflatten(2, (-1, group)).transpose(1, 2).reshape(-1, length * group, size)
    keys, values = (part.transpose(1, 2).reshape(-1, length, size) for part in (keys, values))
    future = queries.new_full((length, length), -torch.inf).triu(1).repeat_interleave(group, dim=0)
    bands, end = [], 0
    for band in queries.split(_QUERIES_AT_ONCE * group, dim=1):
        start, end = end, end + band.shape[1] // group
        scores = torch.baddbmm(future[start * group : end * group, :end], band, keys[:, :end].mT)
        bands.append(scores.softmax(-1) @ values[:, :end])
    return torch.cat(bands, dim=1).view(batch, -1, length, group, size).transpose(1, 2).flatten(2, 3)
