"""How many cores there are to use."""

from __future__ import annotations

import os


def usable_cores() -> int:
    """Those that this process may run on, or fewer if `OMP_NUM_THREADS` says so."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(limit) or cores) if limit.isdecimal() else cores
