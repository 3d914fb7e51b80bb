"""Replacing the ids and tokens that a world model made up with the real values, for a replay."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from wmgym.core.jsondata import json_items, try_parse_json
from wmgym.core.records import Json

_ID_FIELD = re.compile(r"(?:^|[_-])(?i:ids?|token|key|uuid|cursor|session)$|[a-z](?:Ids?|ID|Token|Key)$")
_NAMED_NUMBER = re.compile(r"\b(\w{1,80})( ?= ?)([1-9][0-9]{0,17})\b")


class Alias(NamedTuple):
    """A made-up id and its real value. `kind` is what the id identifies, such as "order", or "" if unknown."""

    kind: str
    invented: str | int
    real: Json


def is_id_field(name: str) -> bool:
    """Return whether a field is named like an id or a token."""
    return _ID_FIELD.search(name) is not None


def find_aliases(shown: str, actual: str, collection: str) -> list[Alias]:
    """Return the ids that differ between a simulated and a real reply. A field called `id` belongs to `collection`."""
    return list(_iter_aliases(try_parse_json(shown), try_parse_json(actual), "id", _kind(collection)))


def translate_arguments(value: Json, aliases: list[Alias], key: str = "") -> Json:
    """Return arguments with the real ids. Only fields that are named like an id change, so an amount never does.

    >>> translate_arguments({"order_id": 3, "item_id": 3, "count": 3}, [Alias("order", 3, 71)])
    {'order_id': 71, 'item_id': 3, 'count': 3}
    """
    if isinstance(value, dict):
        return {name: translate_arguments(member, aliases, name) for name, member in value.items()}
    if isinstance(value, list):
        return [translate_arguments(item, aliases, key) for item in value]
    if is_id_field(key) and not isinstance(value, bool):
        for kind, invented, real in reversed(aliases):
            # The same number occurs in many collections, so its kind must match. Other ids are almost always unique.
            is_unique = not str(invented).isdecimal()
            if invented == value and (is_unique or not kind or _kind(key) in ("", kind)):
                return real
    return value


def translate_code(code: str, aliases: list[Alias]) -> str:
    """Return Python code with the real ids. Strings change anywhere, and numbers only after a name like `order_id=`.

    >>> translate_code("pay(order_id=3, count=3, as_='abc')", [Alias("order", 3, 71), Alias("", "abc", "xyz")])
    "pay(order_id=71, count=3, as_='xyz')"
    """

    def translate_number(match: re.Match[str]) -> str:
        name, equals, number = match.groups()
        return f"{name}{equals}{translate_arguments(int(number), aliases, name)!r}"

    strings = {alias.invented: str(alias.real) for alias in aliases if isinstance(alias.invented, str)}
    code = re.sub(r"""(?<=["'])[\w.-]+(?=["'])""", lambda match: strings.get(match[0], match[0]), code)
    return _NAMED_NUMBER.sub(translate_number, code)


def _iter_aliases(shown: Json, actual: Json, key: str, kind: str) -> Iterator[Alias]:
    if isinstance(shown, dict | list):
        actual_members = json_items(actual)
        inner_kind = kind if is_id_field(key) or key in ("result", "data") else _kind(key)
        for name, member in json_items(shown).items():
            if name in actual_members:
                inner_key = name if isinstance(shown, dict) else key
                yield from _iter_aliases(member, actual_members[name], inner_key, inner_kind)
    elif is_id_field(key) and isinstance(shown, str | int) and isinstance(actual, str | int) and shown != actual:
        yield Alias(_kind(key) or kind, shown, actual)


def _kind(name: str) -> str:
    """Return the stem that a collection and its id fields share: "entr" for `entries`, `entry_id` and `entryId`."""
    if match := _ID_FIELD.search(name):
        is_camel_case = match[0][1:2].isupper()  # Then the match starts with the stem's last letter.
        name = name[: match.start() + 1 if is_camel_case else match.start()]
    return name.lower().replace("_", "").rstrip("ieys")
