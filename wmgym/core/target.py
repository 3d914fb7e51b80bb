"""What is particular to one environment, shared by its two twins."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wmgym.core.errors import ConfigError, reraise_as, short_repr
from wmgym.core.jsondata import records_after
from wmgym.core.protocols import Agent, Engine
from wmgym.core.records import History, Json, Prediction, Query, Scenario, Transcript, Turn
from wmgym.core.rules import Check, Rules

AgentLike = Agent | Callable[[Transcript], str]
BUNDLED_MODELS = ("bundled", "bundled-diffusion")


@dataclass(frozen=True, kw_only=True)
class Briefing:
    """The start of an episode in words, for a language model.

    Attributes:
        hidden: The hidden state. `None` stands for what the target's `prompt` file shows, or else for JSON.
        shown: The first observation.
    """

    hidden: str | None = None
    shown: str


class Target(ABC):
    """An environment to simulate. Only `splits`, `tasks` and `scenario` are required.

    The keyword arguments of a subclass become keyword arguments of `gym.make`.

    Attributes:
        name: The name it was registered under.
        splits: The names of its task lists. The first is the default.
        training_split: Where `wmgym collect` draws tasks by default, if not from the first split.
        rules: Its code world model.
        bundled: The folder of the learned model that ships with it.
        bundled_diffusion: That of the masked-diffusion model.
        prompt: The file that says how `wmgym train` shows its scenarios to a model.
        manual: Its commands in words, for language models that play or simulate it.
        decides_outcome: Whether its own checks end a simulated episode, whatever the model says.
        twin: What its real twin is, for `wmgym list`.
        needs: What must be installed for that.
        fidelity: What has been measured of its bundled model.
    """

    name: str = ""
    splits: tuple[str, ...]
    training_split: str | None = None
    rules: Rules[Any] | None = None
    bundled: Path | None = None
    bundled_diffusion: Path | None = None
    prompt: Path | None = None
    manual: str = ""
    decides_outcome: bool = False
    twin: str = ""
    needs: str = ""
    fidelity: str = "not measured"

    def __init__(self, *, data: str | os.PathLike[str] | None = None) -> None:
        with reraise_as(ConfigError, "data is the path of a folder"):
            self.data = None if data is None else Path(data).expanduser()

    @abstractmethod
    def tasks(self, split: str) -> Sequence[str]:
        """The task ids of one of `splits`, in a fixed order."""

    @abstractmethod
    def scenario(self, task: str) -> Scenario:
        """The start of a task. An unknown id raises `ConfigError`."""

    def engine(self) -> Engine:
        """Open the real engine."""
        remedy = f"score a model on stored episodes: wmgym eval {self.name} --file FILE"
        raise ConfigError(f"{self.name} has no real engine; {remedy}")

    def install(self, report: Callable[[str], object]) -> None:
        """Install an engine that cannot be an extra, for `wmgym setup`, telling `report` of each step."""
        raise ConfigError(f"{self.name} has nothing to set up; `wmgym list {self.name}` says what it lacks")

    def other_engines(self) -> Mapping[str, Callable[[], Engine]]:
        """Further ways to run the engine, by name, for `wmgym bench` to time."""
        return {}

    def prepare(self, task: str) -> None:  # noqa: B027
        """Do what the engine needs only once for a task, such as compiling it. `wmgym bench` does not time that."""

    def agents(self) -> Mapping[str, AgentLike]:
        """The agents that can be asked for by name. One called "scripted" reads nothing but the text."""
        return {}

    def briefing(self, scenario: Scenario, prompt: str) -> Briefing:
        """The scenario as the prompt format of this name wants it."""
        return Briefing(shown=scenario.observation)

    def offered(self, scenario: Scenario) -> Sequence[Json]:
        """The tools that an agent is told of at reset."""
        return scenario.tools

    def records(self, scenario: Scenario, history: History) -> Json:
        """A tool world's records after these turns, for comparing the twins."""
        return records_after(scenario, history)

    def command(self, scenario: Scenario, action: str) -> str:
        """The action as both twins run and record it. Applying this twice changes nothing more."""
        return action.strip()

    def screen(self, command: str) -> str | None:
        """The refusal that both twins give to a command that must reach no engine or model, else `None`."""
        return None

    def hints(self, scenario: Scenario, actions: Sequence[str]) -> Sequence[str]:
        """Admissible actions as the agent should see them."""
        return actions

    def normalise(self, observation: str) -> str:
        """An observation without the engine's noise."""
        return observation

    def is_refusal(self, observation: str) -> bool:
        """Whether an observation only says that the action did nothing. Reports count these apart."""
        return False

    def translate(self, command: str, shown: str, actual: str) -> str:
        """The command that means after the real observation `actual` what this one meant after `shown`.

        Replays of a sim's actions use it, for commands that point into the last observation, as menu numbers do.
        """
        return command

    def equivalent(self, scenario: Scenario, command: str, played: History, real: History) -> str:
        """The command to run in a replay, given the turns before it in both plays. The default is to `translate` it."""
        return self.translate(command, played.last.observation, real.last.observation) if played and real else command

    def may_replay(self, command: str) -> bool:
        """Whether it is safe to run a command in the engine again, or on a sim's behalf."""
        return True

    def is_irreversible(self, scenario: Scenario, command: str) -> bool:
        """Whether a command may do what no later one can undo. `VerifyActions` tries such a one in a model first."""
        return True

    def sub_goals(self) -> Sequence[Check]:
        """Steps towards any task's goal, for partial credit."""
        return ()

    def consult(self, query: Query) -> Generator[Query, Prediction, Turn]:
        """A sim's step: yield what to ask the world model, any number of times, and return the turn."""
        return (yield query).as_turn(query.action)

    def close(self) -> None:  # noqa: B027
        """Release what was opened to build scenarios. It is opened again if it is needed."""

    def split(self, name: str | None) -> tuple[str, Sequence[str]]:
        """The name and tasks of a split, or of the default one."""
        name = self.splits[0] if name is None else name
        if name not in self.splits:
            raise ConfigError(f"{self.name} has no split {short_repr(name)}; choose from {', '.join(self.splits)}")
        tasks = self.tasks(name)
        if not tasks:
            raise ConfigError(f"split {name} of {self.name} has no tasks")
        return name, tasks


def is_replay_of(target: Target, scenario: Scenario, played: Iterable[Turn], real: Iterable[Turn]) -> bool:
    """Whether the real turns, as far as both go, are what a replay of the played ones would run."""
    ours, theirs = History(), History()
    for own, other in zip(played, real, strict=False):
        if own.screened != other.screened or target.equivalent(scenario, own.action, ours, theirs) != other.action:
            return False
        ours, theirs = ours.append(own), theirs.append(other)
    return True


def bundled_folders(target: Target) -> dict[str, Path]:
    """The folders of the learned models that ship with a target, by their model strings."""
    return {
        name: own for name, own in zip(BUNDLED_MODELS, (target.bundled, target.bundled_diffusion), strict=True) if own
    }
