import shutil

import gymnasium as gym
import pytest

import wmgym
from tests.doubles import SIM, STAIRS_SIM, Scripted, never_wins
from wmgym.envs.alfworld.target import ALFWorld
from wmgym.models.learned import LearnedModel
from wmgym.models.prompted import PromptedModel

READY = Scripted(never_wins)


def test_a_python_string_names_a_model_or_a_factory():
    assert wmgym.load_model("python:tests.models.test_loading:READY") is READY
    assert wmgym.load_model("python:tests.doubles:Scripted", answer=never_wins).answer is never_wins


def test_envs_share_the_bundled_model():
    assert gym.make(SIM).unwrapped.model is gym.make(SIM).unwrapped.model


@pytest.mark.parametrize(
    ("env_id", "model", "cause"),
    [
        (SIM, "gpt", "unknown model 'gpt'; choose from bundled, bundled-diffusion, rules, program:FILE, hf:"),
        (SIM, "python:nowhere:Model", "No module named 'nowhere'"),
        (SIM, "python:builtins:object", "not a world model"),
        (SIM, Scripted, "not a world model"),
        (SIM, "hf:./nowhere", "is not a folder"),
        (STAIRS_SIM, "bundled", "Stairs has no model 'bundled'; choose from program:FILE, hf:ID_OR_FOLDER, diffusion:"),
        (STAIRS_SIM, f"hf:{ALFWorld.bundled}", "trained on ALFWorld, not on Stairs"),
    ],
)
def test_the_error_says_why_a_model_cannot_be_loaded(env_id, model, cause):
    with pytest.raises(wmgym.WmgymError, match=cause):
        gym.make(env_id, model=model)


@pytest.mark.parametrize(("options", "backend"), [({"threads": 1}, LearnedModel), ({"temperature": 1}, PromptedModel)])
def test_the_options_of_a_small_model_choose_its_backend(options, backend):
    assert isinstance(wmgym.load_model(f"hf:{ALFWorld.bundled}", device="cpu", **options), backend)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"thread": 1}, "has no option 'thread'"), ({"threads": 1, "batch": 2}, "cannot combine threads, batch")],
)
def test_a_wrong_option_of_a_small_model_lists_the_options_of_both_backends(options, cause):
    with pytest.raises(wmgym.ConfigError, match=f"{cause}; .*threads.*temperature"):
        wmgym.load_model(f"hf:{ALFWorld.bundled}", **options)


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "config.json", "wmgym.json"])
def test_a_damaged_checkpoint_is_reported(tmp_path, name):
    shutil.copytree(ALFWorld.bundled, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:99])
    with pytest.raises(wmgym.DataError, match="is damaged"):
        wmgym.load_model(f"hf:{tmp_path}")
