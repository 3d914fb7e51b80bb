"""Actions in the form of Python calls. They are read as data, and never run."""

from __future__ import annotations

import ast
import inspect
import warnings
from collections.abc import Callable, Mapping
from functools import cache
from types import GenericAlias
from typing import Any, NamedTuple, get_type_hints

from pydantic import TypeAdapter, ValidationError

from wmgym.core.errors import short_repr

MAX_CHARACTERS = 20_000
Signatures = Mapping[str, Callable[..., object]]


class PythonCall(NamedTuple):
    """A name, and the arguments that were given, by theirs."""

    name: str
    arguments: dict[str, Any]


def signatures_of(stubs: type, prefix: str = "") -> Signatures:
    """The public functions of a class, which stand for the calls that are allowed."""
    return {prefix + name: getattr(stubs, name) for name in vars(stubs) if not name.startswith("_")}


def described(signatures: Signatures) -> str:
    """The calls in a line, for a manual."""
    return ", ".join(f"{name}({', '.join(inspect.signature(own).parameters)})" for name, own in signatures.items())


def python_calls(action: str, signatures: Signatures) -> list[PythonCall]:
    """The calls in a text, whose arguments are literals of the right types. Anything else raises `ValueError`.

    An import of a module that has such calls is passed over.
    """
    if len(action) > MAX_CHARACTERS:
        raise ValueError(f"an action has at most {MAX_CHARACTERS:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(action).body
        modules = {name.rpartition(".")[0] for name in signatures}
        return [
            _call(own, signatures)
            for own in statements
            if not (isinstance(own, ast.Import) and {name.name for name in own.names} <= modules)
        ]
    except (SyntaxError, UnicodeError, RecursionError, MemoryError):
        raise ValueError("it is not a call in Python's syntax") from None


def _call(statement: ast.stmt, signatures: Signatures) -> PythonCall:
    if not (isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call)):
        raise ValueError("it is not a call")
    if (name := ast.unparse(call.func)) not in signatures:
        raise ValueError(f"there is no action {short_repr(name)}")
    try:
        given, named = (
            map(ast.literal_eval, call.args),
            {own.arg or "": ast.literal_eval(own.value) for own in call.keywords},
        )
        arguments = inspect.signature(signatures[name]).bind(*given, **named).arguments
    except (ValueError, OverflowError):
        raise ValueError(f"the arguments of {name} must be plain values") from None
    except TypeError as error:
        raise ValueError(f"{name}: {error}") from None
    for key, value in arguments.items():
        try:
            _types(signatures[name])[key].validate_python(value, strict=True)
        except ValidationError as error:
            raise ValueError(f"{name}: {key}: {error.errors()[0]['msg']}") from None
    return PythonCall(name, dict(arguments))


@cache
def _types(stub: Callable[..., object]) -> dict[str, TypeAdapter[Any]]:
    hints = get_type_hints(stub, include_extras=True)
    if many := inspect.getfullargspec(stub).varargs:
        hints[many] = GenericAlias(tuple, (hints[many], ...))
    return {name: TypeAdapter(hint) for name, hint in hints.items()}
