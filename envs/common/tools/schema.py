"""A JSON Schema that never reaches the network, and never takes long."""

from __future__ import annotations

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
"""How many `$ref`s one value may need. Alternatives that refer to themselves would take for ever."""
_SHOWN_CHARACTERS = 200
_left: ContextVar[int] = ContextVar("references left")


class Schema:
    """Raises `ValueError` if the schema is not one, or refers to anything outside itself."""

    def __init__(self, source: dict[str, Json]) -> None:
        dialect = validators.validator_for(source, default=Draft202012Validator)
        try:
            dialect.check_schema(source)
        except SchemaError as error:
            raise ValueError(f"its schema is wrong at {error.json_path}: {error.message[:_SHOWN_CHARACTERS]}") from None
        if remote := next((own for own in references(source) if not own.startswith("#")), None):
            raise ValueError(f"its schema refers to {remote[:_SHOWN_CHARACTERS]}, which is never fetched; use $defs")
        for own in references(source):
            if own.startswith("#/") and not isinstance(resolve_pointer(source, unquote(own[1:]), None), dict | bool):
                raise ValueError(f"its schema refers to {own[:_SHOWN_CHARACTERS]}, which it lacks")
        counted = {key: _counted(own) for key, own in dialect.VALIDATORS.items() if key.lower().endswith("ref")}
        # With `$schema` in it, a reference to the root would go back to the validator that does not count.
        plain = {key: value for key, value in source.items() if key != "$schema"}
        self.source, self._validator = source, validators.extend(dialect, counted)(plain, registry=Registry())

    def fault(self, value: Json) -> str | None:
        """What is wrong with a value, if anything is."""
        _left.set(MAX_REFERENCES)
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
        message = (
            error.message if len(error.message) <= _SHOWN_CHARACTERS else f"it breaks the schema's {error.validator}"
        )
        return f"{error.json_path[2:][:_SHOWN_CHARACTERS]}: {message}" if error.absolute_path else message

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self.source,)


def references(data: Json) -> Iterator[str]:
    """The target of each `$ref` in a document."""
    for key, value in json_items(data).items():
        yield from [value] if key in ("$ref", "$dynamicRef") and isinstance(value, str) else references(value)


def _counted(follow: Any) -> Any:
    def keyword(*arguments: Any) -> Iterator[Any]:
        _left.set(left := _left.get() - 1)
        if left < 0:
            raise RecursionError
        yield from follow(*arguments)

    return keyword
