import json
import socket
import subprocess

import gymnasium as gym
import pytest

import wmgym
from tests.envs.appworld.clerk import PAY, PIN, REAL, SIM, Clerk, play
from wmgym.envs.appworld.installation import environment
from wmgym.wrappers import StateCheckReward

LOGIN = """
me = apis.supervisor.show_profile()
passwords = {row["account_name"]: row["password"] for row in apis.supervisor.show_account_passwords()}
token = apis.venmo.login(username=me["email"], password=passwords["venmo"])["access_token"]
"""
CELLS = [
    LOGIN,
    "print(apis.venmo.show_transactions(access_token=token, page_limit='2'))",
    "print([1, 'é'], 2); print((1, 'é')); 5",
    "print(DateTime.now().add(days=1).date(), datetime.datetime.now(), Counter('aab'))",
    "def pay():\n    apis.venmo.create_transaction(access_token=token, receiver_email=me['email'], amount=1)\npay()",
    "print(apis.venmo.show_account(access_token='x', raise_on_failure=False))",
    "print('lost')\nmissing",
    "if x",
]
OFFICIAL_SHELL = """
import json, sys
from appworld import AppWorld
with AppWorld(task_id="0a1b2c3_1") as world:
    print(json.dumps([world.execute(cell) for cell in json.load(sys.stdin)]))
"""


@pytest.fixture(scope="module")
def real():
    with gym.make(REAL, actions="code") as env:
        yield env


@pytest.fixture
def sim():
    with gym.make(SIM, actions="code", model=Clerk(), cell_seconds=1) as env:
        env.reset(options={"task": PAY})
        yield env


def test_cells_print_the_same_as_in_the_official_shell(real, data, installation):
    options = {"input": json.dumps(CELLS), "cwd": data, "env": environment(), "text": True}
    expected = json.loads(subprocess.check_output([installation.python, "-c", OFFICIAL_SHELL], **options))
    real.reset(options={"task": PAY})
    assert [real.step(cell)[0] for cell in CELLS] == expected


def test_pasted_tokens_and_ids_are_mapped_in_a_replay_and_calls_are_stored(real, tmp_path):
    model = Clerk()
    env = StateCheckReward(gym.make(SIM, actions="code", model=model), real=real)
    episode = play(env, PIN)
    assert episode.success and "note_id=900" in episode.actions[-2] and "eyJ" in real.history.since(2)[0].action
    assert [turn.original.source for turn in episode.turns] == ["model", "rules", "model", "model", "rules"]
    assert json.loads(model.queries[-1].history.last.action)["name"] == "simple_note__create_note"
    wmgym.write_episodes(tmp_path / "e.jsonl", [episode])
    assert [stored.turns for stored in wmgym.read_episodes(tmp_path / "e.jsonl")] == [episode.turns]


def test_variables_rewind_with_the_episode_and_no_call_is_asked_again(sim):
    sim.step("count = len(apis.supervisor.show_account_passwords())")
    snapshot = sim.snapshot()
    for _ in range(2):
        sim.restore(snapshot)
        assert sim.step("count += 1; print(count)")[0] == "10\n"
    assert len(sim.model.queries) == 1


@pytest.mark.parametrize(
    ("cell", "answer"),
    [
        ("while True: pass", "ran out of time"),
        ("import time; time.sleep(60)", "ran out of time"),
        ("import os; os._exit(0)", "ended or flooded"),
        ("import os\nwhile True: os.write(4, b'x' * 2**16)", "ended or flooded"),
        ("x = bytearray(2**31)", "MemoryError"),
        ("print('x' * 10**7)", "[cut at 100,000 characters]"),
        ("import os; os.fork()", "PermissionError"),
        ("open('/new', 'w')", "Read-only"),
        ("import resource; resource.setrlimit(resource.RLIMIT_AS, (-1, -1))", "ValueError"),
        ("input()", "EOFError"),
        ("raise SystemExit", "SystemExit"),
        ("(" * 5000, "Execution failed"),
        ("print('\\ud800')", "\\ud800"),
        ("", "1 to 200,000 characters"),
    ],
)
def test_a_cell_that_breaks_a_limit_does_not_end_the_episode(sim, cell, answer):
    sim.step("kept = 7")
    observation, *result, _ = sim.step(cell)
    assert answer in observation and result == [0, False, False]
    assert sim.step("print(kept)")[0] == "7\n"


def test_a_cell_may_make_only_so_many_api_calls():
    with gym.make(
        SIM, actions="code", model=Clerk(), cell_seconds=60
    ) as env:  # On a busy machine, the calls take over a second.
        env.reset(seed=0)
        env.step("kept = 7")
        observation, *result, _ = env.step("while True: apis.venmo.nothing(raise_on_failure=False)")
        assert "over 1,000 API calls" in observation and result == [0, False, False]
        assert env.step("print(kept)")[0] == "7\n"


def test_a_cell_reaches_no_file_variable_or_socket_of_the_host(monkeypatch, tmp_path, installation):
    (tmp_path / "secret").write_text("hush")
    monkeypatch.setenv("SECRET", "hush")
    with socket.create_server(("127.0.0.1", 0)) as server, gym.make(SIM, actions="code", model=Clerk()) as env:
        env.reset()
        for path in (tmp_path / "secret", installation.folder / "manual.json"):
            assert "FileNotFoundError" in env.step(f"open({str(path)!r})")[0]
        assert "hush" not in env.step("import os; print(dict(os.environ))")[0]
        assert "PermissionError" in env.step(f"import socket; socket.create_connection({server.getsockname()})")[0]


def test_without_bubblewrap_no_code_runs(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(wmgym.MissingExtraError, match="bubblewrap"):
        gym.make(SIM, actions="code", model=Clerk())


@pytest.mark.parametrize("cell", ["```python\nn = 1\nprint(n)\n```", "\n    n = 1\n    print(n)\n"])
def test_a_cell_may_be_fenced_or_indented(sim, cell):
    sim.reset(seed=0)
    assert sim.step(cell)[0].strip() == "1"


class FlakyClerk(Clerk):
    """Follows the directive that the first write times out."""

    steerable = True

    def answer(self, query):
        if "update_note" in query.action and not any("timed out" in turn.observation for turn in query.history):
            return wmgym.Prediction(observation='{"error": "timed out", "status": 504}')
        return super().answer(query)


@pytest.mark.parametrize(("tries", "reward"), [(1, 0.0), (2, 1.0)])
def test_a_call_that_steering_failed_is_not_run_when_its_cell_is_replayed(real, tries, reward):
    *start, update, finish = play(gym.make(SIM, actions="code", model=Clerk()), PIN).actions
    sim = gym.make(SIM, actions="code", model=FlakyClerk(), steering="The first update times out.")
    env = StateCheckReward(sim, real=real)
    env.reset(options={"task": PIN})
    retrying = f"for _ in range({tries}):\n    try:\n        {update}\n    except Exception:\n        pass"
    *_, info = [env.step(cell) for cell in (*start, retrying, finish)][-1]
    assert [call.source for call in sim.unwrapped.history.since(len(start))[0].calls] == ["steered", "model"][:tries]
    assert (float(info["success"]), info["reward_source"]) == (reward, "real")
