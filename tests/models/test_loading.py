import shutil

import gymnasium as gym
import pytest

import wmgym
from tests.doubles import SIM, STAIRS_SIM, Scripted, never_wins
from wmgym.envs.alfworld.target import ALFWorld

READY = Scripted(never_wins)


def test_a_python_string_names_a_model_or_its_maker():
    assert wmgym.load_model("python:tests.models.test_loading:READY") is READY
    assert wmgym.load_model("python:tests.doubles:Scripted", answer=never_wins).answer is never_wins


def test_envs_share_the_bundled_model():
    assert gym.make(SIM).unwrapped.model is gym.make(SIM).unwrapped.model


@pytest.mark.parametrize(
    ("env_id", "model", "cause"),
    [
        (SIM, "gpt", "unknown model 'gpt'; choose from bundled, bundled-diffusion, rules, hf:ID_OR_FOLDER"),
        (SIM, "python:nowhere:Model", "No module named 'nowhere'"),
        (SIM, "python:builtins:object", "not a world model"),
        (SIM, Scripted, "not a world model"),
        (SIM, "hf:./nowhere", "is not a folder"),
        (STAIRS_SIM, "bundled", "Stairs has no model 'bundled'; choose from hf:ID_OR_FOLDER, diffusion:"),
        (STAIRS_SIM, f"hf:{ALFWorld.bundled}", "trained on ALFWorld, not on Stairs"),
    ],
)
def test_a_model_that_cannot_be_had_is_named(env_id, model, cause):
    with pytest.raises(wmgym.WmgymError, match=cause):
        gym.make(env_id, model=model)


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "config.json", "wmgym.json"])
def test_a_damaged_checkpoint_is_named(tmp_path, name):
    shutil.copytree(ALFWorld.bundled, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:99])
    with pytest.raises(wmgym.DataError, match="is damaged"):
        wmgym.load_model(f"hf:{tmp_path}")
