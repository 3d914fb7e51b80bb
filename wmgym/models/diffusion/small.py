"""A small masked-diffusion model from `wmgym train`."""

from collections.abc import Sequence
from functools import cached_property
from itertools import count

import torch
from torch import Tensor

from wmgym.core.errors import ModelError
from wmgym.core.records import Outcome, Query, Scenario, model_turns
from wmgym.inference.eager import EagerRunner
from wmgym.inference.kv_cache import CachedSequence, KVCache, Span
from wmgym.inference.tokens import Tokens, pack_tokens
from wmgym.models.checkpoint import Checkpoint
from wmgym.models.diffusion.sampler import DenoiseRequest
from wmgym.models.diffusion.settings import Sampling
from wmgym.prompts.episode_tokenizer import EpisodeTokenizer, parse_reply
from wmgym.prompts.symbols import Symbols

BLOCK, THRESHOLD = 8, 0.99


def attend_in_blocks(
    queries: Tensor, keys: Tensor, values: Tensor, clean: tuple[Tensor, Tensor], bias: Tensor
) -> Tensor:
    """Let each block attend to the clean tokens before it and to all of itself. The result has the queries' shape.

    Args:
        queries: Shaped `[rows, blocks, block_size, heads, head_size]`, like `keys` and `values`.
        clean: The keys and values of the clean tokens, each `[rows, heads, tokens, head_size]`.
        bias: Shaped `[rows, blocks, tokens + block_size]`. It is 0 where a block may attend, and -inf elsewhere.
    """
    rows, blocks, block_size, _, size = queries.shape
    kv_heads, tokens = clean[0].shape[1:3]
    # Query heads that share a key head are stacked as if they were further positions of the block.
    grouped = (queries * size**-0.5).unflatten(3, (kv_heads, -1)).permute(0, 3, 1, 2, 4, 5)
    grouped = grouped.reshape(rows, kv_heads, blocks, -1, size)
    keys, values = (part.permute(0, 3, 1, 2, 4) for part in (keys, values))
    on_clean = (grouped.flatten(2, 3) @ clean[0].mT).unflatten(2, (blocks, -1))
    scores = torch.cat((on_clean, grouped @ keys.mT), dim=-1) + bias[:, None, :, None]
    on_clean, on_block = scores.softmax(-1).to(values.dtype).split((tokens, block_size), dim=-1)
    outputs = (on_clean.flatten(2, 3) @ clean[1]).unflatten(2, (blocks, -1)) + on_block @ values
    return outputs.unflatten(3, (block_size, -1)).permute(0, 2, 3, 1, 4, 5).flatten(3, 4)


