"""Finding what a real tool changed, at a cost that does not grow with the records.

A large collection is handed to the tools as dicts and lists that note which record a write went to.
"""

from collections.abc import Callable, Iterator
from copy import deepcopy
from itertools import islice
from typing import Any, SupportsIndex

from wmgym.core.jsondata import make_patch
from wmgym.core.records import Json
from wmgym.envs.common.tools.world import copy_as_json

_LARGE = 2000
"""A collection with more values than this is tracked. A smaller one is compared after each call."""
_EVERY_RECORD = object()
_DICT_WRITES = ("__setitem__", "__delitem__", "pop", "setdefault", "__ior__", "clear", "popitem", "update")
_LIST_WRITES = ("__setitem__", "__delitem__", "__iadd__", "__imul__", "append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort")  # fmt: skip
_BY_KEY = _DICT_WRITES[:4]


class _Dict(dict[Any, Any]):
    """`record` is the key of the record that it is a part of, or `None` for the collection itself."""

    __slots__ = ("record", "written")

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())


class _List(list[Any]):
    __slots__ = ("record", "written")

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return list, (), None, iter(self)


def _noting(base: type, name: str) -> Callable[..., Any]:
    def write(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if self.record is not None:
            self.written[self.record] = None
        elif base is dict and name in _BY_KEY and type(arguments[0]) is str:
            self.written[arguments[0]] = None
        else:
            self.written[len(self) if name == "append" else _EVERY_RECORD] = None
        return getattr(base, name)(self, *arguments, **keywords)

    return write


for _tracked, _base, _names in ((_Dict, dict, _DICT_WRITES), (_List, list, _LIST_WRITES)):
    for _name in _names:
        setattr(_tracked, _name, _noting(_base, _name))


def _track(value: Json, written: dict[object, None], record: object) -> Json:
    if type(value) is dict:
        copy: Any = _Dict(
            {key: _track(member, written, key if record is None else record) for key, member in value.items()}
        )
    elif type(value) is list:
        copy = _List([_track(item, written, index if record is None else record) for index, item in enumerate(value)])
    else:
        return value
    copy.record, copy.written = record, written
    return copy


class RecordTracker:
    """Makes the copies of the records that one backend works on."""

    def __init__(self) -> None:
        self._copies: dict[str, tuple[Json, Json]] = {}

    def fresh_copy(self, records: Json) -> Json:
        """Return a copy that the tools may change. Of the last copy, only the written records are copied again."""
        copies = {name: self._restore(name, value) for name, value in records.items() if _is_large(value)}
        self._copies = {name: (records[name], copy) for name, copy in copies.items()}
        return {name: copies[name] if name in copies else deepcopy(value) for name, value in records.items()}

    def changes(self, before: Json, live: Json, *, thorough: bool = False) -> Iterator[Json]:
        """Yield the patch from `before` to the tools' records.

        Args:
            thorough: Compare every record. C code such as `heapq` can write to a list without calling its methods.
        """
        if not (isinstance(live, dict) and live.keys() == before.keys()):
            yield from make_patch(before, copy_as_json(live))
            return
        for name, old in before.items():
            new, (_, copy) = live[name], self._copies.get(name, (None, None))
            if copy is not None and new is copy and not thorough and _EVERY_RECORD not in copy.written:
                yield from _changed_records(name, old, new, list(copy.written))
            elif not _is_large(old) or old != new:
                if (
                    type(old) is dict
                    and isinstance(new, dict)
                    and _is_large(old)
                    and all(type(key) is str for key in new)
                ):
                    yield from _changed_records(name, old, new, list({**old, **new}))
                else:
                    yield from make_patch(old, copy_as_json(new), (name,))

    def _restore(self, name: str, initial: Json) -> Json:
        source, copy = self._copies.get(name, (None, None))
        if source is not initial or _EVERY_RECORD in copy.written:
            return _track(initial, {}, None)
        written = list(copy.written)
        if type(initial) is list:
            del copy[len(initial) :]
        for key in written:
            if key < len(initial) if type(initial) is list else key in initial:
                copy[key] = _track(initial[key], copy.written, key)
            elif type(initial) is dict:
                copy.pop(key, None)
        if type(initial) is dict and written and list(copy) != list(initial):
            in_order = {key: copy[key] for key in initial}
            copy.clear()
            copy.update(in_order)
        copy.written.clear()
        return copy


def _changed_records(name: str, old: Json, new: Json, keys: list[Any]) -> Iterator[Json]:
    for key in sorted(keys) if type(old) is list else keys:
        before, after = (
            {str(key): each[key]} if (key < len(each) if type(old) is list else key in each) else {}
            for each in (old, new)
        )
        if before != after:
            yield from make_patch(before, copy_as_json(after), (name,))


def _is_large(collection: Json) -> bool:
    """Estimate the number of values from the first records."""
    if not isinstance(collection, dict | list) or not collection:
        return False
    first = list(islice(collection.values() if isinstance(collection, dict) else collection, 1))
    return len(collection) > _LARGE or (len(collection) > 16 and len(collection) * _count_values(first) > _LARGE)


def _count_values(value: Json) -> int:
    if isinstance(value, dict | list):
        return 1 + sum(map(_count_values, value.values() if isinstance(value, dict) else value))
    return 1
