"""A target: everything that is particular to one environment. Its sim env and its real env both use it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from wmgym.core.errors import ConfigError, reraise_as, short_repr
from wmgym.core.hooks import CliHooks, ModelHooks, ReplayHooks, TextHooks
from wmgym.core.protocols import Agent, Engine
from wmgym.core.records import History, Scenario, Transcript, Turn
from wmgym.core.rules import Rules

AgentLike = Agent | Callable[[Transcript], str]
BUNDLED_MODELS = ("bundled", "bundled-network", "bundled-diffusion")


class Target(TextHooks, ReplayHooks, ModelHooks, CliHooks, ABC):
    """An environment to simulate.

    A subclass must define `splits`, `tasks` and `scenario`. It adds `engine` for a real twin, `rules` for a
    hand-written world model, and `agents` for `wmgym check`. The four base classes hold optional hooks.

    The keyword arguments of the subclass become options of `gym.make`. Text from the command line is converted
    first if the argument is annotated as an `int`, `float` or `bool`.

    Attributes:
        name: The name it was registered under. `gym.make` sets it.
        splits: The names of its task lists. The first is the default.
        rules: Its hand-written world model, if it has one.
        data: The folder of official data, if the user gave one.
    """

    splits: tuple[str, ...]
    rules: Rules[Any] | None = None
    data: Path | None = None

    def __init__(self, *, data: str | os.PathLike[str] | None = None) -> None:
        with reraise_as(ConfigError, "data must be the path of a folder"):
            self.data = None if data is None else Path(data).expanduser()

    @abstractmethod
    def tasks(self, split: str) -> Sequence[str]:
        """Return the task ids of a split, always in the same order."""

    @abstractmethod
    def scenario(self, task: str) -> Scenario:
        """Return the start of a task. Raise `ConfigError` for an unknown id."""

    def engine(self) -> Engine:
        """Open a new real engine."""
        remedy = f"score a model on stored episodes: wmgym eval {self.name} --file FILE"
        raise ConfigError(f"{self.name} has no real engine; {remedy}")

    def agents(self) -> Mapping[str, AgentLike]:
        """Return the agents that can be asked for by name. The agent "scripted" must read only the observations."""
        return {}

    def close(self) -> None:
        """Release whatever was opened to build scenarios. The target must reopen it if it is used again."""

    def split(self, name: str | None) -> tuple[str, Sequence[str]]:
        """Check a split's name, and return the name and the task ids. `None` means the default split."""
        name = self.splits[0] if name is None else name
        if name not in self.splits:
            raise ConfigError(f"{self.name} has no split {short_repr(name)}; choose from {', '.join(self.splits)}")
        tasks = self.tasks(name)
        if not tasks:
            raise ConfigError(f"split {name} of {self.name} has no tasks")
        return name, tasks


def has_engine(target: Target) -> bool:
    """Return whether a target has a real twin, without opening the engine."""
    return type(target).engine is not Target.engine


def is_replay_of(target: Target, scenario: Scenario, played: Iterable[Turn], real: Iterable[Turn]) -> bool:
    """Return whether `real` has the actions that a replay of `played` would run, up to the end of the shorter list."""
    played_history, real_history = History(), History()
    for played_turn, real_turn in zip(played, real, strict=False):
        if played_turn.ran != real_turn.ran:
            return False
        action = target.replayed_action(played_turn)
        if target.equivalent(scenario, action, played_history, real_history) != real_turn.action:
            return False
        played_history, real_history = played_history.append(played_turn), real_history.append(real_turn)
    return True


def bundled_folders(target: Target) -> dict[str, Path]:
    """Return the folders of the networks that ship with a target, by the model strings that can name them."""
    folders = zip(BUNDLED_MODELS, (target.bundled, target.bundled, target.bundled_diffusion), strict=True)
    return {name: folder for name, folder in folders if folder}
