"""The own decoder under a `transformers` checkpoint of the Llama family."""

from __future__ import annotations

from wmgym.chat.pretrained import Pretrained
from wmgym.chat.settings import LocalSettings
from wmgym.inference.decoder import Decoder
from wmgym.inference.runner import runner_for
from wmgym.inference.tokens import packed
from wmgym.models.shape import EMBEDDINGS, HEAD, Shape


def decoder_for(model: Pretrained, settings: LocalSettings) -> Decoder | None:
    """`None` unless the network is a plain Llama with no adapter, and its replies are greedy and end in a token."""
    config = model.network.config
    if settings.temperature or model.plain or config.model_type != "llama":
        return None
    shape, weights = Shape.of(config.to_dict()), model.network.state_dict()
    plain = (config.hidden_act, config.rope_parameters["rope_type"]) == ("silu", "default")
    if not plain or weights.keys() != {*shape.weights(), EMBEDDINGS, HEAD}:
        return None
    runner = runner_for(shape, weights, str(model.network.device))
    runner.spans = settings.batch
    return Decoder(runner, packed(sorted(model.ends)), int(settings.memory_gib * 2**30), bars_loops=False)
