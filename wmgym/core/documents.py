"""JSON data: reading it within limits, and comparing it."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Iterator

from wmgym.core.records import Json

MAX_DEPTH = 64
MAX_VALUES = 5_000_000
Place = tuple[str, ...]
NOT_JSON = object()


def parse(text: str) -> Json:
    """The data in a text. What is not JSON, or nests too deeply, raises `ValueError`."""
    try:
        data = json.loads(text)
    except RecursionError:
        raise ValueError(f"it nests deeper than {MAX_DEPTH} levels") from None
    check_size(data)
    return data


def parse_or_not(text: str) -> Json:
    """The data in a text, or `NOT_JSON`."""
    try:
        return parse(text)
    except ValueError:
        return NOT_JSON


def check_size(data: object) -> None:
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


def written(data: Json) -> str:
    """The one spelling that tool worlds use."""
    return json.dumps(data, ensure_ascii=False).encode(errors="backslashreplace").decode()


def entries(data: Json) -> dict[str, Json]:
    """The members of an object, or the items of an array by their index."""
    return (
        data
        if isinstance(data, dict)
        else {str(i): own for i, own in enumerate(data if isinstance(data, list) else ())}
    )


def fields(data: Json, path: Place = ()) -> Iterator[tuple[Place, str]]:
    """The path and canonical text of each scalar and each empty container."""
    if members := entries(data):
        for key, value in members.items():
            yield from fields(value, (*path, key if isinstance(data, dict) else f"[{key}]"))
    else:
        yield path, json.dumps(int(data) if isinstance(data, float) and data.is_integer() else data)


def same(a: Json, b: Json) -> bool:
    """Whether two values are equal, but for the order of keys and the spelling of numbers.

    >>> same({"a": 1.0, "b": []}, {"b": [], "a": 1}), same([1], [True]), same(1, "1")
    (True, False, False)
    """
    return a is b or (a == b and dict(fields(a)) == dict(fields(b)))


def field_f1(predicted: Json, real: Json) -> float:
    """The F1 of the predicted fields, each a path and a value, against the real ones."""
    ours, theirs = Counter(() if predicted is NOT_JSON else fields(predicted)), Counter(fields(real))
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total())
