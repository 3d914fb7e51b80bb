"""Choosing the few records of a large world that a language model needs for one call."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from wmgym.core.identity_cache import cache_by_identity
from wmgym.core.jsondata import json_items, parse_pointer, to_json
from wmgym.core.records import History, Json, Turn

LOOKUP_CHARACTERS = 3000
"""The room for other records, in a call that names records by their keys. The named records are always shown."""
SEARCH_CHARACTERS = 12_000
"""The room for records in a call that names none."""
_MAX_CANDIDATES = 500
_FEW_MATCHES = 20
_MAX_VALUES = 64
_SMALL_RECORDS, _SMALL_CHARACTERS = 12, 300
_LONG_TABLE_CHARACTERS = 1000
_DATA_KEY = re.compile(r"\d\d")
"""Tells an id or a date from the name of a field."""
_ANY_FIELD = ""
_Term = tuple[str, str]
"""The name of a field, and a value of that field in lower case."""


class _Key(NamedTuple):
    collection: str
    record: str


def touched_records(
    names: Iterable[str], records: Json, initial: Json, history: History, arguments: Json
) -> tuple[Json, Json]:
    """Return the records to show, and how many of each collection are left out.

    First come the records whose keys are arguments, then the records that those refer to, and then the records that
    have most of the call's values.

    >>> users = {f"u{number}": {"town": f"Town {number}"} for number in range(10, 50)}
    >>> touched_records(["users"], {"users": users}, {"users": users}, History(), {"town": "town 12"})
    ({'users': {'u12': {'town': 'Town 12'}}}, {'users': 39})
    """
    everything = {name: records.get(name) for name in names}
    large = {name: value for name, value in everything.items() if not _is_small(value)}
    values = list(islice(dict.fromkeys(_values(arguments)), _MAX_VALUES))
    named = _keys_among((text for _, text in values), large)
    mentioned = dict.fromkeys(text for key in named for _, text in _values(_record(large[key.collection], key.record)))
    written = history.fold(_add_written, frozenset[_Key], _add_written)
    scores: dict[_Key, int] = {}
    for name, collection in large.items():
        changed = _changed_keys(name, collection, initial.get(name), written)
        matches = _matches(collection, initial.get(name), changed, values, {key.record for key in named})
        scores |= {_Key(name, key): score for key, score in matches.items()}
    linked = sorted(_keys_among(mentioned, large), key=lambda key: -scores.get(key, 0))

    asked_for = {text for _, text in values}
    shown: dict[str, Json] = {name: {} if name in large else value for name, value in everything.items()}
    for key in named:
        shown[key.collection][key.record] = _cut_tables(_record(large[key.collection], key.record), asked_for)
    room, related = LOOKUP_CHARACTERS if named else SEARCH_CHARACTERS, asked_for | mentioned.keys()
    others = (
        key for key in dict.fromkeys((*linked, *sorted(scores, key=lambda key: -scores[key]))) if key not in named
    )
    for key in others:
        record = _cut_tables(_record(large[key.collection], key.record), related)
        room -= len(to_json(record))
        if room < 0 and shown[key.collection]:
            break
        shown[key.collection][key.record] = record
    if not (named or scores):
        shown |= {name: _overview(collection, SEARCH_CHARACTERS // len(large)) for name, collection in large.items()}
    left_out = {name: count for name in large if (count := len(large[name]) - len(shown[name]))}
    return {name: part for name, part in shown.items() if part or name not in large}, left_out


def _is_small(value: Json) -> bool:
    if not isinstance(value, dict | list):
        return True
    return len(value) < _SMALL_RECORDS and len(to_json(value)) < _SMALL_CHARACTERS


def _record(collection: Json, key: str) -> Json:
    """Return a record, or `None` if it has been removed."""
    if isinstance(collection, dict):
        return collection.get(key)
    return collection[int(key)] if int(key) < len(collection) else None


def _keys_among(texts: Iterable[str], collections: Mapping[str, Json]) -> list[_Key]:
    keyed = {name: collection for name, collection in collections.items() if isinstance(collection, dict)}
    return [_Key(name, text) for text in dict.fromkeys(texts) for name in keyed if text in keyed[name]]


def _values(data: Json, field: str = _ANY_FIELD) -> Iterator[tuple[str, str]]:
    """Yield each text and whole number with the name of its field. A key that is an id or a date is a value too."""
    if type(data) in (str, int):
        yield field, str(data)
    elif isinstance(data, list):
        for item in data:
            yield from _values(item, field)
    elif isinstance(data, dict):
        for key, member in data.items():
            if _DATA_KEY.search(key):
                yield field, key
            yield from _values(member, key)


def _terms(record: Json) -> set[_Term]:
    return {(name, text.casefold()) for field, text in _values(record) for name in (field, _ANY_FIELD)}


_terms_of_written = cache_by_identity(4096)(_terms)


@cache_by_identity(24)
def _index(collection: Json) -> Mapping[_Term, Mapping[str, None]]:
    """Return the keys of the records that have each term. The initial records never change, so this is done once."""
    keys = defaultdict[_Term, dict[str, None]](dict)
    for key, record in json_items(collection).items():
        for term in _terms(record):
            keys[term][key] = None
    return dict(keys)


def _add_written(keys: frozenset[_Key], turn: Turn) -> frozenset[_Key]:
    """A write to a whole collection gets the key "", as it may change any record."""
    pointers = (operation[key] for operation in turn.patch for key in ("path", "from") if key in operation)
    return keys.union(_Key(*(*parse_pointer(pointer), "")[:2]) for pointer in pointers) if turn.patch else keys


def _changed_keys(name: str, collection: Json, initial: Json, written: frozenset[_Key]) -> list[str]:
    """Return the keys for which the index of the initial records may be wrong."""
    if collection is initial:
        return []
    if isinstance(collection, dict) and (name, "") not in written:
        return sorted(key.record for key in written if key.collection == name)
    old, new = json_items(initial), json_items(collection)  # In a list, one removal moves the later records.
    return [key for key in new if old.get(key) is not new[key]]


def _matches(
    collection: Json, initial: Json, changed: list[str], values: list[tuple[str, str]], named: set[str]
) -> dict[str, int]:
    """Return the records with most of the call's values, each with its number of values.

    A value counts only in the field that has the argument's name, if some record has the value there. A search also
    gets the records that lack one value, such as the two flights of a trip with a stop.
    """
    index = _index(initial)
    current = {key: _terms_of_written(_record(collection, key)) for key in changed}
    holders: dict[_Term, list[str]] = {}
    for field, text in values:
        for term in ((field, text.casefold()), (_ANY_FIELD, text.casefold())):
            written = [key for key, terms in current.items() if term in terms]
            if written or term in index:
                holders[term] = written
                break

    def frequency(term: _Term) -> int:
        return len(holders[term]) + len(index.get(term, ()))

    sources = sorted(holders, key=frequency)
    if named:  # A common value, such as the country of an address, says nothing about which records are meant.
        keys = {text.casefold() for text in named}
        sources = [term for term in sources if term[1] in keys or frequency(term) <= _FEW_MATCHES]
    else:  # A record that lacks at most one value has one of the two rarest values.
        sources = sources[:2]
    candidates = dict.fromkeys(
        key
        for term in sources
        for key in (*islice(index.get(term, ()), _MAX_CANDIDATES), *holders[term][-_MAX_CANDIDATES:])
    )
    scores = {
        key: sum(term in current[key] if key in current else key in index.get(term, ()) for term in holders)
        for key in candidates
        if _record(collection, key) is not None
    }
    least = max(1, max(scores.values(), default=0) if named else min(len(holders) - 1, max(scores.values(), default=0)))
    return {key: score for key, score in scores.items() if score >= least}


def _cut_tables(record: Json, wanted: Container[str]) -> Json:
    """Cut each long table inside a record down to its wanted entries, if it has any."""
    if not isinstance(record, dict):
        return record
    kept = {key: value for key, value in record.items() if key in wanted}
    is_table = 0 < len(kept) < len(record) and all(map(_DATA_KEY.search, record))
    if is_table and len(to_json(record)) > _LONG_TABLE_CHARACTERS:
        return kept | {"...": f"{len(record) - len(kept)} more"}
    return {key: _cut_tables(value, wanted) for key, value in record.items()}


def _overview(collection: Json, room: int) -> Json:
    """Return the plain fields of all records if they fit. Otherwise the newest record shows the form and next id."""
    if len(collection) <= room // 100:
        plain = {key: _plain_fields(record) for key, record in json_items(collection).items()}
        for overview in (json_items(collection), plain):
            if len(to_json(overview)) <= room:
                return overview
    last = next(reversed(collection)) if isinstance(collection, dict) else str(len(collection) - 1)
    return {last: _record(collection, last)}


def _plain_fields(record: Json) -> Json:
    if not isinstance(record, dict):
        return record
    return {key: "..." if isinstance(value, dict | list) else value for key, value in record.items()}
