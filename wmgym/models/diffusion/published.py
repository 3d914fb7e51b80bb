"""A masked-diffusion model that `transformers` runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from wmgym.core.errors import ModelError
from wmgym.core.records import Outcome, Query
from wmgym.inference.tokens import Tokens, pack_tokens
from wmgym.llm.markup import strip_reasoning
from wmgym.llm.prefix_cache import PrefixCache, block_bias
from wmgym.llm.pretrained import Pretrained
from wmgym.llm.settings import HFSettings
from wmgym.models.diffusion.families import SDAR, Masked
from wmgym.models.diffusion.protocols import Ask
from wmgym.models.diffusion.settings import PublishedSampling
from wmgym.prompts.prompter import Prompter

_TURN_ENDS = ("<|eot_id|>", "<|im_end|>", "<|role_end|>")


class PublishedDenoiser:
    """Only SDAR's prefix is cached. In LLaDA and a masked language model the prompt sees the reply, so none can be."""

    def __init__(self, checkpoint: str, settings: PublishedSampling) -> None:
        local = HFSettings(**settings.model_dump(include={"device", "dtype", "trust_remote_code"}))
        self.model = model = Masked(checkpoint, local)
        family, added = model.family, model.tokenizer.get_added_vocab()
        self.mask, self.ends = model.mask, model.ends | {added[token] for token in _TURN_ENDS if token in added}
        self.block, self.threshold, self.aligned = settings.block or family.block, family.threshold, family.causal
        budget = int(settings.memory_gib * 2**30)
        self.prefixes = PrefixCache.of(model.network, budget, self.block) if family is SDAR and budget else None

    def logits(self, asks: Sequence[Ask]) -> list[Tensor]:
        """For each block, the logits of its masked places."""
        rows = self._after_prefixes(asks, self.prefixes) if self.prefixes else self._whole(asks)
        return [row[[token == self.mask for token in ask.block]] for ask, row in zip(asks, rows, strict=True)]

    def _whole(self, asks: Sequence[Ask]) -> list[Tensor]:
        """Rows of one shape share a pass. None is padded, as a checkpoint's own code may take no mask for that."""
        network, family, shapes, rows = self.model.network, self.model.family, defaultdict(list), {}
        for i, ask in enumerate(asks):
            length = len(ask.context) + len(ask.block) + ask.left * family.canvas
            shapes[length, self._settled(ask) * family.causal].append(i)
        for (length, settled), alike in shapes.items():
            tokens = [[*map(ord, asks[i].context), *asks[i].block, *[self.mask] * length][:length] for i in alike]
            places, optional = torch.arange(length, device=network.device), dict[str, Any]()
            if family.causal:
                bias = block_bias(places.clamp(max=settled) // self.block, network.dtype)
                optional = {
                    "attention_mask": bias.expand(len(alike), -1, -1, -1),
                    "position_ids": places.expand(len(alike), -1),
                }
            for i, own in zip(alike, network(places.new_tensor(tokens), **optional).logits, strict=True):
                rows[i] = own[len(asks[i].context) :][: len(asks[i].block)].clone()
        return [rows[i] for i in range(len(asks))]

    def _after_prefixes(self, asks: Sequence[Ask], prefixes: PrefixCache) -> list[Tensor]:
        network, settled = self.model.network, list(map(self._settled, asks))
        rows = [[*map(ord, ask.context[own:]), *ask.block] for ask, own in zip(asks, settled, strict=True)]
        cache = prefixes.cache(
            [[*map(ord, ask.context[:own]), self.mask] for ask, own in zip(asks, settled, strict=True)]
        )
        places = torch.arange(-max(settled), width := max(map(len, rows)), device=network.device)
        before, sizes = places.new_tensor(settled)[:, None], places.new_tensor(list(map(len, rows)))[:, None]
        bias = torch.where((places >= -before) & (places < sizes), 0, -torch.inf).to(network.dtype)
        logits = network(
            places.new_tensor([row + [self.mask] * (width - len(row)) for row in rows]),
            attention_mask=bias[:, None, None].expand(-1, 1, width, -1),
            position_ids=before + places[-width:],
            cache=cache,
        ).logits
        return [own[len(row) - len(ask.block) : len(row)] for ask, row, own in zip(asks, rows, logits, strict=True)]

    def _settled(self, ask: Ask) -> int:
        """How many tokens are in whole blocks before the one that is being filled."""
        return len(ask.context) // self.block * self.block


class PublishedVoice:
    """A prompt format under the checkpoint's chat template. A long episode loses turns from its middle."""

    def __init__(self, model: Pretrained, prompter: Prompter, max_tokens: int) -> None:
        self._model, self._prompter, self._max_tokens = model, prompter, max_tokens

    @cached_property
    def texts(self) -> Sequence[str]:
        """Each token's."""
        tokenizer = self._model.tokenizer
        return list(tokenizer.batch_decode([[token] for token in range(len(tokenizer))], skip_special_tokens=True))

    def prompt(self, query: Query) -> tuple[Tokens, int]:
        """What the model reads for a query, and how many turns had to be left out."""
        model, question, dropped = self._model, self._prompter.question(query), 0
        while True:
            tokens = model.tokens(model.text(question.messages(dropped)))
            if not model.context or len(tokens) + self._max_tokens <= model.context:
                return pack_tokens(tokens), dropped
            if dropped == question.turns:
                raise ModelError(
                    f"{len(tokens)} tokens and max_tokens={self._max_tokens} exceed the model's {model.context}"
                )
            dropped = question.shorter(dropped)

    def encode(self, text: str) -> list[int]:
        """The tokens of a text, none of them special."""
        text = text.encode(errors="replace").decode()
        return list(self._model.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True))

    def decode(self, tokens: Sequence[int]) -> str:
        """The text of some tokens."""
        return str(self._model.tokenizer.decode(list(tokens), clean_up_tokenization_spaces=False))

    def read(self, text: str) -> tuple[str, Outcome]:
        """The observation and outcome in a reply."""
        return self._prompter.format.read(strip_reasoning(text))
