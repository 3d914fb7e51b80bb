"""Generated bug-fix tasks: a module of three functions, one of them wrong, and its tests."""

from __future__ import annotations

import tomllib
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import islice
from pathlib import Path
from random import Random
from shlex import quote
from typing import Any

from wmgym.envs.terminal.job import Job

_MODULES = ("series", "tally", "batch", "ledger", "signals")
_SHOWN, _HIDDEN = 2, 6
Arguments = tuple[list[int], int]


@cache
def functions() -> Mapping[str, Any]:
    """The content of `functions.toml`."""
    return tomllib.loads(Path(__file__).with_name("functions.toml").read_text(encoding="utf-8"))


def bug(number: int) -> Job:
    """The task of a number. The tests must pass, and further calls must give the right values."""
    rng = Random(number)
    names, module = rng.sample(list(functions()), 3), rng.choice(_MODULES)
    sources = {name: functions()[name]["source"] for name in names}
    right, faulty = {name: _defined(name, source) for name, source in sources.items()}, rng.choice(names)
    sources[faulty] = sources[faulty].replace(*rng.choice(functions()[faulty]["bugs"]))
    wrong, tests, calls, values = _defined(faulty, sources[faulty]), "", [], []
    for name in names:
        telling = (own for own in _arguments(rng) if name != faulty or wrong(*own) != right[name](*own))
        cases = [(f"{module}.{name}{own}", right[name](*own)) for own in islice(telling, _SHOWN + _HIDDEN)]
        tests += f"\n    def test_{name}(self):\n"
        tests += "".join(f"        self.assertEqual({call}, {value})\n" for call, value in cases[:_SHOWN])
        calls += [call for call, _ in cases[_SHOWN:]]
        values += [value for _, value in cases[_SHOWN:]]
    files = {
        f"{module}.py": "\n\n".join(sources.values()),
        f"test_{module}.py": f"import unittest\n\nimport {module}\n\n\nclass Tests(unittest.TestCase):{tests}",
    }
    further = quote(f"import {module}; print([{', '.join(calls)}])")
    return Job(
        kind=faulty,
        task=f"A test in test_{module}.py fails. Fix the bug in {module}.py. The tests run with python3 -m unittest.",
        files={name: text.encode() for name, text in files.items()},
        check=f"python3 -m unittest test_{module} > /dev/null 2>&1 && python3 -c {further} 2> /dev/null | tail -n 1",
        expected=f"{values}\n",
        protected=rf"test_{module}\.py",
    )


def _arguments(rng: Random) -> Iterator[Arguments]:
    while True:
        yield [rng.randrange(10) for _ in range(rng.randint(4, 6))], rng.randint(2, 5)


def _defined(name: str, source: str) -> Callable[[list[int], int], object]:
    """A function of `functions.toml`. No agent's text comes here."""
    names: dict[str, Any] = {}
    exec(source, names)
    return names[name]
