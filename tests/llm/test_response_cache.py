import itertools
from contextlib import closing

import gymnasium as gym
import pytest

import wmgym
from tests.doubles import STAIRS_SIM
from tests.servers import completion


def play(server, seed=0, action="up", **options):
    env = gym.make(STAIRS_SIM, model=wmgym.load_model(server.model, **options))
    env.reset(seed=seed, options={"task": "9"})
    return [env.step(action)[0] for _ in range(3)]


@pytest.fixture
def varying_server(server):
    numbers = itertools.count()
    server.answer = lambda body: f"Reply {next(numbers)}."
    return server


def test_replay_repeats_a_varying_server_without_asking_it(varying_server, tmp_path):
    cache = tmp_path / "new folder" / "replies?.sqlite"
    assert (
        play(varying_server, cache=cache)
        == play(varying_server, cache=cache)
        == play(varying_server, cache=cache, replay=True)
    )
    assert len(varying_server.requests) == 3


@pytest.mark.parametrize("other", [{"seed": 1}, {"action": "down"}, {"temperature": 1}, {"prompt": "five-part"}])
def test_another_prompt_setting_or_seed_is_another_reply(varying_server, tmp_path, other):
    play(varying_server, cache=tmp_path / "c")
    with pytest.raises(wmgym.ModelError, match="has no reply"):
        play(varying_server, cache=tmp_path / "c", replay=True, **other)


def test_a_cut_off_reply_is_never_recorded(varying_server, tmp_path):
    varying_server.faults = [completion("Rep", "length", tokens=512)]
    with pytest.raises(wmgym.ModelError, match="cut off"):
        play(varying_server, cache=tmp_path / "c", retries=0)
    assert play(varying_server, cache=tmp_path / "c", retries=0)[0] == "Reply 0."


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_processes_that_share_a_file_agree(varying_server, tmp_path, context):
    model = wmgym.load_model(varying_server.model, cache=tmp_path / "c")
    model.predict([wmgym.Query(scenario=wmgym.Scenario(task="", observation=""), history=wmgym.History(), action="")])
    options = {"vectorization_mode": "async", "vector_kwargs": {"context": context}}
    with closing(gym.make_vec("wmgym/ALFWorld-Sim-v0", 2, model=model, **options)) as envs:
        envs.reset(seed=[0, 0])
        assert all(len(set(envs.step(["look"] * 2)[0])) == 1 for _ in range(20))


def test_a_file_that_is_not_a_cache_is_refused_and_left_unchanged(server, tmp_path):
    (tmp_path / "notes").write_text("my notes")
    with pytest.raises(wmgym.DataError, match="not a database"):
        play(server, cache=tmp_path / "notes")
    with pytest.raises(wmgym.DataError, match="no recorded replies"):
        play(server, cache=tmp_path / "gone", replay=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my notes"]
