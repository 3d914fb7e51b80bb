"""StableToolBench as a wmgym target. It has no state, no checks and no real twin."""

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
"""The APIs take query strings. So a number or a boolean may be given as text, and a text parameter takes any value."""
_RESERVED = ("from", "class", "return", "false", "true", "id", "and")
_MAX_NAME_LENGTH = 64


class StableToolBench(ToolTarget):
    """The tasks are the queries in `data`, a folder of files such as `G1_instruction.json`, plain or gzipped.

    The task `api/CATEGORY/NAME` has that one API and no query.
    """

    twin = "none; drift is measured on recorded episodes"
    needs = "StableToolBench's queries"
    maturity = "not measured"
    splits = ("all", "G1_instruction", "G1_category", "G1_tool", "G2_instruction", "G2_category", "G3_instruction")

    def tasks(self, split: str) -> Sequence[str]:
        """Return the ids of a file's queries, such as `G1_tool/123`."""
        return tuple(task for task in self._queries if split in ("all", task.partition("/")[0]))

    def tool_task(self, task: str) -> ToolTask:
        if task not in self._tool_tasks:
            query = self._queries.get(task) or self._single_api_queries.get(task)
            if query is None:
                raise ConfigError(f"unknown task {short_repr(task)}; {self.data} has no such query")
            with reraise_as(DataError, f"query {task} is damaged"):
                tools = {tool["name"]: tool for tool in map(_tool_definition, query["api_list"])}
                fields = {"tools": list(tools.values()), "tasks": [{"id": task, "task": query["query"]}]}
            world = World.from_fields(fields, task)
            self._tool_tasks[task] = ToolTask(world, world.tasks[0])
        return self._tool_tasks[task]

    def virtual_call(self, category: str, tool: str, api: str) -> tuple[str, str]:
        """Return the task id and tool name for a request to `/virtual`. Names may be standardised already, or not."""
        category = re.sub("[ ,/_]+", "_", category)
        tool = _standardise(tool).removesuffix(f"_for_{_standardise(category)}")
        name = _function_name(tool, _standardise(api).removesuffix(f"_for_{tool}"))
        return f"api/{category}/{name}", name

    @cached_property
    def _tool_tasks(self) -> dict[str, ToolTask]:
        return {}

    @cached_property
    def _queries(self) -> Mapping[str, Json]:
        if self.data is None:
            raise ConfigError("StableToolBench needs its folder solvable_queries/test_instruction; pass data= (--data)")
        files = [path for split in self.splits[1:] for path in sorted(self.data.glob(f"{split}.json*"))]
        if not files:
            raise DataError(f"{self.data} has no query file, such as G1_instruction.json")
        return {task: query for path in files for task, query in _read_queries(path)}

    @cached_property
    def _single_api_queries(self) -> Mapping[str, Json]:
        queries = {}
        for query in self._queries.values():
            for api in query["api_list"]:
                task, _ = self.virtual_call(api["category_name"], api["tool_name"], api["api_name"])
                queries[task] = {"query": "", "api_list": [api]}
        return queries


def _standardise(name: str) -> str:
    """Return a name as the benchmark's agents spell it.

    >>> _standardise("/api/Tracking/"), _standardise("3D Pack & Send")
    ('api_tracking', 'get_3d_pack_send')
    """
    plain = re.sub("_+", "_", re.sub("[^\u4e00-\u9fa5^a-zA-Z0-9_]", "_", name)).lower().strip("_")
    return f"get_{plain}" if plain[:1].isdigit() else plain


def _function_name(tool: str, api: str) -> str:
    return f"{_identifier(api)}_for_{_standardise(tool)}"[-_MAX_NAME_LENGTH:]


def _identifier(name: str) -> str:
    name = _standardise(name)
    return f"is_{name}" if name in _RESERVED else name


def _tool_definition(api: Json) -> Json:
    parameters = (*api["optional_parameters"], *api["required_parameters"])
    properties = {_identifier(parameter["name"]): _parameter_schema(parameter) for parameter in parameters}
    required = list(dict.fromkeys(_identifier(parameter["name"]) for parameter in api["required_parameters"]))
    description = f"{api['tool_name']}: {api.get('api_description') or api['api_name']}"
    if "template_response" in api:
        description += f" Its results look like {json.dumps(api['template_response'])[:2000]}"
    return {
        "name": _function_name(api["tool_name"], api["api_name"]),
        "description": description,
        "parameters": {"type": "object", "properties": properties, "required": required},
        "writes": (),
    }


def _parameter_schema(parameter: Json) -> Json:
    schema = {"description": parameter.get("description") or ""}
    if types := _TYPES.get(parameter["type"].lower()):
        schema["type"] = types
    if parameter.get("default") not in (None, ""):
        schema["examples"] = [parameter["default"]]
    return schema


def _read_queries(path: Path) -> Iterator[tuple[str, Json]]:
    with reraise_as(DataError, f"{path} is not a query file of StableToolBench"):
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise ValueError(f"it is over the limit of {MAX_FILE_BYTES // 2**20} MiB")
        for query in json.loads(content):
            yield f"{path.name.partition('.')[0]}/{query['query_id']}", query
