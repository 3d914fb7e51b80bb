"""StableToolBench as a wmgym target. It has no state, no checks and no real twin."""

from __future__ import annotations

import gzip
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from wmgym.core.errors import ConfigError, DataError, reraise_as, short_repr
from wmgym.core.records import Json
from wmgym.envs.common.tools.scenario import ToolTask
from wmgym.envs.common.tools.target import ToolTarget
from wmgym.envs.common.tools.world import MAX_FILE_BYTES, World

_TYPES = {"number": ["number", "string"], "integer": ["integer", "string"], "boolean": ["boolean", "string"]}
"""The APIs take query strings, so any value may be text, and text may be any value."""
_RESERVED = ("from", "class", "return", "false", "true", "id", "and")
_NAME_CHARACTERS = 64


class StableToolBench(ToolTarget):
    """Its tasks are the queries in `data`, a folder of files such as `G1_instruction.json`, plain or gzipped.

    The task `api/CATEGORY/NAME` has that one API and no query.
    """

    twin, needs = "none; drift is measured on recorded episodes", "StableToolBench's queries"
    splits = ("all", "G1_instruction", "G1_category", "G1_tool", "G2_instruction", "G2_category", "G3_instruction")

    def tasks(self, split: str) -> Sequence[str]:
        """The ids of a file's queries, as `G1_tool/123`."""
        return tuple(task for task in self._queries if split in ("all", task.partition("/")[0]))

    def setting(self, task: str) -> ToolTask:
        """A query with its APIs."""
        if task not in self._settings:
            query = self._queries.get(task) or self._apis.get(task)
            if query is None:
                raise ConfigError(f"unknown task {short_repr(task)}; {self.data} has no such query")
            with reraise_as(DataError, f"query {task} is damaged"):
                tools = {tool["name"]: tool for tool in map(_tool, query["api_list"])}
                keys = {"tools": list(tools.values()), "tasks": [{"id": task, "task": query["query"]}]}
            world = World.of(keys, task)
            self._settings[task] = ToolTask(world, world.tasks[0])
        return self._settings[task]

    def virtual_call(self, category: str, tool: str, api: str) -> tuple[str, str]:
        """The task and tool for a request to `/virtual`, which may spell names as the docs or as agents do."""
        category = _category(category)
        tool = standard(tool).removesuffix(f"_for_{standard(category)}")
        name = function_name(tool, standard(api).removesuffix(f"_for_{tool}"))
        return f"api/{category}/{name}", name

    @cached_property
    def _settings(self) -> dict[str, ToolTask]:
        return {}

    @cached_property
    def _queries(self) -> Mapping[str, Json]:
        if self.data is None:
            raise ConfigError("StableToolBench reads its folder solvable_queries/test_instruction; pass data= (--data)")
        files = [path for split in self.splits[1:] for path in sorted(self.data.glob(f"{split}.json*"))]
        if not files:
            raise DataError(f"{self.data} has no query file, such as G1_instruction.json")
        return {task: query for path in files for task, query in _read(path)}

    @cached_property
    def _apis(self) -> Mapping[str, Json]:
        apis = (api for query in self._queries.values() for api in query["api_list"])
        return {
            self.virtual_call(api["category_name"], api["tool_name"], api["api_name"])[0]: {
                "query": "",
                "api_list": [api],
            }
            for api in apis
        }


def standard(name: str) -> str:
    """A name as the benchmark's agents spell it.

    >>> standard("/api/Tracking/"), standard("3D Pack & Send")
    ('api_tracking', 'get_3d_pack_send')
    """
    plain = re.sub("_+", "_", re.sub("[^\u4e00-\u9fa5^a-zA-Z0-9_]", "_", name)).lower().strip("_")
    return f"get_{plain}" if plain[:1].isdigit() else plain


def function_name(tool: str, api: str) -> str:
    """What an API is called among an agent's tools."""
    return f"{_unreserved(api)}_for_{standard(tool)}"[-_NAME_CHARACTERS:]


def _unreserved(name: str) -> str:
    return f"is_{own}" if (own := standard(name)) in _RESERVED else own


def _category(name: str) -> str:
    return re.sub("[ ,/_]+", "_", name)


def _tool(api: Json) -> Json:
    given = {_unreserved(own["name"]): own for own in (*api["optional_parameters"], *api["required_parameters"])}
    properties = {
        name: {"description": own.get("description") or ""}
        | ({"type": _TYPES[kind]} if (kind := own["type"].lower()) in _TYPES else {})
        | ({"examples": [own["default"]]} if own.get("default") not in (None, "") else {})
        for name, own in given.items()
    }
    required = list(dict.fromkeys(_unreserved(own["name"]) for own in api["required_parameters"]))
    sketch = (
        f" Its results look like {json.dumps(api['template_response'])[:2000]}" if "template_response" in api else ""
    )
    return {
        "name": function_name(api["tool_name"], api["api_name"]),
        "description": f"{api['tool_name']}: {api.get('api_description') or api['api_name']}{sketch}",
        "parameters": {"type": "object", "properties": properties, "required": required},
        "writes": (),
    }


def _read(path: Path) -> Iterator[tuple[str, Json]]:
    with reraise_as(DataError, f"{path} is not a query file of StableToolBench"):
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            if len(content := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
                raise ValueError(f"it is over the limit of {MAX_FILE_BYTES // 2**20} MiB")
        for query in json.loads(content):
            yield f"{path.name.partition('.')[0]}/{query['query_id']}", query
