"""JSON data: parsing within limits, comparing, and patching.

A tool world's records are its initial state plus the JSON Patches (RFC 6902) of its turns.
"""

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy, deepcopy

import jsonpatch
from jsonpointer import JsonPointer, JsonPointerException, escape

from wmgym.core.records import History, Json, Scenario, Turn

MAX_DEPTH = 64
MAX_VALUES = 5_000_000
JsonPath = tuple[str, ...]
NOT_JSON = object()


def parse_json(text: str) -> Json:
    """Parse JSON. Text that is not JSON, or that is over the limits, raises `ValueError`."""
    try:
        data = json.loads(text)
    except RecursionError:
        raise ValueError(f"it nests deeper than {MAX_DEPTH} levels") from None
    check_json_size(data)
    return data


def try_parse_json(text: str) -> Json:
    """Parse JSON, or return `NOT_JSON`."""
    try:
        return parse_json(text)
    except ValueError:
        return NOT_JSON


def check_json_size(data: object, depth: int = MAX_DEPTH) -> None:
    """Raise `ValueError` for data over the limits, or for NaN or infinity. Cyclic data from YAML is safe to check."""
    level, count = [data], 0
    for _ in range(depth + 1):
        if any(isinstance(value, float) and not math.isfinite(value) for value in level):
            raise ValueError("it has a number that is not finite")
        containers = [value for value in level if isinstance(value, dict | list | tuple)]
        count += sum(map(len, containers))
        if count > MAX_VALUES:
            raise ValueError(f"it has over {MAX_VALUES:,} values")
        level = [item for parent in containers for item in (parent.values() if isinstance(parent, dict) else parent)]
        if not level:
            return
    raise ValueError(f"it nests deeper than {MAX_DEPTH} levels")


def to_json(data: Json) -> str:
    """Serialise data. All tool worlds use this function, so that equal data gives equal text."""
    return json.dumps(data, ensure_ascii=False).encode(errors="backslashreplace").decode()


def json_items(data: Json) -> dict[str, Json]:
    """Return the members of an object, or the items of an array by index. Any other value has none."""
    if isinstance(data, list):
        return {str(i): item for i, item in enumerate(data)}
    return data if isinstance(data, dict) else {}


def flatten_json(data: Json, path: JsonPath = ()) -> Iterator[tuple[JsonPath, str]]:
    """Yield the path and canonical text of each scalar and each empty container."""
    if members := json_items(data):
        for key, value in members.items():
            yield from flatten_json(value, (*path, key if isinstance(data, dict) else f"[{key}]"))
    else:
        yield path, json.dumps(int(data) if isinstance(data, float) and data.is_integer() else data)


def json_equal(a: Json, b: Json) -> bool:
    """Return whether two values are equal as JSON: key order does not matter, and 1.0 equals 1 but not `True`.

    >>> json_equal({"a": 1.0, "b": []}, {"b": [], "a": 1}), json_equal([1], [True]), json_equal(1, "1")
    (True, False, False)
    """
    return a is b or (a == b and dict(flatten_json(a)) == dict(flatten_json(b)))


def field_f1(predicted: Json, real: Json) -> float:
    """Return the F1 score of the predicted fields against the real fields. A field is a path and its value."""
    predicted_fields = Counter(() if predicted is NOT_JSON else flatten_json(predicted))
    real_fields = Counter(flatten_json(real))
    return 2 * (predicted_fields & real_fields).total() / (predicted_fields.total() + real_fields.total())


_OPERATIONS = ("add", "remove", "replace", "move", "test")
"""`copy` is left out, because a short patch could use it to grow the records exponentially."""


def records_after(scenario: Scenario, history: History, start: Json = None) -> Json:
    """Return the records after these turns. Never change them in place.

    Args:
        start: The initial records, if they are too large to be the scenario's state.
    """
    initial = scenario.state if start is None else start
    # The fold keeps `initial` alive, so its `id` is not reused. A digest would have to read all the records.
    return history.fold((records_after, id(initial)), lambda: initial, _apply_turn)


