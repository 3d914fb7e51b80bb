"""BFCL's own backend classes, called without `eval`."""

from __future__ import annotations

import ast
import inspect
import json
from copy import deepcopy
from importlib import import_module
from typing import Any

from wmgym.core.records import Json
from wmgym.envs.common.tools.call import Call

RAISED = "Error during execution: "


class Backends:
    """Those of one entry, in its initial state.

    Attributes:
        instances: By the name of their class.
    """

    def __init__(self, entry: Json) -> None:
        from bfcl_eval.constants.executable_backend_config import CLASS_FILE_PATH_MAPPING, STATELESS_CLASSES

        self.instances: dict[str, Any] = {}
        for name in entry["involved_classes"]:
            self.instances[name] = own = getattr(import_module(CLASS_FILE_PATH_MAPPING[name]), name)()
            if name not in STATELESS_CLASSES:
                config = deepcopy(entry["initial_config"].get(name, {}))
                own._load_scenario(config, long_context="long_context" in entry["id"])

    def run(self, call: Call) -> str:
        """The result in the words of BFCL's own executor. The call must be of a documented function."""
        try:
            result = self._method(call.name)(**deepcopy(call.arguments))
            try:
                return json.dumps(result) if isinstance(result, dict) else str(result)
            except TypeError:
                return str(result)
        except Exception as error:
            return f"{RAISED}{error}"

    def read_call(self, source: str) -> Call:
        """A call as the ground truth writes it, such as `sort('a.txt')`."""
        node: Any = ast.parse(source, mode="eval").body
        names = inspect.signature(self._method(node.func.id)).parameters
        given = [*zip(names, node.args, strict=False), *((own.arg, own.value) for own in node.keywords)]
        return Call(node.func.id, {name: _data(ast.literal_eval(value)) for name, value in given})

    def records(self) -> dict[str, Json]:
        """What BFCL's checker compares, and under `_cwd` the file system's working directory, which it does not."""
        records = {}
        for name, own in self.instances.items():
            records[name] = {key: _data(value) for key, value in vars(own).items() if not key.startswith("_")}
            if hasattr(own, "_current_dir"):
                records[name]["_cwd"] = own.pwd()["current_working_directory"]
        return records

    def _method(self, name: str) -> Any:
        return next(getattr(own, name) for own in reversed(self.instances.values()) if hasattr(own, name))


def _data(value: Any, within: tuple[int, ...] = ()) -> Json:
    """A directory is an object of its contents, and a file its text. One that was copied into itself is empty there."""
    value = getattr(value, "contents", getattr(value, "content", value))
    if isinstance(value, dict):
        return {} if id(value) in within else {str(key): _data(own, (*within, id(value))) for key, own in value.items()}
    if isinstance(value, list | tuple | set):
        return [_data(own) for own in (sorted(value) if isinstance(value, set) else value)]
    return value if isinstance(value, str | int | float | None) else str(value)
