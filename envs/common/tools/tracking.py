"""Finding what a real tool changed, at a cost that does not grow with the records.

A large collection is handed to the tools as dicts and lists that log which record a write went to. C code such as
`heapq` writes to a list without calling its methods. So the collection also logs which records it has handed out, and
an audit compares those records when an episode ends.
"""

from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, SupportsIndex

from wmgym.core.jsondata import make_patch
from wmgym.core.records import Json
from wmgym.envs.common.tools.world import copy_as_json

_LARGE = 300
"""A collection with more values than this is tracked. A smaller one is compared after each call."""
_MISSING = object()
_Keys = dict[Any, None]
"""A set that keeps its order."""

_KEYED_WRITES = ("__setitem__", "__delitem__", "pop", "setdefault")
_DICT_WRITES = (*_KEYED_WRITES, "__ior__", "clear", "popitem", "update")
_LIST_EDITS = ("append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort")
_LIST_WRITES = ("__setitem__", "__delitem__", "__iadd__", "__imul__", *_LIST_EDITS)


@dataclass
class _Log:
    """What the tools have done to one collection since it was restored.

    Attributes:
        written: The keys of the records that were written.
        recent: The keys that were written since the last comparison.
        watched: The keys of the records that were given a new dict or list, whose writes are not logged for them.
        fetched: The keys of the records that were looked up.
        scanned: Whether all records may have been handed out.
        rewritten: Whether the collection was changed in a way that may affect any record.
        reordered: Whether a record was taken out, so that putting it back would change the order.
    """

    has_lists: bool = False
    written: _Keys = field(default_factory=dict)
    recent: _Keys = field(default_factory=dict)
    watched: _Keys = field(default_factory=dict)
    fetched: _Keys = field(default_factory=dict)
    scanned: bool = False
    rewritten: bool = False
    reordered: bool = False

    def write(self, key: object) -> None:
        self.written[key] = self.recent[key] = None

    def clear(self) -> None:
        self.written, self.recent, self.watched, self.fetched = {}, {}, {}, {}
        self.scanned = self.rewritten = self.reordered = False


class _Dict(dict[Any, Any]):
    """`record` is the key of the record that it is a part of, or `None` for the collection itself."""

    __slots__ = ("log", "record")
    log: _Log
    record: object

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())


class _List(list[Any]):
    __slots__ = ("log", "record")
    log: _Log
    record: object

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return list, (), None, iter(self)


class _Collection(_Dict):
    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        return dict.__iter__(self)  # With this override, `dict(self)` fetches each record by its key.


def _log_write(container: Any, name: str, arguments: tuple[Any, ...]) -> None:
    log = container.log
    if container.record is not None:
        log.write(container.record)
    elif name == "append":
        log.write(len(container))
    elif isinstance(container, dict) and name in _KEYED_WRITES and type(arguments[0]) is str:
        log.write(arguments[0])
        log.reordered |= name in ("__delitem__", "pop")
    else:
        log.rewritten = True


def _log_fetch(collection: Any, _: str, arguments: tuple[Any, ...]) -> None:
    collection.log.fetched[arguments[0]] = None


def _log_scan(collection: Any, *_: object) -> None:
    collection.log.scanned = True


def _add_logging(cls: type, names: Iterable[str], log_call: Callable[[Any, str, tuple[Any, ...]], None]) -> None:
    def with_logging(name: str) -> Callable[..., Any]:
        inherited = getattr(cls, name)

        def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
            if hasattr(self, "log"):  # A container that a tool made with `type(record)()` has none.
                log_call(self, name, arguments)
            return inherited(self, *arguments, **keywords)

        return method

    for name in names:
        setattr(cls, name, with_logging(name))


_add_logging(_Dict, _DICT_WRITES, _log_write)
_add_logging(_List, _LIST_WRITES, _log_write)
_add_logging(_Collection, ("__getitem__", "get"), _log_fetch)
_add_logging(_Collection, ("values", "items", "copy", "__or__", "__ror__"), _log_scan)


def _track(value: Json, log: _Log, record: object) -> Json:
    """Return a copy that logs its writes."""
    copy: _Dict | _List
    if type(value) is dict and record is None:
        copy = _Collection({key: _track(member, log, key) for key, member in value.items()})
    elif type(value) is dict:
        copy = _Dict({key: _track(member, log, record) for key, member in value.items()})
    elif type(value) is list:
        copy = _List([_track(item, log, index if record is None else record) for index, item in enumerate(value)])
        log.has_lists = True
    else:
        return value
    copy.record, copy.log = record, log
    return copy