def apply_patch(records: Json, patch: Sequence[Json]) -> Json:
    """Return patched records, which share their unchanged parts with the input. A bad patch raises `ValueError`."""
    touched_collections(patch)
    copies: dict[int, Json] = {}
    for operation in patch:
        path = parse_pointer(operation["path"])
        if operation["op"] == "move":
            # Taking an item out of a list shifts the path that it is to be put at.
            records = dict(records) | {
                name: deepcopy(records[name]) for name in touched_collections([operation]) & records.keys()
            }
        try:
            records = _copy_along(records, path[:-1], copies)
            records = jsonpatch.apply_patch(records, [deepcopy(operation)], in_place=True)
        except (jsonpatch.JsonPatchException, JsonPointerException, LookupError, TypeError) as error:
            raise ValueError(f"the patch does not apply: {str(error)[:200]}") from None
        if operation["op"] == "move":
            check_json_size([records.get(path[0])])
        else:
            check_json_size(operation.get("value"), MAX_DEPTH - len(path))
    return records


def touched_collections(patch: Sequence[Json]) -> set[str]:
    """Return the top-level keys that a patch touches. A malformed patch raises `ValueError`."""
    if not all(isinstance(item, dict) and item.get("op") in _OPERATIONS for item in patch):
        raise ValueError(f"a patch is a list of objects whose op is one of {', '.join(_OPERATIONS)}")
    pointers = [item.get(key) for item in patch for key in ("path", "from") if key == "path" or item["op"] == "move"]
    return {parse_pointer(pointer)[0] for pointer in pointers}


def parse_pointer(pointer: object) -> JsonPath:
    """Split a JSON Pointer into its parts. The empty pointer is refused."""
    if isinstance(pointer, str) and pointer.startswith("/") and "~" not in pointer:
        return tuple(pointer[1:].split("/"))
    with suppress(JsonPointerException):
        if isinstance(pointer, str) and pointer:
            return tuple(JsonPointer(pointer).parts)
    raise ValueError(f"{str(pointer)[:80]!r} is not a path such as /orders/7")


def make_patch(before: Json, after: Json, path: JsonPath = ()) -> Iterator[Json]:
    """Yield a patch from `before` to `after`. Each operation changes as little as possible.

    >>> list(make_patch({"a": [1], "b": 2}, {"a": [1, 5]}))
    [{'op': 'remove', 'path': '/b'}, {'op': 'add', 'path': '/a/1', 'value': 5}]
    """
    if isinstance(before, list) and isinstance(after, list) and (removed := removed_indices(before, after)):
        yield from ({"op": "remove", "path": format_pointer((*path, str(i)))} for i in reversed(removed))
        return
    if isinstance(before, list) and isinstance(after, list) and len(before) <= len(after):
        before, after = ({str(i): item for i, item in enumerate(items)} for items in (before, after))
    elif not (isinstance(before, dict) and isinstance(after, dict)):
        if not json_equal(before, after):
            yield {"op": "replace", "path": format_pointer(path), "value": after}
        return
    for key in before:
        if key not in after:
            yield {"op": "remove", "path": format_pointer((*path, key))}
    for key, value in after.items():
        if key not in before:
            yield {"op": "add", "path": format_pointer((*path, key)), "value": value}
        elif before[key] is not value:
            yield from make_patch(before[key], value, (*path, key))


def removed_indices(before: list[Json], after: list[Json]) -> list[int]:
    """Return the indices of the removed items, or nothing if the list also changed in another way."""
    removed: list[int] = []
    for i, item in enumerate(before if len(before) > len(after) else ()):
        if i - len(removed) == len(after) or not json_equal(item, after[i - len(removed)]):
            removed.append(i)
    return removed if len(before) - len(removed) == len(after) else []


def _copy_along(value: Json, path: JsonPath, copies: dict[int, Json]) -> Json:
    """Copy each container along a path, unless it is one of the `copies` already. Share everything else."""
    copied = value if id(value) in copies else copy(value)
    copies[id(copied)] = copied
    if path and isinstance(copied, dict) and path[0] in copied:
        copied[path[0]] = _copy_along(copied[path[0]], path[1:], copies)
    elif path and isinstance(copied, list) and path[0].isdecimal() and len(path[0]) < 19 and int(path[0]) < len(copied):
        copied[int(path[0])] = _copy_along(copied[int(path[0])], path[1:], copies)
    return copied


def format_pointer(path: JsonPath) -> str:
    """Join the parts of a JSON Pointer."""
    return "".join([f"/{escape(part)}" for part in path])


def _apply_turn(records: Json, turn: Turn) -> Json:
    if not turn.patch:
        return records
    with suppress(ValueError):
        return apply_patch(records, turn.patch)
    # An anchored turn's patch was made for the real records. Apply the operations that fit the sim's records.
    for operation in turn.patch:
        with suppress(ValueError):
            records = apply_patch(records, [operation])
    return records
