from contextlib import closing
from itertools import islice

import gymnasium as gym
import pytest
import torch

import wmgym
from tests.doubles import SIM, STAIRS_REAL, STAIRS_SIM
from wmgym.envs.alfworld.target import ALFWorld
from wmgym.models.checkpoint import Checkpoint
from wmgym.training.config import TrainConfig
from wmgym.training.corpus import Corpus, to_tensors, tokenize
from wmgym.training.plays import PlayBuilder
from wmgym.training.trainable import _mean_of_rest
from wmgym.training.trainer import make_trainer

SMALL = {"width": 64, "layers": 2, "batch_tokens": 512}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    path = tmp_path_factory.mktemp("episodes") / "stairs.jsonl"
    wmgym.write_episodes(path, wmgym.rollout(gym.make(STAIRS_REAL), "scripted", 60))
    return [path]


def train(files, folder, stop_after=None, resume=False, **options):
    trainer = make_trainer(files, folder, TrainConfig(**SMALL | options), resume=resume)
    corpus = Corpus.read(files, trainer.tokenizers, folder / "tokens")
    with closing(trainer.run(corpus)) as run:
        return list(islice(run, stop_after))


def test_a_model_learns_a_target_that_has_no_prompt_file(files, tmp_path):
    statuses = train(files, tmp_path, steps=300)
    assert statuses[-1].loss < statuses[0].loss / 10
    report = wmgym.consistency("Stairs", model=f"hf:{tmp_path}", episodes="all")
    assert (report.exact_match, report.wm, report.w2r) == (1, 1, 1)


def test_a_resumed_run_ends_with_the_same_weights(files, tmp_path):
    train(files, tmp_path / "whole", steps=12)
    train(files, tmp_path / "parts", stop_after=5, steps=12)
    gym.make(STAIRS_SIM, model=f"hf:{tmp_path / 'parts'}")
    with pytest.raises(wmgym.ConfigError, match="--resume"):
        train(files, tmp_path / "parts", steps=12)
    assert train(files, tmp_path / "parts", resume=True, steps=12)[0].step == 6
    assert (tmp_path / "whole/model.safetensors").read_bytes() == (tmp_path / "parts/model.safetensors").read_bytes()


def test_the_time_budget_counts_over_resumes(files, tmp_path):
    first = train(files, tmp_path, minutes=0.02)[-1]
    assert first.seconds >= 1.2 and train(files, tmp_path, resume=True, minutes=0.02)[-1].step == first.step


def test_only_answers_carry_a_loss():
    episode_tokenizer = Checkpoint.read(ALFWorld.bundled).tokenizers["ALFWorld"]
    [episode] = wmgym.rollout(
        gym.make(SIM, model="rules", max_steps=3),
        lambda transcript: ("look?", "inventory", "wait")[len(transcript.history)],
    )
    play = PlayBuilder().build([episode], episode_tokenizer.context_config)
    _, targets, _ = to_tensors(list(tokenize(play, episode_tokenizer)), episode_tokenizer.end, "cpu")
    written = episode_tokenizer.tokenizer.decode(targets[targets >= 0].tolist(), skip_special_tokens=False)
    assert written == "You are not carrying anything.<|end|>Nothing happens.<|end|>"


@pytest.fixture(scope="module")
def household(tmp_path_factory):
    path = tmp_path_factory.mktemp("episodes") / "household.jsonl"
    wmgym.write_episodes(path, wmgym.rollout(gym.make(SIM, model="rules"), lambda transcript: "inventory", 3))
    return path


def test_one_model_learns_two_targets(files, household, tmp_path):
    train([*files, household], tmp_path, stop_after=5, steps=200)
    train([*files, household], tmp_path, resume=True, steps=200)
    sims = [gym.make(env_id, model=f"hf:{tmp_path}") for env_id in (STAIRS_SIM, SIM)]
    for sim in sims:
        sim.reset(seed=1)
    assert (sims[0].step("up")[0], sims[1].step("inventory")[0]) == (
        "You are on step 1.",
        "You are not carrying anything.",
    )
    with pytest.raises(wmgym.ConfigError, match="Stairs, ALFWorld; say which"):
        wmgym.load_model(f"hf:{tmp_path}")
    with pytest.raises(wmgym.ConfigError, match="not on TextWorld"):
        wmgym.load_model(f"hf:{tmp_path}", target="TextWorld")


def test_a_resumed_run_takes_no_new_target(files, household, tmp_path):
    train(files, tmp_path, steps=1)
    with pytest.raises(wmgym.DataError, match="episodes of ALFWorld, and this model is for Stairs"):
        train([*files, household], tmp_path, resume=True, steps=2)


def test_a_limit_cuts_the_training_episodes_and_not_the_held_out_ones(tmp_path):
    path = tmp_path / "many.jsonl"
    wmgym.write_episodes(path, wmgym.rollout(gym.make(STAIRS_REAL, split="many", max_steps=2), "scripted", 298))
    trainer = make_trainer([path], tmp_path, TrainConfig(**SMALL, steps=1))
    whole, cut = (Corpus.read([path], trainer.tokenizers, tmp_path, limit=limit) for limit in (None, 10))
    assert len(cut.training) == 10 < len(whole.training) and len(cut.held_out) == len(whole.held_out) > 0


def test_the_auxiliary_targets_stop_at_the_end_of_each_answer():
    ends = torch.tensor([False, False, True, True, False, False])
    means = _mean_of_rest(torch.tensor([[1.0], [2], [6], [5], [8], [4]]), ends)
    assert means.flatten().tolist() == [3, 4, 6, 5, 6, 4]


def test_induction_heads_learn_to_copy_within_the_first_copy_batches(files, tmp_path):
    def loss(induction_heads):
        trainer = make_trainer(files, tmp_path / str(induction_heads), TrainConfig(**SMALL, steps=1000))
        trainer.swaps = [[0, 1]]
        if induction_heads:
            trainer.model.init_induction_heads()
        with closing(trainer.run(Corpus(training=[], held_out=[]))) as run:
            return [*islice(run, 149)][-1].loss

    assert loss(induction_heads=True) < 0.7 * loss(induction_heads=False)
