"""One of AppWorld's APIs as a tool."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from wmgym.core.errors import DataError, reraise_as
from wmgym.core.records import Json
from wmgym.envs.common.tools.call import Call
from wmgym.envs.common.tools.schema import Schema
from wmgym.envs.common.tools.tool import Tool

TOKEN = "access_token"
_BOUNDS = {">=": "minimum", ">": "exclusiveMinimum", "<=": "maximum", "<": "exclusiveMaximum"}
_LENGTHS = {">=": "minLength", "<=": "maxLength"}
_CONVERSIONS = {"integer": int, "number": float, "string": str, "boolean": TypeAdapter(bool).validate_python}
_IN_PATH = r"^[\w+@ -]+$"
"""The engine pastes such an argument into a URL, where a slash would lead to its private routes."""


class Api(Tool):
    """Its name is that of its app, two underscores, and its own.

    Attributes:
        doc: As the app `api_docs` gives it.
    """

    doc: dict[str, Any]

    @classmethod
    def of(cls, doc: Json, tables: tuple[str, ...]) -> Api:
        """`tables` are all that there are. Any may be written, as apps send mail and save files."""
        given, example = doc["parameters"], doc["response_schemas"]["success"]
        # Checking 457 schemas would take a second, so each is checked when it is first used.
        return cls.model_construct(
            name=f"{doc['app_name']}__{doc['api_name']}",
            description=doc["description"],
            parameters={
                "type": "object",
                "properties": {own["name"]: _schema(own, doc["path"]) for own in given},
                "required": [own["name"] for own in given if own["required"]],
            },
            returns={"type": "array" if isinstance(example, list) else "object"},
            reads=tuple(doc["tables"]),
            writes=() if doc["method"] == "GET" and not doc["api_name"].startswith("download") else tables,
            login=any(own["name"] == TOKEN for own in given),
            doc={key: own for key, own in doc.items() if key != "tables"},
        )

    @property
    def app(self) -> str:
        """Its app's name."""
        return self.doc["app_name"]

    @cached_property
    def arguments(self) -> Schema:
        """A missing token is not a fault of the arguments."""
        return Schema(self.parameters | {"required": [name for name in self.parameters["required"] if name != TOKEN]})

    def understood(self, call: Call) -> Call:
        """A call as the engine takes it: it converts what it can, and ignores unknown arguments."""
        known, given = self.parameters["properties"], call.arguments
        if self.doc["method"] == "GET":  # In a URL, a null is an empty text.
            given = {name: "" if own is None else own for name, own in given.items()}
        kept = (name for name in given if name in known and given[name] is not None)
        return Call(call.name, {name: _converted(given[name], known[name]) for name in kept})


def _schema(parameter: Json, path: str) -> Json:
    kind = re.fullmatch(r"list\[(\w+)\]", parameter["type"])
    schema: dict[str, Json] = {"type": "array", "items": {"type": kind[1]}} if kind else {"type": parameter["type"]}
    if "|" in parameter["type"]:
        schema["type"] = parameter["type"].split(" | ")
    if f"{{{parameter['name']}}}" in path and schema["type"] == "string":
        schema["pattern"] = _IN_PATH
    for rule in () if kind else parameter["constraints"]:
        if rule.startswith("value in "):
            schema["enum"] = ast.literal_eval(rule.removeprefix("value in "))
        for sign, number in re.findall(r"([<>]=?) ([\d.e+]+)", rule):
            lengthy = rule.startswith("length")
            schema[(_LENGTHS if lengthy else _BOUNDS)[sign]] = int(number) if lengthy else float(number)
    default = {} if parameter["default"] is None else {"default": parameter["default"]}
    return schema | {"description": parameter["description"]} | default


def _converted(value: Json, schema: Json) -> Json:
    if schema["type"] == "array":
        return [_converted(own, schema["items"]) for own in (value if isinstance(value, list) else [value])]
    if isinstance(schema["type"], str) and not isinstance(value, list | dict):
        with suppress(ValueError, OverflowError):
            return _CONVERSIONS[schema["type"]](value)  # type: ignore[operator]
    return value


@dataclass(frozen=True, kw_only=True)
class Table:
    """A collection of records, such as `venmo.transactions`.

    Attributes:
        model: The name of AppWorld's class for it.
        defaults: Of each column but `id`.
        types: The SQL type of each column.
        links: The table that each column of ids points into.
        unique: The columns that are part of a uniqueness constraint.
    """

    model: str
    defaults: Mapping[str, Json]
    types: Mapping[str, str]
    links: Mapping[str, str]
    unique: Sequence[str]

    def record(self, row: Mapping[str, Json]) -> Json:
        """A row as SQLite holds it, as JSON data."""
        return {name: _value(row[name], self.types[name]) for name in ("id", *self.defaults)}


@dataclass(frozen=True, kw_only=True, eq=False)
class Manual:
    """The last three are replies of the engine's.

    Attributes:
        apps: The list of apps.
        bad_token: Each app's refusal of a call without a login.
        bad_password: The refusal of a login.
    """

    apis: Mapping[str, Api]
    tables: Mapping[str, Table]
    apps: Json
    bad_token: Mapping[str, Json]
    bad_password: Json


@cache
def manual_in(installation: Path) -> Manual:
    """The one in an installation's folder."""
    with reraise_as(DataError, f"{installation} is damaged; delete it, and run `wmgym setup appworld`"):
        data = json.loads((installation / "manual.json").read_bytes())
        tables = {name: Table(**own) for name, own in data["tables"].items()}
        apis = {name: Api.of(doc, tuple(tables)) for name, doc in data["apis"].items()}
        return Manual(**data | {"apis": apis, "tables": tables})


def _value(stored: Json, kind: str) -> Json:
    if stored is None:
        return None
    if kind == "JSON":
        return json.loads(stored) if isinstance(stored, str) else stored
    return bool(stored) if kind == "BOOLEAN" else stored[:19].replace(" ", "T") if kind == "DATETIME" else stored
