"""The backend for "hf:" models, which runs a causal `transformers` checkpoint in this process."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from wmgym.core.batching import DynamicBatcher
from wmgym.core.errors import ModelError
from wmgym.inference.config import EMBEDDINGS, HEAD, ModelConfig
from wmgym.inference.decoder import Decoder
from wmgym.inference.runner import make_runner
from wmgym.inference.tokens import pack_tokens
from wmgym.llm.messages import Completion, Request, TooLongError
from wmgym.llm.prefix_cache import PrefixCache
from wmgym.llm.pretrained import NEXT_TURN, Pretrained
from wmgym.llm.settings import HFSettings


class HFBackend:
    """Generates replies in batches of similar length. A reply depends on its seed, and not on the rest of its batch."""

    def __init__(self, checkpoint: str, settings: HFSettings) -> None:
        self._model, self._settings = Pretrained(checkpoint, settings), settings
        self.decoder, self.prefix_cache = decoder_for(self._model, settings), None
        if self.decoder:
            del self._model.network  # The decoder has a copy of the weights.
        else:
            self.prefix_cache = PrefixCache.of(self._model.network, int(settings.memory_gib * 2**30))
        self.is_stochastic = settings.temperature > 0
        self._batcher = DynamicBatcher(self._complete)

    def complete(self, requests: Sequence[Request]) -> list[Completion | ModelError]:
        """Return one result per request. Requests from several threads are merged into one batch."""
        return self._batcher(requests)

    @torch.inference_mode()
    def _complete(self, requests: Sequence[Request]) -> list[Completion | ModelError]:
        model, max_tokens = self._model, self._settings.max_tokens
        results: dict[int, Completion | ModelError] = {}
        prompts = [model.tokens(model.text(request.messages)) for request in requests]
        for i, prompt in enumerate(prompts):
            if model.context and len(prompt) + max_tokens > model.context:
                needed = f"{len(prompt)} prompt tokens and max_tokens={max_tokens}"
                results[i] = TooLongError(f"{needed} exceed the context of {model.context} tokens")
        fitting = sorted(set(range(len(prompts))) - results.keys(), key=lambda i: len(prompts[i]))
        if self.decoder:
            replies = self.decoder.complete([(None, pack_tokens(prompts[i])) for i in fitting], max_tokens)
            for i, reply in zip(fitting, replies, strict=True):
                tokens = list(map(ord, reply.tokens))
                results[i] = self._to_completion(prompts[i], tokens, reply.finished, reply.probability)
        else:
            for start in range(0, len(fitting), self._settings.batch):
                batch = fitting[start : start + self._settings.batch]
                completions = self._generate([prompts[i] for i in batch], [requests[i].seed for i in batch])
                results.update(zip(batch, completions, strict=True))
        return [results[i] for i in range(len(requests))]

    def _generate(self, prompts: Sequence[list[int]], seeds: Sequence[int]) -> list[Completion]:
        model = self._model
        width, pad_token = max(map(len, prompts)), min(model.ends, default=0)
        tokens = torch.tensor([[pad_token] * (width - len(prompt)) + prompt for prompt in prompts])
        mask = torch.arange(width) >= torch.tensor([[width - len(prompt)] for prompt in prompts])
        sampler = _SeededSampler(seeds, self._settings.temperature)
        options: dict[str, Any] = {"cache": self.prefix_cache.cache(prompts)} if self.prefix_cache else {}
        if model.plain:
            options |= {"stop_strings": [NEXT_TURN], "tokenizer": model.tokenizer}
        generated = model.network.generate(
            tokens.to(model.network.device),
            attention_mask=mask.long().to(model.network.device),
            logits_processor=[sampler],
            max_new_tokens=self._settings.max_tokens,
            eos_token_id=sorted(model.ends) or None,
            pad_token_id=pad_token,
            do_sample=False,
            num_beams=1,
            repetition_penalty=1.0,
            **options,
        )
        completions, rows = [], torch.stack(sampler.probabilities, dim=1)
        for prompt, reply, token_probabilities in zip(prompts, generated[:, width:].tolist(), rows, strict=True):
            length = next((i for i, token in enumerate(reply) if token in model.ends), len(reply))
            probability = token_probabilities[: length + 1].prod().item()
            completions.append(self._to_completion(prompt, reply[:length], length < len(reply), probability))
        return completions

    def _to_completion(self, prompt: list[int], reply: list[int], ended: bool, probability: float) -> Completion:
        text = self._model.tokenizer.decode(reply, clean_up_tokenization_spaces=False)
        text, stopped, _ = text.partition(NEXT_TURN) if self._model.plain else (text, "", "")
        return Completion(
            text=text,
            cut_off=None if stopped or ended else f"at max_tokens={self._settings.max_tokens}",
            prompt_tokens=len(prompt),
            completion_tokens=len(reply) + ended,
            probability=probability,
        )


class _SeededSampler:
    """A logits processor that turns the greedy choice into a seeded sample, and records each choice's probability."""

    def __init__(self, seeds: Sequence[int], temperature: float) -> None:
        self._generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        self._temperature = temperature
        self.probabilities: list[Tensor] = []

    def __call__(self, tokens: Tensor, logits: Tensor) -> Tensor:
        scores = logits
        if self._temperature:  # The Gumbel-max trick.
            noise = torch.stack([torch.empty(logits.shape[1]).exponential_(generator=rng) for rng in self._generators])
            scores = logits / self._temperature - noise.log().to(logits.device)
        self.probabilities.append(logits.softmax(-1).gather(1, scores.argmax(-1, keepdim=True))[:, 0])
        return scores


def decoder_for(model: Pretrained, settings: HFSettings) -> Decoder | None:
    """Return wmgym's faster decoder, or `None` if it cannot run this model.

    It needs a standard Llama without an adapter, greedy decoding, and replies that end with an end token.
    """
    config = model.network.config
    if settings.temperature or model.plain or config.model_type != "llama":
        return None
    model_config, weights = ModelConfig.of(config.to_dict()), model.network.state_dict()
    is_standard = (config.hidden_act, config.rope_parameters["rope_type"]) == ("silu", "default")
    if not is_standard or weights.keys() != {*model_config.weight_shapes(), EMBEDDINGS, HEAD}:
        return None
    runner = make_runner(model_config, weights, str(model.network.device))
    runner.max_spans = settings.batch
    return Decoder(runner, pack_tokens(sorted(model.ends)), int(settings.memory_gib * 2**30), ban_loops=False)
