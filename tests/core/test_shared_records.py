import json
from dataclasses import replace

import pytest

import wmgym
from wmgym import Episode, Scenario, Turn
from wmgym.core.shared_records import is_same_state
from wmgym.data.play_logs import PlayLog

USERS = {f"user{number}": {"name": f"Name {number}"} for number in range(2000)}
SIZE = len(json.dumps(USERS, separators=(",", ":")))


def make_episode(seed, users=USERS):
    scenario = Scenario(task=f"{seed}", observation="Hi.", state={"users": users, "seed": seed}, tools=({"a": 1},))
    return Episode(target="Tools", scenario=scenario, turns=(Turn(action="a", observation="b"),), seed=seed)


EPISODES = [make_episode(0), make_episode(1, dict(USERS)), make_episode(2, USERS | {"new": {}}), make_episode(3)]


@pytest.mark.parametrize("append", [False, True])
def test_equal_collections_are_stored_once_and_shared_when_read(tmp_path, append):
    path = tmp_path / "episodes.jsonl"
    for batch in [[episode] for episode in EPISODES] if append else [EPISODES]:
        wmgym.write_episodes(path, batch, append=append)
    stored = list(wmgym.read_episodes(path))
    assert stored == EPISODES and 2 * SIZE < path.stat().st_size < 2.1 * SIZE
    assert stored[0].scenario.state["users"] is stored[3].scenario.state["users"]
    assert [play.episode for play in PlayLog.read(path).plays] == EPISODES


def test_only_a_line_that_shares_has_version_2(tmp_path):
    game = replace(EPISODES[0], scenario=replace(EPISODES[0].scenario, tools=()))
    wmgym.write_episodes(tmp_path / "e.jsonl", [make_episode(0, {}), game, EPISODES[0]])
    assert [json.loads(line)["version"] for line in (tmp_path / "e.jsonl").read_text().splitlines()] == [1, 1, 2]


def test_files_can_be_joined_or_cut_short_but_a_lost_first_line_is_named(tmp_path):
    path = tmp_path / "e.jsonl"
    wmgym.write_episodes(path, EPISODES)
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[:2] + lines))
    assert list(wmgym.read_episodes(path)) == EPISODES[:2] + EPISODES
    path.write_text(lines[1])
    with pytest.raises(wmgym.DataError, match=r"line 1 .* 'users' are in an earlier line"):
        list(wmgym.read_episodes(path))


def test_an_append_after_an_outside_change_or_a_failed_write_stores_the_records_again(tmp_path):
    def interrupted():
        yield EPISODES[0]
        raise KeyboardInterrupt

    path = tmp_path / "e.jsonl"
    wmgym.write_episodes(path, EPISODES)
    path.write_text("")
    with pytest.raises(KeyboardInterrupt):
        wmgym.write_episodes(path, interrupted())
    wmgym.write_episodes(path, [EPISODES[3]], append=True)
    assert list(wmgym.read_episodes(path)) == [EPISODES[3]]


def test_states_are_compared_as_json():
    assert is_same_state({"users": USERS, "pair": (1, 2)}, {"users": dict(USERS), "pair": [1, 2]})
    assert not is_same_state({"users": USERS}, {"users": USERS | {"user1": {}}})
    assert not is_same_state({"users": USERS}, {"people": USERS}) and not is_same_state([1], [True])
