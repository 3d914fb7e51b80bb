"""MAUVE (Pillutla et al., 2021): how alike the distributions of two sets of texts are."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch

from wmgym.core.errors import DataError, require_extra, reraise_as

with require_extra("mauve", "MAUVE"):
    from mauve import compute_mauve
    from transformers import AutoModel, AutoTokenizer

STEPS = 500
MAX_TOKENS = 128


@cache
def featurizer(name: str) -> tuple[Any, Any]:
    """The tokenizer and the network of a hub id or a folder."""
    with reraise_as(DataError, f"cannot load {name} for MAUVE"):
        return AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name, dtype="float32")


@torch.inference_mode()
def mauve_of(pairs: Sequence[tuple[str, str]], model: str) -> float | None:
    """Of the first texts against the second, or `None` if all are one text.

    A text's features are the last token's final state, as the library's own are. Here a repeat is computed once.
    """
    tokenizer, network = featurizer(model)
    features = {}
    for text in {text for pair in pairs for text in pair}:
        tokens = tokenizer(text or " ", truncation=True, max_length=MAX_TOKENS, return_tensors="pt").input_ids
        features[text] = network(tokens).last_hidden_state[0, -1].numpy().copy()
    if len(features) < 2:
        return None
    ours, real = (np.stack([features[text] for text in side]) for side in zip(*pairs, strict=True))
    result = compute_mauve(p_features=real, q_features=ours)
    # Equal histograms make the library's curve a single point, and its area comes out as 0.75.
    return 1.0 if np.array_equal(result.p_hist, result.q_hist) else float(result.mauve)
