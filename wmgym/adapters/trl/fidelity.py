"""The data and the reward of TRL's `GRPOTrainer`, for a world model that learns to be faithful."""

from __future__ import annotations

import re
import shutil
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import Any

from datasets import Dataset
from rapidfuzz.distance import Indel

from wmgym.core.episode import Episode
from wmgym.core.errors import ConfigError, DataError, ModelError, short_repr
from wmgym.core.records import Outcome, Turn
from wmgym.core.registry import make_target
from wmgym.llm.client import Chat
from wmgym.llm.markup import strip_reasoning
from wmgym.llm.records import Message, Question
from wmgym.prompts.format import STORED_FORMAT_FILE, load_format, render
from wmgym.prompts.prompter import Prompter

_RULES: dict[str, Callable[[Turn, Turn], float]] = {
    "exact": Turn.matches,
    "outcome": lambda own, real: own.outcome == real.outcome,
    "similarity": lambda own, real: Indel.normalized_similarity(own.observation.split(), real.observation.split()),
}
_GRADE = re.compile(r"(?<![\d/.])([1-5])(?: ?/ ?5| out of 5)?\W*$")


class Fidelity:
    """Rewards a reply by how near it is to the real turn, from 0 to 1. One that cannot be read gets 0.

    Args:
        checkpoint: The model that is trained, which implies its prompt format unless `prompt` names one.
        weights: Those of `exact`, `outcome`, `similarity` and `judge` in the mix.
        judge: A chat model's string. Its failure raises `ModelError`, which stops training.
        **options: The target's own.
    """

    def __init__(
        self,
        target: str,
        checkpoint: str | Path,
        *,
        weights: Mapping[str, float] | None = None,
        prompt: str | Path | None = None,
        judge: str | None = None,
        judge_options: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        weights = {"exact": 1, "similarity": 1, "judge": 2 * bool(judge)} if weights is None else weights
        sound = all(name in (*_RULES, "judge") and 0 <= own < float("inf") for name, own in weights.items())
        if not sound or not any(weights.values()):
            raise ConfigError(
                f"weights gives some of {', '.join(_RULES)} and judge a number above 0: {short_repr(weights)}"
            )
        if bool(judge) != bool(weights.get("judge")):
            raise ConfigError("judge= and a weight for 'judge' go together")
        self._weights = {name: own / sum(weights.values()) for name, own in weights.items() if own}
        self._target, checkpoint = make_target(target, **options), str(checkpoint).removeprefix("hf:")
        if checkpoint == "bundled" and self._target.bundled:
            checkpoint = str(self._target.bundled)
        self._checkpoint = Path(checkpoint).expanduser()
        if not self._checkpoint.is_dir() and not re.fullmatch(r"\w[\w.-]*/[\w.-]+", checkpoint):
            raise DataError(f"{checkpoint} is neither a folder nor a hub id such as owner/model")
        self._prompter = Prompter(load_format(prompt, checkpoint, self._target), self._target)
        self._judge = Chat(judge, judge_options or {}) if judge else None
        self._brief = tomllib.loads(Path(__file__).with_name("judge.toml").read_text(encoding="utf-8"))

    def dataset(self, episodes: Iterable[Episode], seed: int = 0) -> Dataset:
        """One turn of each episode, drawn at random, with its real history as the prompt."""
        if isinstance(episodes, str):
            raise ConfigError(f"dataset takes episodes; pass wmgym.read_episodes({short_repr(episodes)})")
        rng, rows = Random(seed), []
        for episode in episodes:
            if episode.model not in (None, "rules"):
                raise DataError(f"{episode.task} was played in model {episode.model}; fidelity needs real episodes")
            if episode.target != self._target.name:
                raise DataError(f"{episode.task} is an episode of {episode.target}, not of {self._target.name}")
            if lessons := [
                own for own in self._prompter.lessons(episode) if own[2].notes or not episode.scenario.tools
            ]:
                question, _, turn = rng.choice(lessons)
                real = {"action": turn.action, "observation": turn.reply, "outcome": str(turn.outcome)}
                rows.append({"prompt": question.messages(0), "real": real})
        if not rows:
            raise DataError("the episodes have no turn that a model would answer")
        return Dataset.from_list(rows)

    def reward(self, completions: list[list[Message]], real: list[dict[str, str]], **_: Any) -> list[float]:
        """The weighted mix, for each completion."""
        truths = [
            Turn(action=own["action"], observation=own["observation"], outcome=Outcome(own["outcome"])) for own in real
        ]
        read = [self._read(own[-1]["content"]) for own in completions]
        pairs = {i: (own, truth) for i, (own, truth) in enumerate(zip(read, truths, strict=True)) if own}
        rewards = [0.0] * len(completions)
        for name, weight in self._weights.items():
            scores = (
                self._judged(list(pairs.values()))
                if name == "judge"
                else (_RULES[name](*own) for own in pairs.values())
            )
            for i, score in zip(pairs, scores, strict=True):
                rewards[i] += weight * score
        return rewards

    def save(self, trainer: Any, folder: str | Path) -> None:
        """Write the trained model so that `hf:FOLDER` asks it as it was asked here."""
        trainer.save_model(str(folder))
        small = self._prompter.format.name == "bundled" and (self._checkpoint / "wmgym.json").is_file()
        if small and Path(folder, "config.json").exists():  # A LoRA adapter has none.
            shutil.copy(self._checkpoint / "wmgym.json", folder)
        else:
            Path(folder, STORED_FORMAT_FILE).write_text(
                self._prompter.format.model_dump_json(indent=2), encoding="utf-8"
            )

    def _read(self, reply: str) -> Turn | None:
        try:
            observation, outcome = self._prompter.format.read(strip_reasoning(reply))
        except ModelError:
            return None
        return Turn(action="", observation=self._target.normalise(observation), outcome=outcome)

    def _judged(self, pairs: Sequence[tuple[Turn, Turn]]) -> list[float]:
        assert self._judge
        return [_grade(own.text) for own in self._judge.ask([self._question(*pair) for pair in pairs])]

    def _question(self, own: Turn, real: Turn) -> Question:
        asked = Message(role="user", content=render(self._brief["user"], {"own": own, "real": real}))
        return Question(messages=lambda _: [Message(role="system", content=self._brief["system"]), asked], check=_grade)


def _grade(reply: str) -> float:
    if not (grade := _GRADE.search(reply[-40:])):
        raise ModelError("it does not end in a grade from 1 to 5")
    return (int(grade[1]) - 1) / 4
