"""Sets up a training run, from scratch, from a small model, or from the folder of an earlier run."""

from __future__ import annotations

import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import torch

from wmgym.core.episode import Episode, read_episodes
from wmgym.core.errors import ConfigError, DataError, reraise_as, short_repr
from wmgym.core.records import Scenario
from wmgym.core.registry import make_target, target_names
from wmgym.core.target import BUNDLED_MODELS, bundled_folders
from wmgym.inference.config import ModelConfig
from wmgym.models.checkpoint import Checkpoint
from wmgym.prompts.episode_tokenizer import EpisodeTokenizer
from wmgym.prompts.prompt_file import DEFAULT_PROMPT, PromptFile
from wmgym.training.config import TrainConfig
from wmgym.training.copying import FIRST_DRILLS, find_swaps
from wmgym.training.denoising import DenoisingStudent
from wmgym.training.scrambling import find_copied
from wmgym.training.student import Student
from wmgym.training.trainer import STATE_FILE, Trainer
from wmgym.training.vocabulary import count_texts, part_numbers, train_tokenizer

VOCABULARY_EPISODES = 10_000
"""The tokenizer is made from this many episodes of each file."""
ROPE_BASE = 2e6
"""So high that half of a head hardly turns over an episode, and can find a name wherever it stands."""


def make_trainer(
    files: Sequence[Path], folder: Path, recipe: TrainConfig, *, resume: bool = False, base: str | None = None
) -> Trainer:
    """A trainer for the targets that the files' episodes are of. `base` is a small model's folder or name."""
    with reraise_as(ConfigError, f"cannot use device {short_repr(recipe.device)}"):
        torch.zeros(1, device=recipe.device)
    torch.manual_seed(recipe.seed)
    if resume and (folder / STATE_FILE).exists():
        return _resumed(folder, recipe)
    if (folder / "model.safetensors").exists() or (folder / "config.json").exists():
        remedy = "pass --resume to go on with it, or " if (folder / STATE_FILE).exists() else ""
        raise ConfigError(f"{folder} holds a model already; {remedy}choose another folder")
    if base:
        return _continued(files, folder, recipe, base)
    samples = _samples(files, min(recipe.episodes_limit or VOCABULARY_EPISODES, VOCABULARY_EPISODES))
    prompts, owners, written, typed = {}, dict[str, PromptFile](), Counter[str](), Counter[str]()
    for target, episodes in samples.items():
        path = _prompt_file(target)
        with reraise_as(DataError, f"cannot apply {path}"):
            prompts[target] = PromptFile.read(path).fitted({id(e.scenario): e.scenario for e in episodes}.values())
            answers, actions = count_texts(episodes, prompts[target])
        owners |= dict.fromkeys(answers + actions, prompts[target])
        written, typed = written + answers, typed + actions
    names = "|".join(f"(?:{prompt.names})" for prompt in prompts.values())
    tokenizer = train_tokenizer(written, typed, names, lambda text: owners[text].pieces(text))
    dialogues = {
        target: EpisodeTokenizer(tokenizer, prompt.scenario, prompt.context_config)
        for target, prompt in prompts.items()
    }
    swaps = find_swaps([(samples[target], dialogues[target], prompts[target].swap) for target in samples])
    copied = find_copied(
        [(samples[target], own) for target, own in dialogues.items() if not own.context_config.history]
    )
    (first, episode_tokenizer), *others = dialogues.items()
    shape = _shape(recipe, tokenizer.get_vocab_size())
    student = _student(shape, part_numbers(tokenizer, names), episode_tokenizer.end, recipe.block)
    if swaps or copied:
        student.wire_for_copying()
    return Trainer(student, episode_tokenizer, first, recipe, folder, others=dict(others), swaps=swaps, copied=copied)


def _continued(files: Sequence[Path], folder: Path, recipe: TrainConfig, base: str) -> Trainer:
    start = Checkpoint.load(_bundled(files, base) if base in BUNDLED_MODELS else Path(base).expanduser())
    if start.block and not recipe.block:
        raise ConfigError(f"{base} is a masked-diffusion model; pass --objective diffusion")
    student = DenoisingStudent.after(start, recipe.block) if recipe.block else Student.of(start)
    dialogues = {start.target: start.episode_tokenizer, **start.others}
    stepwise = {target: own for target, own in dialogues.items() if not own.context_config.history}
    samples = _samples(files, VOCABULARY_EPISODES) if stepwise and files else {}
    copied = find_copied([(samples[target], own) for target, own in stepwise.items() if target in samples])
    return Trainer(
        student, start.episode_tokenizer, start.target, recipe, folder, others=start.others, copied=copied, drills=0
    )


def _bundled(files: Sequence[Path], base: str) -> Path:
    name, *_ = _samples(files, 1)
    if not (folder := bundled_folders(make_target(name)).get(base)):
        raise ConfigError(f"{name} has no {base} model; pass a folder as --base")
    return folder


def _student(shape: ModelConfig, parts: Sequence[Sequence[int]], end: int, block: int | None) -> Student:
    return DenoisingStudent(shape, parts, end, block) if block else Student(shape, parts, end)


def _samples(files: Sequence[Path], size: int) -> dict[str, list[Episode]]:
    """The first episodes of each file, by target. Those of one task share their scenario, to save memory."""
    samples: dict[str, list[Episode]] = defaultdict(list)
    scenarios: dict[str, Scenario] = {}
    for file in files:
        for episode in islice(read_episodes(file), size):
            scenario = scenarios.setdefault(episode.scenario.digest, episode.scenario)
            samples[episode.target].append(replace(episode, scenario=scenario))
    if not samples:
        raise DataError(f"no episodes in {', '.join(map(str, files))}")
    return samples


def _prompt_file(target: str) -> Path:
    if target in target_names():
        return make_target(target).prompt or DEFAULT_PROMPT
    warnings.warn(f"using the default prompt; pass --target MODULE:{target} for the target's own", stacklevel=3)
    return DEFAULT_PROMPT


def _shape(recipe: TrainConfig, vocabulary: int) -> ModelConfig:
    shared_heads = math.ceil(recipe.width / 64)
    return ModelConfig(
        vocab_size=vocabulary,
        hidden_size=recipe.width,
        intermediate_size=2 * recipe.width,
        num_hidden_layers=recipe.layers,
        num_attention_heads=2 * shared_heads,
        num_key_value_heads=shared_heads,
        rope_theta=ROPE_BASE,
    )


def _resumed(folder: Path, recipe: TrainConfig) -> Trainer:
    checkpoint = Checkpoint.load(folder)
    if checkpoint.block != recipe.block:
        flags = (
            f"with --objective diffusion --block {checkpoint.block}"
            if checkpoint.block
            else "without --objective diffusion"
        )
        raise ConfigError(f"the run in {folder} was started {flags}; resume it in the same way")
    with reraise_as(DataError, f"{folder / STATE_FILE} is damaged"):
        state = torch.load(folder / STATE_FILE, map_location="cpu", weights_only=True)
        parts = state["student"]["parts"].tolist()
        student = _student(checkpoint.network.shape, parts, checkpoint.episode_tokenizer.end, checkpoint.block)
        trainer = Trainer(
            student,
            checkpoint.episode_tokenizer,
            checkpoint.target,
            recipe,
            folder,
            others=checkpoint.others,
            swaps=state.get("swaps"),
            copied=state.get("copied", ()),
            drills=state.get("drills", FIRST_DRILLS),
        )
        trainer.resume(state)
    return trainer
