"""JSON data: reading it within limits, and comparing it."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy, deepcopy

import jsonpatch
from jsonpointer import JsonPointer, JsonPointerException

from wmgym.core.records import History, Json, Scenario, Turn

MAX_DEPTH = 64
MAX_VALUES = 5_000_000
JsonPath = tuple[str, ...]
NOT_JSON = object()


def parse_json(text: str) -> Json:
    """The data in a text. What is not JSON, or nests too deeply, raises `ValueError`."""
    try:
        data = json.loads(text)
    except RecursionError:
        raise ValueError(f"it nests deeper than {MAX_DEPTH} levels") from None
    check_json_size(data)
    return data


def try_parse_json(text: str) -> Json:
    """The data in a text, or `NOT_JSON`."""
    try:
        return parse_json(text)
    except ValueError:
        return NOT_JSON


def check_json_size(data: object) -> None:
    """Raise `ValueError` past the limits, or for a number that JSON lacks. Data may be shared or cyclic, as in YAML."""
    level, seen = [data], 0
    for _ in range(MAX_DEPTH + 1):
        if any(isinstance(value, float) and not math.isfinite(value) for value in level):
            raise ValueError("it has a number that is not finite")
        containers = [value for value in level if isinstance(value, dict | list | tuple)]
        if (seen := seen + sum(map(len, containers))) > MAX_VALUES:
            raise ValueError(f"it has over {MAX_VALUES:,} values")
        if not (level := [item for own in containers for item in (own.values() if isinstance(own, dict) else own)]):
            return
    raise ValueError(f"it nests deeper than {MAX_DEPTH} levels")


def to_json(data: Json) -> str:
    """The one spelling that tool worlds use."""
    return json.dumps(data, ensure_ascii=False).encode(errors="backslashreplace").decode()


def json_items(data: Json) -> dict[str, Json]:
    """The members of an object, or the items of an array by their index."""
    return (
        data
        if isinstance(data, dict)
        else {str(i): own for i, own in enumerate(data if isinstance(data, list) else ())}
    )


def flatten_json(data: Json, path: JsonPath = ()) -> Iterator[tuple[JsonPath, str]]:
    """The path and canonical text of each scalar and each empty container."""
    if members := json_items(data):
        for key, value in members.items():
            yield from flatten_json(value, (*path, key if isinstance(data, dict) else f"[{key}]"))
    else:
        yield path, json.dumps(int(data) if isinstance(data, float) and data.is_integer() else data)


def json_equal(a: Json, b: Json) -> bool:
    """Whether two values are equal, but for the order of keys and the spelling of numbers.

    >>> json_equal({"a": 1.0, "b": []}, {"b": [], "a": 1}), json_equal([1], [True]), json_equal(1, "1")
    (True, False, False)
    """
    return a is b or (a == b and dict(flatten_json(a)) == dict(flatten_json(b)))


def field_f1(predicted: Json, real: Json) -> float:
    """The F1 of the predicted fields, each a path and a value, against the real ones."""
    ours, theirs = Counter(() if predicted is NOT_JSON else flatten_json(predicted)), Counter(flatten_json(real))
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total())


_OPERATIONS = ("add", "remove", "replace", "move", "test")
"""A few `copy` operations could double the records again and again."""


def records_after(scenario: Scenario, history: History, start: Json = None) -> Json:
    """The records as they stand. Never change them in place.

    Args:
        start: The initial records, if they are too many to be the scenario's state.
    """
    return history.fold((records_after, scenario.digest), lambda: scenario.state if start is None else start, _after)


def apply_patch(records: Json, patch: Sequence[Json]) -> Json:
    """New records, which share all that the patch leaves alone. A bad patch raises `ValueError`."""
    touched_collections(patch)
    for operation in patch:
        path = parse_pointer(operation["path"])
        if operation["op"] == "move":
            # Taking an item out of a list shifts the path that it is to be put at.
            records = dict(records) | {
                name: deepcopy(records[name]) for name in touched_collections([operation]) & records.keys()
            }
        try:
            records = jsonpatch.apply_patch(_unshared(records, path[:-1]), [deepcopy(operation)], in_place=True)
        except (jsonpatch.JsonPatchException, JsonPointerException, LookupError, TypeError) as error:
            raise ValueError(f"the patch does not apply: {str(error)[:200]}") from None
        collection = json_items(records.get(path[0]))
        check_json_size([[collection.get(path[1])]] if path[1:] else [collection])
    return records


def touched_collections(patch: Sequence[Json]) -> set[str]:
    """The collections that a patch names. One that is malformed raises `ValueError`."""
    if not all(isinstance(own, dict) and own.get("op") in _OPERATIONS for own in patch):
        raise ValueError(f"a patch is a list of objects whose op is one of {', '.join(_OPERATIONS)}")
    pointers = [own.get(key) for own in patch for key in ("path", "from") if key == "path" or own["op"] == "move"]
    return {parse_pointer(pointer)[0] for pointer in pointers}


def parse_pointer(pointer: object) -> JsonPath:
    """The parts of a JSON Pointer, of which there is at least one."""
    with suppress(JsonPointerException):
        if isinstance(pointer, str) and pointer:
            return tuple(JsonPointer(pointer).parts)
    raise ValueError(f"{str(pointer)[:80]!r} is not a path such as /orders/7")


def make_patch(before: Json, after: Json, path: JsonPath = ()) -> Iterator[Json]:
    """A patch from one value to the other, with each operation as deep as it can be.

    >>> list(make_patch({"a": [1], "b": 2}, {"a": [1, 5]}))
    [{'op': 'remove', 'path': '/b'}, {'op': 'add', 'path': '/a/1', 'value': 5}]
    """
    if isinstance(before, list) and isinstance(after, list) and (gone := _removed(before, after)):
        yield from ({"op": "remove", "path": _pointer((*path, str(i)))} for i in reversed(gone))
        return
    if isinstance(before, list) and isinstance(after, list) and len(before) <= len(after):
        before, after = ({str(i): item for i, item in enumerate(own)} for own in (before, after))
    elif not (isinstance(before, dict) and isinstance(after, dict)):
        if not json_equal(before, after):
            yield {"op": "replace", "path": _pointer(path), "value": after}
        return
    for key in before:
        if key not in after:
            yield {"op": "remove", "path": _pointer((*path, key))}
    for key, value in after.items():
        if key not in before:
            yield {"op": "add", "path": _pointer((*path, key)), "value": value}
        elif before[key] is not value:
            yield from make_patch(before[key], value, (*path, key))


def _removed(before: list[Json], after: list[Json]) -> list[int]:
    """The places of the items that were taken out, if nothing else happened."""
    gone: list[int] = []
    for i, item in enumerate(before if len(before) > len(after) else ()):
        if i - len(gone) == len(after) or not json_equal(item, after[i - len(gone)]):
            gone.append(i)
    return gone if len(before) - len(gone) == len(after) else []


def _unshared(value: Json, path: JsonPath) -> Json:
    """A copy of each container along a path."""
    own = copy(value)
    if path and path[0] in json_items(own):
        key = path[0] if isinstance(own, dict) else int(path[0])
        own[key] = _unshared(own[key], path[1:])
    return own


def _pointer(path: JsonPath) -> str:
    return JsonPointer.from_parts(path).path


def _after(records: Json, turn: Turn) -> Json:
    if not turn.patch:
        return records
    with suppress(ValueError):
        return apply_patch(records, turn.patch)
    # An anchored turn was made for the real records. As much of it holds as fits these.
    for operation in turn.patch:
        with suppress(ValueError):
            records = apply_patch(records, [operation])
    return records
