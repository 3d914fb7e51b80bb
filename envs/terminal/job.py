"""A task for a shell, and the bounds within which it is done."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

SUBMIT = "submit"
MIB = 2**20


@dataclass(frozen=True, kw_only=True)
class Job:
    """What is asked, in which files, and what decides it.

    Attributes:
        check: A command that exits with 0 when the task is done.
        expected: What that must also print, if anything in particular.
        protected: A regular expression for the paths that are put back as they were before it runs.
    """

    kind: str
    task: str
    files: Mapping[str, bytes]
    check: str
    expected: str | None = None
    protected: str = "(?!)"
    executable: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Caps:
    """Those of one command, with all that it starts. `disk_mib` is for each folder that it can write."""

    timeout: float = 10.0
    memory_mib: int = 1024
    processes: int = 128
    output: int = 16_384
    disk_mib: int = 128
