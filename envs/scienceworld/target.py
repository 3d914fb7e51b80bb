"""ScienceWorld as a wmgym target."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from wmgym.core.errors import ConfigError, MissingExtraError, short_repr
from wmgym.core.hooks import Briefing
from wmgym.core.protocols import Engine
from wmgym.core.records import Json, Scenario, Transcript
from wmgym.core.target import AgentLike, Target
from wmgym.core.worker.pool import EnginePool, IsolatedEngine, PooledEngine
from wmgym.core.worker.process import DEFAULT_DEADLINE, Worker, check_timeout
from wmgym.envs.common.agents import ActionGenerator, GeneratorAgent, play_actions
from wmgym.envs.common.cache import cached_json, read_bundle
from wmgym.envs.scienceworld import engine, explorer, messages, scripted
from wmgym.envs.scienceworld.engine import OfficialEngine, Variation
from wmgym.envs.scienceworld.scenario import for_word2world
from wmgym.envs.scienceworld.tasks import parse_task, task_ids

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
_ELECTRICAL = ("power-component", "test-conductivity")
_MANUAL = """You do science experiments in a house: kitchen, bathroom, workshop, art studio, greenhouse, foundry,
bedroom, living room, hallway and outside. The commands:
look around, look at THING, look in THING, inventory, task, open door to ROOM, go to ROOM, open THING, close THING,
pick up THING, put down THING, move THING to THING, pour THING into THING, dunk THING in THING, mix THING,
activate THING, deactivate THING, connect THING to THING, disconnect THING, use THING on THING, read THING, eat THING,
focus on THING, wait, wait1.
"focus on" gives your answer, and focusing on the wrong thing loses the task. An ambiguous command gets a numbered menu,
which takes a number. What is not understood gets "No known action matches that input.\""""


class ScienceWorld(Target):
    """Thirty kinds of science experiment in a house of ten rooms.

    Args:
        data: Not used, as the tasks come with the engine.
        simplifications: Names from `SIMPLIFICATIONS`, as a list or with commas between them.
        deadline: The seconds that the engine may take over one call.
        engines: The most processes that its real envs run in.
    """

    twin, needs = "the official engine", "the extra `scienceworld`, and Java"
    fidelity = "exact match 85.76%, consistency ratio 0.722"
    splits = ("bundled", "test", "dev", "train", "training", "training_wide")
    training_split = "training"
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
        self.simplifications, deadline = _checked(simplifications or ""), check_timeout(deadline)
        self._surveyor = Worker(engine.ScienceWorldEngine, "the ScienceWorld engine", deadline)
        self._pool = EnginePool(engine.ScienceWorldEngine, deadline, engines, share_process=False)

    def tasks(self, split: str) -> Sequence[str]:
        """The task ids of a split, without those that the simplifications make impossible."""
        return tuple(task for task in task_ids(split) if self._possible(task))

    def scenario(self, task: str) -> Scenario:
        """The start of a task, from the bundle, the cache or the engine."""
        return Scenario(task=task, task_type=self._variation(task).name, **self._known("start_of", task))

    def gold_path(self, task: str) -> Sequence[str]:
        """The actions of the engine's own expert."""
        return self._known("gold_path", task)

    def ask(self, question: str, task: str) -> Json:
        """What a method of the engine returns for a task. It is asked once, and the answer is cached."""
        variation = self._variation(task)
        try:
            version = engine.version()
        except MissingExtraError as error:
            raise MissingExtraError(f"this needs the engine to load {task}, but {error}") from None
        name = f"{version.split(',')[0].replace(' ', '-')}/{self.key(question, task)}.json"
        return cached_json(name, lambda: self._surveyor.call(question, variation))

    def key(self, question: str, task: str) -> str:
        """The name of an answer, in the cache and in the bundle."""
        return f"{self.simplifications or 'plain'}/{task}.{question}"

    def engine(self) -> PooledEngine:
        """Open the real engine."""
        return PooledEngine(self._pool, engine.version(), self._variation)

    def other_engines(self) -> Mapping[str, Callable[[], Engine]]:
        """The package's own env."""
        build = partial(IsolatedEngine, OfficialEngine, engine.version(), DEFAULT_DEADLINE, self._variation)
        return {"official env.step": build}

    def agents(self) -> Mapping[str, AgentLike]:
        """One agent that reads the text, the gold path, and four that make data."""

        def expert(transcript: Transcript) -> ActionGenerator:
            return play_actions(self.gold_path(transcript.task))

        knowing = {"expert": expert} | explorer.styles(self.scenario, self.gold_path)
        agents = {
            name: GeneratorAgent(name, play, idle="look around", reads_observations=False)
            for name, play in knowing.items()
        }
        return {
            "scripted": GeneratorAgent("scripted", scripted.play, idle="look around", covers=scripted.covers)
        } | agents

    def briefing(self, scenario: Scenario, prompt: str) -> Briefing:
        """For `word2world`, a tour of the rooms, which needs the engine once."""
        if prompt == "word2world":
            return for_word2world(scenario, self.ask("tour", scenario.task))
        return super().briefing(scenario, prompt)

    def screen(self, command: str) -> str | None:
        """Refuse `reset task`, which would undo a failure, and what is too long or is not plain ASCII."""
        return None if _COMMAND.fullmatch(command) and not _RESET.search(command) else messages.NO_MATCH

    def is_refusal(self, observation: str) -> bool:
        """Whether the engine did not understand an action or would not do it."""
        return messages.is_refusal(observation)

    def is_irreversible(self, scenario: Scenario, command: str) -> bool:
        """A wrong `focus` loses the task, and a number may answer its menu."""
        return command.lower().startswith("focus") or command.isdigit()

    def translate(self, command: str, shown: str, actual: str) -> str:
        """A menu number as the real menu numbers the same option."""
        return messages.same_choice(command, shown, actual)

    def close(self) -> None:
        """Stop the JVM that builds scenarios."""
        self._surveyor.close()

    def _known(self, question: str, task: str) -> Json:
        return read_bundle(BUNDLE).get(self.key(question, task)) or self.ask(question, task)

    def _possible(self, task: str) -> bool:
        return not (task.startswith(_ELECTRICAL) and "noElectricalAction" in self.simplifications)

    def _variation(self, task: str) -> Variation:
        name, number = parse_task(task)
        if not self._possible(task):
            raise ConfigError(f"{task} needs electrical actions; leave out the simplification noElectricalAction")
        return Variation(name, number, self.simplifications)


def _checked(simplifications: str | Sequence[str]) -> str:
    """The simplifications as the engine takes them, in one order and spelling."""
    given = simplifications.split(",") if isinstance(simplifications, str) else simplifications
    known = {name.lower(): name for name in SIMPLIFICATIONS}
    if not isinstance(given, list | tuple) or any(str(name).strip().lower() not in {"", *known} for name in given):
        raise ConfigError(
            f"unknown simplifications {short_repr(simplifications)}; choose from {', '.join(SIMPLIFICATIONS)}"
        )
    return ",".join(sorted({known[name.strip().lower()] for name in given if name.strip()}))
