"""A small masked-diffusion model from `wmgym train`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import count

import torch
from torch import Tensor

from wmgym.core.errors import ModelError
from wmgym.core.records import Outcome, Query, model_turns
from wmgym.inference.eager import EagerRunner
from wmgym.inference.kv_cache import CachedSequence, KVCache
from wmgym.inference.runner import Span
from wmgym.inference.tokens import Tokens, pack_tokens
from wmgym.models.diffusion.attention import attend_in_blocks
from wmgym.models.diffusion.protocols import Ask
from wmgym.models.diffusion.settings import Sampling
from wmgym.models.folder import CheckpointFiles
from wmgym.prompts.episode_tokenizer import EpisodeTokenizer, marked

BLOCK, THRESHOLD = 8, 0.99


class SmallDenoiser:
    """Keeps the keys and values of clean tokens, which are causal, from block to block and from step to step.

    Attributes:
        tokens_computed: How many clean tokens it has not found in its memory.
    """

    threshold, aligned = THRESHOLD, False

    def __init__(self, folder: CheckpointFiles, end: int, settings: Sampling) -> None:
        self.mask, self.ends, self.tokens_computed = folder.shape.vocab_size - 1, {end}, 0
        self.block = settings.block or min(BLOCK, folder.block or BLOCK)
        self._runner = EagerRunner(folder.shape, folder.weights, settings.device)
        self._memory = KVCache(self._runner.allocate, int(settings.memory_gib * 2**30))

    def logits(self, asks: Sequence[Ask]) -> list[Tensor]:
        """For each block, the logits of its masked places."""
        contexts = list(dict.fromkeys(ask.context for ask in asks))
        traces = dict(zip(contexts, self._traces(contexts), strict=True))
        table, layers = self._runner.embeddings, count()
        length, width = max(map(len, contexts)) - 1, max(len(ask.block) for ask in asks) + 1
        depth, _, heads, _, size = self._runner.allocate(0).shape
        clean = table.new_zeros(depth, 2, len(asks), heads, length, size)
        for row, ask in enumerate(asks):
            known = len(ask.context) - 1
            clean[:, :, row, :, :known] = traces[ask.context].store[..., :known, :]
        rows = [[ord(ask.context[-1]), *ask.block] + [-1] * (width - 1 - len(ask.block)) for ask in asks]
        tokens, starts = (
            torch.tensor(own, device=table.device) for own in (rows, [[len(a.context) - 1] for a in asks])
        )
        seen = torch.cat((torch.arange(length, device=table.device) < starts, tokens >= 0), dim=1)
        bias = torch.where(seen, 0, -torch.inf)[:, None]

        def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            stored = clean[next(layers)]
            return attend_in_blocks(queries, keys, values, (stored[0], stored[1]), bias)

        positions = starts + torch.arange(width, device=table.device)
        hidden = self._runner.network(table[tokens][:, None], positions[:, None], attend)[:, 0]
        masked = tokens[:, 1:] == self.mask
        logits = hidden[:, :-1][masked] @ table.T
        logits[:, self.mask] = -torch.inf
        return list(logits.split(masked.sum(1).tolist()))

    def _traces(self, contexts: Sequence[Tokens]) -> list[CachedSequence]:
        """The keys and values of all but each context's last token, which leads its block."""
        traces, spans = self._memory.check_out([(None, context) for context in contexts]), []
        for trace, context in zip(traces, contexts, strict=True):
            if fresh := context[len(trace.tokens) : -1]:
                trace.reserve(len(fresh), self._runner.allocate)
                spans.append(Span(trace, fresh, 0))
        if spans:
            self._runner.run(spans)
        for span in spans:
            span.trace.tokens += span.tokens
            self.tokens_computed += len(span.tokens)
        for trace in traces:
            if trace.capacity:  # Or it has only borrowed the start of another.
                self._memory.check_in(trace)
        return traces


class SmallVoice:
    """A small model's dialogue. It reads whole episodes or none, so no turn is ever left out."""

    def __init__(self, episode_tokenizer: EpisodeTokenizer, room: int) -> None:
        self._dialogue, self._room = episode_tokenizer, room

    @cached_property
    def texts(self) -> Sequence[str]:
        """Each token's."""
        tokenizer = self._dialogue.tokenizer
        return list(tokenizer.decode_batch([[token] for token in range(tokenizer.get_vocab_size())]))

    def prompt(self, query: Query) -> tuple[Tokens, int]:
        """What the model reads for a query."""
        episode_tokenizer = self._dialogue
        opening = query.history.prefix(0).fold(
            (episode_tokenizer, query.scenario.digest),
            lambda: episode_tokenizer.opening(query.scenario),
            lambda own, _: own,
        )
        turns = model_turns(query.history) if episode_tokenizer.context_config.history else []
        earlier = (
            pack_tokens(episode_tokenizer.question(turn.action, turn.notes) + episode_tokenizer.answer(turn))
            for turn in turns
        )
        tokens = (
            pack_tokens(opening) + "".join(earlier) + pack_tokens(episode_tokenizer.question(query.action, query.notes))
        )
        if len(tokens) > self._room:
            raise ModelError(
                f"the prompt has outgrown the {self._room:,} tokens that the model reads beside max_tokens"
            )
        return tokens, 0

    def encode(self, text: str) -> list[int]:
        """The tokens of a text."""
        return list(self._dialogue.encode(text))

    def decode(self, tokens: Sequence[int]) -> str:
        """The text of some tokens."""
        return str(self._dialogue.tokenizer.decode(list(tokens)))

    def read(self, text: str) -> tuple[str, Outcome]:
        """The observation and outcome in a reply."""
        return marked(text)
