"""Common knowledge about ALFWorld's houses: what things there are, what they can do and where they go."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Stock:
    """How likely a room is to have a kind of thing, and how many it has at most."""

    kind: str
    chance: float
    most: int


def _stocks(text: str) -> tuple[Stock, ...]:
    entries = (entry.split(":") for entry in text.split())
    return tuple(Stock(kind=kind, chance=float(chance), most=int(most)) for kind, chance, most in entries)


_DATA = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))

TRAITS: dict[str, list[str]] = {trait: kinds.split() for trait, kinds in _DATA["traits"].items()}
FIXED = TRAITS.pop("fixed")
DOORS: dict[str, float] = _DATA["doors"]
ACCEPTS: dict[str, list[str]] = {receptacle: kinds.split() for receptacle, kinds in _DATA["accepts"].items()}
RECEPTACLES = {room: _stocks(stock["receptacles"]) for room, stock in _DATA["rooms"].items()}
OBJECTS = {room: _stocks(stock["objects"]) for room, stock in _DATA["rooms"].items()}