class SmallDenoiser:
    """Clean tokens attend causally, so their keys and values are cached from block to block and from step to step.

    Attributes:
        tokens_computed: How many clean tokens were not in the KV cache.
    """

    threshold, aligned = THRESHOLD, False

    def __init__(self, checkpoint: Checkpoint, end: int, settings: Sampling) -> None:
        self.mask, self.ends = checkpoint.config.vocab_size - 1, {end}
        self.tokens_computed = 0
        self.block = settings.block or min(BLOCK, checkpoint.block or BLOCK)
        self._runner = EagerRunner(checkpoint.config, checkpoint.weights, settings.device)
        self._kv_cache = KVCache(self._runner.allocate, int(settings.memory_gib * 2**30))

    def logits(self, requests: Sequence[DenoiseRequest]) -> list[Tensor]:
        """Return the logits of the masked positions of each block."""
        contexts = list(dict.fromkeys(request.context for request in requests))
        sequences = dict(zip(contexts, self._prefill(contexts), strict=True))
        table, layers = self._runner.embeddings, count()
        length, width = max(map(len, contexts)) - 1, max(len(request.block) for request in requests) + 1
        depth, _, heads, _, size = self._runner.allocate(0).shape
        clean = table.new_zeros(depth, 2, len(requests), heads, length, size)
        for row, request in enumerate(requests):
            known = len(request.context) - 1
            clean[:, :, row, :, :known] = sequences[request.context].store[..., :known, :]
        rows = [[ord(context[-1]), *block] + [-1] * (width - 1 - len(block)) for context, block, _ in requests]
        tokens = torch.tensor(rows, device=table.device)
        starts = torch.tensor([[len(request.context) - 1] for request in requests], device=table.device)
        visible = torch.cat((torch.arange(length, device=table.device) < starts, tokens >= 0), dim=1)
        bias = torch.where(visible, 0, -torch.inf)[:, None]

        def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            stored = clean[next(layers)]
            return attend_in_blocks(queries, keys, values, (stored[0], stored[1]), bias)

        positions = starts + torch.arange(width, device=table.device)
        hidden = self._runner.network(table[tokens][:, None], positions[:, None], attend)[:, 0]
        masked = tokens[:, 1:] == self.mask
        logits = hidden[:, :-1][masked] @ table.T
        logits[:, self.mask] = -torch.inf
        return list(logits.split(masked.sum(1).tolist()))

    def _prefill(self, contexts: Sequence[Tokens]) -> list[CachedSequence]:
        """Compute the keys and values of each context, except for its last token, which is computed with the block."""
        sequences = self._kv_cache.check_out([(None, context) for context in contexts])
        spans = []
        for sequence, context in zip(sequences, contexts, strict=True):
            if new := context[len(sequence.tokens) : -1]:
                sequence.reserve(len(new), self._runner.allocate)
                spans.append(Span(sequence, new, num_logits=0))
        if spans:
            self._runner.run(spans)
        for span in spans:
            span.sequence.tokens += span.tokens
            self.tokens_computed += len(span.tokens)
        for sequence in sequences:
            if sequence.capacity:  # Otherwise it only borrows a prefix of another sequence.
                self._kv_cache.check_in(sequence)
        return sequences


class SmallCodec:
    """The `Codec` of a small model. It never drops turns: a prompt that is too long is an error."""

    def __init__(self, episode_tokenizer: EpisodeTokenizer, max_prompt_tokens: int) -> None:
        self._tokenizer, self._max_prompt_tokens = episode_tokenizer, max_prompt_tokens

    @cached_property
    def texts(self) -> Sequence[str]:
        """The text of each token."""
        tokenizer = self._tokenizer.tokenizer
        return list(tokenizer.decode_batch([[token] for token in range(tokenizer.get_vocab_size())]))

    def prompt(self, query: Query) -> tuple[Tokens, int]:
        """Return the tokens that the model reads for a query."""
        tokenizer, scenario = self._tokenizer, query.scenario
        # Folding the empty history caches the scenario's tokens for the whole episode.
        opening = query.history.prefix(0).fold(
            (tokenizer, scenario.digest), lambda: tokenizer.opening(scenario), lambda cached, _: cached
        )
        ids, symbols = list(opening), self.symbols_of(scenario)
        if tokenizer.context_config.history:
            for turn in map(symbols.encode_turn, model_turns(query.history)):
                ids += tokenizer.question(turn.action, turn.notes) + tokenizer.answer(turn)
        ids += tokenizer.question(symbols.encode(query.action), symbols.encode(query.notes))
        if len(ids) > self._max_prompt_tokens:
            raise ModelError(f"the prompt is longer than the {self._max_prompt_tokens:,} tokens that max_tokens leaves")
        return pack_tokens(ids), 0

    def symbols_of(self, scenario: Scenario) -> Symbols:
        """Return the symbols that the model was trained with."""
        return self._tokenizer.context_config.symbols_of(scenario)

    def encode(self, text: str) -> list[int]:
        """Return the tokens of a text."""
        return list(self._tokenizer.encode(text))

    def decode(self, tokens: Sequence[int]) -> str:
        """Return the text of these tokens."""
        return str(self._tokenizer.tokenizer.decode(list(tokens)))

    def read(self, text: str) -> tuple[str, Outcome]:
        """Return the observation and the outcome in a reply."""
        return parse_reply(text)
