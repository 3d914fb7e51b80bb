"""Choosing the few records of a large world that a language model needs for one call."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from wmgym.core.jsondata import json_items, parse_pointer, to_json
from wmgym.core.records import History, Json, Turn

MAX_CHARACTERS = 5000
"""The records of one call's notes stop at this length. The records that the call names by key are always shown."""
_SMALL_CHARACTERS = 300
_LONG_TABLE = 12
_MAX_INDEXES = 32
_Key = tuple[str, str]
"""The name of a collection, and the key of a record."""
_INDEXES: dict[int, tuple[Json, Mapping[str, list[str]]]] = {}


def touched_records(
    names: Iterable[str], records: Json, initial: Json, history: History, arguments: Json
) -> tuple[Json, Json]:
    """Return the records to show, and how many of each collection are left out.

    First come the records whose keys are arguments, and the records that those refer to. If the call names no record,
    the records with most of its values are shown.
    """
    wanted, shown = dict.fromkeys(_texts(arguments)), defaultdict[str, Json](dict)
    collections = {name: records[name] for name in names if isinstance(records.get(name), dict | list)}
    written = history.fold(_written_keys, frozenset[_Key], _written_keys)

    def named_by(texts: Iterable[str]) -> list[_Key]:
        return [
            (name, text)
            for text in texts
            for name, members in collections.items()
            if type(members) is dict and text in members
        ]

    def record_at(key: _Key) -> Json:
        members = collections[key[0]]
        return (
            members.get(key[1])
            if type(members) is dict
            else members[int(key[1])]
            if int(key[1]) < len(members)
            else None
        )

    named = named_by(wanted)
    folded = {text.casefold() for text in wanted}
    linked = named_by(dict.fromkeys(text for key in named for text in _texts(record_at(key))))
    linked.sort(key=lambda key: -len(folded & {text.casefold() for text in _texts(record_at(key))}))
    matches = Counter[_Key]()
    for name in collections:
        index = _index(initial.get(name))
        matches.update((name, key) for text in folded for key in index.get(text, ()))
    for key in (
        key for key in written if key[0] in collections and (type(collections[key[0]]) is dict or key[1].isdecimal())
    ):
        matches[key] = len(folded & {text.casefold() for text in _texts(record_at(key))})
    most = max(matches.values(), default=0)
    matching = [key for key, count in matches.most_common(200) if count and count >= most - (not named and most > 1)]
    room = MAX_CHARACTERS
    for key in dict.fromkeys((*named, *linked, *matching)):
        record = _without_long_tables(record_at(key), wanted)
        if record is not None and ((size := len(to_json(record))) <= room or key in named):
            shown[key[0]][key[1]], room = record, room - size
    for name in names:
        value = records.get(name)
        is_small = name not in collections or (len(value) < _LONG_TABLE and len(to_json(value)) < _SMALL_CHARACTERS)
        if is_small:
            shown[name] = value
        elif not shown[name] and not named:  # One record shows the form, and the newest shows the next id.
            last = next(reversed(value)) if type(value) is dict else str(len(value) - 1)
            shown[name] = {last: _without_long_tables(record_at((name, last)), wanted)}
    left_out = {name: len(members) - len(shown[name]) for name, members in collections.items()}
    return {name: value for name, value in shown.items() if value != {} or not left_out.get(name)}, {
        name: count for name, count in left_out.items() if count
    }


def _written_keys(keys: frozenset[_Key], turn: Turn) -> frozenset[_Key]:
    paths = (parse_pointer(operation["path"]) for operation in turn.patch)
    return keys.union((path[0], path[1]) for path in paths if path[1:]) if turn.patch else keys


def _texts(value: Json) -> Iterator[str]:
    """Yield the texts and whole numbers in a value, and those keys that are data rather than names of fields."""
    if type(value) in (str, int):
        yield str(value)
    for key, member in json_items(value).items():
        if type(value) is dict and re.search(r"\d\d", key):
            yield key
        yield from _texts(member)


def _index(collection: Json) -> Mapping[str, list[str]]:
    """Return the keys of the records that have each text. The collection never changes, so this is done once."""
    if id(collection) not in _INDEXES:
        keys = defaultdict(list)
        for key, record in json_items(collection).items():
            for text in {text.casefold() for text in _texts(record)}:
                keys[text].append(key)
        if len(_INDEXES) >= _MAX_INDEXES:
            _INDEXES.clear()
        _INDEXES[id(collection)] = collection, keys
    return _INDEXES[id(collection)][1]


def _without_long_tables(record: Json, wanted: Mapping[str, None]) -> Json:
    """Cut a long table inside a record down to the entries that the call names, if it names any."""
    if type(record) is not dict:
        return record
    if len(record) > _LONG_TABLE and (named := {key: value for key, value in record.items() if key in wanted}):
        return (
            named | {"...": f"{len(record) - len(named)} more"}
            if all(re.search(r"\d\d", key) for key in record)
            else record
        )
    return {key: _without_long_tables(value, wanted) for key, value in record.items()}
