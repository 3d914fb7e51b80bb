"""A small model's prompts, answered by another runtime."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from wmgym.core.records import Prediction, Query
from wmgym.inference.decoder import Reply
from wmgym.inference.tokens import pack_tokens
from wmgym.models.learned import LearnedModel

Complete = Callable[[Sequence[Query], list[list[int]]], list[list[int]]]
"""From queries and their prompts to the tokens written, each with its end token if it has one."""


class BaselineModel:
    """A world model. Prompts are made and replies are read as wmgym's own are, so only the runtime differs."""

    def __init__(self, model: LearnedModel, complete: Complete) -> None:
        self._model, self._complete = model, complete

    def predict(self, queries: Sequence[Query]) -> list[Prediction]:
        """One prediction per query."""
        model = self._model
        written = self._complete(queries, [model.prompt(query) for query in queries])
        parts = (pack_tokens(tokens).partition(chr(model.episode_tokenizer.end)) for tokens in written)
        return [model.prediction(Reply(tokens=tokens, finished=bool(end))) for tokens, end, _ in parts]
