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
from wmgym.models.checkpoint import Checkpoint

MAX_REPLY_TOKENS = 512
MEMORY_GIB = 3.0
_RECENT_SCENARIOS = 16
_PACKAGE = Path(__file__).absolute().parent.parent


@dataclass(eq=False)
class _ScenarioPrefix:
    """A scenario's tokens. Histories keep it alive. When the last of them is gone, its group leaves the KV cache."""

    tokens: Tokens
    group: object


class LearnedModel:
    """Reads the scenario and the history, and greedily writes the observation and the outcome. No rule corrects it.

    Attributes:
        target: The name of the target that it simulates. The model was trained on this target.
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
            raise ConfigError(f"memory_gib must be a number from 0 to below 2**20, got {short_repr(memory_gib)}")
        if threads is not None:
            threads = check_int("threads", threads)
        checkpoint = Checkpoint.read(folder)
        if checkpoint.block:
            raise ConfigError(f"{folder} is a masked-diffusion model; load it as diffusion:{folder}")
        self.name, self.folder, self.config = name, folder.absolute(), checkpoint.config
        self.target = checkpoint.choose_target(name, target)
        self.episode_tokenizer = checkpoint.tokenizers[self.target]
        runner = make_runner(self.config, checkpoint.weights, device, threads)
        self.decoder = Decoder(runner, chr(self.episode_tokenizer.end), int(memory_gib * 2**30))
        self.steerable = "steering" in self.episode_tokenizer.template.source
        self._arguments = (self.folder, name, device, target, memory_gib, threads)
        self._prefixes = weakref.WeakValueDictionary[str, _ScenarioPrefix]()
        # These keep prefixes alive, for a task that is played again soon and for callers who rebuild their histories.
        self._recent, self._in_last_batch = deque[_ScenarioPrefix](maxlen=_RECENT_SCENARIOS), list[_ScenarioPrefix]()

    def predict(self, queries: Sequence[Query]) -> list[Prediction]:
        """Return a prediction for each query. Its confidence is the model's probability of the whole reply."""
        refuse_pins(self, queries)
        prompts = [self._build_prompt(query) for query in queries]
        self._in_last_batch = [prefix for prefix, _ in prompts]
        replies = self.decoder.complete([(prefix.group, tokens) for prefix, tokens in prompts], MAX_REPLY_TOKENS)
        return [self.prediction(reply) for reply in replies]

    def prompt(self, query: Query) -> list[int]:
        """Return the token ids that the model reads for a query."""
        return list(map(ord, self._build_prompt(query)[1]))

    def prediction(self, reply: Reply) -> Prediction:
        """Parse a reply of the decoder."""
        if not reply.finished:
            raise ModelError(f"model {self.name} did not end its reply within {MAX_REPLY_TOKENS} tokens")
        observation, outcome = self.episode_tokenizer.read(list(map(ord, reply.tokens)))
        return Prediction(observation=observation, outcome=outcome, confidence=reply.probability)

    def needed_flops(self) -> int:
        """Return the floating-point operations of the replies so far, without rejected drafts."""
        config, stats = self.config, self.decoder.stats
        per_token = sum(math.prod(shape) for shape in config.weight_shapes().values())
        per_pair = 2 * config.num_hidden_layers * config.num_attention_heads * config.head_dim
        per_choice = config.vocab_size * config.hidden_size
        return 2 * (stats.kept * per_token + stats.attended * per_pair + stats.written * per_choice)

    def _build_prompt(self, query: Query) -> tuple[_ScenarioPrefix, Tokens]:
        tokenizer, scenario = self.episode_tokenizer, query.scenario

        def add_turn(link: Any, turn: Turn) -> Any:
            if turn.screened:
                return link
            return pack_tokens(tokenizer.question(turn.action, turn.notes) + tokenizer.answer(turn)), link

        history = query.history if tokenizer.context_config.history else History()
        # A linked list from the newest turn back to the prefix, so that an episode's steps share their tokens.
        link = history.fold((tokenizer, scenario.digest), lambda: self._get_prefix(scenario), add_turn)
        chunks = [pack_tokens(tokenizer.question(query.action, query.notes))]
        while type(link) is tuple:
            chunk, link = link
            chunks.append(chunk)
        tokens = link.tokens + "".join(reversed(chunks))
        context = self.config.max_position_embeddings
        if len(tokens) + MAX_REPLY_TOKENS > context:
            part = "episode" if tokenizer.context_config.history else "step"
            raise ModelError(f"the {part} has outgrown the {context} tokens that model {self.name} reads")
        return link, tokens

    def _get_prefix(self, scenario: Scenario) -> _ScenarioPrefix:
        if (prefix := self._prefixes.get(scenario.digest)) is None:
            prefix = _ScenarioPrefix(pack_tokens(self.episode_tokenizer.opening(scenario)), group=object())
            self._prefixes[scenario.digest] = prefix
            weakref.finalize(prefix, self.decoder.kv_cache.release, prefix.group)
            self._recent.append(prefix)
        return prefix

    def __deepcopy__(self, memo: dict[int, Any]) -> LearnedModel:
        # Gymnasium deep-copies an env's arguments, and a stateless model can be shared.
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # A bundled folder is stored as a relative path, because another machine may have the package elsewhere.
        folder, *arguments = self._arguments
        return _unpickle, (folder.relative_to(_PACKAGE) if folder.is_relative_to(_PACKAGE) else folder, *arguments)


def _unpickle(folder: Path, *arguments: Any) -> LearnedModel:
    return LearnedModel(_PACKAGE / folder, *arguments)
