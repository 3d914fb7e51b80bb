"""A world model that is a small transformer."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from wmgym.core.errors import ConfigError, ModelError
from wmgym.core.records import Prediction, Query, Turn
from wmgym.models.checkpoint import Checkpoint
from wmgym.models.decoder import Decoder, Reply

MAX_REPLY_TOKENS = 512
MAX_BATCH = 256

if hasattr(os, "register_at_fork"):
    # A forked child, such as a worker of an async vector env, would wait for ever on its parent's thread pool.
    os.register_at_fork(after_in_child=partial(torch.set_num_threads, 1))


class LearnedModel:
    """Reads scenario and history, and writes observation and outcome, greedily. No rule checks or corrects it.

    Attributes:
        target: The name of the target that it simulates, which is one that it was trained on.
    """

    def __init__(self, folder: Path, name: str, device: str = "cpu", target: str | None = None) -> None:
        checkpoint = Checkpoint.load(folder)
        known = [checkpoint.target, *checkpoint.others]
        if target is None and len(known) > 1:
            raise ConfigError(f"{name} was trained on {', '.join(known)}; say which is meant with target=")
        self.name, self.target = name, target or known[0]
        if self.target not in known:
            raise ConfigError(f"{name} was trained on {', '.join(known)}, not on {target}")
        self.dialogue = checkpoint.others.get(self.target, checkpoint.dialogue)
        self.decoder = Decoder(checkpoint.network.to(device), checkpoint.embeddings.to(device), self.dialogue.end)
        self._context = checkpoint.network.shape.max_position_embeddings
        self._arguments = (folder.resolve(), name, device, target)
        self._lock = threading.Lock()

    def predict(self, queries: Sequence[Query]) -> list[Prediction]:
        """One prediction per query. Its confidence is the probability that the model gives its whole reply."""
        prompts = [(query.scenario.digest, self.prompt(query)) for query in queries]
        replies: list[Reply] = []
        with self._lock:
            for start in range(0, len(prompts), MAX_BATCH):
                replies += self.decoder.complete(prompts[start : start + MAX_BATCH], MAX_REPLY_TOKENS)
        return [self._prediction(reply) for reply in replies]

    def prompt(self, query: Query) -> list[int]:
        """The tokens that the model reads for a query."""
        dialogue = self.dialogue

        def add(chunks: Any, turn: Turn) -> Any:
            return chunks if turn.screened else (dialogue.question(turn.action) + dialogue.answer(turn), chunks)

        # A linked list, newest first, so that an episode's steps share their tokens.
        link = query.history.fold(
            (dialogue, query.scenario.digest), lambda: (dialogue.opening(query.scenario), None), add
        )
        chunks = [dialogue.question(query.action)]
        while link:
            chunk, link = link
            chunks.append(chunk)
        tokens = [token for chunk in reversed(chunks) for token in chunk]
        if len(tokens) + MAX_REPLY_TOKENS > self._context:
            raise ModelError(f"the episode has outgrown the {self._context} tokens that model {self.name} reads")
        return tokens

    def _prediction(self, reply: Reply) -> Prediction:
        if not reply.finished:
            raise ModelError(f"model {self.name} did not end its reply within {MAX_REPLY_TOKENS} tokens")
        observation, outcome = self.dialogue.read(reply.tokens)
        return Prediction(observation=observation, outcome=outcome, confidence=reply.probability)

    def __deepcopy__(self, memo: dict[int, Any]) -> LearnedModel:
        # Gymnasium deep-copies an env's arguments, and a stateless model can be shared.
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return LearnedModel, self._arguments
