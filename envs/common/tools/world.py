"""A tool world, from a file or from keyword arguments."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError, field_validator, model_validator

from wmgym.core.errors import ConfigError, DataError, reraise_as
from wmgym.core.jsondata import check_json_size
from wmgym.core.records import Json
from wmgym.envs.common.tools import openapi
from wmgym.envs.common.tools.part import StrictModel
from wmgym.envs.common.tools.task import Task
from wmgym.envs.common.tools.tool import FINAL_ANSWER, MESSAGE_USER, Tool

MAX_FILE_BYTES = 64 * 2**20


class Login(StrictModel):
    """A tool that needs a login takes a token as `argument`, which must be a key of the collection `sessions`."""

    sessions: str
    argument: str = "token"


class World(StrictModel):
    """`docs/guides/tool-worlds.md` explains the keys."""

    tools: tuple[Tool, ...]
    tasks: tuple[Task, ...]
    state: dict[str, Any] = {}
    rules: tuple[str, ...] = ()
    login: Login | None = None
    real: str | None = None

    @classmethod
    def of(cls, keys: Mapping[str, Any], source: str, folder: Path = Path()) -> World:
        """Check the keys. `tools` may be the path of a file, from `folder`."""
        try:
            return cls(**{**keys, "tools": definitions(keys.get("tools"), folder)})
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(str(part) for part in first["loc"] if "[" not in str(part))
            raise ConfigError(
                f"{source}: {place}{': ' * bool(place)}{first['msg'].removeprefix('Value error, ')}"
            ) from None

    @field_validator("state")
    @classmethod
    def _json(cls, state: dict[str, Any]) -> Json:
        return as_json(state)

    @field_validator("rules", mode="before")
    @classmethod
    def _lines(cls, rules: Any) -> Any:
        return [rules] if isinstance(rules, str) else rules

    @model_validator(mode="after")
    def _consistent(self) -> World:
        names = [tool.name for tool in (*self.tools, FINAL_ANSWER, MESSAGE_USER)]
        for kind, own in (("tools", names), ("tasks", [task.id for task in self.tasks])):
            if len(set(own)) < len(own):
                raise ValueError(f"two {kind} are called {next(name for name in own if own.count(name) > 1)!r}")
        known = {*self.state, *(name for task in self.tasks for name in task.state)}
        for tool in self.tools:
            named = {*(tool.reads or ()), *(tool.writes or ()), *([tool.lists.of] if tool.lists else ())}
            if tool.login and self.login is None:
                raise ValueError(f"{tool.name} needs a login, and the world has no `login`")
            if unknown := (named | ({self.login.sessions} if self.login else set())) - known:
                raise ValueError(f"{tool.name} uses {min(unknown)!r}, which `state` lacks")
        for task in self.tasks:
            if fault := next(filter(None, (check.fault(self.state | task.state) for check in task.checks)), None):
                raise ValueError(f"task {task.id}: {fault}")
        return self

    @cached_property
    def task_by_id(self) -> dict[str, Task]:
        """The tasks, in their order."""
        return {task.id: task for task in self.tasks}


def definitions(tools: Any, folder: Path) -> Any:
    """A list of tools, from a list, a `tools/list` result or an OpenAPI document, or from a file of one of those."""
    if isinstance(tools, str | os.PathLike):
        tools = read_document(folder / Path(tools).expanduser())
    if hasattr(tools, "model_dump"):
        tools = tools.model_dump(by_alias=True)
    if isinstance(tools, dict) and "paths" in tools:
        with reraise_as(ConfigError, "cannot read the OpenAPI document"):
            return list(openapi.tools_of(as_json(tools)))
    if isinstance(tools, dict):
        tools = tools.get("result", tools).get("tools", tools)
    if not isinstance(tools, list | tuple):
        raise ConfigError(
            "tools is a list of definitions or functions, an MCP tool list, an OpenAPI document, or its file"
        )
    return [own.model_dump(by_alias=True) if hasattr(own, "input_schema") else own for own in tools]


def read_document(path: Path) -> Json:
    """The data of a JSON or YAML file."""
    with reraise_as(DataError, f"cannot read {path}"):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is over the limit of {MAX_FILE_BYTES // 2**20} MiB")
        return as_json((json.loads if path.suffix.lower() == ".json" else yaml.safe_load)(path.read_bytes()))


def as_json(data: object) -> Json:
    """A copy in which keys and dates are text."""
    check_json_size(data)
    return json.loads(json.dumps(data, default=lambda own: own.isoformat() if hasattr(own, "isoformat") else str(own)))
