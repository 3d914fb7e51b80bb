"""Reading a domain's tools, records, policy and tasks from a checkout of tau-bench."""

import builtins
import json
import runpy
import warnings
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

from wmgym.core.errors import DataError, reraise_as
from wmgym.core.records import Json
from wmgym.envs.common.cache import cache_folder
from wmgym.envs.common.tools.backend import Backend
from wmgym.envs.common.tools.call import Call

_STAND_INS = SimpleNamespace(Tool=object, Task=dict, Action=dict)
"""What the tools and tasks import from their package. The package itself would import litellm."""


def remembered_checkout() -> Path:
    """Return the file in which `wmgym setup` stores the checkout's path."""
    return cache_folder() / "tau-bench-checkout.txt"


@dataclass(frozen=True)
class Domain:
    """The folder `tau_bench/envs/retail` or `tau_bench/envs/airline`. Its Python files are run when they are read."""

    folder: Path

    @classmethod
    @cache
    def find(cls, checkout: Path, name: str) -> Self:
        """Return a domain, given the checkout or one of the folders between it and the domain."""
        for folder in (checkout / "tau_bench" / "envs" / name, checkout / "envs" / name, checkout / name, checkout):
            if folder.name == name and (folder / "tools").is_dir():
                return cls(folder)
        raise DataError(f"{checkout} is not a checkout of tau-bench: it has no tau_bench/envs/{name}/tools")

    @cached_property
    def tools(self) -> dict[str, Any]:
        """The class of each tool, by the tool's name."""
        modules = (_run(path) for path in sorted((self.folder / "tools").glob("[a-z]*.py")))
        classes = (value for module in modules for value in module.values() if hasattr(value, "get_info"))
        return {each.get_info()["function"]["name"]: each for each in classes}

    @cached_property
    def records(self) -> Json:
        """One collection for each JSON file."""
        with reraise_as(DataError, f"cannot read the records in {self.folder / 'data'}"):
            return {path.stem: json.loads(path.read_bytes()) for path in sorted((self.folder / "data").glob("*.json"))}

    @cached_property
    def policy(self) -> str:
        """The rules that the agent is told."""
        with reraise_as(DataError, f"cannot read the policy in {self.folder}"):
            return (self.folder / "wiki.md").read_text(encoding="utf-8-sig").strip()

    def tasks(self, split: str) -> list[Json]:
        """Return a split's tasks, each with `instruction`, `actions` and `outputs`."""
        return _read_tasks(self.folder / f"tasks_{split}.py")

    def backend(self) -> Backend:
        """Return a backend that answers as tau-bench's `Env.step` does."""
        live: Json = None

        def reset(records: Json) -> None:
            nonlocal live
            live = records

        def run(call: Call) -> str:
            try:
                with warnings.catch_warnings(action="ignore", category=SyntaxWarning):  # `calculate` uses `eval`.
                    return str(self.tools[call.name].invoke(data=live, **deepcopy(call.arguments)))
            except Exception as error:
                return f"Error: {error}"

        return Backend(identity=object(), run=run, reset=reset, read=lambda: live, works_in_place=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return Domain, (self.folder,)


@cache
def _read_tasks(path: Path) -> list[Json]:
    found = [value for name, value in _run(path).items() if name.startswith("TASKS")]
    if not found:
        raise DataError(f"{path} has no list of tasks")
    return found[0]


def _run(path: Path) -> dict[str, Any]:
    def import_module(name: str, *arguments: Any, **keywords: Any) -> Any:
        return _STAND_INS if name.startswith("tau_bench") else builtins.__import__(name, *arguments, **keywords)

    with reraise_as(DataError, f"cannot read {path}"):
        return runpy.run_path(str(path), {"__builtins__": vars(builtins) | {"__import__": import_module}})
