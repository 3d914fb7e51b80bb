"""SIMD vectors of `WIDTH` floats for Numba, which otherwise does not keep a tile of a matrix product in registers.

The vectors support `+`, `-`, `*` and `/`. Indices are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

_CONFIGURED_FEATURES = vars(config)["CPU_FEATURES"]
_FEATURES = binding.get_host_cpu_features().flatten() if _CONFIGURED_FEATURES is None else _CONFIGURED_FEATURES
WIDTH = 32 if "+avx512f" in _FEATURES else 16
"""Two registers on x86, so that a tile of four rows keeps both multiply units busy."""
_intrinsic: Callable[..., Callable[..., Any]] = intrinsic
"""A decorated function is called without its first parameter, which is the typing context."""
_INT = ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(_INT, WIDTH)


class _Lanes(types.Type):
    pass


_LANES = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _splat(builder: Any, value: Any) -> Any:
    blank = ir.VectorType(value.type, WIDTH)(ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(blank, value, _INT(0)), blank, _INTS(None))


def _call_llvm(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, values, fastmath=("reassoc", "nnan") if "reduce" in name else ())


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return cgutils.get_item_pointer(context, builder, signature.args[0], array, values[1:3])


@_intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Return `matrix[row, column : column + WIDTH]`."""

    def emit(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(builder.bitcast(_address(context, builder, *call), _FLOATS.as_pointer()), align=4)

    return _LANES(matrix, types.intp, types.intp), emit


@_intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Set `matrix[row, column : column + WIDTH] = lanes`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, values), _FLOATS.as_pointer())
        builder.store(values[3], address, align=4)

    return types.void(matrix, types.intp, types.intp, _LANES), emit


@_intrinsic
def load_broadcast(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Return `matrix[row, column]` in every lane."""
    return _LANES(matrix, types.intp, types.intp), lambda context, builder, *call: _splat(
        builder, builder.load(_address(context, builder, *call))
    )


@_intrinsic
def broadcast(_: Any, number: Any) -> Any:
    """Return a number in every lane."""
    return _LANES(types.float32), lambda _, builder, __, values: _splat(builder, values[0])


@_intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return `a * b + c`, in one instruction if the CPU has fused multiply-add."""
    return _LANES(a, b, c), lambda _, builder, __, values: _call_llvm(builder, "fmuladd", _FLOATS, *values)


@_intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Return the larger number in each lane."""
    return _LANES(a, b), lambda _, builder, __, values: builder.select(builder.fcmp_ordered(">", *values), *values)


@_intrinsic
def select_first(_: Any, count: Any, lanes: Any, rest: Any) -> Any:
    """Take the first `count` lanes from `lanes`, and the other lanes from `rest`."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        kept = builder.icmp_signed("<", _INTS(list(range(WIDTH))), _splat(builder, values[0]))
        return builder.select(kept, *values[1:])

    return _LANES(types.int32, lanes, rest), emit


@_intrinsic
def reduce_sum(_: Any, lanes: Any) -> Any:
    """Return the sum of the lanes."""
    zero = ir.FloatType()(0)
    return types.float32(lanes), lambda _, b, __, values: _call_llvm(b, "vector.reduce.fadd", zero.type, zero, *values)


@_intrinsic
def reduce_max(_: Any, lanes: Any) -> Any:
    """Return the largest of the lanes."""
    return types.float32(lanes), lambda _, b, __, values: _call_llvm(b, "vector.reduce.fmax", ir.FloatType(), *values)


@_intrinsic
def to_exponent(_: Any, lanes: Any) -> Any:
    """Move the lowest eight bits of each lane into the exponent field of a float."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.bitcast(builder.shl(builder.bitcast(values[0], _INTS), _INTS([23] * WIDTH)), _FLOATS)

    return _LANES(lanes), emit


@_intrinsic
def floats_at(_: Any, address: Any) -> Any:
    """Turn an address into a pointer, for `numba.carray`."""
    pointer = types.CPointer(types.float32)
    return pointer(types.int64), lambda context, b, _, values: b.inttoptr(values[0], context.get_value_type(pointer))


def _define_operator(symbol: Any, instruction: str) -> None:
    @_intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _LANES(a, b), lambda _, builder, __, values: getattr(builder, instruction)(*values)

    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _LANES else None)


for _pair in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul"), (operator.truediv, "fdiv")):
    _define_operator(*_pair)


@njit(forceinline=True)
def multiply_tile(a: Any, row: int, b: Any, top: int, column: int, depth: int) -> Any:
    """Return four rows of `a[row:, :depth] @ b[top : top + depth, column : column + WIDTH]`."""
    r0 = r1 = r2 = r3 = broadcast(0)
    for k in range(depth):
        strip = load(b, top + k, column)
        r0, r1 = fma(load_broadcast(a, row, k), strip, r0), fma(load_broadcast(a, row + 1, k), strip, r1)
        r2, r3 = fma(load_broadcast(a, row + 2, k), strip, r2), fma(load_broadcast(a, row + 3, k), strip, r3)
    return r0, r1, r2, r3


@njit(forceinline=True)
def exp(x: Any) -> Any:
    """Compute `exp(x)` as `2**n * exp(rest)`, to one ULP. Clamping keeps slow subnormal numbers out of later sums."""
    x = maximum(x, broadcast(-60))
    rounding_bias = broadcast(1.5 * 2**23 + 127)  # Adding it leaves the biased `n` in the lowest bits.
    biased = fma(x, broadcast(1.4426950408889634), rounding_bias)
    n = biased - rounding_bias
    rest = fma(n, broadcast(2.12194440e-4), fma(n, broadcast(-0.693359375), x))
    series = broadcast(1 / 5040)
    for coefficient in (1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = fma(series, rest, broadcast(coefficient))
    return series * to_exponent(biased)


@njit(forceinline=True)
def sigmoid(x: Any) -> Any:
    """Return `1 / (1 + exp(-x))`."""
    return broadcast(1) / (broadcast(1) + exp(broadcast(0) - maximum(x, broadcast(-60))))
