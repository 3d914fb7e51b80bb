"""A world model that is a small transformer."""

from __future__ import annotations

import math
import weakref
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wmgym.core.errors import ConfigError, ModelError, check_int, short_repr
from wmgym.core.pin import refuse_pins
from wmgym.core.records import History, Prediction, Query, Scenario, Turn
from wmgym.inference.decoder import Decoder, Reply
from wmgym.inference.runner import make_runner
from wmgym.inference.tokens import Tokens, pack_tokens
from wmgym.models.folder import CheckpointFiles

MAX_REPLY_TOKENS = 512
MEMORY_GIB = 3.0
_LINGERING = 16
_PACKAGE = Path(__file__).absolute().parent.parent


@dataclass(eq=False)
class _Opening:
    """A scenario's tokens. Histories hold it, and when the last has gone, so have its keys and values."""

    tokens: Tokens
    group: object


class LearnedModel:
    """Reads scenario and history, and writes observation and outcome, greedily. No rule checks or corrects it.

    Attributes:
        target: The name of the target that it simulates, which is one that it was trained on.
    """

    needs_hidden_state = True

    def __init__(
        self,
        folder: Path,
        name: str,
        device: str = "cpu",
        target: str | None = None,
        memory_gib: float = MEMORY_GIB,
        threads: int | None = None,
    ) -> None:
        if isinstance(memory_gib, bool) or not isinstance(memory_gib, int | float) or not 0 <= memory_gib < 2**20:
            raise ConfigError(f"memory_gib is a number from 0 up, not {short_repr(memory_gib)}")
        read = CheckpointFiles.read(folder)
        if read.block:
            raise ConfigError(f"{folder} is a masked-diffusion model; load it as diffusion:{folder}")
        self.name, self.target = name, read.chosen(name, target)
        self.folder, self.shape, self.episode_tokenizer = folder.absolute(), read.shape, read.dialogues[self.target]
        runner = make_runner(
            read.shape, read.weights, device, None if threads is None else check_int("threads", threads)
        )
        self.decoder = Decoder(runner, chr(self.episode_tokenizer.end), int(memory_gib * 2**30))
        self.steerable = "steering" in self.episode_tokenizer.template.source
        self._arguments = (self.folder, name, device, target, memory_gib, threads)
        self._openings = weakref.WeakValueDictionary[str, _Opening]()
        # For a task that is played again at once, and for callers who build their histories anew for each batch.
        self._newest, self._in_last_batch = deque[_Opening](maxlen=_LINGERING), list[_Opening]()

    def predict(self, queries: Sequence[Query]) -> list[Prediction]:
        """One prediction per query. Its confidence is the probability that the model gives its whole reply."""
        refuse_pins(self, queries)
        prompts = [self._prompt(query) for query in queries]
        self._in_last_batch = [opening for opening, _ in prompts]
        replies = self.decoder.complete([(own.group, tokens) for own, tokens in prompts], MAX_REPLY_TOKENS)
        return [self.prediction(reply) for reply in replies]

    def prompt(self, query: Query) -> list[int]:
        """The tokens that the model reads for a query."""
        return list(map(ord, self._prompt(query)[1]))

    def prediction(self, reply: Reply) -> Prediction:
        """What a reply says."""
        if not reply.finished:
            raise ModelError(f"model {self.name} did not end its reply within {MAX_REPLY_TOKENS} tokens")
        observation, outcome = self.episode_tokenizer.read(list(map(ord, reply.tokens)))
        return Prediction(observation=observation, outcome=outcome, confidence=reply.probability)

    def needed_flops(self) -> int:
        """The arithmetic of its replies so far, with each token computed once and no draft."""
        shape, work = self.shape, self.decoder.work
        per_token = sum(math.prod(size) for size in shape.weights().values())
        per_pair = 2 * shape.num_hidden_layers * shape.num_attention_heads * shape.head_dim
        per_choice = shape.vocab_size * shape.hidden_size
        return 2 * (work.kept * per_token + work.attended * per_pair + work.written * per_choice)

    def _prompt(self, query: Query) -> tuple[_Opening, Tokens]:
        episode_tokenizer, scenario = self.episode_tokenizer, query.scenario

        def add(link: Any, turn: Turn) -> Any:
            return (
                link
                if turn.screened
                else (
                    pack_tokens(episode_tokenizer.question(turn.action, turn.notes) + episode_tokenizer.answer(turn)),
                    link,
                )
            )

        # A linked list, newest first, so that an episode's steps share their tokens.
        history = query.history if episode_tokenizer.context_config.history else History()
        link = history.fold((episode_tokenizer, scenario.digest), lambda: self._opening(scenario), add)
        chunks = [pack_tokens(episode_tokenizer.question(query.action, query.notes))]
        while type(link) is tuple:
            chunk, link = link
            chunks.append(chunk)
        tokens, context = link.tokens + "".join(reversed(chunks)), self.shape.max_position_embeddings
        if len(tokens) + MAX_REPLY_TOKENS > context:
            part = "episode" if episode_tokenizer.context_config.history else "step"
            raise ModelError(f"the {part} has outgrown the {context} tokens that model {self.name} reads")
        return link, tokens

    def _opening(self, scenario: Scenario) -> _Opening:
        if (opening := self._openings.get(scenario.digest)) is None:
            opening = self._openings[scenario.digest] = _Opening(
                pack_tokens(self.episode_tokenizer.opening(scenario)), object()
            )
            weakref.finalize(opening, self.decoder.memory.release, opening.group)
            self._newest.append(opening)
        return opening

    def __deepcopy__(self, memo: dict[int, Any]) -> LearnedModel:
        # Gymnasium deep-copies an env's arguments, and a stateless model can be shared.
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # Another machine may have the package in another place.
        folder, *others = self._arguments
        return _again, (folder.relative_to(_PACKAGE) if folder.is_relative_to(_PACKAGE) else folder, *others)


def _again(folder: Path, *others: Any) -> LearnedModel:
    return LearnedModel(_PACKAGE / folder, *others)
