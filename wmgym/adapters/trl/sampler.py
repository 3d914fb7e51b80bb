"""Sampling the next reply of many conversations from a network in training."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicLayer


@dataclass(eq=False)
class Stream:
    """An episode's tokens. `sampled` is 1 for the policy's own, which alone have a log-probability."""

    prompt: list[int]
    completion: list[int] = field(default_factory=list)
    sampled: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)

    def add(self, tokens: Sequence[int], logprob: float | None = None) -> None:
        """Tokens that it reads, or one that it has sampled."""
        self.completion += tokens
        self.sampled += [int(logprob is not None)] * len(tokens)
        self.logprobs += [logprob or 0.0] * len(tokens)


class Sampler:
    """Keeps the keys and values of its last batch, so that a turn computes only what is new."""

    def __init__(self, network: Any, ends: Collection[int], temperature: float) -> None:
        self._network, self._ends, self._temperature = network, ends, temperature
        self._rows: dict[Stream, int] = {}
        self._cache: Any = None
        self._mask = torch.empty(0)

    @torch.no_grad()
    def reply(self, streams: Sequence[Stream], most: int) -> list[list[int]]:
        """Add up to `most` tokens to each stream, and return them."""
        self._keep(streams)
        known = self._mask.sum(1).tolist()
        unread = [(own.prompt + own.completion)[count:] for own, count in zip(streams, known, strict=True)]
        replies: list[list[int]] = [[] for _ in streams]
        for _ in range(most):
            writing = [i for i, own in enumerate(unread) if own]
            if not writing:
                break
            logprobs = (self._read(unread)[writing].float() / self._temperature).log_softmax(-1)
            chosen = _drawn(logprobs)
            for i, [token], [logprob] in zip(
                writing, chosen.tolist(), logprobs.gather(1, chosen).tolist(), strict=True
            ):
                streams[i].add([token], logprob)
                replies[i].append(token)
                unread[i] = [] if token in self._ends else [token]
        self._rows = {stream: row for row, stream in enumerate(streams)}
        return replies

    def _keep(self, streams: Sequence[Stream]) -> None:
        """Cut the cache to these streams, and close its gaps. One with windows or a recurrent state is begun again."""
        rows, self._rows = self._rows, {}
        layers = getattr(self._cache, "layers", None)
        if not layers or any(type(own) is not DynamicLayer for own in layers) or not rows.keys() >= set(streams):
            self._cache, self._mask = None, torch.zeros(len(streams), 0, dtype=torch.long, device=self._network.device)
            return
        kept = torch.tensor([rows[own] for own in streams], device=self._mask.device)
        mask = self._mask[kept]
        places = mask.argsort(dim=1, stable=True)[:, -int(mask.sum(1).max()) :]
        self._mask = mask.gather(1, places)
        for layer in layers:
            layer.keys, layer.values = (_picked(own, kept, places) for own in (layer.keys, layer.values))

    def _read(self, unread: Sequence[list[int]]) -> Tensor:
        """The logits after each row's tokens."""
        width, device = max(map(len, unread)), self._mask.device
        tokens = torch.tensor([[0] * (width - len(own)) + own for own in unread], device=device)
        fresh = torch.tensor([[0] * (width - len(own)) + [1] * len(own) for own in unread], device=device)
        self._mask = torch.cat((self._mask, fresh), dim=1)
        positions = (self._mask.cumsum(1)[:, -width:] - 1).clamp(min=0)
        output = self._network(
            tokens,
            attention_mask=self._mask,
            position_ids=positions,
            cache=self._cache,
            use_cache=True,
            logits_to_keep=1,
        )
        self._cache = output.cache
        return output.logits[:, -1]


def _drawn(logprobs: Tensor) -> Tensor:
    """One token for each row. `multinomial` would draw a number for every token of the vocabulary."""
    bounds = logprobs.exp().cumsum(-1)
    chances = torch.rand_like(bounds[:, :1]) * bounds[:, -1:]
    return torch.searchsorted(bounds, chances, right=True).clamp(max=bounds.shape[1] - 1)


def _picked(cached: Tensor, rows: Tensor, places: Tensor) -> Tensor:
    """Some places of some rows of `[rows, heads, places, size]`."""
    _, heads, length, size = cached.shape
    starts = (rows[:, None] * heads + torch.arange(heads, device=rows.device)) * length
    wanted = (starts[..., None] + places[:, None]).to(cached.device)
    return cached.reshape(-1, size).index_select(0, wanted.flatten()).view(*wanted.shape, size)
