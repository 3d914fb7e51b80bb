"""The ScienceWorld target."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from wmgym.core.errors import ConfigError, MissingExtraError, short_repr
from wmgym.core.hooks import Briefing, Outline
from wmgym.core.protocols import Engine
from wmgym.core.records import History, Json, Scenario
from wmgym.core.rules import Check
from wmgym.core.target import AgentLike, Target
from wmgym.core.worker.pool import EnginePool, IsolatedEngine, PooledEngine
from wmgym.core.worker.process import DEFAULT_DEADLINE, Worker, check_timeout
from wmgym.envs.common.agents import GeneratorAgent
from wmgym.envs.common.cache import cached_json, read_bundle
from wmgym.envs.common.scores import fidelity_summary
from wmgym.envs.scienceworld import engine, explorer, messages, scripted
from wmgym.envs.scienceworld.engine import OfficialEngine, Variation
from wmgym.envs.scienceworld.outline import outline_task
from wmgym.envs.scienceworld.rules import RULES, SUB_GOALS
from wmgym.envs.scienceworld.rules.start import build_scenario
from wmgym.envs.scienceworld.scenario import word2world_briefing
from wmgym.envs.scienceworld.tasks import needs_circuit, parse_task, spell_out, task_ids

SIMPLIFICATIONS = (
    "easy",
    "noElectricalAction",
    "openContainers",
    "openDoors",
    "selfWateringFlowerPots",
    "teleportAction",
)
BUNDLE = Path(__file__).with_name("scenarios.json.xz")
_COMMAND = re.compile(r"[ -~]{0,300}")
_RESET = re.compile(r"\breset\b", re.IGNORECASE)
_MANUAL = """You do science experiments in a house: kitchen, bathroom, workshop, art studio, greenhouse, foundry,
bedroom, living room, hallway and outside. The commands:
look around, look at THING, look in THING, inventory, task, open door to ROOM, go to ROOM, open THING, close THING,
pick up THING, put down THING, move THING to THING, pour THING into THING, dunk THING in THING, mix THING,
activate THING, deactivate THING, connect THING to THING, disconnect THING, use THING on THING, read THING, eat THING,
focus on THING, wait, wait1.
"focus on" gives your answer, and focusing on the wrong thing loses the task. An ambiguous command gets a numbered menu,
which takes a number. What is not understood gets "No known action matches that input.\""""