class RecordTracker:
    """Makes the copies of the records that one backend works on, and finds what the tools changed in them.

    >>> tracker, records = RecordTracker(), {"notes": {"1": "Buy tea."}}
    >>> live = tracker.fresh_copy(records)
    >>> del live["notes"]["1"]
    >>> list(tracker.changes(records, live))
    [{'op': 'remove', 'path': '/notes/1'}]
    """

    def __init__(self) -> None:
        self._copies: dict[str, tuple[Json, Json]] = {}

    def fresh_copy(self, records: Json) -> Json:
        """Return a copy that the tools may change. Of the last copy, only the written records are copied again."""
        copies = {name: self._restore(name, value) for name, value in records.items() if _is_large(value)}
        self._copies = {name: (records[name], copy) for name, copy in copies.items()}
        return {name: copies[name] if name in copies else deepcopy(value) for name, value in records.items()}

    def changes(self, before: Json, live: Json, *, audit: bool = False) -> Iterator[Json]:
        """Yield the patch from `before` to the tools' records.

        Args:
            before: The records that `fresh_copy` was given, with all patches that this method has yielded since.
            audit: Also look for writes that were not logged.
        """
        if not (isinstance(live, dict) and live.keys() == before.keys()):
            yield from make_patch(before, copy_as_json(live))
            return
        for name, old in before.items():
            new, (_, copy) = live[name], self._copies.get(name, (None, _MISSING))
            if new is copy and audit:
                _audit(old, copy)
            if new is copy and type(old) is type(self._copies[name][0]) and not copy.log.rewritten:
                yield from _changed_records(name, old, new, _take_changed_keys(old, copy))
            else:
                if copy is not _MISSING:
                    copy.log.rewritten = True  # If the tools put the copy back, its log does not say what differs.
                yield from _compare(name, old, new)

    def _restore(self, name: str, initial: Json) -> Json:
        source, copy = self._copies.get(name, (None, None))
        if source is initial:
            _audit(initial, copy)
        if source is not initial or copy.log.rewritten:
            return _track(initial, _Log(), None)
        log = copy.log
        if type(initial) is list:
            del copy[len(initial) :]
        for key in list(log.written):
            if (record := _at(initial, key)) is not _MISSING:
                copy[key] = _track(record, log, key)
            elif type(initial) is dict:
                dict.pop(copy, key, None)
        if log.reordered:
            in_order = {key: _at(copy, key) for key in initial}
            copy.clear()
            copy.update(in_order)
        log.clear()
        return copy


def has_large_collection(records: Json) -> bool:
    """Return whether a tracker would track any of these records."""
    return any(map(_is_large, records.values()))


def _take_changed_keys(old: Json, copy: Json) -> list[Any]:
    """Return the keys of the records that may have changed since the last comparison."""
    log = copy.log
    keys = log.recent | dict.fromkeys(key for key in log.watched if _at(old, key) != _at(copy, key))
    log.watched |= dict.fromkeys(key for key in log.recent if not _logs_writes(_at(copy, key), log, key))
    log.recent = {}
    return list(keys)


def _logs_writes(value: Json, log: _Log, record: object) -> bool:
    """Return whether every write to a value is logged as a write to this record."""
    if not isinstance(value, _Dict | _List):
        return value is None or value is _MISSING or isinstance(value, str | int | float)
    members = dict.values(value) if isinstance(value, dict) else value
    is_own = getattr(value, "log", None) is log and value.record == record
    return is_own and all(_logs_writes(member, log, record) for member in members)


def _audit(expected: Json, copy: Json) -> None:
    """Log the writes that were missed. Only the records that the tools were handed can have any."""
    log = copy.log
    if log.rewritten or not log.has_lists:
        return
    if isinstance(copy, list):
        keys: Iterable[Any] = range(max(len(expected), len(copy)))
    else:
        keys = list(copy if log.scanned else log.fetched | log.written)
    for key in keys:
        if _at(expected, key) != _at(copy, key):
            log.write(key)


def _at(collection: Json, key: Any) -> Json:
    """Return a record without logging it, or `_MISSING`."""
    if isinstance(collection, dict):
        return dict.get(collection, key, _MISSING)
    return collection[key] if key < len(collection) else _MISSING


def _compare(name: str, old: Json, new: Json) -> Iterator[Json]:
    """Yield the patch for a collection that has no usable log."""
    is_large = _is_large(old)
    if old == new and (is_large or repr(old) == repr(new)):  # To Python, 1 equals True.
        return
    if is_large and type(old) is dict and isinstance(new, dict) and all(type(key) is str for key in new):
        keys = [key for key in old | dict.fromkeys(new) if _at(old, key) != _at(new, key)]
        yield from _changed_records(name, old, new, keys)
    else:
        yield from make_patch(old, copy_as_json(new), (name,))


def _changed_records(name: str, old: Json, new: Json, keys: list[Any]) -> Iterator[Json]:
    for key in sorted(keys) if type(old) is list else keys:
        before, after = ({} if (record := _at(each, key)) is _MISSING else {str(key): record} for each in (old, new))
        yield from make_patch(before, copy_as_json(after), (name,))


def _is_large(collection: Json) -> bool:
    """Estimate the number of values from the first record."""
    if not isinstance(collection, dict | list) or len(collection) <= 16:
        return False
    [first] = islice(collection.values() if isinstance(collection, dict) else collection, 1)
    return len(collection) * _count_values(first) > _LARGE


def _count_values(value: Json) -> int:
    if isinstance(value, dict | list):
        return 1 + sum(map(_count_values, value.values() if isinstance(value, dict) else value))
    return 1
