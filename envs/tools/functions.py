"""Python functions as tools."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from wmgym.core.errors import ConfigError, EngineError, reraise_as, short_repr
from wmgym.core.jsondata import to_json
from wmgym.core.records import Json
from wmgym.envs.common.tools.call import Call, error_reply

Function = Callable[..., object]


def by_name(functions: object) -> dict[str, Function]:
    """From a mapping, or a list in which each has its own name."""
    if isinstance(functions, list | tuple):
        functions = {getattr(getattr(own, "func", own), "__name__", type(own).__name__): own for own in functions}
    if not isinstance(functions, Mapping) or not all(map(callable, functions.values())):
        raise ConfigError(f"functions is a list of them, or a mapping by name, not {short_repr(functions)}")
    return dict(functions)


def definition(name: str, function: Any) -> Json:
    """A tool from a signature and a docstring."""
    with reraise_as(ConfigError, f"the signature of {name} has no JSON schema"):
        parameters = TypeAdapter(function).json_schema()
    return {"name": name, "description": inspect.getdoc(getattr(function, "func", function)), "parameters": parameters}


def result_of(function: Any, call: Call, *, typed: bool = True) -> str:
    """What a tool raises is its answer, as in any agent framework. An outage is not.

    Args:
        typed: Whether to turn the arguments into their annotated types.
    """
    arguments = deepcopy(call.arguments)
    try:
        result = _adapter(function).validate_python(arguments) if typed else function(**arguments)
        if inspect.iscoroutine(result):
            with ThreadPoolExecutor(1) as thread:  # This one may be running a loop.
                result = thread.submit(asyncio.run, result).result()
    except (ConnectionError, TimeoutError, EngineError, ConfigError):
        raise
    except Exception as error:
        return error_reply(str(error) or type(error).__name__)
    return result if isinstance(result, str) else to_json(to_jsonable_python(result, fallback=str))


@lru_cache(maxsize=1024)
def _adapter(function: Any) -> TypeAdapter[Any]:
    with reraise_as(ConfigError, f"cannot read the signature of {short_repr(function)}"):
        return TypeAdapter(function, config={"arbitrary_types_allowed": True})
