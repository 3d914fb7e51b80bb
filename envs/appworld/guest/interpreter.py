"""Runs an agent's cells in the sandbox, with the same predefined names and output as AppWorld's shell.

Each input line is a cell or the reply to an API call. Each output line is an API call or a cell's output.
"""

import ast
import builtins
import io
import json
import linecache
import os
import random
import re
import resource
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from itertools import count
from typing import Any

import freezegun

_FAILED = "Execution failed. Traceback:\n"
_IMPORTS = """
import builtins, calendar, datetime, itertools, json, math, pendulum, random, re
from collections import Counter, defaultdict
from collections.abc import Iterator
from copy import deepcopy
from functools import reduce
from pendulum import FRIDAY, MONDAY, SATURDAY, SUNDAY, THURSDAY, TUESDAY, WEDNESDAY, Date, DateTime, Time
"""


class Attributes:
    """An object on which any public attribute is `make(name)`."""

    def __init__(self, make: Any) -> None:
        self._make = make

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._make(name)

    __getitem__ = __getattr__


def serve(now: str, memory: int, characters: int) -> None:
    """Run cells until the input ends."""
    incoming, outgoing = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)

    def exchange(**message: Any) -> Any:
        outgoing.write(json.dumps(message, default=str) + "\n")
        outgoing.flush()
        return json.loads(incoming.readline() or os._exit(0))

    def call(app: str, api: str, /, *, raise_on_failure: bool = True, **arguments: Any) -> Any:
        reply = json.loads(exchange(call=json.dumps({"name": f"{app}__{api}", "arguments": arguments}, default=str)))
        if not (isinstance(reply, dict) and reply.get("error")):
            return reply
        body = {"message": reply["error"]}
        if raise_on_failure:
            text = json.dumps(body, separators=(",", ":"), ensure_ascii=False)
            raise Exception(f"Response status code is {reply.get('status', 422)}:\n{text}")
        return body

    freezegun.freeze_time(now).start()
    random.seed(100)
    apis = Attributes(lambda app: Attributes(lambda api: partial(call, app, api)))
    names = {"__name__": "__main__", "apis": apis, "print": _print}
    exec(_IMPORTS, names)
    for limit, most in (("AS", memory), ("FSIZE", 0), ("CORE", 0), ("NOFILE", 32)):
        resource.setrlimit(getattr(resource, f"RLIMIT_{limit}"), (most, most))
    output = ""
    for number in count():
        output = _run(exchange(output=output).strip(), f"<python-input-{number}>", names)
        if len(output) > characters:
            output = f"{output[:characters]}\n[cut at {characters:,} characters]"


def _run(code: str, name: str, names: dict[str, Any]) -> str:
    linecache.cache[name] = len(code), None, f"{code}\n".splitlines(keepends=True), name
    printed = io.StringIO()
    try:
        try:
            tree = ast.parse(code)
        except SyntaxError as error:
            return f"{_FAILED}Syntax error in line:\n{(error.text or '').rstrip()}\nMessage: {error.msg}"
        with redirect_stdout(printed), redirect_stderr(io.StringIO()):
            exec(compile(tree, name, "exec"), names)
    except BaseException as error:
        stack = traceback.extract_tb(error.__traceback__)
        frames = [frame for frame in stack if frame.filename.startswith("<python-input")]
        lines = traceback.format_list(frames) + traceback.format_exception_only(error)
        return _FAILED + re.sub(r"<python-input-\d+>", "<python-input>", "".join(lines)).rstrip("\n")
    return printed.getvalue() if printed.getvalue().strip() else "Execution successful."


def _print(*values: Any, **options: Any) -> None:
    """Print a single list, tuple or dict as JSON, indented if it is long."""
    if len(values) == 1 and isinstance(values[0], list | tuple | dict) and not options:
        short = json.dumps(values[0])
        values = (short if len(short) < 100 else json.dumps(values[0], indent=1),)
    builtins.print(*values, **options)


if __name__ == "__main__":
    serve(sys.argv[1], *map(int, sys.argv[2:]))
