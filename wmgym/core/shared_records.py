"""Storing a tool world's large collections once in an episode file. Later lines refer to them by a digest."""

import json
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

from wmgym.core.identity_cache import cache_by_identity
from wmgym.core.records import Json, Scenario, digest_of

LEAST_CHARACTERS = 32_000
"""A shorter collection is stored in every line."""
_MAX_FILES = 64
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

    def remember(self) -> None:
        """Remember the file's collections for the next append. Call this only if every line has been written."""
        if self._digests and (stamp := _stamp(self._path)):
            _APPENDED[stamp] = self._digests
            if len(_APPENDED) > _MAX_FILES:
                _APPENDED.popitem(last=False)


def restore_shared(record: Json, collections: dict[str, Json]) -> None:
    """Put the shared collections into a line's state, and add those that the line stores to `collections`."""
    try:
        state = record["scenario"]["state"]
        for name, digest in record.pop("shared").items():
            if state[name] is not None:
                collections[digest] = state[name]
            elif digest in collections:
                state[name] = collections[digest]
            else:
                remedy = "to take lines from a file, use wmgym.read_episodes and wmgym.write_episodes"
                raise ValueError(f"its records {name[:80]!r} are in an earlier line, which the file lacks; {remedy}")
    except (AttributeError, KeyError, TypeError):
        raise ValueError("its field shared does not fit its scenario") from None


def is_same_state(first: Json, second: Json) -> bool:
    """Return whether two states are the same as JSON text. A large collection is read only once."""
    if first is second:
        return True
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return digest_of(first) == digest_of(second)
    return list(map(str, first)) == list(map(str, second)) and all(
        one is other or _summary(one) == _summary(other)
        for one, other in zip(first.values(), second.values(), strict=True)
    )


def _digest_if_large(collection: Json) -> str:
    digest, characters = _summary(collection)
    return digest if characters >= LEAST_CHARACTERS else ""


def _summary(value: Json) -> tuple[str, int]:
    """Return a value's digest and length as JSON. Small values must not push the large ones out of the cache."""
    return _cached_summary(value) if isinstance(value, dict | list) and len(value) > 32 else _summarise(value)


def _summarise(value: Json) -> tuple[str, int]:
    text = json.dumps(value)
    return digest_of(text), len(text)


_cached_summary = cache_by_identity(24)(_summarise)


def _stamp(path: Path) -> tuple[int, ...]:
    with suppress(OSError):
        stat = path.stat()
        return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns
    return ()
