"""Any set of tools as a wmgym target."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from itertools import starmap
from pathlib import Path
from typing import Any

from wmgym.core.errors import ConfigError, DataError, short_repr
from wmgym.core.records import Json, digest_of
from wmgym.core.registry import load_user
from wmgym.core.target import AgentLike
from wmgym.core.worker.process import DEFAULT_DEADLINE, check_timeout
from wmgym.envs.common.agents import GeneratorAgent
from wmgym.envs.common.tools import scripted
from wmgym.envs.common.tools.call import Call
from wmgym.envs.common.tools.scenario import ToolTask, User
from wmgym.envs.common.tools.target import ToolTarget
from wmgym.envs.common.tools.world import World, read_document
from wmgym.envs.tools.engine import Hookup, Server, ToolEngine, by_name, definition

EXAMPLE = Path(__file__).with_name("shop") / "world.yaml"
_ONLY_TASK: dict[str, Any] = {"id": "task", "task": "Use the tools."}


class Tools(ToolTarget):
    """A world from a file, or from `tools` and the arguments after it. With neither it is the example shop.

    `docs/guides/tool-worlds.md` explains the arguments.
    """

    twin, needs = "your functions or MCP server", "the extra `mcp`, for a server"

    def __init__(
        self,
        *,
        world: str | os.PathLike[str] | None = None,
        tools: Any = None,
        state: Mapping[str, Json] | None = None,
        task: str | None = None,
        rules: str | Sequence[str] | None = None,
        checks: Sequence[Any] | None = None,
        user: str | User | None = None,
        functions: Mapping[str, Callable[..., object]] | Sequence[Callable[..., object]] | None = None,
        server: str | Sequence[str] | None = None,
        reset: Callable[[Json], object] | None = None,
        read_state: Callable[[], Json] | None = None,
        read_only: str | Sequence[str] = (),
        deadline: float = DEFAULT_DEADLINE,
        data: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__(data=data if world is None else world)
        if functions is None and isinstance(tools, list | tuple) and all(map(callable, tools)):
            functions, tools = tools, None
        connection = None if server is None else Server(server, check_timeout(deadline))
        self._hookup = Hookup(functions=by_name(functions or ()), server=connection, reset=reset, read_state=read_state)
        self._user = load_user(user) if isinstance(user, str) else user
        given = {key: own for key, own in {"tools": tools, "state": state, "rules": rules}.items() if own is not None}
        if task is not None or checks is not None:
            given["tasks"] = [_ONLY_TASK | {"task": task or _ONLY_TASK["task"], "checks": checks or ()}]
        if self.data is None and not (given or connection or functions):
            self.data = EXAMPLE
        self._world = self._from_file(self.data, given) if self.data else self._from_arguments(given)
        self._read_only = {tool.name for tool in self._world.tools if tool.read_only} | self._named(read_only)
        self._settings: dict[str, ToolTask] = {}
        self.splits = tuple(dict.fromkeys(own.split for own in self._world.tasks)) or ("all",)
        self.training_split = "train" if "train" in self.splits else None
        # By this a resumed run knows that the file has been edited.
        self.edition = digest_of(read_document(self.data)) if self.data else ""

    def tasks(self, split: str) -> Sequence[str]:
        """The task ids of a split, in the file's order."""
        return tuple(task.id for task in self._world.tasks if task.split == split)

    def setting(self, task: str) -> ToolTask:
        """A task with its tools."""
        if task not in self._settings:
            if task not in (known := self._world.task_by_id):
                raise ConfigError(f"unknown task {short_repr(task)}; choose from {short_repr(list(known))}")
            self._settings[task] = ToolTask(self._world, known[task], self._user)
        return self._settings[task]

    def engine(self) -> ToolEngine:
        """Open the real tools."""
        return ToolEngine(self._hookup.backend(self._world, self.data.parent if self.data else Path()), self.setting)

    def agents(self) -> Mapping[str, AgentLike]:
        """One that plays the tasks' solutions."""
        tasks = self._world.task_by_id
        agent = GeneratorAgent(
            "scripted",
            lambda seen: scripted.play(tasks[seen.task]),
            idle=scripted.GIVE_UP,
            covers=lambda task: bool(tasks[task].solution),
        )
        return {"scripted": agent}

    def may_replay(self, command: str) -> bool:
        """Any call if the tools can be reset, and else only one that cannot write."""
        if self._hookup.resettable or self.screen(command):
            return True
        name = Call.parse(command).name
        return name in self._read_only or all(name != tool.name for tool in self._world.tools)

    def close(self) -> None:
        """Disconnect from the MCP server."""
        if self._hookup.server:
            self._hookup.server.close()

    def _from_arguments(self, given: dict[str, Any]) -> World:
        if "tools" not in given:
            server, functions = self._hookup.server, self._hookup.functions
            if not (server or functions):
                raise ConfigError("a world needs its tools; pass tools=, functions=, server= or world=")
            given = given | {"tools": server.tools() if server else list(starmap(definition, functions.items()))}
        return World.of({"tasks": [_ONLY_TASK]} | given, "Tools")

    def _from_file(self, path: Path, given: dict[str, Any]) -> World:
        if not isinstance(keys := read_document(path), dict):
            raise DataError(f"{path} is not a world, which has the keys tools and tasks")
        return World.of(keys | given, str(path), Path() if "tools" in given else path.parent)

    def _named(self, names: str | Sequence[str]) -> set[str]:
        own = {name.strip() for name in (names.split(",") if isinstance(names, str) else names)}
        if unknown := own - {tool.name for tool in self._world.tools}:
            raise ConfigError(f"read_only names {short_repr(min(unknown))}, which is not a tool")
        return own
