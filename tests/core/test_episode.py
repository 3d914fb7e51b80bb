import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import wmgym
from wmgym import Episode, Outcome, Scenario, Turn
from wmgym.core.episode import MAX_LINE_BYTES

STORED = Path(__file__).with_name("episodes_v1.jsonl")
text = st.text(st.characters(exclude_categories=()), max_size=8).filter(lambda s: json.loads(json.dumps(s)) == s)
data = st.recursive(
    st.none() | st.integers() | text, lambda part: st.lists(part) | st.dictionaries(st.text(), part), max_leaves=4
)
turn = st.builds(Turn, action=text, observation=text, outcome=st.sampled_from(Outcome), patch=st.tuples(data))
episode = st.builds(
    Episode,
    target=text,
    scenario=st.builds(Scenario, task=text, observation=text, state=data, steering=st.tuples(text)),
    turns=st.tuples(turn, st.builds(Turn, action=text, observation=text, replaced=turn)),
    error=st.none() | text,
)


@given(st.lists(episode, max_size=2))
def test_episodes_come_back_whole(tmp_path_factory, episodes):
    path = tmp_path_factory.getbasetemp() / "episodes.jsonl"
    wmgym.write_episodes(path, episodes)
    assert list(wmgym.read_episodes(path)) == episodes


def test_a_version_1_file_opens_whole(tmp_path):
    anchored, real = episodes = list(wmgym.read_episodes(STORED))
    assert anchored.turns[0].replaced.observation == "You win." and anchored.scenario.steering == ("Be terse.",)
    assert (real.engine, real.success, real.turns[-1].score) == ("stairs 1", True, 2)
    wmgym.write_episodes(tmp_path / "again.jsonl", episodes)
    again, stored = (map(json.loads, path.read_text().splitlines()) for path in (tmp_path / "again.jsonl", STORED))
    assert list(again) == list(stored)


def test_bom_crlf_and_blank_lines_change_nothing(tmp_path):
    (tmp_path / "saved.jsonl").write_bytes(b"\xef\xbb\xbf" + STORED.read_bytes().replace(b"\n", b"\r\n \r\n").rstrip())
    assert list(wmgym.read_episodes(tmp_path / "saved.jsonl")) == list(wmgym.read_episodes(STORED))


def test_a_file_can_be_rewritten_from_itself(tmp_path):
    path = tmp_path / "episodes.jsonl"
    path.write_bytes(STORED.read_bytes())
    wmgym.write_episodes(path, (episode for episode in wmgym.read_episodes(path) if episode.engine))
    assert [episode.engine for episode in wmgym.read_episodes(path)] == ["stairs 1"]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda line: line[:50], "broken JSON"),
        (lambda line: line.replace(b'"version":1', b'"version":3'), "format version is 3"),
        (lambda line: line.replace(b'"version":1', b'"version":2'), "field shared does not fit"),
        (lambda line: line.replace(b'"turns"', b'"trns"'), "turns: Field required"),
        (lambda line: line.replace(b'"success"', b'"won"'), r"turns\.0\..*outcome"),
        (lambda line: line.replace(b'"outcome"', b'"outcom"'), "outcom"),
        (lambda line: b"[1]", "no version field"),
        (lambda line: b"\xff\xfe" + line, "not UTF-8"),
        (lambda line: b"[" * 10**6, "recursion"),
        (lambda line: b" " * (MAX_LINE_BYTES + 1), "over the limit of 64 MiB"),
    ],
)
def test_a_damaged_line_is_named(tmp_path, damage, cause):
    good = STORED.read_bytes().splitlines()[0]
    (tmp_path / "bad.jsonl").write_bytes(good + b"\n" + damage(good))
    with pytest.raises(wmgym.DataError, match=f"bad.jsonl, line 2 is not an episode: .*{cause}") as caught:
        list(wmgym.read_episodes(tmp_path / "bad.jsonl"))
    assert "\n" not in str(caught.value)
