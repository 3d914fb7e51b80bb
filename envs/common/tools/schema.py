"""JSON Schema validation that never uses the network and never takes long."""

from collections.abc import Iterator
from contextvars import ContextVar
from itertools import islice
from typing import Any
from urllib.parse import unquote

from jsonpointer import resolve_pointer
from jsonschema import Draft202012Validator, SchemaError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable

from wmgym.core.jsondata import json_items
from wmgym.core.records import Json

MAX_REFERENCES = 20_000
"""How many `$ref`s one validation may follow. Without a limit, recursive alternatives take exponential time."""
_MAX_LENGTH = 200
_references_left: ContextVar[int] = ContextVar("references left")


class Schema:
    """A validator. The constructor raises `ValueError` if the schema is invalid or refers to another document."""

    def __init__(self, source: dict[str, Json]) -> None:
        dialect = validators.validator_for(source, default=Draft202012Validator)
        try:
            dialect.check_schema(source)
        except SchemaError as error:
            raise ValueError(f"its schema is wrong at {error.json_path}: {error.message[:_MAX_LENGTH]}") from None
        references = list(iter_references(source))
        if remote := next((ref for ref in references if not ref.startswith("#")), None):
            raise ValueError(f"its schema refers to {remote[:_MAX_LENGTH]}, which is never fetched; use $defs")
        for ref in references:
            if ref.startswith("#/") and not isinstance(resolve_pointer(source, unquote(ref[1:]), None), dict | bool):
                raise ValueError(f"its schema refers to {ref[:_MAX_LENGTH]}, which does not exist")
        limited = {key: _limit_uses(check) for key, check in dialect.VALIDATORS.items() if key.lower().endswith("ref")}
        # If `$schema` stayed, a reference to the root would switch back to the standard validator, which has no limit.
        plain = {key: value for key, value in source.items() if key != "$schema"}
        self.source = source
        self._validator = validators.extend(dialect, limited)(plain, registry=Registry())

    def validation_error(self, value: Json) -> str | None:
        """Return what is wrong with a value, or `None` if it is valid. Agents and models see this text."""
        _references_left.set(MAX_REFERENCES)
        try:
            error = best_match(islice(self._validator.iter_errors(value), 20))
        except RecursionError:
            return "the schema refers to itself too often to check it"
        except ArithmeticError:
            return "a number is too large"
        except Unresolvable as missing:
            return f"the schema has no {missing.ref}"
        if error is None:
            return None
        message = error.message if len(error.message) <= _MAX_LENGTH else f"it breaks the schema's {error.validator}"
        return f"{error.json_path[2:][:_MAX_LENGTH]}: {message}" if error.absolute_path else message

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self.source,)


def iter_references(data: Json) -> Iterator[str]:
    """Yield the target of each `$ref` in a document."""
    for key, value in json_items(data).items():
        if key in ("$ref", "$dynamicRef") and isinstance(value, str):
            yield value
        else:
            yield from iter_references(value)


def _limit_uses(follow_reference: Any) -> Any:
    def keyword(*arguments: Any) -> Iterator[Any]:
        _references_left.set(_references_left.get() - 1)
        if _references_left.get() < 0:
            raise RecursionError
        yield from follow_reference(*arguments)

    return keyword
