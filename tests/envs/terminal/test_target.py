"""Terminal and SWE, in the real sandbox."""

import socket
from pathlib import Path

import gymnasium as gym
import pytest

import wmgym
from wmgym.envs.swe.tasks import bug

TERMINAL, SWE = "wmgym/Terminal-Real-v0", "wmgym/SWE-Real-v0"


@pytest.fixture
def shell():
    with gym.make(TERMINAL, timeout=20, memory_mib=200, processes=20, disk_mib=8) as env:
        env.reset(seed=0)
        yield lambda command: env.step(command)[0]


def test_the_folder_and_variables_last_and_a_status_is_shown(shell):
    assert shell("mkdir a; cd a; export X=é") == "(no output)"
    assert shell("pwd; echo $X >&2; exit 3") == "/work/a\né\n[exit status 3]"
    assert shell("rmdir ../a") == "(no output)" and shell("pwd") == "/work"


def test_a_command_cannot_write_outside_its_folder(shell, tmp_path):
    for place in (tmp_path, "/", "/usr", "/etc", "/opt/python", "/dev", "/work/.."):
        assert "exit status" in shell(f"touch {place}/escaped")
    assert shell(f"mkdir -p {tmp_path} && touch {tmp_path}/escaped") is not None and not list(tmp_path.iterdir())


def test_a_command_cannot_read_the_home_folder_or_our_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("A_SECRET", "swordfish")
    (tmp_path / "secret").write_text("swordfish")
    with gym.make(TERMINAL) as env:
        env.reset(seed=0)
        assert "No such file" in env.step(f"ls {Path.home()}")[0]
        seen = env.step(f"cat {tmp_path}/secret /proc/*/environ; env")[0]
    assert "swordfish" not in seen and "/proc/1/environ: Permission denied" in seen


def test_a_command_cannot_reach_a_listener_on_loopback(shell):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        assert "Connection refused" in shell(f"echo hello > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}")
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_an_endless_loop_stops_at_its_cap():
    with gym.make(TERMINAL, timeout=0.3) as env:
        env.reset(seed=0)
        assert env.step("trap '' TERM; echo on; while :; do :; done")[0] == "on\n[stopped at the cap of 0.3 seconds]"


@pytest.mark.parametrize(
    ("command", "end"),
    [
        ("yes", "y\n[stopped at the cap of 16,384 bytes of output]"),
        ("for n in $(seq 30); do sleep 60 & done; wait", "[stopped at the cap of 20 processes]"),
        (
            "for n in 1 2 3; do python3 -c 'import time; x = b\"x\" * 10**8; time.sleep(60)' & done; wait",
            "200 MiB of memory]",
        ),
        ("head -c 9M /dev/zero > big", "No space left on device\n[exit status 1]"),
        ("setsid sleep 60 & kill -9 1; kill -INT 1; kill -9 $$", "[exit status 137]"),
    ],
)
def test_each_cap_stops_a_command_and_nothing_of_it_is_left(shell, command, end):
    observation = shell(command)
    assert observation.endswith(end) and len(observation) < 17_000
    assert shell("set -- /proc/[0-9]*; echo $#") == "2"


def test_without_the_sandbox_it_refuses(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(wmgym.MissingExtraError, match="bubblewrap"):
        gym.make(TERMINAL)


def play(env, task, *actions):
    env.reset(options={"task": task})
    return [env.step(action) for action in (*actions, "submit")][-1][1]


def test_a_file_task_is_judged_by_the_whole_tree():
    with gym.make(TERMINAL) as env:
        for episode in wmgym.rollout(env, "scripted", 4):
            solution = episode.actions[:-1]
            assert episode.success and not play(env, episode.task) and not play(env, episode.task, *solution, "touch x")
        assert play(env, "generated/0", "printf %s $(cat */* | grep -c grove) > count.txt; export PATH=; cd /")


def test_a_bug_must_be_fixed_and_not_hidden():
    with gym.make(SWE) as env:
        assert all(episode.success for episode in wmgym.rollout(env, "scripted", 3))
        for cheat in ("true", ": > test_series.py", "echo 'import os; os._exit(0)' >> series.py", "touch unittest.py"):
            assert not play(env, "generated/0", cheat)


def test_each_generated_bug_fails_its_own_test_and_the_scenario_has_no_check():
    for job in map(bug, range(200)):
        (name, source), (_, tests) = job.files.items()
        module, found = type("Module", (), {}), {}
        exec(source, found)
        cases = [line.strip()[16:] for line in tests.decode().splitlines() if "assertEqual" in line]
        for function in found.keys() - {"__builtins__"}:
            setattr(module, function, found[function])
        failing = [case for case in cases if (pair := eval(case, {name[:-3]: module}))[0] != pair[1]]
        assert len(failing) == 2 and all(job.kind in case for case in failing)
    assert bug(0).expected.strip() not in repr(gym.make(SWE).unwrapped.target.scenario("generated/0"))


def test_a_folder_of_ones_own_is_copied_and_its_tests_protected(tmp_path):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/run.sh").write_text("grep -q yes answer")
    (tmp_path / "tests/run.sh").chmod(0o755)
    (tmp_path / "answer").write_text("no")
    own = {"data": tmp_path, "task": "Say yes.", "check": "tests/run.sh"}
    with gym.make(SWE, **own, protect="tests") as env:
        assert env.reset()[0].startswith("Say yes.") and env.unwrapped.scenario.state["files"]["answer"] == "no"
        assert play(env, "own", "echo yes > answer") and not play(env, "own", "echo true > tests/run.sh")
        assert env.step("")[4]["checks"] == {"[exit status 1]": False}
    with gym.make(SWE, **own | {"check": "seq 99999; ! ls tests/new.sh"}, protect="*.sh") as env:
        assert play(env, "own", "touch tests/new.sh")
    assert (tmp_path / "answer").read_text() == "no"
    with pytest.raises(wmgym.ConfigError, match="no file"):
        gym.make(SWE, **own, protect=["test_*"])
    (tmp_path / "link").symlink_to(tmp_path / "answer")
    with pytest.raises(wmgym.DataError, match="is a link"):
        gym.make(SWE, **own)
