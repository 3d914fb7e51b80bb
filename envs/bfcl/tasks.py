"""BFCL's task ids, entries and function docs, read from its installed package."""

import json
from collections.abc import Mapping
from functools import cache, cached_property
from importlib.metadata import version
from importlib.resources import files
from importlib.util import find_spec

from wmgym.core.errors import ConfigError, MissingExtraError, short_repr
from wmgym.core.records import Json
from wmgym.envs.common.tools.schema import Schema
from wmgym.envs.common.tools.tool import Tool

SETS = ("base", "miss_func", "miss_param", "long_context")
_TASKS_PER_SET = 200
_TEST_EVERY = 5
_JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array"}


class _Function(Tool):
    @cached_property
    def arguments(self) -> Schema:
        """Only the names are checked. BFCL checks no types, and some of its ground truth contradicts the docs."""
        return Schema({"properties": dict.fromkeys(self.parameters["properties"], True), "additionalProperties": False})


def installed_version() -> str:
    """Return the name and version of BFCL's package, or raise `MissingExtraError`."""
    if not find_spec("bfcl_eval"):
        raise MissingExtraError("BFCL is not installed; run `pip install --no-deps bfcl-eval==2026.3.23`")
    return f"bfcl-eval {version('bfcl-eval')}"


def task_ids(split: str) -> tuple[str, ...]:
    """Return the task ids of a split. All four sets vary the same dialogues, so the number decides what is `test`."""
    return tuple(
        f"{name}_{number}"
        for number in range(_TASKS_PER_SET)
        for name in SETS
        if split in ("all", name, "train" if number % _TEST_EVERY else "test")
    )


def find_entry(task: str) -> Json:
    """Return BFCL's entry for a task id, with its `ground_truth`."""
    name = task.rpartition("_")[0]
    if name not in SETS or f"multi_turn_{task}" not in _read_entries(name):
        form = f"a set ({', '.join(SETS)}) and a number, as in base_7"
        raise ConfigError(f"unknown task {short_repr(task)}; an id must be {form}")
    return _read_entries(name)[f"multi_turn_{task}"]


@cache
def backend_tools(backend: str) -> tuple[Tool, ...]:
    """Return a backend's documented functions. They all write one collection, which is named after the backend."""
    from bfcl_eval.constants.executable_backend_config import MULTI_TURN_FUNC_DOC_FILE_MAPPING

    return tuple(
        _Function(
            name=doc["name"],
            description=doc["description"],
            parameters=_to_json_schema(doc["parameters"]),
            writes=(backend,),
        )
        for doc in _read_lines(f"multi_turn_func_doc/{MULTI_TURN_FUNC_DOC_FILE_MAPPING[backend]}")
    )


@cache
def _read_entries(name: str) -> Mapping[str, Json]:
    answers = {answer["id"]: answer for answer in _read_lines(f"possible_answer/BFCL_v4_multi_turn_{name}.json")}
    return {entry["id"]: entry | answers[entry["id"]] for entry in _read_lines(f"BFCL_v4_multi_turn_{name}.json")}


def _to_json_schema(schema: Json) -> Json:
    """Replace the Python type names that the docs use."""
    if not isinstance(schema, dict):
        return schema
    return {
        key: _JSON_TYPES.get(value, value) if key == "type" and isinstance(value, str) else _to_json_schema(value)
        for key, value in schema.items()
    }


def _read_lines(name: str) -> list[Json]:
    installed_version()  # Raises if BFCL is missing.
    return [json.loads(line) for line in (files("bfcl_eval") / "data" / name).read_bytes().splitlines()]
