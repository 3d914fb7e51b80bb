"""The backends of the real twin: a Python class, Python functions or an MCP server."""

from __future__ import annotations

import asyncio
import inspect
import os
import pkgutil
import runpy
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from wmgym.core.errors import ConfigError, EngineError, require_extra, reraise_as, short_repr
from wmgym.core.jsondata import to_json
from wmgym.core.records import Json
from wmgym.envs.common.tools.backend import Backend
from wmgym.envs.common.tools.call import Call, ErrorStyle, error_reply
from wmgym.envs.common.tools.tool import FINAL_ANSWER, MESSAGE_USER
from wmgym.envs.common.tools.world import World

Function = Callable[..., object]


@dataclass(frozen=True, kw_only=True)
class BackendConfig:
    """The real tools that were passed to `gym.make`. Without functions or a server, the world's class is used."""

    functions: Mapping[str, Function]
    server: McpClient | None
    reset: Callable[[Json], object] | None
    read_state: Callable[[], Json] | None

    @property
    def resettable(self) -> bool:
        """Whether a write can be undone."""
        return bool(self.reset) or not (self.server or self.functions)

    def open(self, world: World, folder: Path) -> Backend:
        """Check that every tool is implemented, and return the backend. `folder` holds the world file."""
        if not (self.server or self.functions):
            return _class_backend(world, folder)
        missing = [tool.name for tool in world.tools if tool.name not in self.functions]
        if missing and not self.server:
            raise ConfigError(f"functions must have a function for every tool, but {missing[0]} is missing")
        checks = (check for task in world.tasks for check in task.checks)
        if not self.read_state and any(check.model_fields_set.isdisjoint(("answer", "said")) for check in checks):
            raise ConfigError("checks on the real records need a function that returns them; pass read_state=")

        def run(call: Call) -> str:
            if self.server:
                return self.server.run(call, world.errors)
            return _call_function(self.functions[call.name], call, world.errors)

        return Backend(
            identity=str(self.server.address) if self.server else frozenset(self.functions.values()),
            run=run,
            reset=self.reset,
            read=self.read_state,
            works_in_place=not self.server,
        )


def _class_backend(world: World, folder: Path) -> Backend:
    """Use a new instance of the world's class for each episode. It has a method per tool and the attribute `state`."""
    if world.real is None:
        raise ConfigError("this world has no real tools; pass functions= or server=, or name a class as `real`")
    file, _, name = world.real.rpartition(":")
    with reraise_as(ConfigError, f"cannot load the real tools {short_repr(world.real)}"):
        build = runpy.run_path(str(folder / file))[name] if file.endswith(".py") else pkgutil.resolve_name(world.real)
    if missing := [tool.name for tool in world.tools if not hasattr(build, tool.name)]:
        raise ConfigError(f"{world.real} has no method {missing[0]}")
    instance: Any = None

    def reset(records: Json) -> None:
        nonlocal instance
        instance = build(records)

    def run(call: Call) -> str:
        return _call_function(getattr(instance, call.name), call, world.errors, convert_arguments=False)

    return Backend(identity=object(), run=run, reset=reset, read=lambda: instance.state, works_in_place=True)


def functions_by_name(functions: object) -> dict[str, Function]:
    """Check the option `functions`, which is a mapping or a list, and return it as a dict."""
    if isinstance(functions, list | tuple):
        functions = {getattr(_unwrap_partial(item), "__name__", type(item).__name__): item for item in functions}
    if not isinstance(functions, Mapping) or not all(map(callable, functions.values())):
        raise ConfigError(f"functions must be a list of functions or a mapping by name, got {short_repr(functions)}")
    return dict(functions)


def describe_function(name: str, function: Any) -> Json:
    """Return a tool definition made from a function's signature and docstring."""
    with reraise_as(ConfigError, f"the signature of {name} has no JSON schema"):
        parameters = TypeAdapter(function).json_schema()
    return {"name": name, "description": inspect.getdoc(_unwrap_partial(function)), "parameters": parameters}


