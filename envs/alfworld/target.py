"""ALFWorld as a wmgym target."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from wmgym.core.errors import ConfigError, DataError, reraise_as, short_repr
from wmgym.core.hooks import Briefing
from wmgym.core.records import Scenario
from wmgym.core.rules import Check
from wmgym.core.target import AgentLike, Target
from wmgym.core.worker.pool import EnginePool, PooledEngine
from wmgym.core.worker.process import DEFAULT_DEADLINE, check_timeout
from wmgym.envs.alfworld import engine
from wmgym.envs.alfworld.explorer import OpenLoopAgent, explorer, noisy, rummager
from wmgym.envs.alfworld.game import read_file, read_game
from wmgym.envs.alfworld.messages import REFUSAL
from wmgym.envs.alfworld.rules import RULES, SUB_GOALS
from wmgym.envs.alfworld.scenario import for_word2world, in_words, scenario_of
from wmgym.envs.alfworld.scripted import scripted
from wmgym.envs.alfworld.tasks import EVALUATION, SIZES, TRAINING, game_path, generate, list_tasks

_GENERATED = re.compile(r"generated/(0|[1-9][0-9]{0,17})")
_COMMAND = re.compile(r"[A-Za-z0-9 /]{1,100}")
_PUTTING = {
    "move": re.compile(r"move (\w{1,40} \d{1,4}) to (\w{1,40} \d{1,4})"),
    "put": re.compile(r"put (\w{1,40} \d{1,4}) (?:in/on|in|on) (\w{1,40} \d{1,4})"),
}
_PHRASING = {"move": r"move \1 to \2", "put": r"put \1 in/on \2"}
_MANUAL = """You are in one room, and can carry one object. Names have a number, as in "mug 1". The commands:
go to RECEPTACLE, open RECEPTACLE, close RECEPTACLE, take OBJECT from RECEPTACLE, {putting},
heat OBJECT with microwave 1, cool OBJECT with fridge 1, clean OBJECT with sinkbasin 1, slice OBJECT with KNIFE,
use LAMP, examine THING, inventory, look.
Go to a receptacle before you use it. Whatever is impossible or worded otherwise gets "Nothing happens.\""""
_MANUAL_PUTTING = {"move": "move OBJECT to RECEPTACLE", "put": "put OBJECT in/on RECEPTACLE"}


class ALFWorld(Target):
    """Household tasks in one room.

    Args:
        data: The folder of the official games. The default is `$ALFWORLD_DATA`, or else `~/.cache/alfworld`.
        dialect: How the agent puts things down, "put" or "move". It is translated for games that want the other.
        deadline: The seconds that the engine may take over one call.
        engines: The most processes that its real envs run in.
    """

    twin, needs = "the official engine", "the extra `alfworld`"
    fidelity = "exact match 99.64%, consistency ratio 1.000"
    splits = ("generated", "generated_train", *SIZES)
    training_split = "generated_train"
    rules = RULES
    bundled = Path(__file__).with_name("model")
    bundled_diffusion = Path(__file__).with_name("diffusion")
    prompt = Path(__file__).with_name("prompt.toml")

    def __init__(
        self,
        *,
        data: str | os.PathLike[str] | None = None,
        dialect: str | None = None,
        deadline: float = DEFAULT_DEADLINE,
        engines: int | None = None,
    ) -> None:
        super().__init__(data=data)
        self._pool = EnginePool(engine.Interpreter, check_timeout(deadline), engines, share_process=True)
        if dialect not in (None, *_PUTTING):
            raise ConfigError(f"dialect must be 'put' or 'move', not {short_repr(dialect)}")
        self.dialect = dialect
        self.manual = _MANUAL.format(putting=_MANUAL_PUTTING[dialect or "move"])
        self._listed: dict[str, Sequence[str]] = {}
        self._warned = False

    def tasks(self, split: str) -> Sequence[str]:
        """The task ids of a split."""
        if split not in SIZES:
            return _generated_tasks(TRAINING if split == self.training_split else EVALUATION)
        if split not in self._listed:
            self._listed[split] = tuple(list_tasks(self.data, split))
        return self._listed[split]

    def scenario(self, task: str) -> Scenario:
        """The start of a task, read without the engine."""
        if match := _GENERATED.fullmatch(task):
            return _generated_scenario(int(match[1]))
        path = game_path(self.data, task)
        return _official_scenario(task, path, path.stat().st_mtime_ns)

    def game_file(self, task: str) -> dict[str, Any]:
        """The content of a task's `game.tw-pddl`. Saved as JSON, it loads in ALFWorld's own tools."""
        if match := _GENERATED.fullmatch(task):
            return engine.game_file(generate(int(match[1])))
        return read_file(game_path(self.data, task))

    def engine(self) -> PooledEngine:
        """Open the real engine."""
        return PooledEngine(self._pool, engine.version(), self.game_file)

    def agents(self) -> Mapping[str, AgentLike]:
        """One agent that reads the text, and three that make data."""

        def peek(task: str) -> Scenario:
            self._warned = True  # These agents use the wrong dialect on purpose.
            return self.scenario(task)

        data_makers = [OpenLoopAgent(style, peek) for style in (explorer, rummager, noisy)]
        return {"scripted": scripted} | {agent.name: agent for agent in data_makers}

    def briefing(self, scenario: Scenario, prompt: str) -> Briefing:
        """What each receptacle holds."""
        return (for_word2world if prompt == "word2world" else in_words)(scenario)

    def command(self, scenario: Scenario, action: str) -> str:
        """The trimmed action, in the game's dialect if the user asked for translation."""
        action, wanted = action.strip(), scenario.state["dialect"]
        other = "put" if wanted == "move" else "move"
        if self.dialect and (match := _PUTTING[self.dialect].fullmatch(action)):
            return match.expand(_PHRASING[wanted])
        if self.dialect is None and not self._warned and _PUTTING[other].fullmatch(action):
            self._warned = True
            remedy = f"pass dialect={other!r} (--option dialect={other}) to translate"
            message = f"this ALFWorld game wants `{wanted}` and refuses {action!r}; {remedy}"
            warnings.warn(message, DialectWarning, stacklevel=2)
        return action

    def screen(self, command: str) -> str | None:
        """Refuse, as the engine would, whatever is too long or has characters that no command has."""
        return None if _COMMAND.fullmatch(command) else REFUSAL

    def hints(self, scenario: Scenario, actions: Sequence[str]) -> Sequence[str]:
        """Admissible actions in the agent's dialect."""
        if self.dialect is None:
            return actions
        return sorted(_PUTTING[scenario.state["dialect"]].sub(_PHRASING[self.dialect], action) for action in actions)

    def is_refusal(self, observation: str) -> bool:
        """Whether the game said that nothing happens."""
        return observation == REFUSAL

    def sub_goals(self) -> Sequence[Check]:
        """Taking the thing, and treating it or taking the second of two."""
        return SUB_GOALS


class DialectWarning(UserWarning):
    """An agent puts things down in words that the game refuses."""


@cache
def _generated_tasks(numbers: range) -> tuple[str, ...]:
    return tuple(f"generated/{number}" for number in numbers)


@lru_cache(maxsize=1024)
def _generated_scenario(number: int) -> Scenario:
    return scenario_of(f"generated/{number}", generate(number))


@lru_cache(maxsize=4096)
def _official_scenario(task: str, path: Path, modified: int) -> Scenario:
    with reraise_as(DataError, f"{path} is not an ALFWorld game"):
        return scenario_of(task, read_game(path))
