"""Files that are slow to build: the cache, which many processes can share, and the bundles that ship with wmgym."""

import json
import lzma
import os
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from wmgym.core.errors import DataError, reraise_as
from wmgym.core.files import atomic_write
from wmgym.core.records import Json


def cache_folder() -> Path:
    """Return `$WMGYM_CACHE`, or else the user's cache folder."""
    return Path(os.environ.get("WMGYM_CACHE") or user_cache_path("wmgym")).expanduser().absolute()


def cached_file(name: str, make: Callable[[], bytes]) -> Path:
    """Return the path of a cached file. If it is missing, one process calls `make` while the others wait."""
    path = cache_folder() / name
    if not path.exists():
        with reraise_as(DataError, f"cannot write {path}; set WMGYM_CACHE to another folder"):
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{path}.lock"):
                if not path.exists():
                    with atomic_write(path) as partial:
                        partial.write_bytes(make())
    return path


def cached_json(name: str, make: Callable[[], Json]) -> Any:
    """Return the data of a cached JSON file. If it is missing, store what `make` returns."""
    path = cached_file(name, lambda: json.dumps(make(), separators=(",", ":")).encode())
    with reraise_as(DataError, f"{path} is damaged; delete it"):
        return json.loads(path.read_bytes())


@cache
def read_bundle(path: Path) -> Mapping[str, Json]:
    """Read a JSON object from a compressed file."""
    return json.loads(lzma.decompress(path.read_bytes()))


def write_bundle(path: Path, content: Mapping[str, Json]) -> None:
    """Write a JSON object to a compressed file."""
    path.write_bytes(lzma.compress(json.dumps(content, separators=(",", ":")).encode()))
