"""AppWorld as a wmgym target."""

from __future__ import annotations

import os
import re
import textwrap
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

from wmgym.core.errors import ConfigError, reraise_as, short_repr
from wmgym.core.records import History, Json, Prediction, Query, Scenario, Transcript, Turn
from wmgym.core.target import AgentLike
from wmgym.core.worker.pool import EnginePool, PooledEngine
from wmgym.core.worker.process import DEFAULT_DEADLINE, check_timeout
from wmgym.envs.appworld import scripted
from wmgym.envs.appworld.engine import AppWorldEngine
from wmgym.envs.appworld.explorer import explore
from wmgym.envs.appworld.installation import RELEASE, Installation
from wmgym.envs.appworld.scenario import ENDINGS, SESSIONS, Assignment
from wmgym.envs.appworld.shell import FAILED, Programs
from wmgym.envs.appworld.tasks import GENERATED, OFFICIAL, Library
from wmgym.envs.common.agents import ActionGenerator, GeneratorAgent
from wmgym.envs.common.sandbox import find_bubblewrap
from wmgym.envs.common.tools.aliases import translated_code
from wmgym.envs.common.tools.call import MAX_CALL_CHARACTERS, Call
from wmgym.envs.common.tools.target import STEP_PROMPT, ToolTarget
from wmgym.envs.common.tools.tool import Tool

_START = "The supervisor app has my passwords, and each app's login gives the access_token that its other APIs need."
_FENCED = re.compile(r"```\w*\r?\n(.*)```", re.DOTALL)
_MANUALS = {
    "calls": 'An action is one API call, as JSON: {"name": "app__api", "arguments": {...}}. '
    f"{_START} Call supervisor__complete_task when done, with an answer only if the task is a question.",
    "code": "A command is a fenced block of Python. You see what it prints."
    " Call an API as apis.app.api(name=value)."
    " apis.api_docs has show_app_descriptions(), show_api_descriptions(app_name=)"
    " and show_api_doc(app_name=, api_name=)."
    f" {_START} Call apis.supervisor.complete_task() when done, with answer= only if the task is a question.",
}


