import os
import tarfile
import tempfile
from pathlib import Path

import gymnasium as gym
import pytest
from hypothesis import settings

from tests.doubles import REAL
from tests.servers import ScriptedServer

pytest_plugins = ["tests.programs"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


def pytest_configure(config):
    """Give the run an empty cache, which its workers inherit. Each worker has one core, so it gets one thread."""
    if not hasattr(config, "workerinput"):
        cache = tempfile.TemporaryDirectory()
        config.add_cleanup(cache.cleanup)
        os.environ.update(WMGYM_CACHE=cache.name, OMP_NUM_THREADS="1")
        # Ray gathers no statistics, and listens on loopback.
        os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
        os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", TRL_EXPERIMENTAL_SILENCE="1")
        os.environ.pop("OPENAI_API_KEY", None)


@pytest.fixture(scope="session")
def test_data():
    folder = Path(os.environ.get("WMGYM_TEST_DATA") or "unset")
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "missing official data: set WMGYM_TEST_DATA, as docs/contributing.md says"
        )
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


@pytest.fixture
def server():
    with ScriptedServer() as scripted_server:
        yield scripted_server