class ScienceWorld(Target):
    """Thirty types of science experiment in a house of ten rooms.

    Args:
        data: Not used, because the tasks come with the engine.
        simplifications: Names from `SIMPLIFICATIONS`, as a list or as a comma-separated string.
        deadline: The time limit for one call to the engine, in seconds.
        engines: The maximum number of engine processes that the real envs share.
    """

    twin = "the official engine"
    needs = "the extra `scienceworld`, and Java"
    maturity = "measured"
    fidelity = fidelity_summary(Path(__file__).with_name("model"))
    splits = ("bundled", "test", "dev", "train", "training", "training_wide")
    training_split = "training"
    rules = RULES
    bundled = Path(__file__).with_name("model")
    prompt = Path(__file__).with_name("prompt.toml")
    manual = _MANUAL

    def __init__(
        self,
        *,
        data: str | os.PathLike[str] | None = None,
        simplifications: str | Sequence[str] | None = None,
        deadline: float = DEFAULT_DEADLINE,
        engines: int | None = None,
    ) -> None:
        super().__init__(data=data)
        self.simplifications = _parse_simplifications(simplifications or "")
        deadline = check_timeout(deadline)
        self._scenario_worker = Worker(engine.ScienceWorldEngine, "the ScienceWorld engine", deadline)
        self._pool = EnginePool(engine.ScienceWorldEngine, deadline, engines, share_process=False)

    def tasks(self, split: str) -> Sequence[str]:
        """Return the task ids of a split, except for tasks that the simplifications make impossible."""
        return tuple(task for task in task_ids(split) if self._is_possible(task))

    def scenario(self, task: str) -> Scenario:
        """Return the start of a task. This does not need the engine."""
        self._variation(task)
        return build_scenario(task, spell_out(self.simplifications, task))

    def gold_path(self, task: str) -> Sequence[str]:
        """Return the actions of the engine's expert."""
        return read_bundle(BUNDLE).get(self.cache_key("gold_path", task)) or self.ask_engine("gold_path", task)

    def ask_engine(self, method: str, task: str) -> Json:
        """Call a method of `ScienceWorldEngine` for a task, and cache the result."""
        variation = self._variation(task)
        try:
            version = engine.version()
        except MissingExtraError as error:
            raise MissingExtraError(f"this needs the engine to load {task}, but {error}") from None
        folder = version.split(",")[0].replace(" ", "-")
        name = f"{folder}/{self.cache_key(method, task)}.json"
        return cached_json(name, lambda: self._scenario_worker.call(method, variation))

    def cache_key(self, method: str, task: str) -> str:
        """Return the name under which a result of `ask_engine` is stored, in the cache and in the bundle."""
        return f"{self.simplifications or 'plain'}/{task}.{method}"

    def engine(self) -> PooledEngine:
        return PooledEngine(self._pool, engine.version(), self._variation)

    def other_engines(self) -> Mapping[str, Callable[[], Engine]]:
        """Return the official package's env."""
        build = partial(IsolatedEngine, OfficialEngine, engine.version(), DEFAULT_DEADLINE, self._variation)
        return {"official env.step": build}

    def agents(self) -> Mapping[str, AgentLike]:
        """Return the scripted agent, an expert that plays the gold path, and five agents that produce data."""
        agent = GeneratorAgent("scripted", scripted.play, idle="look around", covers=scripted.covers)
        return {"scripted": agent} | explorer.make_agents(self.scenario, self.gold_path)

    def briefing(self, scenario: Scenario, prompt: str) -> Briefing:
        """For the `word2world` format, describe every room. This needs the engine once per task."""
        if prompt == "word2world":
            return word2world_briefing(scenario, self.ask_engine("tour", scenario.task))
        return super().briefing(scenario, prompt)

    def outline(self, scenario: Scenario) -> Outline:
        """Give a symbol to each name and text that differs between variations, and list every room."""
        return outline_task(RULES.start(scenario))

    def screen(self, command: str) -> str | None:
        """Refuse `reset task`, which would undo a failure, and commands that are too long or not printable ASCII."""
        return None if _COMMAND.fullmatch(command) and not _RESET.search(command) else messages.NO_MATCH

    def is_refusal(self, observation: str) -> bool:
        """Return whether the engine did not understand an action or would not do it."""
        return messages.REFUSAL.match(observation) is not None

    def is_irreversible(self, scenario: Scenario, command: str) -> bool:
        """Return true for `focus`, which can lose the task, and for a number, which may answer a menu of `focus`."""
        return command.lower().startswith("focus") or messages.parse_choice(command) is not None

    def translate(self, command: str, shown: str, actual: str) -> str:
        """Turn the number of a menu option into the number that the same option has in the real menu."""
        return messages.translate_choice(command, shown, actual)

    def equivalent(self, scenario: Scenario, command: str, played: History, real: History) -> str:
        """Look for the menu before any commands that leave it open."""
        while played and real and (played.last.screened or played.last.action.lower() in messages.FREE_COMMANDS):
            played, real = played.prefix(len(played) - 1), real.prefix(len(played) - 1)
        return super().equivalent(scenario, command, played, real)

    def sub_goals(self) -> Sequence[Check]:
        """Return four checks: reaching 20, 40, 60 and 80 points of the engine's score."""
        return SUB_GOALS

    def close(self) -> None:
        """Stop the JVM that finds gold paths."""
        self._scenario_worker.close()

    def _is_possible(self, task: str) -> bool:
        return not (needs_circuit(task) and "noElectricalAction" in self.simplifications)

    def _variation(self, task: str) -> Variation:
        name, number = parse_task(task)
        if not self._is_possible(task):
            raise ConfigError(f"{task} needs electrical actions; leave out the simplification noElectricalAction")
        return Variation(name, number, ",".join(sorted(spell_out(self.simplifications, task))))


def _parse_simplifications(simplifications: str | Sequence[str]) -> str:
    """Return the simplifications as the engine expects them, always in the same order and spelling."""
    names = simplifications.split(",") if isinstance(simplifications, str) else simplifications
    known = {name.lower(): name for name in SIMPLIFICATIONS}
    if not isinstance(names, list | tuple) or any(str(name).strip().lower() not in {"", *known} for name in names):
        choices = ", ".join(SIMPLIFICATIONS)
        raise ConfigError(f"unknown simplifications {short_repr(simplifications)}; choose from {choices}")
    return ",".join(sorted({known[name.strip().lower()] for name in names if name.strip()}))
