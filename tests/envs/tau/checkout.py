"""A checkout of tau-bench, from the official test data."""

import os
import tarfile
from pathlib import Path

import pytest


def unpack_checkout(parent):
    """Unpack tau-bench into a folder of `parent` once, and return that folder."""
    archive = Path(os.environ.get("WMGYM_TEST_DATA") or "unset", "tau-bench", "tau-bench.tar.xz")
    if not archive.is_file():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "missing official data: set WMGYM_TEST_DATA, as docs/contributing.md says"
        )
    folder = parent / "tau-bench"
    if not folder.exists():
        with tarfile.open(archive) as files:
            files.extractall(folder, filter="data")
    return folder
