"""Actions that are written as Python calls. They are parsed as data, and never run.

The messages of the `ValueError`s here are shown to agents, so changing a message changes observations.
"""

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
    """The name of a function, and the arguments of the call by parameter name."""

    name: str
    arguments: dict[str, Any]


def signatures_of(stubs: type, prefix: str = "") -> Signatures:
    """Return the public functions of a class by name. Their signatures define the calls that are allowed."""
    return {prefix + name: getattr(stubs, name) for name in vars(stubs) if not name.startswith("_")}


def describe_calls(signatures: Signatures) -> str:
    """List the allowed calls in one line, for a manual."""
    return ", ".join(f"{name}({', '.join(inspect.signature(stub).parameters)})" for name, stub in signatures.items())


def parse_calls(action: str, signatures: Signatures) -> list[PythonCall]:
    """Parse calls whose arguments are literals of the right types. Anything else raises `ValueError`.

    An import is skipped if its module has allowed calls, as in `import time` for `time.sleep`.
    """
    if len(action) > MAX_CHARACTERS:
        raise ValueError(f"an action has at most {MAX_CHARACTERS:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(action).body
        modules = {name.rpartition(".")[0] for name in signatures}
        return [
            _parse_call(statement, signatures)
            for statement in statements
            if not (isinstance(statement, ast.Import) and {alias.name for alias in statement.names} <= modules)
        ]
    except (SyntaxError, UnicodeError, RecursionError, MemoryError):
        raise ValueError("it is not a call in Python's syntax") from None


def _parse_call(statement: ast.stmt, signatures: Signatures) -> PythonCall:
    if not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)):
        raise ValueError("it is not a call")
    call = statement.value
    name = ast.unparse(call.func)
    if name not in signatures:
        raise ValueError(f"there is no action {short_repr(name)}")
    try:
        keywords = {keyword.arg or "": ast.literal_eval(keyword.value) for keyword in call.keywords}
        arguments = inspect.signature(signatures[name]).bind(*map(ast.literal_eval, call.args), **keywords).arguments
    except (ValueError, OverflowError):
        raise ValueError(f"the arguments of {name} must be plain values") from None
    except TypeError as error:
        raise ValueError(f"{name}: {error}") from None
    for key, value in arguments.items():
        try:
            _validators(signatures[name])[key].validate_python(value, strict=True)
        except ValidationError as error:
            raise ValueError(f"{name}: {key}: {error.errors()[0]['msg']}") from None
    return PythonCall(name, dict(arguments))


@cache
def _validators(stub: Callable[..., object]) -> dict[str, TypeAdapter[Any]]:
    hints = get_type_hints(stub, include_extras=True)
    if varargs := inspect.getfullargspec(stub).varargs:
        hints[varargs] = GenericAlias(tuple, (hints[varargs], ...))
    return {name: TypeAdapter(hint) for name, hint in hints.items()}