class AppWorld(ToolTarget):
    """Nine apps with 457 APIs. `docs/targets/appworld.md` explains the arguments."""

    twin, needs = "the official engine", "`wmgym setup appworld`"
    splits = (*GENERATED, *OFFICIAL)
    training_split = "generated_train"
    prompt = STEP_PROMPT

    def __init__(
        self,
        *,
        data: str | os.PathLike[str] | None = None,
        actions: str = "calls",
        apps: str | Sequence[str] | None = None,
        deadline: float = DEFAULT_DEADLINE,
        cell_seconds: float = 10,
        engines: int | None = None,
    ) -> None:
        super().__init__(data=data or os.environ.get("APPWORLD_ROOT") or None)
        if actions not in tuple(_MANUALS):
            raise ConfigError(f"actions is 'calls' or 'code', not {short_repr(actions)}")
        installation, self.manual = Installation.in_cache(), _MANUALS[actions]
        self._library = Library(installation, self.data and Path(self.data).absolute(), actions)
        with reraise_as(ConfigError, f"apps is a list of names, not {short_repr(apps)}"):
            self._apps = apps and {own.strip().lower() for own in (apps.split(",") if isinstance(apps, str) else apps)}
        self._programs, cell_seconds = None, check_timeout(cell_seconds, "cell_seconds")
        if actions == "code":
            find_bubblewrap()
            self._programs = Programs(installation, cell_seconds)
        build = partial(AppWorldEngine, self._library, self._programs)
        self._pool = EnginePool(build, check_timeout(deadline), engines, share_process=False)

    def install(self, report: Callable[[str], object]) -> None:
        """Make its own environment."""
        self._library.installation.make(report)

    def tasks(self, split: str) -> Sequence[str]:
        """The task ids of a split."""
        return self._library.tasks(split)

    def setting(self, task: str) -> Assignment:
        """A task with its world."""
        return self._library.assignment(task)

    def offered(self, scenario: Scenario) -> Sequence[Json]:
        """The APIs of the chosen apps. Code finds its own, through `api_docs`."""
        apis = self._library.manual.apis.values()
        known = {api.app for api in apis}
        if unknown := set(self._apps or ()) - known:
            raise ConfigError(f"apps names {short_repr(min(unknown))}; choose from {', '.join(sorted(known))}")
        chosen = {"supervisor", *(self._apps or known)}
        return [] if self._programs else [api.for_openai() for api in apis if api.app in chosen]

    def records(self, scenario: Scenario, history: History) -> Json:
        """Without the tokens, which always differ."""
        return self.setting(scenario.task).records(history) | {SESSIONS: {}}

    def engine(self) -> PooledEngine:
        """Open the real apps."""
        self._library.installation.checked()
        return PooledEngine(self._pool, f"appworld {RELEASE}", str)

    def agents(self) -> Mapping[str, AgentLike]:
        """Both play generated tasks. One solves them, and one goes on to call at random."""
        spell = scripted.as_code if self._programs else str
        make = partial(GeneratorAgent, idle=spell(scripted.GIVE_UP), covers=_is_generated)
        return {
            "scripted": make("scripted", partial(_solve, spell)),
            "explorer": make("explorer", partial(_explore, spell)),
        }

    def command(self, scenario: Scenario, action: str) -> str:
        """A call may be named `app.api` too, and a cell may be fenced or indented."""
        if self._programs:
            fenced = _FENCED.fullmatch(action.strip())
            return textwrap.dedent(fenced[1] if fenced and "```" not in fenced[1] else action).strip()
        with suppress(ValueError):
            call = Call.parse(action)
            return str(replace(call, name=re.sub(r"^(?:apis\.)?(\w+)\.(\w+)$", r"\1__\2", call.name)))
        return action.strip()

    def screen(self, command: str) -> str | None:
        """Refuse what is not a call, or a cell that is empty or too long."""
        if self._programs is None:
            return super().screen(command)
        return (
            None
            if 0 < len(command) <= MAX_CALL_CHARACTERS
            else f"{FAILED} A cell has 1 to {MAX_CALL_CHARACTERS:,} characters."
        )

    def normalise(self, observation: str) -> str:
        """What code prints is left as it is."""
        return observation if self._programs else super().normalise(observation)

    def is_refusal(self, observation: str) -> bool:
        """Whether it is an error."""
        return observation.startswith(FAILED) if self._programs else super().is_refusal(observation)

    def is_irreversible(self, scenario: Scenario, command: str) -> bool:
        """Any cell may write."""
        if self._programs:
            return True
        return Call.parse(command).name not in ENDINGS and super().is_irreversible(scenario, command)

    def consult(self, query: Query) -> Generator[Query, Prediction, Turn]:
        """For a cell, the model is asked about each of its calls, and knows nothing of the code."""
        consult = super().consult
        if self._programs is None:
            return consult(query)

        def answer(calls: History, action: str) -> Generator[Query, Prediction, Turn]:
            return consult(replace(query, history=calls, action=action, seed=query.seed + len(calls)))

        return self._programs.run(self.setting(query.scenario.task), query.history, query.action, answer)

    def kind_written_by(self, tool: Tool) -> str:
        """No reply to a write has a bare `id`."""
        return ""

    def equivalent(self, scenario: Scenario, command: str, played: History, real: History) -> str:
        """In a cell, the tokens and ids that were pasted into it."""
        if self._programs is None:
            return super().equivalent(scenario, command, played, real)
        pairs = (
            own
            for shown, actual in zip(played, real, strict=False)
            for own in zip(shown.calls or (), actual.calls or (), strict=False)
        )
        return translated_code(command, self.aliases(scenario, pairs))

    def close(self) -> None:
        """End the sim's shells."""
        if self._programs:
            self._programs.close()


def _is_generated(task: str) -> bool:
    return task.startswith("generated/")


def _solve(spell: Callable[[Call], str], seen: Transcript) -> ActionGenerator:
    return scripted.played(scripted.solve(scripted.Phone(seen.first_observation), seen.first_observation), spell)


def _explore(spell: Callable[[Call], str], seen: Transcript) -> ActionGenerator:
    opening = seen.first_observation
    return scripted.played(explore(scripted.Phone(opening), opening, Random(f"{seen.task} {seen.seed}")), spell)
