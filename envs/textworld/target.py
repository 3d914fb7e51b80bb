"""The TextWorld target."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from wmgym.core.errors import ConfigError, DataError
from wmgym.core.hooks import Briefing, Outline
from wmgym.core.protocols import Engine
from wmgym.core.records import Scenario
from wmgym.core.rules import Check
from wmgym.core.target import AgentLike, Target
from wmgym.core.worker.pool import EnginePool, PooledEngine
from wmgym.core.worker.process import DEFAULT_DEADLINE, check_timeout
from wmgym.envs.common.agents import GeneratorAgent
from wmgym.envs.common.scores import fidelity_summary
from wmgym.envs.textworld import engine, explorer, messages, scripted
from wmgym.envs.textworld.outline import outline_game
from wmgym.envs.textworld.tasks import BUNDLE, GENERATED_ID, GENERATED_SPLITS, GameCache, generated_tasks
from wmgym.envs.textworld.world_model import RULES, SUB_GOALS

__all__ = ["BUNDLE", "TextWorld"]

_MAX_CACHED_SCENARIOS = 1024
_MANUAL = """You play a text adventure. Give one command at a time:
look, inventory, go north (or south, east, west), examine THING, open THING, close THING, take THING,
take THING from THING, drop THING, put THING on THING, insert THING into THING, lock THING with KEY,
unlock THING with KEY, eat THING, and in a kitchen: examine cookbook, slice (or dice, chop) FOOD with knife,
cook FOOD with stove (to fry), oven (to roast) or BBQ (to grill), prepare meal."""


class TextWorld(Target):
    """Text adventures from four generators, or from your game files.

    Args:
        data: A folder of games made by `tw-make`. They form the split `files`.
        deadline: The time limit for one call to the engine, in seconds.
        engines: The maximum number of engine processes that the real envs share.
    """

    twin = "the official engine"
    needs = "the extra `textworld`"
    maturity = "measured"
    fidelity = fidelity_summary(Path(__file__).with_name("model"))
    splits = (*GENERATED_SPLITS, "files")
    training_split = "training"
    rules = RULES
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
        self.game_cache = GameCache(check_timeout(deadline))
        self._scenarios: dict[str, Scenario] = {}

    def tasks(self, split: str) -> Sequence[str]:
        if split != "files":
            return generated_tasks(split)
        if self.data is None:
            raise ConfigError("the split 'files' needs a folder of your games; pass it as data= (--data)")
        if not self.data.is_dir():
            raise DataError(f"data must be a folder, but {self.data} is not a folder")
        return tuple(sorted(str(path) for path in self.data.iterdir() if path.suffix.lower() == ".z8"))

    def scenario(self, task: str) -> Scenario:
        """Return the start of a task, from the bundle, the cache or the generator. This compiles nothing."""
        if cached := self._scenarios.get(task):
            return cached
        start = self.game_cache.find_start(task)
        match = GENERATED_ID.fullmatch(task)
        fields = {field: start[field] for field in ("observation", "goal", "state", "setup")}
        scenario = Scenario(task=task, task_type=match[1] if match else "file", **fields)
        if match:  # A user's file may change, so it is read each time.
            if len(self._scenarios) >= _MAX_CACHED_SCENARIOS:
                self._scenarios = {}
            self._scenarios[task] = scenario
        return scenario

    def gold_path(self, task: str) -> Sequence[str]:
        """Return the game's walkthrough."""
        return self.game_cache.find_start(task)["walkthrough"]

    def engine(self) -> PooledEngine:
        return PooledEngine(self._pool, engine.version(), self.game_cache.story)

    def other_engines(self) -> Mapping[str, Callable[[], Engine]]:
        """Return an engine that compiles each game at every reset, as if the cache were empty."""
        return {"compiling each game": lambda: PooledEngine(self._pool, engine.version(), self.game_cache.recompile)}

    def prepare(self, task: str) -> None:
        """Compile the game."""
        self.game_cache.story(task)

    def agents(self) -> Mapping[str, AgentLike]:
        """Return the scripted agent, an expert that plays the walkthrough, and three agents that produce data."""
        agent = GeneratorAgent("scripted", scripted.play, idle="look")
        return {"scripted": agent} | explorer.make_agents(self.scenario, self.gold_path)

    def briefing(self, scenario: Scenario, prompt: str) -> Briefing:
        """For `word2world`, show the first admissible actions and no hidden state. This needs the engine once."""
        if prompt == "word2world":
            actions = ", ".join(self.game_cache.first_actions(scenario.task))
            return Briefing(hidden="", shown=f"{scenario.observation}\nAVAILABLE ACTIONS: {actions}")
        return super().briefing(scenario, prompt)

    def outline(self, scenario: Scenario) -> Outline:
        """Give a symbol to each name and fixed text, and list the first state as facts."""
        return outline_game(RULES.start(scenario))

    def command(self, scenario: Scenario, action: str) -> str:
        """Trim the action and remove a final full stop, which the game ignores."""
        trimmed = action.strip()
        return trimmed[:-1] if trimmed.endswith(".") and trimmed[-2:-1].isalnum() else trimmed

    def screen(self, command: str) -> str | None:
        """Refuse commands that could crash the interpreter, run two actions, or control the interpreter itself."""
        return messages.screen(command)

    def normalise(self, observation: str) -> str:
        """Remove the banner and the status line."""
        return messages.normalise(observation)

    def is_refusal(self, observation: str) -> bool:
        """Return whether the parser or the game refused an action."""
        return messages.REFUSAL.match(observation) is not None

    def sub_goals(self) -> Sequence[Check]:
        """Return two checks: finding a thing that a quest names, and then holding it or having half of the score."""
        return SUB_GOALS

    def close(self) -> None:
        """Stop the process that generates and compiles games."""
        self.game_cache.close()
