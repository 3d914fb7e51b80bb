"""Making sure that a resumed run does not mix the episodes of two models.

A folder stores a fingerprint of each model. An older folder has none, so its model and agent are asked again.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from wmgym.core.episode import Episode, iter_transcripts
from wmgym.core.protocols import WorldModel, call_agent
from wmgym.core.records import digest_of
from wmgym.core.rollout import CallbackAgent
from wmgym.core.target import AgentLike, Target, bundled_folders
from wmgym.core.traits import AgentTraits, ModelTraits, name_of
from wmgym.evaluation.accuracy import NOT_PLAYED, StepPrediction, predict_steps
from wmgym.parallel.executor import EpisodeExecutor
from wmgym.parallel.jobs import Job, ReplayJob

_MODEL_FILES = ("*.safetensors", "*model*.bin", "tokenizer.json", "wmgym.json")
_SAMPLED_EPISODES = 8
_CONFIDENCE_TOLERANCE = 0.02


def fingerprint_of(model: WorldModel, target: Target) -> str | None:
    """Return the model's own `fingerprint`, or else a hash of its weights if they are in a local folder."""
    if fingerprint := ModelTraits(model).fingerprint:
        return str(fingerprint)
    scheme, _, path = name_of(model).partition(":")
    folder = Path(path).expanduser() if scheme in ("hf", "diffusion") else bundled_folders(target).get(scheme)
    digests = []
    for file in sorted(file for pattern in _MODEL_FILES for file in folder.glob(pattern)) if folder else ():
        with file.open("rb") as weights:
            digests.append(hashlib.file_digest(weights, "sha256").hexdigest())
    return digest_of(digests) if digests else None


def model_has_changed(model: WorldModel, target: Target, played: Sequence[Episode], stored: Sequence[Episode]) -> bool:
    """Ask a model some stored questions again. This is for folders that have no fingerprint.

    Args:
        played: The episodes whose steps the model was asked about.
        stored: Its answers at that time, one episode for each of `played`.
    """
    if name_of(model).startswith("openai:"):  # Its calls cost money, and its name and settings identify it.
        return False

    def answers(steps: Iterable[StepPrediction]) -> list[object]:
        return [step.predicted for step in steps]

    played = played[:_SAMPLED_EPISODES]
    steps = predict_steps(model, target, played)
    for step in steps:
        old, new = stored[step.episode].turns[step.step - 1], step.predicted
        if new and not (new.matches(old) and abs(new.confidence - old.confidence) <= _CONFIDENCE_TOLERANCE):
            # A model that answers at random differs from its stored answers without having changed.
            return answers(predict_steps(model, target, played)) == answers(steps)
    return False


def agent_has_changed(agent: AgentLike | CallbackAgent, target: Target, stored: Sequence[Episode]) -> bool:
    """Return whether an agent would now act differently in its stored episodes. Language models are not asked."""
    if isinstance(agent, CallbackAgent) or AgentTraits(agent).usage:
        return False
    for episode in stored[:_SAMPLED_EPISODES]:
        transcripts = iter_transcripts(episode, target.offered(episode.scenario))
        for transcript, turn in zip(transcripts, episode.turns, strict=True):
            actions = call_agent(agent, [transcript])
            if target.command(episode.scenario, actions[0]) != turn.action:
                return call_agent(agent, [transcript]) == actions
    return False


class FrozenExecutor(EpisodeExecutor):
    """Lets no agent or model play. Each episode that a folder lacks comes back with the error `NOT_PLAYED`."""

    def run(self, job: Job[Any], items: Iterable[Any], count: int | None = None) -> Iterator[Episode]:
        """Run a replay, which needs only the engine, and refuse every other job."""
        if isinstance(job, ReplayJob):
            return super().run(job, items, count)
        return (job.failed_episode(self.run_context, item, NOT_PLAYED) for item in items)
