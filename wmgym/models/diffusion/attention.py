"""The attention of a small diffusion model: a block sees the clean tokens before it, and all of itself."""

from __future__ import annotations

import torch
from torch import Tensor


def attend_in_blocks(
    queries: Tensor, keys: Tensor, values: Tensor, clean: tuple[Tensor, Tensor], bias: Tensor
) -> Tensor:
    """The mixed values, in the shape of the queries.

    Args:
        queries: `[rows, blocks, places, heads, head_size]`, as are the blocks' own keys and values.
        clean: The keys and values of the clean tokens, each `[rows, heads, tokens, head_size]`.
        bias: `[rows, blocks, tokens + places]`: 0 for each clean token and own place that a block sees, else -inf.
    """
    rows, blocks, places, _, size = queries.shape
    shared, tokens = clean[0].shape[1:3]
    # The heads that share their keys are stacked like further places.
    asking = (
        (queries * size**-0.5)
        .unflatten(3, (shared, -1))
        .permute(0, 3, 1, 2, 4, 5)
        .reshape(rows, shared, blocks, -1, size)
    )
    keys, values = (part.permute(0, 3, 1, 2, 4) for part in (keys, values))
    far = (asking.flatten(2, 3) @ clean[0].mT).unflatten(2, (blocks, -1))
    scores = torch.cat((far, asking @ keys.mT), dim=-1) + bias[:, None, :, None]
    far, near = scores.softmax(-1).to(values.dtype).split((tokens, places), dim=-1)
    mixed = (far.flatten(2, 3) @ clean[1]).unflatten(2, (blocks, -1)) + near @ values
    return mixed.unflatten(3, (places, -1)).permute(0, 2, 3, 1, 4, 5).flatten(3, 4)
