"""The real ids and tokens for those that a world model made up."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from wmgym.core.jsondata import json_items, try_parse_json
from wmgym.core.records import Json

_HANDLE = re.compile(r"(?:^|[_-])(?i:ids?|token|key|uuid|cursor|session)$|[a-z](?:Ids?|ID|Token|Key)$")
_NAMED_NUMBER = re.compile(r"\b(\w{1,80})( ?= ?)([1-9][0-9]{0,17})\b")


class Alias(NamedTuple):
    """`kind` is what it is the id of, such as "order", or empty if that is not known."""

    kind: str
    invented: str | int
    real: Json


def is_handle(name: str) -> bool:
    """Whether a field is named like an id or a token."""
    return _HANDLE.search(name) is not None


def aliases_in(shown: str, actual: str, collection: str) -> list[Alias]:
    """The handles that differ between a write's two replies. A bare `id` is taken to be of `collection`."""
    return list(_aliases(try_parse_json(shown), try_parse_json(actual), "id", _kind(collection)))


def translated(value: Json, aliases: list[Alias], key: str = "") -> Json:
    """Arguments with the real handles. Only those named like one are touched, so that an amount stays an amount.

    >>> translated({"order_id": 3, "item_id": 3, "count": 3}, [Alias("order", 3, 71)])
    {'order_id': 71, 'item_id': 3, 'count': 3}
    """
    if isinstance(value, dict):
        return {name: translated(own, aliases, name) for name, own in value.items()}
    if isinstance(value, list):
        return [translated(own, aliases, key) for own in value]
    if _HANDLE.search(key) and not isinstance(value, bool):
        for kind, invented, real in reversed(aliases):
            # Numbers recur from collection to collection, and other handles hardly do.
            distinct = not str(invented).isdecimal()
            if invented == value and (distinct or not kind or _kind(key) in ("", kind)):
                return real
    return value


def translated_code(code: str, aliases: list[Alias]) -> str:
    """Python with the real handles: numbers where they are given a name like one, and texts wherever they stand.

    >>> translated_code("pay(order_id=3, count=3, as_='abc')", [Alias("order", 3, 71), Alias("", "abc", "xyz")])
    "pay(order_id=71, count=3, as_='xyz')"
    """
    texts = {own.invented: str(own.real) for own in aliases if isinstance(own.invented, str)}
    code = re.sub(r"""(?<=["'])[\w.-]+(?=["'])""", lambda text: texts.get(text[0], text[0]), code)
    return _NAMED_NUMBER.sub(lambda own: f"{own[1]}{own[2]}{translated(int(own[3]), aliases, own[1])!r}", code)


def _aliases(shown: Json, actual: Json, key: str, kind: str) -> Iterator[Alias]:
    if isinstance(shown, dict | list):
        ours, theirs = json_items(shown), json_items(actual)
        inner = kind if _HANDLE.search(key) or key in ("result", "data") else _kind(key)
        for name in filter(theirs.__contains__, ours):
            yield from _aliases(ours[name], theirs[name], name if isinstance(shown, dict) else key, inner)
    elif _HANDLE.search(key) and isinstance(shown, str | int) and isinstance(actual, str | int) and shown != actual:
        yield Alias(_kind(key) or kind, shown, actual)


def _kind(name: str) -> str:
    stem = name[: match.start() + match[0][1:2].isupper()] if (match := _HANDLE.search(name)) else name
    return re.sub(r"(ie|e)?s$|[ey]$", "", stem.lower().replace("_", ""))
