"""A world model that is a masked-diffusion model."""

from __future__ import annotations

import math
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from wmgym.core.errors import ConfigError, ModelError, require_extra, reraise_as, short_repr
from wmgym.core.pin import PARTS, Pin
from wmgym.core.records import Json, Prediction, Query
from wmgym.core.target import Target
from wmgym.models.diffusion import pinning
from wmgym.models.diffusion.protocols import Denoiser, Voice
from wmgym.models.diffusion.sampler import Draft, Job, Sampler, run, together
from wmgym.models.diffusion.settings import PublishedSampling, Sampling
from wmgym.models.diffusion.small import SmallDenoiser, SmallVoice
from wmgym.models.folder import CheckpointFiles
from wmgym.models.prompted import PROMPT_OPTIONS, make_prompter

_UNSHAPING = {"batch", "device", "memory_gib", "trust_remote_code"}


class DiffusionModel:
    """Fills in each reply block by block, around any pin. No rule checks or corrects it.

    Attributes:
        target: For a small model, the name of the target that it simulates.
    """

    pinnable = PARTS
    denoiser: Denoiser
    voice: Voice

    def __init__(self, name: str, checkpoint: str, target: Target | None, options: Mapping[str, Any]) -> None:
        self.name, self._arguments, self._lock = name, (name, target, dict(options)), threading.Lock()
        folder = Path(checkpoint).expanduser()
        small = (folder / "wmgym.json").is_file()
        self._prompting = {} if small else {key: own for key, own in options.items() if key in PROMPT_OPTIONS}
        rest = {key: value for key, value in options.items() if key not in self._prompting}
        self._sampling = sampling = (
            Sampling.of(name, rest) if small else PublishedSampling.of(name, rest, PROMPT_OPTIONS)
        )
        with reraise_as(ConfigError, f"cannot use device {short_repr(sampling.device)}"):
            torch.zeros(1, device=sampling.device)
        if isinstance(sampling, PublishedSampling):
            with require_extra("hf", name):
                from wmgym.models.diffusion.published import PublishedDenoiser, PublishedVoice
            prompter = make_prompter(f"hf:{checkpoint}", target, self._prompting)
            self.denoiser = denoiser = PublishedDenoiser(checkpoint, sampling)
            self.voice = PublishedVoice(denoiser.model, prompter, sampling.max_tokens)
            self.steerable = "steering" in prompter.format.variables
            return
        if not (read := CheckpointFiles.read(folder)).block:
            remedy = f"load it as hf:{checkpoint}, or train on from it with --objective diffusion"
            raise ConfigError(f"{checkpoint} is an autoregressive model; {remedy}")
        if sampling.max_tokens >= (context := read.shape.max_position_embeddings):
            raise ConfigError(f"{name} reads {context:,} tokens, prompt and reply together; lower max_tokens")
        self.target = read.chosen(name, target.name if target else None)
        episode_tokenizer = read.dialogues[self.target]
        self.denoiser = SmallDenoiser(read, episode_tokenizer.end, sampling)
        self.voice = SmallVoice(episode_tokenizer, context - sampling.max_tokens)
        self.steerable = "steering" in episode_tokenizer.template.source

    @property
    def settings(self) -> Json:
        """All that shapes its answers, besides its name."""
        return self._sampling.model_dump(exclude=_UNSHAPING) | {key: str(own) for key, own in self._prompting.items()}

    def predict(self, queries: Sequence[Query]) -> list[Prediction]:
        """One prediction per query. Its confidence is the product of its tokens' probabilities when unmasked."""
        batch, jobs = self._sampling.batch, list(map(self._answer, queries))
        plain = [i for i, query in enumerate(queries) if not query.pin]
        # A pinned reply fills a batch by itself.
        groups = [plain[start : start + batch] for start in range(0, len(plain), batch)]
        groups += [[i] for i, query in enumerate(queries) if query.pin]
        predictions: dict[int, Prediction] = {}
        with self._lock:
            for group in groups:
                predictions.update(
                    zip(group, run(together([jobs[i] for i in group]), self.denoiser, batch), strict=True)
                )
        return [predictions[i] for i in range(len(queries))]

    def _answer(self, query: Query) -> Job[Prediction]:
        prompt, dropped = self.voice.prompt(query)
        sampler = Sampler(self.denoiser, self._sampling, prompt, query.seed)
        if query.pin:
            return replace((yield from pinning.pinned_reply(sampler, self.voice, Pin.of(query.pin))), dropped=dropped)
        draft = yield from sampler.finish(Draft(), {})
        if not draft.ended:
            raise ModelError(f"model {self.name} did not end its reply within max_tokens={self._sampling.max_tokens}")
        observation, outcome = self.voice.read(self.voice.decode(draft.tokens))
        return Prediction(observation=observation, outcome=outcome, confidence=math.exp(draft.score), dropped=dropped)

    def __deepcopy__(self, memo: dict[int, Any]) -> DiffusionModel:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _again, self._arguments


def _again(name: str, target: Target | None, options: Mapping[str, Any]) -> object:
    from wmgym.models.loading import load_model  # It imports this module.

    return load_model(name, target=target, **options)
