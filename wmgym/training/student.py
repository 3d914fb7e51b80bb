"""A network in training."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from wmgym.inference.config import ModelConfig
from wmgym.inference.network import Block, Network, attend_causally
from wmgym.models.checkpoint import Checkpoint

FORESIGHT = 0.5
"""The weight of the loss on the names still to come."""
_QUERIES_AT_ONCE = 64
_CONSTANT, _GAIN, _MATCH = 0.8, 0.5, 1.5


class Student(nn.Module):
    """A network whose token embeddings are sums: one vector each for lead, name, and the name's noun and number.

    So what it learns of "take mug 1" holds for "take mug 4" and bears on "heat mug 1". It predicts lead and name
    separately, which is far cheaper than a choice among all tokens and has the same best answer, since a token's logit
    is the sum of theirs. The sums are stored as an ordinary embedding table, so nothing of this shows in a checkpoint.
    """

    block: int | None = None
    parts: Tensor
    name_words: Tensor
    lead_and_name: Tensor

    def __init__(self, shape: ModelConfig, part_numbers: Sequence[Sequence[int]], end: int) -> None:
        super().__init__()
        self.network, self.end = Network(shape), end
        self.foresight = nn.Linear(shape.hidden_size, shape.hidden_size, bias=False)
        self.register_buffer("parts", torch.tensor(part_numbers))
        name_words, names = self.parts[:, 1:].unique(dim=0, return_inverse=True)
        self.register_buffer("name_words", name_words, persistent=False)
        self.register_buffer("lead_and_name", torch.stack((self.parts[:, 0], names), dim=-1), persistent=False)
        self.counts: list[int] = [*(self.parts.amax(0) + 1).tolist(), len(name_words)]
        self.vectors = nn.Parameter(torch.randn(sum(self.counts), shape.hidden_size) * 0.05)
        for matrix in self.matrices():
            nn.init.normal_(matrix, std=0.02)

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> Student:
        """One that goes on from a trained model. Its embeddings' parts are not stored, so each token is a lead."""
        size = checkpoint.network.shape.vocab_size
        student = cls(
            checkpoint.network.shape, [[token, 0, 0] for token in range(size)], checkpoint.episode_tokenizer.end
        )
        student.network.load_state_dict(checkpoint.network.state_dict())
        with torch.no_grad():
            student.vectors.zero_()[:size] = checkpoint.embeddings
        return student

    def matrices(self) -> list[nn.Parameter]:
        """The weights that Muon trains."""
        return [weight for weight in self.parameters() if weight.ndim == 2 and weight is not self.vectors]

    @torch.no_grad()
    def wire_for_copying(self) -> None:
        """Start with an induction circuit (Olsson et al., 2022), which so small a model takes long to find by itself.

        A head of the first layer notes each token's predecessor. One of the second finds where the current token was
        the predecessor, and repeats what stands there. Training is free to change both.
        """
        shape, frequencies = self.network.shape, self.network.frequencies
        size, half = shape.head_dim, shape.head_dim // 2
        if shape.hidden_size < 2 * size or shape.num_hidden_layers < 2:
            return
        # The stream's first dimension is constant, the next few hold the predecessor, and the last the token itself.
        noted, own = torch.arange(1, half + 1), torch.arange(-size, 0)
        self.vectors[:, : half + 1] = 0
        self.vectors[: self.counts[0], 0] = _CONSTANT
        rows = (0, shape.num_attention_heads, shape.num_attention_heads + shape.num_key_value_heads)
        first, second = (block for block in self.network.blocks[:2] if isinstance(block, Block))
        fast = torch.arange(half // 2)
        slow = torch.cat((fast + half // 2, fast + half + half // 2))

        query, key, value = (first.qkv.weight[row * size :] for row in rows)
        query[fast, 0], query[fast + half, 0] = frequencies[fast].cos(), -frequencies[fast].sin()
        key[fast, 0] = 1
        value[torch.arange(half), own[:half]] = _GAIN
        first.out.weight[noted, torch.arange(half)] = _GAIN

        query, key, value = (second.qkv.weight[row * size :] for row in rows)
        query[slow, own[:half]] = key[slow, noted] = _MATCH
        value[torch.arange(size), own] = _GAIN
        second.out.weight[own, torch.arange(size)] = _GAIN

    def embed(self, tokens: Tensor | slice) -> Tensor:
        """The vectors of some tokens."""
        lead, name = map(functional.embedding, self.lead_and_name[tokens].unbind(-1), self._tables())
        return lead + name

    def table(self) -> Tensor:
        """The embeddings, as a checkpoint has them."""
        return self.embed(slice(None))

    def loss(self, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The loss on the next token, and the loss to descend, which adds one on the names still to come.

        That one asks what a whole listing holds before its first word, which is what taking and moving change.
        """
        hidden, tokens = self._read(inputs, targets)
        # Centring changes no probability. Without it, rounding in 16 bits lets all vectors drift off together.
        leads, names = (table - table.mean(0) for table in self._tables())
        lead, name = self.lead_and_name[tokens].unbind(-1)
        plain = functional.cross_entropy(hidden @ leads.T, lead) + functional.cross_entropy(hidden @ names.T, name)
        ahead = self.foresight(hidden)
        coming = _mean_of_rest(functional.embedding(name, names), tokens == self.end)
        surprise = (ahead @ names.T).float().logsumexp(-1) - (ahead * coming).sum(-1)
        return plain, plain + FORESIGHT * surprise.mean()

    def misses(self, inputs: Tensor, targets: Tensor) -> tuple[int, int]:
        """How many answers greedy decoding would get wrong, and how many there are."""
        hidden, tokens = self._read(inputs, targets)
        chosen = torch.stack([(hidden @ table.T).argmax(-1) for table in self._tables()], dim=-1)
        ends = tokens == self.end
        answer = ends.cumsum(0) - ends.long()
        return len(answer[(chosen != self.lead_and_name[tokens]).any(-1)].unique()), int(answer[-1]) + 1

    def _read(self, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The last hidden state and the right token at each place that has a target."""
        positions = torch.arange(inputs.shape[1], device=inputs.device)
        hidden = self.network(self.embed(inputs), positions, attend_in_bands if inputs.is_cpu else attend_causally)
        wanted = (targets.flatten() >= 0).nonzero()[:, 0]
        return hidden.flatten(0, 1).index_select(0, wanted), targets.flatten()[wanted]

    def _tables(self) -> tuple[Tensor, Tensor]:
        leads, nouns, numbers, names = self.vectors.split(self.counts)
        noun, number = map(functional.embedding, self.name_words.unbind(-1), (nouns, numbers))
        return leads, names + noun + number


def _mean_of_rest(vectors: Tensor, ends: Tensor) -> Tensor:
    """For each place, the mean of the vectors from there to the end of its answer."""
    places = torch.arange(len(ends), device=ends.device)
    stops = torch.where(ends, places, len(ends) - 1).flip(0).cummin(0).values.flip(0) + 1
    sums = functional.pad(vectors.cumsum(0), (0, 0, 1, 0))
    return (sums.index_select(0, stops) - sums[:-1]) / (stops - places)[:, None]


@torch.compiler.disable  # type: ignore[untyped-decorator]
def attend_in_bands(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Causal attention as plain matrix products. For small heads on a CPU it trains faster than the fused kernel."""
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
