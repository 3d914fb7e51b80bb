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
def fickle(server):
    numbers = itertools.count()
    server.answer = lambda body: f"Reply {next(numbers)}."
    return server


def test_replay_repeats_a_fickle_server_without_asking_it(fickle, tmp_path):
    cache = tmp_path / "new folder" / "replies?.sqlite"
    assert play(fickle, cache=cache) == play(fickle, cache=cache) == play(fickle, cache=cache, replay=True)
    assert len(fickle.requests) == 3


@pytest.mark.parametrize("other", [{"seed": 1}, {"action": "down"}, {"temperature": 1}, {"prompt": "five-part"}])
def test_another_prompt_setting_or_seed_is_another_reply(fickle, tmp_path, other):
    play(fickle, cache=tmp_path / "c")
    with pytest.raises(wmgym.ModelError, match="has no reply"):
        play(fickle, cache=tmp_path / "c", replay=True, **other)


def test_a_cut_off_reply_is_never_recorded(fickle, tmp_path):
    fickle.faults = [completion("Rep", "length", tokens=512)]
    with pytest.raises(wmgym.ModelError, match="cut off"):
        play(fickle, cache=tmp_path / "c", retries=0)
    assert play(fickle, cache=tmp_path / "c", retries=0)[0] == "Reply 0."


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_processes_that_share_a_file_agree(fickle, tmp_path, context):
    model = wmgym.load_model(fickle.model, cache=tmp_path / "c")
    model.predict([wmgym.Query(scenario=wmgym.Scenario(task="", observation=""), history=wmgym.History(), action="")])
    options = {"vectorization_mode": "async", "vector_kwargs": {"context": context}}
    with closing(gym.make_vec("wmgym/ALFWorld-Sim-v0", 2, model=model, **options)) as envs:
        envs.reset(seed=[0, 0])
        assert all(len(set(envs.step(["look"] * 2)[0])) == 1 for _ in range(20))


def test_another_file_is_named_and_left_alone(server, tmp_path):
    (tmp_path / "notes").write_text("my notes")
    with pytest.raises(wmgym.DataError, match="not a database"):
        play(server, cache=tmp_path / "notes")
    with pytest.raises(wmgym.DataError, match="no recorded replies"):
        play(server, cache=tmp_path / "gone", replay=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my notes"]
