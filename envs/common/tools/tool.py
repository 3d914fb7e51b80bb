"""The parent of the records of a world file."""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from wmgym.core.jsondata import json_equal, json_items
from wmgym.core.records import Json
from wmgym.envs.common.tools.schema import Schema


class StrictModel(BaseModel):
    """A part of a world file, in which an unknown key is a mistake."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


_TESTS: dict[str, Callable[[Json, Json], bool]] = {
    "==": json_equal,
    "!=": lambda value, wanted: not json_equal(value, wanted),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "has": lambda value, wanted: wanted.casefold() in value.casefold() if isinstance(value, str) else wanted in value,
}


class Filter(StrictModel):
    """Keeps the records in which any of the fields passes the test against an argument."""

    field: str | tuple[str, ...]
    test: Literal["==", "!=", "<", "<=", ">", ">=", "has"] = "=="

    def keeps(self, record: Json, wanted: Json) -> bool:
        """A field that is missing, or of another type, does not pass."""
        for name in [self.field] if isinstance(self.field, str) else self.field:
            with suppress(LookupError, TypeError, AttributeError):
                if _TESTS[self.test](record[name], wanted):
                    return True
        return False


class Listing(StrictModel):
    """How a tool lists a collection. `docs/guides/tool-worlds.md` explains the keys."""

    of: str
    where: dict[str, str | Filter] = {}
    order: str | None = None
    page: str | None = None
    first_page: int = 1
    size: str | None = None
    default_size: int = Field(default=10, gt=0)
    max_size: int = Field(default=100, gt=0)

    def computed(self, records: Json, arguments: dict[str, Json]) -> Json:
        """How many records match, and those on the page asked for. Filters come first, then order, then pages."""
        found = list(json_items(records.get(self.of)).values())
        for argument, own in self.where.items():
            if (wanted := arguments.get(argument)) is not None:
                test = Filter(field=own) if isinstance(own, str) else own
                found = [record for record in found if test.keeps(record, wanted)]
        if order := self.order:
            found.sort(
                key=lambda record: _rank(json_items(record).get(order.removeprefix("-"))), reverse=order[0] == "-"
            )
        page = _number(arguments.get(self.page or ""), self.first_page)
        size = max(0, min(_number(arguments.get(self.size or ""), self.default_size), self.max_size))
        start = (page - self.first_page) * size
        return {"matching": len(found), "page": page, "records": found[start : start + size] if start >= 0 else []}


def _number(value: Json, default: int) -> int:
    return int(value) if isinstance(value, int | float) else default


def _rank(value: Json) -> tuple[int, Json]:
    return (0, value) if isinstance(value, int | float) else (1, value) if isinstance(value, str) else (2, 0)


_SPELLINGS = {
    "inputSchema": "parameters",
    "input_schema": "parameters",
    "outputSchema": "returns",
    "output_schema": "returns",
}
_DECORATION = ("type", "function", "strict", "title", "annotations", "icons", "_meta", "meta", "execution")


class Tool(StrictModel):
    """Its schemas, and what it does to the records. `docs/guides/tool-worlds.md` explains the keys."""

    name: str = Field(min_length=1, max_length=128)
    description: str = ""
    parameters: dict[str, Any] = {"type": "object", "properties": {}}
    returns: dict[str, Any] | None = None
    reads: tuple[str, ...] | None = None
    writes: tuple[str, ...] | None = None
    lists: Listing | None = None
    login: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_any_format(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        keys = given | (given["function"] if isinstance(given.get("function"), dict) else {})
        hints = keys["annotations"] if isinstance(keys.get("annotations"), dict) else {}
        own = {
            _SPELLINGS.get(key, key): value
            for key, value in keys.items()
            if key not in _DECORATION and value is not None
        }
        return ({"writes": ()} if hints.get("readOnlyHint") or hints.get("read_only_hint") else {}) | own

    @model_validator(mode="after")
    def _with_sound_schemas(self) -> Tool:
        _ = self.arguments, self.reply
        used = {*self.lists.where, self.lists.page, self.lists.size} - {None} if self.lists else set()
        if unknown := used - self.parameters.get("properties", {}).keys():
            raise ValueError(f"lists names the argument {min(map(str, unknown))!r}, which parameters lacks")
        return self

    @cached_property
    def arguments(self) -> Schema:
        """The schema of its calls."""
        return Schema(self.parameters)

    @cached_property
    def reply(self) -> Schema | None:
        """The schema of its replies, other than errors."""
        return None if self.returns is None else Schema(self.returns)

    @property
    def read_only(self) -> bool:
        """Whether it is known to write nothing."""
        return self.writes == () or (self.writes is None and self.lists is not None)

    def for_openai(self) -> Json:
        """Its definition for a chat API."""
        own = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": own}


def _speech(name: str, description: str, argument: str, schema: Json) -> Tool:
    parameters = {"type": "object", "properties": {argument: schema}, "additionalProperties": False}
    return Tool(name=name, description=description, parameters=parameters, writes=())


FINAL_ANSWER = _speech("final_answer", "End the task, with the answer if it asks for one.", "answer", {})
MESSAGE_USER = _speech("message_user", "Say something to the user, and get their reply.", "text", {"type": "string"})
