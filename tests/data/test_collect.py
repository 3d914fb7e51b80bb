import pytest

import wmgym
from tests.doubles import make_executor
from wmgym.data.collect import Collection, EpisodeFilter


def climb(transcript):
    return "up"


def collect(path, seeds, minutes=None, **options):
    collection = Collection(make_executor(climb), path, EpisodeFilter(), **options)
    list(collection.extend(seeds, minutes))
    return collection.stats


@pytest.mark.parametrize("lost_bytes", [0, 1, 2, 40])
def test_a_killed_run_resumes_to_the_same_file(tmp_path, lost_bytes):
    whole, killed = tmp_path / "whole.jsonl", tmp_path / "killed.jsonl"
    stats = collect(whole, range(6))
    collect(killed, range(3))
    killed.write_bytes(killed.read_bytes()[: killed.stat().st_size - lost_bytes])
    assert collect(killed, range(6), resume=True) == stats
    assert killed.read_bytes() == whole.read_bytes() and (stats.episodes, stats.successes) == (6, 6)


@pytest.mark.parametrize(("resume", "cause"), [(False, "--resume"), (True, "line 1")])
def test_another_file_is_left_alone(tmp_path, resume, cause):
    (tmp_path / "notes.txt").write_text("my notes")
    with pytest.raises(wmgym.WmgymError, match=cause):
        collect(tmp_path / "notes.txt", range(2), resume=resume)
    assert (tmp_path / "notes.txt").read_text() == "my notes"


def test_the_time_budget_stops_a_run(tmp_path):
    assert 0 < collect(tmp_path / "some.jsonl", range(10**9), minutes=0.005).episodes < 10**6


def test_errored_episodes_are_played_again(tmp_path):
    def flaky(transcript):
        return "up" if fixed or transcript.seed else "crash"

    for fixed in (False, True):  # noqa: B007
        collection = Collection(make_executor(flaky), tmp_path / "e.jsonl", EpisodeFilter(), resume=True)
        list(collection.extend(range(3)))
    stats = collection.stats
    assert (stats.episodes, stats.successes, stats.errors) == (4, 3, 1) and "gave way" in stats.last_error
