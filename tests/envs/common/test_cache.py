import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import wmgym
from wmgym.envs.common.cache import cached_file, cached_json


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WMGYM_CACHE", str(tmp_path))


def test_a_file_is_made_once_when_several_threads_ask_for_it():
    calls = []

    def make():
        calls.append(time.sleep(0.1))
        return b"story"

    with ThreadPoolExecutor(4) as pool:
        assert {path.read_bytes() for path in pool.map(cached_file, ["games/a"] * 4, [make] * 4)} == {b"story"}
    assert len(calls) == 1


def test_a_failure_leaves_no_file_and_a_damaged_file_is_named_in_the_error(tmp_path):
    def fail():
        raise wmgym.EngineError("no compiler")

    with pytest.raises(wmgym.EngineError):
        cached_json("a.json", fail)
    assert cached_json("a.json", lambda: [1]) == [1]
    (tmp_path / "a.json").write_text("[")
    with pytest.raises(wmgym.DataError, match=r"a\.json is damaged; delete it"):
        cached_json("a.json", list)
