"""Storing a tool world's large collections once in an episode file. Later lines refer to them by a digest."""

import json
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

from wmgym.core.records import Json, Scenario, digest_of

LEAST_CHARACTERS = 32_000
"""A shorter collection is stored in every line."""
_REMEMBERED = 64
_DIGESTS = OrderedDict[int, tuple[Json, str]]()
"""By the `id` of a collection. The entry keeps the collection alive, so that the `id` is not reused."""
_APPENDED = OrderedDict[tuple[int, ...], set[str]]()
"""The digests in the files that this process has written last, by the files' identity, size and time."""


class StoredCollections:
    """Knows which collections a file holds. If another process has written the file, they are stored once more."""

    def __init__(self, path: Path, *, append: bool) -> None:
        self._path = path
        self._digests = _APPENDED.pop(_stamp(path), set()) if append else set()

    def share(self, scenario: Scenario) -> tuple[Json, dict[str, str]]:
        """Return a scenario's state with null for each stored collection, and the digest of each large collection."""
        if not (scenario.tools and isinstance(scenario.state, dict)):
            return scenario.state, {}
        shared = {name: digest for name, value in scenario.state.items() if (digest := _digest_if_large(value))}
        state = {name: None if shared.get(name) in self._digests else value for name, value in scenario.state.items()}
        self._digests.update(shared.values())
        return state, shared

    def close(self) -> None:
        """Remember the file's collections, for the next episode that is appended."""
        if self._digests and (stamp := _stamp(self._path)):
            _remember(_APPENDED, stamp, self._digests)


def restore_shared(record: Json, collections: dict[str, Json]) -> None:
    """Put the shared collections into a line's state, and add those that the line stores to `collections`."""
    try:
        state = record["scenario"]["state"]
        for name, digest in record.pop("shared").items():
            if state[name] is not None:
                collections.setdefault(digest, state[name])
            if digest not in collections:
                raise ValueError(f"its records {name[:80]!r} are stored in an earlier line, which the file lacks")
            state[name] = collections[digest]
    except (AttributeError, KeyError, TypeError):
        raise ValueError("its field shared does not fit its scenario") from None


def _digest_if_large(collection: Json) -> str:
    if (found := _DIGESTS.get(id(collection))) is None:
        text = json.dumps(collection)
        if len(text) < LEAST_CHARACTERS:
            return ""
        _remember(_DIGESTS, id(collection), found := (collection, digest_of(text)))
    return found[1]


def _remember(cache: OrderedDict[Json, Json], key: Json, value: Json) -> None:
    cache[key] = value
    if len(cache) > _REMEMBERED:
        cache.popitem(last=False)


def _stamp(path: Path) -> tuple[int, ...]:
    with suppress(OSError):
        stat = path.stat()
        return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns
    return ()
