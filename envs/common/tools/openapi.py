"""Converting the operations of an OpenAPI 3 document to tool definitions."""

import re
from collections.abc import Iterator

from jsonpointer import resolve_pointer

from wmgym.core.jsondata import MAX_DEPTH, json_items
from wmgym.core.records import Json
from wmgym.envs.common.tools.schema import iter_references

_METHODS = ("get", "head", "post", "put", "patch", "delete")
_ONE_WAY = {"readOnly", "writeOnly"}
_SCHEMAS = "#/components/schemas/"


def iter_tools(document: Json) -> Iterator[Json]:
    """Yield one tool per operation. Its arguments are the path and query parameters, and a JSON or form `body`."""
    if not str(document.get("openapi")).startswith("3"):
        raise ValueError("its OpenAPI version must be 3")
    for path, item in document.get("paths", {}).items():
        item = _resolve(document, item)
        for method in filter(item.__contains__, _METHODS):
            operation = item[method]
            name = operation.get("operationId") or f"{method} {path}"
            responses = sorted(operation.get("responses", {}).items())
            success: Json = next((response for code, response in responses if code.startswith("2")), {})
            reply = _content_schema(document, success)
            yield {
                "name": re.sub(r"[^\w-]+", "_", name).strip("_"),
                "description": " ".join(filter(None, (operation.get("summary"), operation.get("description")))),
                "parameters": _make_standalone(document, _arguments_schema(document, item, operation)),
                "returns": reply and _make_standalone(document, reply),
                "writes": () if method in ("get", "head") else None,
            }


def _arguments_schema(document: Json, item: Json, operation: Json) -> Json:
    parameters = [_resolve(document, part) for part in (*item.get("parameters", ()), *operation.get("parameters", ()))]
    inputs = {parameter["name"]: parameter for parameter in parameters if parameter.get("in") in ("path", "query")}
    body = _resolve(document, operation.get("requestBody", {}))
    if (schema := _content_schema(document, body)) is not None:
        inputs["body"] = body | {"schema": schema}
    properties = {}
    for name, parameter in inputs.items():
        description = {"description": parameter["description"]} if "description" in parameter else {}
        properties[name] = parameter.get("schema", {}) | description
    required = [name for name, parameter in inputs.items() if parameter.get("required")]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _content_schema(document: Json, message: Json) -> Json:
    content = _resolve(document, message).get("content", {})
    return next((body.get("schema", {}) for media, body in content.items() if re.search("json|form", media)), None)


def _resolve(document: Json, part: Json) -> Json:
    for _ in range(MAX_DEPTH):
        if "$ref" not in part:
            return part
        if not part["$ref"].startswith("#"):
            raise ValueError(f"it refers to {part['$ref']}, but remote references are never fetched")
        part = resolve_pointer(document, part["$ref"][1:])
    raise ValueError(f"{part['$ref']} refers to itself")


def _make_standalone(document: Json, schema: Json) -> Json:
    """Return the schema with the components that it needs copied into its `$defs`."""
    needed: dict[str, Json] = {}
    pending = [schema]
    while pending:
        for reference in iter_references(pending.pop()):
            name = reference.removeprefix(_SCHEMAS).partition("/")[0]
            if reference.startswith(_SCHEMAS) and name not in needed:
                needed[name] = _resolve(document, {"$ref": "#/components/schemas"})[name]
                pending.append(needed[name])
    return _to_json_schema(schema | ({"$defs": needed} if needed else {}))


def _to_json_schema(part: Json) -> Json:
    """Convert OpenAPI 3.0's dialect, which writes null and exclusive bounds differently, to standard JSON Schema."""
    if not isinstance(part, dict):
        return [_to_json_schema(item) for item in part] if isinstance(part, list) else part
    schema = {key: _to_json_schema(value) for key, value in part.items()}
    if isinstance(schema.get("$ref"), str):
        schema["$ref"] = schema["$ref"].replace(_SCHEMAS, "#/$defs/")
    if isinstance(schema.get("required"), list):  # Calls lack read-only properties, and replies lack write-only ones.
        properties = json_items(schema.get("properties"))
        one_way = {name for name, subschema in properties.items() if any(map(json_items(subschema).get, _ONE_WAY))}
        schema["required"] = [name for name in schema["required"] if name not in one_way]
    if isinstance(schema.get("pattern"), str):
        try:
            re.compile(schema["pattern"])
        except re.error:  # Other regex dialects have syntax that Python lacks, such as \p{L}.
            del schema["pattern"]
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if schema.get("nullable") is True:
        del schema["nullable"]
        return {"anyOf": [schema, {"type": "null"}]}
    return schema
