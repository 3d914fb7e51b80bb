"""TextWorld as a wmgym target."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from wmgym.core.errors import ConfigError, DataError, MissingExtraError
from wmgym.core.hooks import Briefing
from wmgym.core.protocols import Engine
from wmgym.core.records import Json, Scenario, Transcript
from wmgym.core.target import AgentLike, Target
from wmgym.core.worker.pool import EnginePool, PooledEngine
from wmgym.core.worker.process import DEFAULT_DEADLINE, check_timeout
from wmgym.envs.common.agents import ActionGenerator, GeneratorAgent, play_actions
from wmgym.envs.common.cache import read_bundle
from wmgym.envs.textworld import engine, explorer, messages, scripted
from wmgym.envs.textworld.tasks import FAMILIES, GENERATED, TRAINING, Library, check_id, generated_tasks

BUNDLE = Path(__file__).with_name("scenarios.json.xz")
_MANUAL = """You play a text adventure. Give one command at a time:
look, inventory, go north (or south, east, west), examine THING, open THING, close THING, take THING,
take THING from THING, drop THING, put THING on THING, insert THING into THING, lock THING with KEY,
unlock THING with KEY, eat THING, and in a kitchen: examine cookbook, slice (or dice, chop) FOOD with knife,
cook FOOD with stove (to fry), oven (to roast) or BBQ (to grill), prepare meal."""


class TextWorld(Target):
    """Text adventures from four generators, or from the user's own files.

    Args:
        data: A folder of games made by `tw-make`, which the split `files` lists.
        deadline: The seconds that the engine may take over one call.
        engines: The most processes that its real envs run in.
    """

    twin, needs = "the official engine", "the extra `textworld`"
    fidelity = "exact match 92.48%, consistency ratio 0.867"
    splits = ("bundled", *FAMILIES, *TRAINING, "files")
    training_split = "training"
    bundled = Path(__file__).with_name("model")
    prompt = Path(__file__).with_name("prompt.toml")
    manual = _MANUAL

    def __init__(
        self,
        *,
        data: str | os.PathLike[str] | None = None,
        deadline: float = DEFAULT_DEADLINE,
        engines: int | None = None,
    ) -> None:
        super().__init__(data=data)
        self._pool = EnginePool(engine.TextWorldEngine, check_timeout(deadline), engines, share_process=True)
        self.library = Library(check_timeout(deadline))

    def tasks(self, split: str) -> Sequence[str]:
        """The task ids of a split."""
        if split != "files":
            return generated_tasks(split)
        if self.data is None:
            raise ConfigError("the split files lists a folder of your own games; pass data= (--data)")
        if not self.data.is_dir():
            raise DataError(f"{self.data} is not a folder")
        return tuple(sorted(str(path) for path in self.data.iterdir() if path.suffix.lower() == ".z8"))

    def scenario(self, task: str) -> Scenario:
        """The start of a task, from the bundle, the cache or the engine."""
        start, match = self._start(task), GENERATED.fullmatch(task)
        task_type = match[1] if match else "file"
        return Scenario(
            task=task, task_type=task_type, observation=start["observation"], goal=start["goal"], state=start["state"]
        )

    def gold_path(self, task: str) -> Sequence[str]:
        """The game's own walkthrough."""
        return self._start(task)["walkthrough"]

    def engine(self) -> PooledEngine:
        """Open the real engine."""
        return PooledEngine(self._pool, engine.version(), self.library.story)

    def other_engines(self) -> Mapping[str, Callable[[], Engine]]:
        """The same engine, as if no game had been compiled before."""
        return {"compiling each game": lambda: PooledEngine(self._pool, engine.version(), self.library.compiled_again)}

    def prepare(self, task: str) -> None:
        """Compile the game."""
        self.library.story(task)

    def agents(self) -> Mapping[str, AgentLike]:
        """One agent that reads the text, the walkthrough, and three that make data."""

        def expert(transcript: Transcript) -> ActionGenerator:
            return play_actions(self.gold_path(transcript.task))

        knowing = {"expert": expert} | explorer.styles(self.scenario, self.gold_path)
        agents = {
            name: GeneratorAgent(name, play, idle="look", reads_observations=False) for name, play in knowing.items()
        }
        return {"scripted": GeneratorAgent("scripted", scripted.play, idle="look")} | agents

    def briefing(self, scenario: Scenario, prompt: str) -> Briefing:
        """For `word2world`, no hidden state and the first admissible actions, which need the engine once."""
        if prompt == "word2world":
            actions = ", ".join(self.library.first_actions(scenario.task))
            return Briefing(hidden="", shown=f"{scenario.observation}\nAVAILABLE ACTIONS: {actions}")
        return super().briefing(scenario, prompt)

    def command(self, scenario: Scenario, action: str) -> str:
        """The action without a closing full stop, which the game ignores."""
        trimmed = action.strip()
        return trimmed[:-1] if trimmed.endswith(".") and trimmed[-2:-1].isalnum() else trimmed

    def screen(self, command: str) -> str | None:
        """Refuse what could crash the interpreter, run two actions, or step outside the game."""
        return messages.screen(command)

    def normalise(self, observation: str) -> str:
        """The text without banner and status line."""
        return messages.normalise(observation)

    def is_refusal(self, observation: str) -> bool:
        """Whether the parser or the game turned an action down."""
        return messages.is_refusal(observation)

    def close(self) -> None:
        """Stop the process that compiles games."""
        self.library.close()

    def _start(self, task: str) -> Json:
        check_id(task)
        try:
            return read_bundle(BUNDLE).get(task) or self.library.start(task)
        except MissingExtraError as error:
            raise MissingExtraError(f"{task} is not a bundled game, and {error}") from None
