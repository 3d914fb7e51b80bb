"""Python functions as tools."""

from __future__ import annotations

import asyncio
import inspect
import os
import pkgutil
import runpy
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from wmgym.core.errors import ConfigError, EngineError, require_extra, reraise_as, short_repr
from wmgym.core.jsondata import make_patch, to_json
from wmgym.core.records import History, Json, Turn
from wmgym.envs.common.tools.call import Call, error_reply
from wmgym.envs.common.tools.scenario import ToolTask
from wmgym.envs.common.tools.tool import FINAL_ANSWER, MESSAGE_USER
from wmgym.envs.common.tools.world import World, as_json

Function = Callable[..., object]


def by_name(functions: object) -> dict[str, Function]:
    """From a mapping, or a list in which each has its own name."""
    if isinstance(functions, list | tuple):
        functions = {getattr(getattr(own, "func", own), "__name__", type(own).__name__): own for own in functions}
    if not isinstance(functions, Mapping) or not all(map(callable, functions.values())):
        raise ConfigError(f"functions is a list of them, or a mapping by name, not {short_repr(functions)}")
    return dict(functions)


def definition(name: str, function: Any) -> Json:
    """A tool from a signature and a docstring."""
    with reraise_as(ConfigError, f"the signature of {name} has no JSON schema"):
        parameters = TypeAdapter(function).json_schema()
    return {"name": name, "description": inspect.getdoc(getattr(function, "func", function)), "parameters": parameters}


def result_of(function: Any, call: Call, *, typed: bool = True) -> str:
    """What a tool raises is its answer, as in any agent framework. An outage is not.

    Args:
        typed: Whether to turn the arguments into their annotated types.
    """
    arguments = deepcopy(call.arguments)
    try:
        result = _adapter(function).validate_python(arguments) if typed else function(**arguments)
        if inspect.iscoroutine(result):
            with ThreadPoolExecutor(1) as thread:  # This one may be running a loop.
                result = thread.submit(asyncio.run, result).result()
    except (ConnectionError, TimeoutError, EngineError, ConfigError):
        raise
    except Exception as error:
        return error_reply(str(error) or type(error).__name__)
    return result if isinstance(result, str) else to_json(to_jsonable_python(result, fallback=str))


@lru_cache(maxsize=1024)
def _adapter(function: Any) -> TypeAdapter[Any]:
    with reraise_as(ConfigError, f"cannot read the signature of {short_repr(function)}"):
        return TypeAdapter(function, config={"arbitrary_types_allowed": True})


class Server:
    """An MCP server at a URL, or one that a command starts on stdio. It is connected to at the first call."""

    def __init__(self, place: str | Sequence[str], deadline: float) -> None:
        if not (
            place.startswith(("http://", "https://"))
            if isinstance(place, str)
            else isinstance(place, list | tuple) and place
        ):
            raise ConfigError(
                f"server is an MCP server's URL, or its command as a list of words, not {short_repr(place)}"
            )
        self.place, self._deadline, self._lock = place, deadline, threading.Lock()
        self._stack, self._session = ExitStack(), list[Any]()

    def tools(self) -> list[Json]:
        """Its tool list."""
        pages = [self._ask("list_tools")]
        while pages[-1].next_cursor:
            pages.append(self._ask("list_tools", cursor=pages[-1].next_cursor))
        ours = (FINAL_ANSWER.name, MESSAGE_USER.name)
        return [tool.model_dump(by_alias=True) for page in pages for tool in page.tools if tool.name not in ours]

    def run(self, call: Call) -> str:
        """A call's structured result, or else its text."""
        result = self._ask("call_tool", name=call.name, arguments=call.arguments)
        text = "\n".join(part.text if part.type == "text" else f"[{part.type}]" for part in result.content)
        if result.is_error:
            return text if text.startswith('{"error"') else error_reply(text or "the call failed")
        return text if result.structured_content is None else to_json(result.structured_content)

    def close(self) -> None:
        """Disconnect, and stop a server that was started."""
        self._session.clear()
        self._stack.close()

    def _ask(self, method: str, **arguments: object) -> Any:
        with require_extra("mcp", "an MCP server"):
            from anyio.from_thread import start_blocking_portal
            from mcp import Client, StdioServerParameters
        with self._lock, reraise_as(EngineError, "the MCP server failed"):
            try:
                if not self._session:
                    place: Any = self.place
                    if not isinstance(place, str):
                        place = StdioServerParameters(command=str(place[0]), args=[*map(os.fspath, place[1:])])
                    portal = self._stack.enter_context(start_blocking_portal())
                    client = portal.wrap_async_context_manager(Client(place, read_timeout_seconds=self._deadline))
                    self._session += [portal, self._stack.enter_context(client)]
                portal, connected = self._session
                return portal.call(partial(getattr(connected, method), **arguments))
            except Exception as error:
                self.close()
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                raise error from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Server, (self.place, self._deadline)