def _unwrap_partial(function: Any) -> Any:
    return getattr(function, "func", function)


def _call_function(function: Any, call: Call, errors: ErrorStyle, *, convert_arguments: bool = True) -> str:
    """Return the reply. As in any agent framework, an exception becomes an error reply. An outage is raised."""
    arguments = deepcopy(call.arguments)
    try:
        result = _type_adapter(function).validate_python(arguments) if convert_arguments else function(**arguments)
        if inspect.iscoroutine(result):
            with ThreadPoolExecutor(1) as thread:  # The current thread may already run an event loop.
                result = thread.submit(asyncio.run, result).result()
    except (ConnectionError, TimeoutError, EngineError, ConfigError):
        raise
    except Exception as error:
        return error_reply(str(error) or type(error).__name__, errors)
    return result if isinstance(result, str) else to_json(to_jsonable_python(result, fallback=str))


@lru_cache(maxsize=1024)
def _type_adapter(function: Any) -> TypeAdapter[Any]:
    """Return an adapter that converts the arguments to their annotated types and calls the function."""
    with reraise_as(ConfigError, f"cannot read the signature of {short_repr(function)}"):
        return TypeAdapter(function, config={"arbitrary_types_allowed": True})


class McpClient:
    """Talks to an MCP server at a URL, or to a server that a command starts on stdio. It connects on first use."""

    def __init__(self, address: str | Sequence[str], deadline: float) -> None:
        is_url = isinstance(address, str) and address.startswith(("http://", "https://"))
        is_command = isinstance(address, list | tuple) and len(address) > 0
        if not (is_url or is_command):
            raise ConfigError(f"server must be an MCP server's URL or its command as a list, got {short_repr(address)}")
        self.address, self._deadline = address, deadline
        self._lock = threading.Lock()
        self._stack = ExitStack()
        self._session: tuple[Any, Any] | None = None

    def tools(self) -> list[Json]:
        """Return the server's tool definitions, without the tools that wmgym adds itself."""
        pages = [self._request("list_tools")]
        while pages[-1].next_cursor:
            pages.append(self._request("list_tools", cursor=pages[-1].next_cursor))
        builtins = (FINAL_ANSWER.name, MESSAGE_USER.name)
        return [tool.model_dump(by_alias=True) for page in pages for tool in page.tools if tool.name not in builtins]

    def run(self, call: Call, errors: ErrorStyle = "json") -> str:
        """Return a call's structured result, or its text if it has none."""
        result = self._request("call_tool", name=call.name, arguments=call.arguments)
        text = "\n".join(part.text if part.type == "text" else f"[{part.type}]" for part in result.content)
        if result.is_error:
            is_in_style = text.startswith("Error:" if errors == "text" else '{"error"')
            return text if is_in_style else error_reply(text or "the call failed", errors)
        return text if result.structured_content is None else to_json(result.structured_content)

    def close(self) -> None:
        """Disconnect, and stop the server if this client started it."""
        self._session = None
        self._stack.close()

    def _request(self, method: str, **arguments: object) -> Any:
        with require_extra("mcp", "an MCP server"):
            from anyio.from_thread import start_blocking_portal
            from mcp import Client, StdioServerParameters
        with self._lock, reraise_as(EngineError, "the MCP server failed"):
            try:
                if not self._session:
                    address: Any = self.address
                    if not isinstance(address, str):
                        address = StdioServerParameters(command=str(address[0]), args=[*map(os.fspath, address[1:])])
                    portal = self._stack.enter_context(start_blocking_portal())
                    connection = portal.wrap_async_context_manager(Client(address, read_timeout_seconds=self._deadline))
                    self._session = portal, self._stack.enter_context(connection)
                portal, client = self._session
                return portal.call(partial(getattr(client, method), **arguments))
            except Exception as error:
                self.close()
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                raise error from None

    def __reduce__(self) -> tuple[Any, ...]:
        return McpClient, (self.address, self._deadline)
