"""The ids and splits of a target whose tasks are made from a number."""

from __future__ import annotations

import re
from collections.abc import Sequence

from wmgym.core.errors import ConfigError, short_repr

USER_TASK = "own"
"""The id and the split of the one task that a user brings."""
SPLITS = {"generated": range(500), "train": range(1_000_000, 1_020_000)}


def task_ids(split: str) -> Sequence[str]:
    """The task ids of a split."""
    return [USER_TASK] if split == USER_TASK else [f"generated/{number}" for number in SPLITS[split]]


def task_number(task: str) -> int:
    """The number in an id.

    >>> task_number("generated/7")
    7
    """
    if not (found := re.fullmatch(r"generated/(0|[1-9][0-9]{0,17})", task)):
        raise ConfigError(f"unknown task {short_repr(task)}; an id has a number, as in generated/7")
    return int(found[1])
