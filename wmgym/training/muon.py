"""The Muon optimizer. `torch.optim.Muon` always works in bfloat16, which most CPUs only emulate."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.95
WEIGHT_DECAY = 0.03
_POLYNOMIAL = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_ADAMW_RMS = 0.2


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised and scaled to the size of AdamW's update (Jordan 2024, Liu et al. 2025)."""

    def __init__(self, matrices: Iterable[Tensor], rate: float = 0.0) -> None:
        super().__init__(matrices, {"lr": rate})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Update the matrices. Matrices of the same shape are orthogonalised in one batch."""
        rate = self.param_groups[0]["lr"]
        by_shape = defaultdict(list)
        for weight in self.param_groups[0]["params"]:
            if weight.grad is None:
                continue
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 1 - MOMENTUM)
            by_shape[weight.shape].append((weight, weight.grad.lerp(momentum, MOMENTUM)))
        for shape, pairs in by_shape.items():
            weights, directions = zip(*pairs, strict=True)
            for weight, update in zip(weights, orthogonalise(torch.stack(directions)), strict=True):
                weight.mul_(1 - rate * WEIGHT_DECAY).sub_(update, alpha=rate * _ADAMW_RMS * max(shape) ** 0.5)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Move the singular values of a stack of matrices close to 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    linear, cubic, quintic = _POLYNOMIAL
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for _ in range(_ITERATIONS):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), matrices, beta=linear)
    return matrices
