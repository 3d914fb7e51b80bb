"""The changes that one call makes. They lie on top of the records, so their cost does not grow with the records."""

import json
import re
from collections import Counter
from copy import copy

from wmgym.core.jsondata import JsonPath, format_pointer, make_patch, to_json
from wmgym.core.records import Json
from wmgym.programs.functions import MISSING, get

_INDEX = re.compile(r"0|[1-9][0-9]{0,17}")


class NotApplicable(Exception):
    """A program met records or arguments that it has no answer for."""


class Writes:
    """Collects a JSON Patch, and reads the records as they are after it."""

    def __init__(self, records: Json) -> None:
        self.patch: list[Json] = []
        self._records = records
        self._writes: list[tuple[JsonPath, Json]] = []
        self._appended = Counter[JsonPath]()
        self._removed_items: set[JsonPath] = set()

    def current(self, path: JsonPath, *, deep: bool = True) -> Json:
        """Return the value at a path. An index in the path means the same item, even if earlier items were removed.

        Without `deep`, writes inside the value are left out, which saves a copy.
        """
        value = read_path(self._records, path)
        for written, new in self._writes:
            if path[: len(written)] == written:
                value = read_path(new, path[len(written) :])
            elif deep and written[: len(path)] == path:
                value = _with_change(value, written[len(path) :], new)
        return value

    def set(self, path: JsonPath, value: Json) -> None:
        """Replace a value, or add a member to an object."""
        old, value = self.current(path), _with_text_keys(value)
        if old is not MISSING and path:
            self.patch += make_patch(old, value, path)
        elif path and type(self.current(path[:-1], deep=False)) is dict:
            self.patch.append({"op": "add", "path": format_pointer(path), "value": value})
        else:
            raise NotApplicable
        self._writes.append((path, value))
        for replaced in [inner for inner in self._appended if inner[: len(path)] == path]:
            del self._appended[replaced]

    def append(self, path: JsonPath, items: Json) -> None:
        """Add items to the end of a list."""
        old = self.current(path, deep=False)
        if type(old) is not list or type(items) is not list:
            raise NotApplicable
        for item in _with_text_keys(items):
            place = (*path, str(len(old) + self._appended[path]))
            self._appended[path] += 1
            self.patch.append({"op": "add", "path": format_pointer(place), "value": item})
            self._writes.append((place, item))

    def delete(self, path: JsonPath) -> None:
        """Remove a member of an object. An item of a list stays until `finish`, so that the indices stay valid."""
        if not path or self.current(path, deep=False) is MISSING:
            return
        if type(self.current(path[:-1], deep=False)) is list:
            self._removed_items.add(path)
        else:
            self._remove(path)

    def finish(self) -> None:
        """Remove the deleted items of lists."""
        for path in sorted(self._removed_items, key=lambda path: (len(path), int(path[-1])), reverse=True):
            if self.current(path, deep=False) is not MISSING:
                self._remove(path)
        self._removed_items = set()

    def _remove(self, path: JsonPath) -> None:
        self.patch.append({"op": "remove", "path": format_pointer(path)})
        self._writes.append((path, MISSING))


def _with_text_keys(value: Json) -> Json:
    """A selection from a list has indices as its keys, and JSON has only texts."""
    return json.loads(to_json(value)) if isinstance(value, dict | list) else value


def read_path(value: Json, path: JsonPath) -> Json:
    """Return the value at a path whose indices are texts, as in a JSON Pointer."""
    for key in path:
        value = get(value, int(key) if type(value) is list and _INDEX.fullmatch(key) else key)
    return value


def _with_change(container: Json, path: JsonPath, value: Json) -> Json:
    if not isinstance(container, dict | list):
        return container
    changed: Json = copy(container)
    if path[1:]:
        value = _with_change(read_path(container, path[:1]), path[1:], value)
    if type(changed) is list:
        changed[int(path[0]) : int(path[0]) + 1] = [] if value is MISSING else [value]
    elif value is MISSING:
        changed.pop(path[0], None)
    else:
        changed[path[0]] = value
    return changed
