"""A task of a tool world, and the assertions on records that decide it."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Container, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from jsonpointer import resolve_pointer
from pydantic import ValidationError, field_validator, model_validator

from wmgym.core.errors import ConfigError, DataError, reraise_as
from wmgym.core.jsondata import (
    JsonPath,
    check_json_size,
    json_equal,
    json_items,
    make_patch,
    parse_pointer,
    to_json,
    try_parse_json,
)
from wmgym.core.records import Json
from wmgym.envs.common.tools import openapi
from wmgym.envs.common.tools.tool import FINAL_ANSWER, MESSAGE_USER, StrictModel, Tool

TIDY = "nothing else changed"
_FORMS = ({"path", "equals"}, {"absent"}, {"added"}, {"added", "matching"}, {"answer"}, {"holds"})
_MISSING = object()
_TRUTHS = {"yes": "true", "true": "true", "no": "false", "false": "false"}


class Assertion(StrictModel):
    """One thing that is true when the task is done. `docs/guides/tool-worlds.md` explains the forms."""

    name: str = ""
    path: str = ""
    equals: Any = None
    absent: str = ""
    added: str = ""
    matching: dict[str, Any] = {}
    answer: Any = None
    holds: Callable[[Json], bool] | None = None

    @model_validator(mode="before")
    @classmethod
    def _named(cls, given: Any) -> Any:
        given = {"name": getattr(given, "__name__", "check"), "holds": given} if callable(given) else given
        if not isinstance(given, dict):
            return given
        if given.keys() - {"name"} not in _FORMS:
            raise ValueError("a check has path and equals, or absent, or added and matching, or answer")
        for key in given.keys() & {"path", "absent"}:
            parse_pointer(given[key])
        return {"name": " ".join(f"{key} {own}" for key, own in given.items())} | given

    def verdict(
        self, before: Json, after: Json, answer: Json, taken: Container[JsonPath] = ()
    ) -> tuple[bool, list[JsonPath]]:
        """Whether it is true, and the places whose change it accounts for. A new record in `taken` is another's."""
        if self.holds:
            with reraise_as(ConfigError, f"check {self.name!r} failed"):
                return bool(self.holds(after)), [()]
        if self.added:
            old = json_items(before.get(self.added))
            fitting = (key for key, record in json_items(after.get(self.added)).items() if self._fits(record))
            new: list[JsonPath] = [
                (self.added, key) for key in fitting if key not in old and (self.added, key) not in taken
            ]
            return bool(new), new[:1]
        if pointer := self.path or self.absent:
            value = resolve_pointer(after, pointer, _MISSING)
            return value is _MISSING if self.absent else json_equal(value, self.equals), [parse_pointer(pointer)]
        return _says(answer, self.answer), []

    def fault(self, start: Json) -> str | None:
        """Why it cannot be what was meant, given the records at the start."""
        pointer = self.path or self.absent
        if (collection := parse_pointer(pointer)[0] if pointer else self.added) and collection not in start:
            return f"check {self.name!r} names {collection!r}, which `state` lacks"
        return None

    def _fits(self, record: Json) -> bool:
        return all(json_equal(json_items(record).get(key, _MISSING), value) for key, value in self.matching.items())


class Task(StrictModel):
    """`docs/guides/tool-worlds.md` explains the keys."""

    id: str
    task: str
    type: str = ""
    split: str = "all"
    state: dict[str, Any] = {}
    persona: str = ""
    checks: tuple[Assertion, ...] = ()
    may_change: tuple[str, ...] = ()
    solution: tuple[dict[str, Any], ...] = ()

    @field_validator("may_change")
    @classmethod
    def _paths(cls, pointers: tuple[str, ...]) -> tuple[str, ...]:
        for pointer in pointers:
            parse_pointer(pointer)
        return pointers

    @field_validator("checks")
    @classmethod
    def _distinct(cls, checks: tuple[Assertion, ...]) -> tuple[Assertion, ...]:
        names = [TIDY, *(check.name for check in checks)]
        numbered = (f"{name} ({i})" if names.count(name) > 1 else name for i, name in enumerate(names[1:], start=1))
        return tuple(check.model_copy(update={"name": name}) for check, name in zip(checks, numbered, strict=True))

    def judge(self, before: Json, after: Json, answer: Json, free: Iterable[str]) -> tuple[dict[str, bool], float]:
        """Each assertion's verdict, and the credit. Each failure costs a share: one over the checks that a no-op fails.

        Args:
            free: Collections that may always change.
        """
        verdicts = dict.fromkeys((check.name for check in self.checks), False)
        allowed, taken = [*map(parse_pointer, self.may_change), *((name,) for name in free)], set[JsonPath]()
        # The most demanding choose their new record first.
        for check in sorted(self.checks, key=lambda check: -len(check.matching)):
            verdicts[check.name], places = check.verdict(before, after, answer, taken)
            allowed += places
            taken.update(places if check.added else ())
        changed = (parse_pointer(operation["path"]) for operation in make_patch(before, after))
        verdicts[TIDY] = all(any(path[: len(own)] == own for own in allowed) for path in changed)
        if not self.checks:
            return verdicts, 0.0
        if not (failed := len(verdicts) - sum(verdicts.values())):
            return verdicts, 1.0
        needed = sum(not check.verdict(before, before, None)[0] for check in self.checks)
        return verdicts, max(0.0, 1 - failed / max(needed, 1))


def _says(answer: Json, expected: Json) -> bool:
    """Letter case and spacing aside. What is not expected as text may be given as text, such as "12" or "yes"."""
    if not isinstance(answer, str):
        return json_equal(answer, expected) or (isinstance(expected, str) and to_json(answer) == expected)
    plain = " ".join(answer.casefold().split())
    if isinstance(expected, str):
        return plain == " ".join(expected.casefold().split())
    return json_equal(try_parse_json(_TRUTHS.get(plain, answer)), expected)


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
