import os
import subprocess
import sys
from contextlib import closing

import gymnasium as gym
import pytest

from tests.doubles import SIM, STAIRS_SIM, Scripted
from wmgym import Prediction


def test_samples_are_equal_across_processes():
    code = "from wmgym.core.space import UnicodeText; print(UnicodeText(seed=3).sample())"
    runs = {subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": n}) for n in "12"}
    assert len(runs) == 1 and runs.pop().strip()


@pytest.mark.parametrize("copy", [True, False])
def test_any_text_crosses_shared_memory(copy):
    echo = Scripted(lambda query: Prediction(observation=query.action))
    with closing(gym.make_vec(STAIRS_SIM, 2, "async", {"copy": copy}, model=echo)) as envs:
        envs.reset(seed=0)
        for actions in (("é" * 100_000, "a\0b ☕"), ("", "\ud800")):
            assert tuple(envs.step(actions)[0]) == actions


def test_spawned_workers_return_text():
    with closing(gym.make_vec(SIM, 1, "async", {"context": "spawn"})) as envs:
        envs.reset(seed=0)
        assert envs.step(["inventory"])[0] == ("You are not carrying anything.",)
