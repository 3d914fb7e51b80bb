import gymnasium as gym

import wmgym
from wmgym.envs.bfcl.target import BFCL
from wmgym.training.trainer import _find_bundled


def test_the_bundled_base_of_a_world_with_programs_is_its_network(tmp_path):
    with gym.make("wmgym/BFCL-Real-v0", split="train", max_steps=1) as env:
        wmgym.write_episodes(tmp_path / "e.jsonl", wmgym.rollout(env, "scripted", 1))
    assert {_find_bundled([tmp_path / "e.jsonl"], base) for base in ("bundled", "bundled-network")} == {BFCL.bundled}
