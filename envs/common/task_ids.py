"""The ids and splits of a target whose tasks are made from a number."""

from __future__ import annotations

import re
from collections.abc import Sequence

from wmgym.core.errors import ConfigError, quoted

OWN = "own"
"""The id and the split of the one task that a user brings."""
SPLITS = {"generated": range(500), "train": range(1_000_000, 1_020_000)}


def numbered(split: str) -> Sequence[str]:
    """The task ids of a split."""
    return [OWN] if split == OWN else [f"generated/{number}" for number in SPLITS[split]]


def number_of(task: str) -> int:
    """The number in an id.

    >>> number_of("generated/7")
    7
    """
    if not (found := re.fullmatch(r"generated/(0|[1-9][0-9]{0,17})", task)):
        raise ConfigError(f"unknown task {quoted(task)}; an id has a number, as in generated/7")
    return int(found[1])
