"""The two runtimes of `transformers`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from wmgym.bench.baselines import BaselineModel
from wmgym.core.errors import ModelError
from wmgym.core.records import Query
from wmgym.models.learned import MAX_REPLY_TOKENS, LearnedModel

_PAGE = 16
_TOKENS_PER_ENV = 4096
_PATIENCE = 600


@contextmanager
def generate(model: LearnedModel, envs: int) -> Iterator[BaselineModel]:
    """Plain `generate` on a padded batch, which keeps nothing from step to step."""
    network, end = _network(model), model.episode_tokenizer.end

    def complete(queries: Sequence[Query], prompts: list[list[int]]) -> list[list[int]]:
        width = max(map(len, prompts))
        tokens = torch.tensor([[end] * (width - len(prompt)) + prompt for prompt in prompts])
        mask = torch.arange(width) >= torch.tensor([[width - len(prompt)] for prompt in prompts])
        return network.generate(tokens, attention_mask=mask.long(), max_new_tokens=MAX_REPLY_TOKENS)[:, width:].tolist()

    yield BaselineModel(model, complete)


@contextmanager
def continuous_batching(model: LearnedModel, envs: int) -> Iterator[BaselineModel]:
    """One long-lived manager, with small pages, so that steps share their prefixes."""
    pages = transformers.ContinuousBatchingConfig(
        page_size=_PAGE, num_blocks=envs * _TOKENS_PER_ENV // _PAGE, max_batch_tokens=256
    )
    with _network(model).continuous_batching_context_manager(continuous_batching_config=pages) as manager:

        def complete(queries: Sequence[Query], prompts: list[list[int]]) -> list[list[int]]:
            asked = [manager.add_request(prompt, max_new_tokens=MAX_REPLY_TOKENS) for prompt in prompts]
            results = [manager.get_result(timeout=_PATIENCE) for _ in asked]
            if not all(results):
                raise ModelError("continuous batching gave no result")
            written = {result.request_id: result.generated_tokens for result in results}
            return [written[request] for request in asked]

        yield BaselineModel(model, complete)


def _network(model: LearnedModel) -> Any:
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    return transformers.AutoModelForCausalLM.from_pretrained(model.folder, dtype=torch.float32)
