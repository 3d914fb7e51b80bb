"""The operations of an OpenAPI 3 document, as tools."""

from __future__ import annotations

import re
from collections.abc import Iterator

from jsonpointer import resolve_pointer

from wmgym.core.jsondata import MAX_DEPTH, json_items
from wmgym.core.records import Json
from wmgym.envs.common.tools.schema import references

_METHODS = ("get", "head", "post", "put", "patch", "delete")
_ONE_WAY = {"readOnly", "writeOnly"}
_SCHEMAS = "#/components/schemas/"


def tools_of(document: Json) -> Iterator[Json]:
    """Path and query parameters are arguments, and so is a JSON or form body, as `body`. GET and HEAD write nothing."""
    if not str(document.get("openapi")).startswith("3"):
        raise ValueError("it is not of OpenAPI 3")
    for path, item in document.get("paths", {}).items():
        item = _followed(document, item)
        for method in filter(item.__contains__, _METHODS):
            operation = item[method]
            name = operation.get("operationId") or f"{method} {path}"
            answers = (own for code, own in sorted(operation.get("responses", {}).items()) if code.startswith("2"))
            reply = _content(document, next(answers, {}))
            yield {
                "name": re.sub(r"[^\w-]+", "_", name).strip("_"),
                "description": " ".join(filter(None, (operation.get("summary"), operation.get("description")))),
                "parameters": _standalone(document, _arguments(document, item, operation)),
                "returns": reply and _standalone(document, reply),
                "writes": () if method in ("get", "head") else None,
            }


def _arguments(document: Json, item: Json, operation: Json) -> Json:
    given = (_followed(document, own) for own in (*item.get("parameters", ()), *operation.get("parameters", ())))
    inputs = {own["name"]: own for own in given if own.get("in") in ("path", "query")}
    body = _followed(document, operation.get("requestBody", {}))
    if (schema := _content(document, body)) is not None:
        inputs["body"] = body | {"schema": schema}
    described = {
        name: {"description": own["description"]} if "description" in own else {} for name, own in inputs.items()
    }
    return {
        "type": "object",
        "properties": {name: own.get("schema", {}) | described[name] for name, own in inputs.items()},
        "required": [name for name, own in inputs.items() if own.get("required")],
        "additionalProperties": False,
    }


def _content(document: Json, message: Json) -> Json:
    kinds = _followed(document, message).get("content", {})
    return next((own.get("schema", {}) for kind, own in kinds.items() if re.search("json|form", kind)), None)


def _followed(document: Json, part: Json) -> Json:
    for _ in range(MAX_DEPTH):
        if "$ref" not in part:
            return part
        if not part["$ref"].startswith("#"):
            raise ValueError(f"it refers to {part['$ref']}, which is never fetched")
        part = resolve_pointer(document, part["$ref"][1:])
    raise ValueError(f"{part['$ref']} refers to itself")


def _standalone(document: Json, schema: Json) -> Json:
    """The schema, with the components that it needs as its `$defs`."""
    needed: dict[str, Json] = {}
    waiting = [schema]
    while waiting:
        for own in references(waiting.pop()):
            if own.startswith(_SCHEMAS) and (name := own.removeprefix(_SCHEMAS).partition("/")[0]) not in needed:
                needed[name] = _followed(document, {"$ref": "#/components/schemas"})[name]
                waiting.append(needed[name])
    return _modern(schema | ({"$defs": needed} if needed else {}))


def _modern(part: Json) -> Json:
    """OpenAPI 3.0 spells null and exclusive bounds in its own way."""
    if not isinstance(part, dict):
        return [_modern(item) for item in part] if isinstance(part, list) else part
    own = {key: _modern(value) for key, value in part.items()}
    if isinstance(own.get("$ref"), str):
        own["$ref"] = own["$ref"].replace(_SCHEMAS, "#/$defs/")
    if isinstance(own.get("required"), list):  # A read-only property is in replies only, and a write-only one in calls.
        one_way = {
            name for name, kind in json_items(own.get("properties")).items() if json_items(kind).keys() & _ONE_WAY
        }
        own["required"] = [name for name in own["required"] if name not in one_way]
    if isinstance(own.get("pattern"), str):
        try:
            re.compile(own["pattern"])
        except re.error:  # Other dialects have more syntax, such as \p{L}.
            del own["pattern"]
    for bound in ("Minimum", "Maximum"):
        if isinstance(own.get(key := f"exclusive{bound}"), bool) and own.pop(key) and bound.lower() in own:
            own[key] = own.pop(bound.lower())
    return {"anyOf": [own, {"type": "null"}]} if own.get("nullable") is True and own.pop("nullable") else own
