"""A Llama network's pass over a ragged batch, compiled for this CPU at its first use.

Every sum runs in one fixed order, so a token's result is the same to the bit in any batch, chunk or thread. Matrices of
activations have rows in fours, and what the spare rows hold is never used.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numba import carray, njit  # type: ignore[attr-defined]
from numpy.typing import NDArray

from wmgym.inference.simd import (
    WIDTH,
    filled,
    first,
    floats_at,
    fma,
    larger,
    largest,
    load,
    spread,
    store,
    to_exponent,
    total,
)

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
ADDRESS, CAPACITY, END, FRESH, ASKED = range(5)
"""The columns that describe a span: its trace's store and length, and how many of its last tokens are new and asked."""
_LOGIT_ROWS = 16
_kernel = njit(nogil=True, cache=True, error_model="numpy")


class Weights(NamedTuple):
    """Those of the blocks are stacked by layer. Each matrix is in strips, as `compiled.strips` makes them."""

    attention_norm: Floats
    qkv: Floats
    out: Floats
    mlp_norm: Floats
    gate_up: Floats
    down: Floats
    norm: Floats
    embeddings: Floats
    head: Floats
    cos: Floats
    sin: Floats
    heads: int
    shared_heads: int
    epsilon: float


@njit(forceinline=True)
def _tile(a: Floats, row: int, b: Floats, top: int, column: int, depth: int) -> Any:
    """Four rows of `a[row:, :depth] @ b[top : top + depth, column : column + WIDTH]`."""
    r0 = r1 = r2 = r3 = filled(0)
    for k in range(depth):
        strip = load(b, top + k, column)
        r0, r1 = fma(spread(a, row, k), strip, r0), fma(spread(a, row + 1, k), strip, r1)
        r2, r3 = fma(spread(a, row + 2, k), strip, r2), fma(spread(a, row + 3, k), strip, r3)
    return r0, r1, r2, r3


