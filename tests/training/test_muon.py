import pytest
import torch

from wmgym.training.muon import WEIGHT_DECAY, Muon


@pytest.mark.parametrize("shape", [(24, 64), (64, 24)])
def test_muon_takes_the_same_steps_as_torchs_muon(shape):
    torch.manual_seed(0)
    start = torch.randn(3, *shape)
    actual, expected = ([torch.nn.Parameter(matrix.clone()) for matrix in start] for _ in range(2))
    optimizers = Muon(actual), torch.optim.Muon(expected, weight_decay=WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw")
    for gradients in torch.randn(5, 3, *shape):
        for weights, optimizer in zip((actual, expected), optimizers, strict=True):
            for weight, gradient in zip(weights, gradients, strict=True):
                weight.grad = gradient.clone()
            optimizer.param_groups[0]["lr"] = 0.1
            optimizer.step()
    # torch.optim.Muon rounds to bfloat16.
    assert torch.dist(torch.stack(actual), torch.stack(expected)) < 0.03 * torch.dist(torch.stack(expected), start)
