import math
from contextlib import closing
from itertools import islice

import gymnasium as gym
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import wmgym
from tests.cli.test_main import run
from tests.doubles import SIM, STAIRS_REAL, STAIRS_SIM
from wmgym.inference.tokens import pack_tokens
from wmgym.models.checkpoint import Checkpoint
from wmgym.models.diffusion.sampler import DenoiseRequest
from wmgym.training.config import TrainConfig
from wmgym.training.corpus import Corpus
from wmgym.training.denoising import Blocks
from wmgym.training.forward import Layout
from wmgym.training.trainer import load_trainable, make_trainer

END = 9


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def test_the_loss_is_its_definition_on_two_blocks_of_two():
    blocks = Blocks(
        starts=torch.tensor([[0, 2]]),
        tokens=torch.tensor([[[0, 1], [1, 1]]]),
        valid=torch.ones(1, 2, 2, dtype=torch.bool),
        masked=torch.tensor([[[True, False], [True, True]]]),
    )
    probs = torch.tensor([[0.8, 0.2], [0.5, 0.5], [0.9, 0.1]])
    by_hand = (-math.log(0.8) / 0.5 + (-math.log(0.5) - math.log(0.1)) / 1) / 4
    assert blocks.loss(probs.log()).item() == pytest.approx(by_hand)


def test_the_mean_loss_is_the_continuous_time_bound():
    # A token has 0.9 while the other is visible, else 0.5. At time t the other is masked with probability t.
    blocks = Blocks.draw(torch.tensor([[0, 0]] * 20_000), 2, 1, 0, seeded())
    prob = torch.where(blocks.masked.all(-1, keepdim=True), 0.5, 0.9).expand_as(blocks.masked)[blocks.scored]
    loss = blocks.loss(torch.stack((prob, 1 - prob), dim=-1).log())
    assert loss.item() == pytest.approx(-(math.log(0.5) + math.log(0.9)) / 2, abs=0.01)


@given(
    st.lists(st.tuples(st.integers(1, 3), st.lists(st.integers(0, 8), max_size=9)), min_size=1, max_size=4),
    st.integers(1, 5),
)
def test_blocks_hold_each_answer_and_nothing_else(turns, size):
    targets, expected = [], []
    for read, answer in turns:
        targets += [-1] * read
        padded = [*answer, *[END] * size]
        expected += [(len(targets) + i, padded[i : i + size]) for i in range(0, len(answer) + 1, size)]
        targets += [*answer, END]
    blocks = Blocks.draw(torch.tensor([targets]), size, 100, END, seeded())
    assert list(zip(blocks.starts[0].tolist(), blocks.tokens[0].tolist(), strict=True)) == expected
    assert blocks.valid.all() and blocks.masked.any(-1).all()


def test_padding_blocks_and_what_follows_a_cut_have_no_loss():
    blocks = Blocks.draw(torch.tensor([[1, END, -1, 2, END], [-1, -1, -1, -1, 3]]), 2, 100, END, seeded())
    assert blocks.valid.sum((1, 2)).tolist() == [4, 1] and blocks.tokens[1][blocks.scored[1]].tolist() == [3]


def test_training_sees_what_sampling_does_and_never_the_answer():
    model = wmgym.load_model("bundled-diffusion", target="ALFWorld")
    trainable = load_trainable(Checkpoint.read(gym.make(SIM).unwrapped.target.bundled_diffusion), 4)
    inputs = torch.randint(5000, (2, 20), generator=seeded())
    targets = torch.where(torch.arange(20) % 10 > 2, inputs.roll(-1, 1), -1)
    blocks = Blocks.draw(targets, 4, 100, trainable.end, seeded())
    noisy = torch.where(blocks.masked, model.denoiser.mask, blocks.tokens)
    requests = [
        DenoiseRequest(pack_tokens(row[: start + 1]), tuple(block))
        for row, starts, row_blocks in zip(inputs.tolist(), blocks.starts.tolist(), noisy.tolist(), strict=True)
        for start, block in zip(starts, row_blocks, strict=True)
    ]
    sampled = torch.cat(model.denoiser.logits(requests))[blocks.valid[blocks.masked], :-1]
    assert torch.allclose(
        trainable.logits(inputs, blocks, Layout.causal(inputs)).log_softmax(-1), sampled.log_softmax(-1), atol=2e-3
    )


@pytest.fixture(scope="module")
def stairs(tmp_path_factory):
    path = tmp_path_factory.mktemp("stairs") / "e.jsonl"
    wmgym.write_episodes(path, wmgym.rollout(gym.make(STAIRS_REAL), "scripted", 4))
    return path


def train(path, out, steps, stop_after=None, block=4):
    config = TrainConfig(steps=steps, width=32, layers=2, block=block, learning_rate=0.01)
    trainer = make_trainer([path], out, config, resume=True)
    with closing(trainer.run(Corpus.read([path], trainer.tokenizers, out / "tokens"))) as statuses:
        list(islice(statuses, stop_after))
    return (out / "model.safetensors").read_bytes()


def test_a_model_from_scratch_learns(stairs, tmp_path):
    train(stairs, tmp_path, 500)
    [episode] = wmgym.rollout(gym.make(STAIRS_SIM, model=f"diffusion:{tmp_path}"), "scripted")
    assert episode.success and [turn.observation for turn in episode.turns] == [f"You are on step {n}." for n in (1, 2)]
    with pytest.raises(wmgym.ConfigError, match="load it as diffusion:"):
        wmgym.load_model(f"hf:{tmp_path}")


def test_a_resumed_run_ends_with_the_same_weights_and_keeps_its_objective(stairs, tmp_path):
    train(stairs, tmp_path / "a", 8, stop_after=3)
    assert train(stairs, tmp_path / "a", 8) == train(stairs, tmp_path / "b", 8)
    with pytest.raises(wmgym.ConfigError, match="started with --objective diffusion"):
        train(stairs, tmp_path / "a", 9, block=None)


def test_the_command_turns_an_autoregressive_model_into_a_diffusion_model(tmp_path):
    wmgym.write_episodes(tmp_path / "e.jsonl", wmgym.rollout(gym.make(SIM, model="rules"), "scripted", 2))
    done = run("train e.jsonl --base bundled --objective diffusion --steps 1 --out d", tmp_path)
    assert "--model diffusion:d" in done.stdout, done.stderr
    env = gym.make(SIM, model=wmgym.load_model(f"diffusion:{tmp_path / 'd'}", block=1))
    env.reset(seed=0)
    assert env.step("inventory")[0] == "You are not carrying anything."
    assert "pass --objective diffusion" in run("train e.jsonl --block 4 --steps 1 --out x", tmp_path).stderr
