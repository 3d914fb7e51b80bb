"""Scenarios that ship with a target, so that its sim needs no engine."""

from __future__ import annotations

import json
import lzma
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from wmgym.core.records import Json


@cache
def read_bundle(path: Path) -> Mapping[str, Json]:
    """The JSON object in a bundle."""
    return json.loads(lzma.decompress(path.read_bytes()))


def write_bundle(path: Path, content: Mapping[str, Json]) -> None:
    """Store a JSON object, compressed."""
    path.write_bytes(lzma.compress(json.dumps(content, separators=(",", ":")).encode()))
