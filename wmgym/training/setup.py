"""Sets up a training run, from scratch or from the folder of an earlier one."""

from __future__ import annotations

import math
import tomllib
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import torch

from wmgym.core.episode import Episode, read_episodes
from wmgym.core.errors import ConfigError, DataError, quoted, reported_as
from wmgym.core.registry import make_target, target_names
from wmgym.models.checkpoint import Checkpoint
from wmgym.models.dialogue import Dialogue, ScenarioTemplate, reply_text
from wmgym.models.network import Shape
from wmgym.training.recipe import Recipe
from wmgym.training.student import Student
from wmgym.training.trainer import STATE_FILE, Trainer
from wmgym.training.vocabulary import part_numbers, train_tokenizer

VOCABULARY_EPISODES = 10_000
"""The tokenizer is made from this many episodes of each file."""
DEFAULT_PROMPT = Path(__file__).with_name("prompt.toml")


def make_trainer(files: Sequence[Path], folder: Path, recipe: Recipe, *, resume: bool = False) -> Trainer:
    """A trainer for the target that the files' episodes are of."""
    with reported_as(ConfigError, f"cannot use device {quoted(recipe.device)}"):
        torch.zeros(1, device=recipe.device)
    first = [episode for file in files for episode in islice(read_episodes(file), 1)]
    if not first:
        raise DataError(f"no episodes in {', '.join(map(str, files))}")
    torch.manual_seed(recipe.seed)
    if resume and (folder / STATE_FILE).exists():
        return _resumed(folder, recipe)
    if (folder / "model.safetensors").exists() or (folder / "config.json").exists():
        remedy = "pass --resume to go on with it, or " if (folder / STATE_FILE).exists() else ""
        raise ConfigError(f"{folder} holds a model already; {remedy}choose another folder")
    target = first[0].target
    own = make_target(target).prompt if target in target_names() else None
    if target not in target_names():
        warnings.warn(f"using the default prompt; pass --target MODULE:{target} for the target's own", stacklevel=2)
    with reported_as(DataError, f"cannot apply {own or DEFAULT_PROMPT}"):
        prompt = tomllib.loads((own or DEFAULT_PROMPT).read_text(encoding="utf-8-sig"))
        template = ScenarioTemplate(prompt["scenario"])
        sample = (episode for file in files for episode in islice(read_episodes(file), VOCABULARY_EPISODES))
        tokenizer = train_tokenizer(*_texts(sample, template), prompt["names"])
    shared_heads = math.ceil(recipe.width / 64)
    shape = Shape(
        vocab_size=tokenizer.get_vocab_size(),
        hidden_size=recipe.width,
        intermediate_size=2 * recipe.width,
        num_hidden_layers=recipe.layers,
        num_attention_heads=2 * shared_heads,
        num_key_value_heads=shared_heads,
    )
    dialogue = Dialogue(tokenizer, template)
    student = Student(shape, part_numbers(tokenizer, prompt["names"]), dialogue.end)
    return Trainer(student, dialogue, target, recipe, folder)


def _resumed(folder: Path, recipe: Recipe) -> Trainer:
    checkpoint = Checkpoint.load(folder)
    with reported_as(DataError, f"{folder / STATE_FILE} is damaged"):
        state = torch.load(folder / STATE_FILE, map_location="cpu", weights_only=True)
        student = Student(checkpoint.network.shape, state["student"]["parts"].tolist(), checkpoint.dialogue.end)
        trainer = Trainer(student, checkpoint.dialogue, checkpoint.target, recipe, folder)
        trainer.resume(state)
    return trainer


def _texts(episodes: Iterable[Episode], template: ScenarioTemplate) -> tuple[Counter[str], Counter[str]]:
    """What the environment wrote and what the agents typed."""
    written, typed = Counter[str](), Counter[str]()
    for episode in episodes:
        turns = [turn for turn in episode.turns if not turn.screened]
        written.update([template.render(episode.scenario), *map(reply_text, turns)])
        typed.update(turn.action for turn in turns)
    return written, typed
