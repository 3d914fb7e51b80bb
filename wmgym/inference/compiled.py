"""A small network on our own kernels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from wmgym.core.errors import ModelError
from wmgym.inference.config import EMBEDDINGS, HEAD, ModelConfig, llama_names
from wmgym.inference.kernels import Floats, Weights, forward
from wmgym.inference.runner import Span
from wmgym.inference.simd import WIDTH
from wmgym.inference.tokens import Tokens, ids_of, pack_tokens

MAX_THREADS = 4
"""More would only queue for Python's lock."""
_NONE_BARRED = np.empty((0, 2), np.int64)


class CompiledRunner:
    """A pass takes one core and does not hold Python's lock."""

    spans = 16
    store_bytes = 4.0 * 2**20  # So that they stay in the CPU's cache from pass to pass.

    def __init__(self, shape: ModelConfig, weights: Mapping[str, Any], threads: int) -> None:
        self.threads, self._shape = min(threads, MAX_THREADS), shape

        def stacked(module: str) -> Floats:
            names = (llama_names(f"blocks.{layer}.{module}.weight") for layer in range(shape.num_hidden_layers))
            fused = [np.concatenate([weights[name] for name in own]) for own in names]
            return _aligned(np.stack([own if own.ndim == 1 else strips(own) for own in fused]))

        exponents = np.arange(0, shape.head_dim, 2, dtype=np.float32) / shape.head_dim
        angles = np.arange(shape.max_position_embeddings, dtype=np.float32)[:, None] * (1 / shape.rope_theta**exponents)
        self._weights = Weights(
            attention_norm=stacked("attention_norm"),
            qkv=stacked("qkv"),
            out=stacked("out"),
            mlp_norm=stacked("mlp_norm"),
            gate_up=stacked("gate_up"),
            down=stacked("down"),
            norm=np.asarray(weights["model.norm.weight"]).copy()[None],
            embeddings=np.asarray(weights[EMBEDDINGS]).copy(),
            head=_aligned(strips(np.asarray(weights.get(HEAD, weights[EMBEDDINGS])))),
            cos=np.cos(angles),
            sin=np.sin(angles),
            heads=shape.num_attention_heads,
            shared_heads=shape.num_key_value_heads,
            epsilon=float(shape.rms_norm_eps),
        )

    def allocate(self, capacity: int) -> Floats:
        """A store for so many tokens."""
        shape = self._shape
        return _empty((shape.num_hidden_layers, 2, shape.num_key_value_heads, capacity, shape.head_dim))

    def run(self, spans: Sequence[Span]) -> tuple[Tokens, list[float]]:
        """One pass."""
        table = np.array(
            [
                (trace.store.ctypes.data, trace.capacity, len(trace.tokens) + len(tokens), len(tokens), asked)
                for trace, tokens, asked, _ in spans
            ]
        )
        ends = list(accumulate([span.asked for span in spans]))
        barred = [
            (row, ord(token))
            for span, end in zip(spans, ends, strict=True)
            for token in span.barred
            for row in range(end - span.asked, end)
        ]
        chosen, chances = np.empty(ends[-1], np.int64), np.empty(ends[-1], np.float32)
        tokens = ids_of("".join([span.tokens for span in spans]))
        if tokens.max() >= self._shape.vocab_size:
            raise ModelError("the tokenizer has more tokens than the network")
        forward(self._weights, tokens, table, np.array(barred) if barred else _NONE_BARRED, chosen, chances)
        return pack_tokens(chosen.tolist()), chances.tolist()


def strips(matrix: Floats) -> Floats:
    """An `[outputs, inputs]` matrix, transposed in strips of `WIDTH` outputs that lie one below the other."""
    padded = np.pad(matrix, ((0, -len(matrix) % WIDTH), (0, 0)))
    return padded.reshape(-1, WIDTH, matrix.shape[1]).swapaxes(1, 2).reshape(-1, WIDTH)


def _empty(shape: tuple[int, ...]) -> Floats:
    """An array that starts on a cache line."""
    size = int(np.prod(shape))
    flat = np.empty(size + 16, np.float32)
    start = -flat.ctypes.data // 4 % 16
    return flat[start : start + size].reshape(shape)


def _aligned(array: Floats) -> Floats:
    copy = _empty(array.shape)
    copy[...] = array
    return copy
