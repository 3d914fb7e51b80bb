import numpy as np
import pytest
import torch

from wmgym.inference.config import ModelConfig
from wmgym.inference.network import Network
from wmgym.training.corpus import BACK, to_tensors
from wmgym.training.denoising import Blocks, DenoisingModel
from wmgym.training.forward import Layout, run_network

END = 0


def make_config(width=64, heads=4, kv_heads=2):
    return ModelConfig(
        vocab_size=50,
        hidden_size=width,
        intermediate_size=2 * width,
        num_hidden_layers=2,
        num_attention_heads=heads,
        num_key_value_heads=kv_heads,
    )


def draw_tree(rng, turns):
    """Return a row that branches, and for each of its tokens the tokens on its path."""
    row, path, contexts = [], [], []
    for _ in range(turns):
        while len(path) > 1 and rng.random() < 0.4:
            row.append(BACK)
            path.pop()
        turn = [*rng.integers(1, 50, rng.integers(1, 9)).tolist(), END]
        contexts += [[token for earlier in path for token in earlier] + turn[: i + 1] for i in range(len(turn))]
        row += [~turn[0], *turn[1:]]
        path.append(turn)
    return np.array(row, np.int16), contexts


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_token_of_a_tree_sees_only_its_own_path(seed, plain):
    torch.manual_seed(seed)
    network, table = Network(make_config()), torch.randn(50, 64)
    rows, contexts = zip(*(draw_tree(np.random.default_rng([seed, i]), 12 + 5 * i) for i in range(2)), strict=True)
    inputs, _, layout = to_tensors(rows, END, "cpu")
    with torch.no_grad():
        hidden = run_network(network, table[inputs], layout, plain=plain)
        for row, row_contexts in enumerate(contexts):
            alone = [network(table[context][None], torch.arange(len(context)))[0, -1] for context in row_contexts[:-1]]
            torch.testing.assert_close(hidden[row, : len(alone)], torch.stack(alone), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("sizes", [(32, 2, 1), (96, 4, 2), (64, 3, 3)])
@pytest.mark.parametrize("sharpness", [1, 4])
def test_the_kernels_give_the_gradients_that_torch_gives(sizes, sharpness):
    torch.manual_seed(0)
    network = Network(make_config(*sizes))
    network.blocks[0].qkv.weight.data *= sharpness  # Sharp heads make the backward pass skip keys.
    inputs, _, layout = to_tensors([draw_tree(np.random.default_rng(i), 25)[0] for i in range(2)], END, "cpu")
    vectors, direction = torch.randn(2, *inputs.shape, sizes[0])
    leaves = [vectors.requires_grad_(), *network.parameters()]
    losses = [(run_network(network, vectors, layout, plain=plain) * direction).sum() for plain in (False, True)]
    for ours, theirs in zip(*(torch.autograd.grad(loss, leaves) for loss in losses), strict=True):
        assert (ours - theirs).norm() < 2e-3 * theirs.norm()


def test_the_kernels_in_bfloat16_give_nearly_the_same_gradients():
    torch.manual_seed(0)
    network = Network(make_config())
    inputs, _, layout = to_tensors([draw_tree(np.random.default_rng(i), 25)[0] for i in range(2)], END, "cpu")
    vectors, direction = torch.randn(2, *inputs.shape, 64)
    leaves, losses = [vectors.requires_grad_(), *network.parameters()], []
    for bf16 in (True, False):
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            losses.append((run_network(network, vectors, layout) * direction).sum())
    for rough, exact in zip(*(torch.autograd.grad(loss, leaves) for loss in losses), strict=True):
        assert 0 < (rough - exact).norm() < 0.05 * exact.norm()


def test_a_noisy_block_in_a_branch_sees_only_its_own_path():
    torch.manual_seed(0)
    model = DenoisingModel(make_config(), [[token, 0, 0] for token in range(50)], END, block=2)
    for matrix in model.matrices():
        torch.nn.init.normal_(matrix, std=0.2)
    row, contexts = draw_tree(np.random.default_rng(0), 12)
    inputs, targets, layout = to_tensors([row], END, "cpu")
    blocks = Blocks.draw(targets, 2, 100, END, torch.Generator().manual_seed(0))
    alone = []
    for i, start in enumerate(blocks.starts[0].tolist()):
        path, fields = torch.tensor([contexts[start]]), {name: value[:, [i]] for name, value in vars(blocks).items()}
        block = Blocks(**fields | {"starts": torch.tensor([[path.shape[1] - 1]])})
        alone.append(model.logits(path, block, Layout.causal(path)))
    torch.testing.assert_close(model.logits(inputs, blocks, layout), torch.cat(alone), atol=1e-4, rtol=1e-4)
