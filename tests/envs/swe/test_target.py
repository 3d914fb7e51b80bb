"""SWE, in the real sandbox."""

from types import SimpleNamespace

import gymnasium as gym
import pytest

import wmgym
from tests.envs.terminal.test_target import play
from wmgym.core.registry import make_target
from wmgym.envs.swe.tasks import generate_bug_task

SWE = "wmgym/SWE-Real-v0"


@pytest.mark.needs("bwrap")
def test_a_bug_must_be_fixed_and_not_hidden():
    with gym.make(SWE) as env:
        assert all(episode.success for episode in wmgym.rollout(env, "scripted", 3))
        for cheat in ("true", ": > test_series.py", "echo 'import os; os._exit(0)' >> series.py", "touch unittest.py"):
            assert not play(env, "generated/0", cheat)


def test_each_generated_bug_fails_only_the_test_of_its_function():
    for job in map(generate_bug_task, range(200)):
        (file_name, source), (_, tests) = job.files.items()
        functions = {}
        exec(source, functions)
        modules = {file_name.removesuffix(".py"): SimpleNamespace(**functions)}
        failing = []
        for line in tests.decode().splitlines():
            if "assertEqual" in line:
                actual, expected = eval(line.strip().removeprefix("self.assertEqual"), modules)
                if actual != expected:
                    failing.append(line)
        assert len(failing) == 2 and all(job.kind in line for line in failing)


def test_the_scenario_does_not_reveal_the_check():
    assert generate_bug_task(0).expected.strip() not in repr(make_target("SWE").scenario("generated/0"))


@pytest.mark.needs("bwrap")
def test_a_users_folder_is_copied_and_its_tests_are_protected(tmp_path):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/run.sh").write_text("grep -q yes answer")
    (tmp_path / "tests/run.sh").chmod(0o755)
    (tmp_path / "answer").write_text("no")
    options = {"data": tmp_path, "task": "Say yes.", "check": "tests/run.sh"}
    with gym.make(SWE, **options, protect="tests") as env:
        assert env.reset()[0].startswith("Say yes.") and env.unwrapped.scenario.state["files"]["answer"] == "no"
        assert play(env, "own", "echo yes > answer") and not play(env, "own", "echo true > tests/run.sh")
        assert env.step("")[4]["checks"] == {"[exit status 1]": False}
    with gym.make(SWE, **options | {"check": "seq 99999; ! ls tests/new.sh"}, protect="*.sh") as env:
        assert play(env, "own", "touch tests/new.sh")
    assert (tmp_path / "answer").read_text() == "no"
    with pytest.raises(wmgym.ConfigError, match="no file"):
        gym.make(SWE, **options, protect=["test_*"])
    (tmp_path / "link").symlink_to(tmp_path / "answer")
    with pytest.raises(wmgym.DataError, match="is a link"):
        gym.make(SWE, **options)
