"""BFCL's tasks and function docs, read from its installed package."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cache, cached_property
from importlib.metadata import version as installed
from importlib.resources import files
from importlib.util import find_spec

from wmgym.core.errors import MissingExtraError
from wmgym.core.records import Json
from wmgym.envs.common.tools.schema import Schema
from wmgym.envs.common.tools.tool import Tool

SETS = ("base", "miss_func", "miss_param", "long_context")
TASKS_PER_SET = 200
_TYPES = {"dict": "object", "float": "number", "tuple": "array"}


class _Function(Tool):
    @cached_property
    def arguments(self) -> Schema:
        """Only the names are checked. BFCL checks no types, and some of its ground truth has others than its docs."""
        return Schema({"properties": dict.fromkeys(self.parameters["properties"], True), "additionalProperties": False})


def version() -> str:
    """The installed package's. It fails if there is none."""
    if not find_spec("bfcl_eval"):
        raise MissingExtraError("BFCL is not installed; run `pip install --no-deps bfcl-eval==2026.3.23`")
    return f"bfcl-eval {installed('bfcl-eval')}"


@cache
def entries(name: str) -> Mapping[str, Json]:
    """A set's entries by id, each with its `ground_truth`."""
    answers = {own["id"]: own for own in _lines(f"possible_answer/BFCL_v4_multi_turn_{name}.json")}
    return {own["id"]: own | answers[own["id"]] for own in _lines(f"BFCL_v4_multi_turn_{name}.json")}


@cache
def tools_of(backend: str) -> tuple[Tool, ...]:
    """A backend's documented functions. Its records are one collection, under its name."""
    from bfcl_eval.constants.executable_backend_config import MULTI_TURN_FUNC_DOC_FILE_MAPPING

    return tuple(
        _Function(
            name=doc["name"],
            description=doc["description"],
            parameters=_standard(doc["parameters"]),
            writes=(backend,),
        )
        for doc in _lines(f"multi_turn_func_doc/{MULTI_TURN_FUNC_DOC_FILE_MAPPING[backend]}")
    )


def _standard(schema: Json) -> Json:
    """The docs name types as Python does."""
    if not isinstance(schema, dict):
        return schema
    return {
        key: _TYPES.get(own, own) if key == "type" and isinstance(own, str) else _standard(own)
        for key, own in schema.items()
    }


def _lines(name: str) -> list[Json]:
    version()
    return [json.loads(line) for line in (files("bfcl_eval") / "data" / name).read_bytes().splitlines()]
