"""What really runs a world's tools: a Python class, Python functions, or an MCP server."""

from __future__ import annotations

import pkgutil
import runpy
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from wmgym.core.errors import ConfigError, reraise_as, short_repr
from wmgym.core.records import Json
from wmgym.envs.common.tools.call import Call
from wmgym.envs.common.tools.world import World
from wmgym.envs.tools.functions import Function, result_of
from wmgym.envs.tools.server import Server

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