PLAYERS = WeakValueDictionary[Hashable, Any]()
"""The engine whose episode each backend is in. Envs that know nothing of each other may share the user's tools."""


@dataclass(frozen=True, kw_only=True)
class Backend:
    """A way to run calls.

    Attributes:
        identity: The same for all that reach the same state.
        reset: Puts it into the state of these records.
        read: Gives its records as they stand.
    """

    identity: Hashable
    run: Callable[[Call], str]
    reset: Callable[[Json], object] | None
    read: Callable[[], Json] | None


@dataclass(frozen=True, kw_only=True)
class Hookup:
    """The real tools that were passed to `gym.make`. With neither functions nor server, the world's class is used."""

    functions: Mapping[str, Function]
    server: Server | None
    reset: Callable[[Json], object] | None
    read_state: Callable[[], Json] | None

    @property
    def resettable(self) -> bool:
        """Whether a write can be undone."""
        return bool(self.reset) or not (self.server or self.functions)

    def backend(self, world: World, folder: Path) -> Backend:
        """Check that the tools are there. `folder` is that of the world's file."""
        if not (self.server or self.functions):
            return _of_class(world, folder)
        if not self.server and (missing := [tool.name for tool in world.tools if tool.name not in self.functions]):
            raise ConfigError(f"functions has none for the tool {missing[0]}")
        checks = (check for task in world.tasks for check in task.checks)
        if not self.read_state and any("answer" not in check.model_fields_set for check in checks):
            raise ConfigError("checks on the real records need a function that returns them; pass read_state=")
        return Backend(
            identity=str(self.server.place) if self.server else frozenset(self.functions.values()),
            run=self.server.run if self.server else lambda call: result_of(self.functions[call.name], call),
            reset=self.reset,
            read=self.read_state,
        )


def _of_class(world: World, folder: Path) -> Backend:
    """A new object for each episode, with a method per tool and the attribute `state`."""
    if world.real is None:
        raise ConfigError("this world has no real tools; pass functions= or server=, or name a class as `real`")
    file, _, name = world.real.rpartition(":")
    with reraise_as(ConfigError, f"cannot load the real tools {short_repr(world.real)}"):
        build = runpy.run_path(str(folder / file))[name] if file.endswith(".py") else pkgutil.resolve_name(world.real)
    if missing := [tool.name for tool in world.tools if not hasattr(build, tool.name)]:
        raise ConfigError(f"{world.real} has no method {missing[0]}")
    made: list[Any] = []

    def reset(records: Json) -> None:
        made[:] = [build(records)]

    def run(call: Call) -> str:
        return result_of(getattr(made[0], call.name), call, typed=False)

    return Backend(identity=object(), run=run, reset=reset, read=lambda: made[0].state)


class ToolEngine:
    """Calls the real tools. A turn's patch is the difference that its call made to the backend's records."""

    version = "tools"

    def __init__(self, backend: Backend, setting_of: Callable[[str], ToolTask]) -> None:
        self._backend, self._setting_of = backend, setting_of
        self._calls: list[Call] = []

    def reset(self, task: str) -> str:
        """Start a task and return its words."""
        self._setting, self._history, self._calls = self._setting_of(task), History(), []
        self._take_over()
        self._records = self._read()
        if self._backend.read and next(make_patch(self._setting.scenario.state, self._records), None):
            remedy = "its reset must restore them" if self._backend.reset else "pass reset="
            raise EngineError(f"the real records are not those that task {task} starts with; {remedy}")
        return self._setting.scenario.observation

    def step(self, action: str) -> Turn:
        """Run one call."""
        turn = self._setting.own_answer(self._history, action, self._records)
        if turn is None and self._backend.read:  # Else only the tools know who is logged in.
            turn = self._setting.locked_out(action, self._records)
        turn = turn or self._run(action)
        self._history = self._history.append(turn)
        return turn

    def admissible_actions(self) -> Sequence[str]:
        """There are none."""
        raise ConfigError("a tool world has no admissible actions; see info['tools']")

    def close(self) -> None:
        """The backend is its target's."""

    def _run(self, action: str) -> Turn:
        call, before = Call.parse(action), self._records
        if PLAYERS.get(self._backend.identity) is not self and self._backend.reset:
            self._take_over()
        observation = self._backend.run(call)
        self._calls.append(call)
        self._records = self._read()
        notes = self._setting.notes(self._history, call, before)
        return Turn(action=action, observation=observation, patch=tuple(make_patch(before, self._records)), notes=notes)

    def _take_over(self) -> None:
        """Bring a backend that another env has used to where this episode is."""
        PLAYERS[self._backend.identity] = self
        if self._backend.reset:
            self._backend.reset(deepcopy(self._setting.scenario.state))
            for call in self._calls:
                self._backend.run(call)

    def _read(self) -> Json:
        return as_json(self._backend.read()) if self._backend.read else self._setting.scenario.state
