import json
import re
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import gymnasium as gym
import pytest

import wmgym
from tests.doubles import REAL, SIM
from tests.envs.alfworld.test_rules import OLD_DIALECT, assert_twins_agree, play_in_rules
from wmgym.envs.alfworld.target import ALFWorld, DialectWarning

TRIAL = "valid_unseen/some_task-1/trial_1"


def save_game(data, task, generated="generated/0", **changes):
    path = data / "json_2.1.1" / task / "game.tw-pddl"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(ALFWorld().game_file(generated) | changes))
    return path


def in_dialect(actions, dialect):
    if dialect == "put":
        return [re.sub(r"^move (.+) to ", r"put \1 in/on ", action) for action in actions]
    return [re.sub(r"^put (.+) in/on ", r"move \1 to ", action) for action in actions]


@pytest.mark.parametrize(("task", "dialect"), [("generated/0", "put"), (OLD_DIALECT, "move")])
@pytest.mark.parametrize("make", [partial(gym.make, SIM, model="rules"), partial(gym.make, REAL)], ids=["sim", "real"])
def test_the_wrong_dialect_warns_once_unless_it_is_translated(make, task, dialect):
    native = play_in_rules(task, "scripted")
    actions = in_dialect(native, dialect)
    with make() as env, pytest.warns(DialectWarning, match=f"dialect='{dialect}'") as caught:
        env.reset(options={"task": task})
        assert [env.step(action)[0] for action in actions + actions[-1:]][-1] == "Nothing happens."
    assert [warning.category for warning in caught].count(DialectWarning) == 1
    with make(dialect=dialect, admissible_actions=True) as env, warnings.catch_warnings():
        warnings.simplefilter("error", DialectWarning)
        env.reset(options={"task": task})
        *_, before, last = [env.step(action) for action in actions]
    assert actions[-1] in before[4]["admissible_actions"]
    assert (last[1], last[4]["translated_action"]) == (1, native[-1])


@pytest.mark.parametrize("generated", ["generated/1", OLD_DIALECT])
def test_a_generated_game_loads_as_an_official_file(tmp_path, generated):
    path = save_game(tmp_path, TRIAL, generated)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b'", "', b'",\r\n"', 1))
    from_file, from_generator = ALFWorld(data=tmp_path).scenario(TRIAL), ALFWorld().scenario(generated)
    assert from_file.observation == from_generator.observation and from_file.state | {
        "game": ""
    } == from_generator.state | {"game": ""}
    with gym.make(REAL, data=tmp_path, admissible_actions=True) as real:
        assert_twins_agree(real, TRIAL, play_in_rules(generated, "scripted"), data=tmp_path)
        assert real.history.outcome == "success"


def test_official_splits_are_complete(official):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert [len(wmgym.tasks("ALFWorld", split, data=official)) for split in ("valid_seen", "valid_unseen")] == [
            140,
            134,
        ]


def test_missing_data_names_the_folder_and_the_command(tmp_path, monkeypatch):
    monkeypatch.setenv("ALFWORLD_DATA", str(tmp_path))
    with pytest.raises(wmgym.DataError, match=f"{tmp_path}/json_2.1.1/valid_seen.*alfworld-download"):
        gym.make(SIM, split="valid_seen")


def test_missing_games_are_named_and_unsolvable_ones_left_out(tmp_path):
    save_game(tmp_path, TRIAL)
    save_game(tmp_path, "valid_unseen/some_task-1/trial_2", solvable=False)
    save_game(tmp_path, "valid_unseen/some_task-1/trial_3").unlink()
    with pytest.warns(UserWarning, match="has 1 games and the official split has 134.*some_task-1/trial_3"):
        assert wmgym.tasks("ALFWorld", "valid_unseen", data=tmp_path) == (TRIAL,)


@pytest.mark.parametrize("content", ["{", "[]", '{"grammar": "", "pddl_problem": ""}'])
def test_a_damaged_game_is_named(tmp_path, content):
    path = save_game(tmp_path, TRIAL)
    path.write_text(content)
    with pytest.raises(wmgym.DataError, match=f"{path} is not an ALFWorld game"):
        ALFWorld(data=tmp_path).scenario(TRIAL)


@pytest.mark.parametrize("task", ["generated/07", "generated/-1", "generated/٣", "valid_unseen/../..", TRIAL + "x", ""])
def test_unknown_task_ids_are_refused(tmp_path, task):
    save_game(tmp_path, TRIAL)
    with pytest.raises(wmgym.ConfigError, match="unknown ALFWorld task"):
        ALFWorld(data=tmp_path).scenario(task)


def test_engines_in_threads_agree_with_serial_engines():
    def play(seed):
        with gym.make(REAL) as env:
            return next(wmgym.rollout(env, "scripted", seed=seed))

    argv, stdout = sys.argv, sys.stdout
    with ThreadPoolExecutor(2) as pool:
        threaded = list(pool.map(play, range(2)))
    assert threaded == [play(seed) for seed in range(2)] and all(episode.success for episode in threaded)
    assert sys.argv is argv and sys.stdout is stdout


def test_a_call_past_the_deadline_is_a_named_error():
    with gym.make(REAL, deadline=0.001) as env, pytest.raises(wmgym.EngineError, match=r"deadline of 0\.001 s"):
        env.reset(seed=0)
