"""Atomic file writes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_write(path: str | os.PathLike[str], *, keep_partial: bool = False) -> Iterator[Path]:
    """Yield `PATH.part` to write to, and rename it to `path` when the block ends, so readers never see half a file.

    If the block raises, `path` is unchanged, and the partial file is deleted unless `keep_partial` is true.
    """
    partial = Path(f"{path}.part")
    try:
        yield partial
        partial.replace(path)
    finally:
        if not keep_partial:
            partial.unlink(missing_ok=True)
