"""The ALFWorld target."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from functools import lru_cache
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
from wmgym.envs.alfworld.explorer import make_agents
from wmgym.envs.alfworld.game import read_game, read_game_file
from wmgym.envs.alfworld.messages import REFUSAL
from wmgym.envs.alfworld.rules import RULES, SUB_GOALS
from wmgym.envs.alfworld.scenario import build_scenario, plain_briefing, word2world_briefing
from wmgym.envs.alfworld.scripted import scripted
from wmgym.envs.alfworld.tasks import OFFICIAL_SIZES, game_path, generate_game, generated_tasks, official_tasks
from wmgym.envs.common.scores import fidelity_summary

_GENERATED_ID = re.compile(r"generated/(0|[1-9][0-9]{0,17})")
_COMMAND = re.compile(r"[A-Za-z0-9 /]{1,100}")
_PUT_PATTERNS = {
    "move": re.compile(r"move (\w{1,40} \d{1,4}) to (\w{1,40} \d{1,4})"),
    "put": re.compile(r"put (\w{1,40} \d{1,4}) (?:in/on|in|on) (\w{1,40} \d{1,4})"),
}
_PUT_TEMPLATES = {"move": r"move \1 to \2", "put": r"put \1 in/on \2"}
_MANUAL = """You are in one room, and can carry one object. Names have a number, as in "mug 1". The commands:
go to RECEPTACLE, open RECEPTACLE, close RECEPTACLE, take OBJECT from RECEPTACLE, {putting},
heat OBJECT with microwave 1, cool OBJECT with fridge 1, clean OBJECT with sinkbasin 1, slice OBJECT with KNIFE,
use LAMP, examine THING, inventory, look.
Go to a receptacle before you use it. Whatever is impossible or worded otherwise gets "Nothing happens.\""""
_MANUAL_PUT_COMMANDS = {"move": "move OBJECT to RECEPTACLE", "put": "put OBJECT in/on RECEPTACLE"}


class ALFWorld(Target):
    """Household tasks in one room.

    Args:
        data: The folder of the official games. The default is `$ALFWORLD_DATA`, or else `~/.cache/alfworld`.
        dialect: Your agent's verb for putting objects down, "put" or "move". It is translated to each game's verb.
        deadline: The time limit for one call to the engine, in seconds.
        engines: The maximum number of engine processes that the real envs share.
    """

    twin = "the official engine"
    needs = "the extra `alfworld`"
    maturity = "measured"
    baseline_tasks = 200
    fidelity = fidelity_summary(Path(__file__).with_name("model"))
    splits = ("generated", "generated_train", *OFFICIAL_SIZES)
    training_split = "generated_train"
    rules = RULES
    pays_sub_goals = True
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
        self._pool = EnginePool(engine.ALFWorldEngine, check_timeout(deadline), engines, share_process=True)
        if dialect not in (None, *_PUT_PATTERNS):
            raise ConfigError(f"dialect must be 'put' or 'move', got {short_repr(dialect)}")
        self.dialect = dialect
        self.manual = _MANUAL.format(putting=_MANUAL_PUT_COMMANDS[dialect or "move"])
        self._official_tasks: dict[str, Sequence[str]] = {}
        self._warned = False

    def tasks(self, split: str) -> Sequence[str]:
        if split not in OFFICIAL_SIZES:
            return generated_tasks(training=split == self.training_split)
        if split not in self._official_tasks:
            self._official_tasks[split] = tuple(official_tasks(self.data, split))
        return self._official_tasks[split]

    def scenario(self, task: str) -> Scenario:
        """Return the start of a task. This does not need the engine."""
        if match := _GENERATED_ID.fullmatch(task):
            return _generated_scenario(int(match[1]))
        path = game_path(self.data, task)
        return _official_scenario(task, path, path.stat().st_mtime_ns)

    def game_file(self, task: str) -> dict[str, Any]:
        """Return the content of a task's `game.tw-pddl`. If you save it as JSON, ALFWorld's tools can load it."""
        if match := _GENERATED_ID.fullmatch(task):
            return engine.game_file(generate_game(int(match[1])))
        return read_game_file(game_path(self.data, task))

    def engine(self) -> PooledEngine:
        return PooledEngine(self._pool, engine.version(), self.game_file)

    def agents(self) -> Mapping[str, AgentLike]:
        """Return the scripted agent, which reads only the text, and three agents that produce data."""

        def load_scenario(task: str) -> Scenario:
            self._warned = True  # These agents use the wrong dialect on purpose.
            return self.scenario(task)

        return {"scripted": scripted} | make_agents(load_scenario)

    def briefing(self, scenario: Scenario, prompt: str) -> Briefing:
        """Describe what each receptacle holds."""
        return word2world_briefing(scenario) if prompt == "word2world" else plain_briefing(scenario)

    def command(self, scenario: Scenario, action: str) -> str:
        """Trim the action. If `dialect` is set, translate the action into the game's dialect."""
        action = action.strip()
        game_dialect = scenario.state["dialect"]
        other_dialect = "put" if game_dialect == "move" else "move"
        if self.dialect and (match := _PUT_PATTERNS[self.dialect].fullmatch(action)):
            return match.expand(_PUT_TEMPLATES[game_dialect])
        if self.dialect is None and not self._warned and _PUT_PATTERNS[other_dialect].fullmatch(action):
            self._warned = True
            remedy = f"pass dialect={other_dialect!r} (--option dialect={other_dialect}) to translate"
            message = f"this ALFWorld game expects the verb `{game_dialect}` and refuses {action!r}; {remedy}"
            warnings.warn(message, DialectWarning, stacklevel=2)
        return action

    def screen(self, command: str) -> str | None:
        """Refuse a command that is too long or has a character that no valid command has, as the engine would."""
        return None if _COMMAND.fullmatch(command) else REFUSAL

    def hints(self, scenario: Scenario, actions: Sequence[str]) -> Sequence[str]:
        """Translate the admissible actions into the agent's dialect."""
        if self.dialect is None:
            return actions
        pattern = _PUT_PATTERNS[scenario.state["dialect"]]
        return sorted(pattern.sub(_PUT_TEMPLATES[self.dialect], action) for action in actions)

    def is_refusal(self, observation: str) -> bool:
        """Return whether the game said that nothing happens."""
        return observation == REFUSAL

    def sub_goals(self) -> Sequence[Check]:
        """Return two checks: taking the object, and then heating, cooling or cleaning it, or taking a second object."""
        return SUB_GOALS


class DialectWarning(UserWarning):
    """The agent puts objects down with a verb that this game does not accept."""


@lru_cache(maxsize=1024)
def _generated_scenario(number: int) -> Scenario:
    return build_scenario(f"generated/{number}", generate_game(number))


@lru_cache(maxsize=4096)
def _official_scenario(task: str, path: Path, modified_time: int) -> Scenario:
    """`modified_time` is only part of the cache key, so that a changed file is read again."""
    with reraise_as(DataError, f"{path} is not an ALFWorld game"):
        return build_scenario(task, read_game(path))
