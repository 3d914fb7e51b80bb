import os
import tarfile
from pathlib import Path

import gymnasium as gym
import pytest
from hypothesis import settings

from tests.doubles import REAL

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def test_data():
    folder = Path(os.environ.get("WMGYM_TEST_DATA") or "unset")
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("WMGYM_TEST_DATA does not name a folder")
    return folder


@pytest.fixture(scope="session")
def official(test_data, tmp_path_factory):
    """A data folder with the official validation games."""
    folder = tmp_path_factory.mktemp("alfworld")
    with tarfile.open(test_data / "alfworld" / "games.tar.xz") as archive:
        archive.extractall(folder, (member for member in archive if "/valid_" in member.name), filter="data")
    return folder


@pytest.fixture(scope="session")
def real():
    with gym.make(REAL, admissible_actions=True) as env:
        yield env