@njit(forceinline=True)
def _exp(x: Any) -> Any:
    """As `2**n * exp(rest)`, to a unit in the last place. The floor keeps slow subnormal numbers out of later sums."""
    x = larger(x, filled(-60))
    magic = filled(1.5 * 2**23 + 127)  # Adding it leaves the biased `n` in the lowest bits.
    biased = fma(x, filled(1.4426950408889634), magic)
    n = biased - magic
    rest = fma(n, filled(2.12194440e-4), fma(n, filled(-0.693359375), x))
    series = filled(1 / 5040)
    for coefficient in (1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = fma(series, rest, filled(coefficient))
    return series * to_exponent(biased)


@_kernel
def _matrix(rows: int, columns: int) -> Floats:
    """Zeros that start on a cache line."""
    size = (rows + 3) // 4 * 4 * columns
    flat = np.zeros(size + 16, np.float32)
    start = -flat.ctypes.data // 4 % 16
    return flat[start : start + size].reshape((-1, columns))


@_kernel
def _project(inputs: Floats, rows: int, strips: Floats, outputs: Floats, add: bool) -> None:
    depth = inputs.shape[1]
    for strip in range(len(strips) // depth):
        for row in range(0, rows, 4):
            for i, lanes in enumerate(_tile(inputs, row, strips, strip * depth, 0, depth)):
                store(outputs, row + i, strip * WIDTH, lanes + load(outputs, row + i, strip * WIDTH) if add else lanes)


@_kernel
def _normalise(inputs: Floats, rows: int, scales: Floats, which: int, epsilon: float, outputs: Floats) -> None:
    width = inputs.shape[1]
    for row in range(rows):
        squares = filled(0)
        for i in range(0, width, WIDTH):
            squares = fma(load(inputs, row, i), load(inputs, row, i), squares)
        factor = filled(1 / np.sqrt(total(squares) / width + epsilon))
        for i in range(0, width, WIDTH):
            store(outputs, row, i, load(inputs, row, i) * factor * load(scales, which, i))


@njit(forceinline=True)
def _exponentiate(scores: Floats, row: int, count: int, length: int) -> Any:
    """The softmax of a row's first `count` scores, in place, but for its divisor, which is returned. Zeros follow."""
    most, divisor = filled(-np.inf), filled(0)
    for i in range(0, count, WIDTH):
        most = larger(first(count - i, load(scores, row, i), most), most)
    most = filled(largest(most))
    for i in range(0, length, WIDTH):
        weights = first(count - i, _exp(load(scores, row, i) - most), filled(0))
        store(scores, row, i, weights)
        divisor = divisor + weights
    return total(divisor)


@_kernel
def _rotate(model: Weights, qkv: Floats, row: int, position: int) -> None:
    half = model.cos.shape[1]
    for head in range(model.heads + model.shared_heads):
        for i in range(half):
            at = np.uintp(2 * half * head + i), np.uintp(2 * half * head + half + i)
            a, b, cos, sin = qkv[row, at[0]], qkv[row, at[1]], model.cos[position, i], model.sin[position, i]
            qkv[row, at[0]], qkv[row, at[1]] = a * cos - b * sin, b * cos + a * sin


@_kernel
def _attend(model: Weights, layer: int, spans: Ints, count: int, qkv: Floats, scores: Floats, mixed: Floats) -> None:
    """Store each span's keys and values, and write to `mixed` what its last `span[count]` tokens read."""
    size, shared, group = 2 * model.cos.shape[1], model.shared_heads, model.heads // model.shared_heads
    queries, divisors, scale = _matrix(4, size), np.ones(4, np.float32), filled(size**-0.5)
    read = written = 0
    for span in spans:
        capacity, end, fresh, asking = span[CAPACITY], span[END], span[FRESH], span[count]
        read += fresh
        for back in range(1, fresh + 1):
            _rotate(model, qkv, read - back, end - back)
        for head in range(shared):
            # Keys are transposed in blocks of WIDTH tokens, which makes them strips like any other matrix.
            address = span[ADDRESS] + 4 * (2 * layer * shared + head) * capacity * size
            keys = carray(floats_at(address), (capacity // WIDTH * size, WIDTH))
            values = carray(floats_at(address + 4 * shared * capacity * size), (capacity, size))
            for back in range(1, fresh + 1):
                (block, lane), column = divmod(end - back, WIDTH), (model.heads + head) * size
                for i in range(size):
                    keys[block * size + i, lane] = qkv[read - back, column + i]
                for i in range(0, size, WIDTH):
                    store(values, end - back, i, load(qkv, read - back, column + shared * size + i))
            for start in range(0, asking * group, 4):
                rows = min(4, asking * group - start)
                visible = end - asking + (start + rows - 1) // group + 1
                for row in range(rows):
                    token, member = divmod(start + row, group)
                    for i in range(0, size, WIDTH):
                        query = load(qkv, read - asking + token, (head * group + member) * size + i)
                        store(queries, row, i, query * scale)
                for block in range((visible + WIDTH - 1) // WIDTH):
                    for row, lanes in enumerate(_tile(queries, 0, keys, block * size, 0, size)):
                        store(scores, row, block * WIDTH, lanes)
                for row in range(rows):
                    divisors[row] = _exponentiate(scores, row, end - asking + (start + row) // group + 1, visible)
                for i in range(0, size, WIDTH):
                    for row, lanes in enumerate(_tile(scores, 0, values, 0, i, visible)):
                        if row < rows:
                            token, member = divmod(start + row, group)
                            column = (head * group + member) * size + i
                            store(mixed, written + token, column, lanes / filled(divisors[row]))
        written += asking


@_kernel
def _choose(model: Weights, hidden: Floats, barred: Ints, tokens: Ints, chances: Floats) -> None:
    """Each row's likeliest token, other than those that `barred` pairs with the row, and its probability."""
    size, logits = (
        len(model.embeddings),
        _matrix(min(len(tokens), _LOGIT_ROWS), len(model.head) // hidden.shape[1] * WIDTH),
    )
    for start in range(0, len(tokens), _LOGIT_ROWS):
        rows = min(_LOGIT_ROWS, len(tokens) - start)
        _project(hidden[start:], rows, model.head, logits, False)
        for row in range(rows):
            divisor = _exponentiate(logits, row, size, size)
            for i in range(len(barred)):
                if barred[i, 0] == start + row:
                    logits[row, barred[i, 1]] = -1
            most, at = np.float32(-1), 0
            for i in range(0, size, WIDTH):
                own = largest(load(logits, row, i))
                if own > most:
                    most, at = own, i
            while logits[row, at] < most:
                at += 1
            tokens[start + row], chances[start + row] = at, most / divisor


@_kernel
def forward(
    model: Weights, tokens: NDArray[np.uint32], spans: Ints, barred: Ints, chosen: Ints, chances: Floats
) -> None:
    """Add the spans' fresh tokens to their stores, and choose a successor for each that is asked about."""
    rows, width, inner = (
        len(tokens),
        model.embeddings.shape[1],
        model.gate_up.shape[1] * WIDTH // 2 // model.embeddings.shape[1],
    )
    size, longest = 2 * model.cos.shape[1], 0
    for span in spans:
        longest = max(longest, span[CAPACITY])
    hidden, normal, scores = _matrix(rows, width), _matrix(rows, width), _matrix(4, longest + 16)
    qkv, mixed = _matrix(rows, (model.heads + 2 * model.shared_heads) * size), _matrix(rows, model.heads * size)
    gate_up, gated = _matrix(rows, 2 * inner), _matrix(rows, inner)
    for row in range(rows):
        for i in range(0, width, WIDTH):
            store(hidden, row, i, load(model.embeddings, tokens[row], i))
    for layer in range(len(model.qkv)):
        _normalise(hidden, rows, model.attention_norm, layer, model.epsilon, normal)
        _project(normal, rows, model.qkv[layer], qkv, False)
        last = layer == len(model.qkv) - 1
        _attend(model, layer, spans, ASKED if last else FRESH, qkv, scores, mixed)
        if last:  # The other tokens have left their keys and values, and are not needed any more.
            read = rows = 0
            for span in spans:
                read += span[FRESH]
                for row in range(read - span[ASKED], read):
                    for i in range(0, width, WIDTH):
                        store(hidden, rows, i, load(hidden, row, i))
                    rows += 1
        _project(mixed, rows, model.out[layer], hidden, True)
        _normalise(hidden, rows, model.mlp_norm, layer, model.epsilon, normal)
        _project(normal, rows, model.gate_up[layer], gate_up, False)
        for row in range(rows):
            for i in range(0, inner, WIDTH):
                gate = load(gate_up, row, i)
                sigmoid = filled(1) / (filled(1) + _exp(filled(0) - larger(gate, filled(-60))))
                store(gated, row, i, gate * sigmoid * load(gate_up, row, inner + i))
        _project(gated, rows, model.down[layer], hidden, True)
    _normalise(hidden, rows, model.norm, 0, model.epsilon, normal)
    _choose(model, normal, barred, chosen, chances)
