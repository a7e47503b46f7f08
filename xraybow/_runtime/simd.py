"""Vector instructions that LLVM does not find by itself.

It vectorises a loop over memory, but will not keep a row of sums in registers across an outer
loop, nor vectorise a running minimum. `load` gives `WIDE` float32 or `DOUBLES` float64 as one
value that stays in registers. Arithmetic, `minimum` and `maximum` work on it lane by lane.

Each intrinsic is given with the NumPy expression that it equals, which runs in its place when the
JIT is disabled.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import models, overload, register_model

from xraybow._runtime.jit import allocating_inline, inline, intrinsic

LANES, WIDE, DOUBLES = 8, 64, 8
"""`WIDE` is four AVX-512 registers or eight of AVX2, enough to hide an addition's latency."""


class _Vector(numba.types.Type):
    def __init__(self, number: Any) -> None:
        single = number == numba.float32
        self.llvm = ir.VectorType(*(ir.FloatType(), WIDE) if single else (ir.DoubleType(), DOUBLES))
        super().__init__(f"vector of {number}")


register_model(_Vector)(lambda manager, vector: models.PrimitiveModel(manager, vector, vector.llvm))


def pointer_into(
    vector: Any, context: Any, builder: Any, signature: Any, arguments: Any, k: int = 0
) -> Any:
    """A typed pointer into the array that is argument `k`, at the position that follows it."""
    data = context.make_array(signature.args[k])(context, builder, arguments[k]).data
    return builder.bitcast(builder.gep(data, [arguments[k + 1]]), vector.as_pointer())


def broadcast_value(builder: Any, vector: Any, value: Any) -> Any:
    first = builder.insert_element(vector(None), value, ir.IntType(32)(0))
    return shuffled(builder, first, first, [0] * vector.count)


def shuffled(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


def _arithmetic(name: str, builder: Any, a: Any, b: Any) -> Any:
    return getattr(builder, name)(a, b, flags=["contract"])


def _select(comparison: str, builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


_INSTRUCTIONS: dict[Callable[..., Any], Callable[[Any, Any, Any], Any]] = {
    operator.add: partial(_arithmetic, "fadd"),
    operator.sub: partial(_arithmetic, "fsub"),
    operator.mul: partial(_arithmetic, "fmul"),
    operator.truediv: partial(_arithmetic, "fdiv"),
    min: partial(_select, "<"),
    max: partial(_select, ">"),
}


def _n_lanes(values: Any) -> int:
    return WIDE if np.result_type(values) == np.float32 else DOUBLES


@intrinsic(lambda array, position: array.reshape(-1)[position:][: _n_lanes(array)].copy())
def load(_context: Any, array: Any, position: Any) -> Any:
    """The values from this `position` of a contiguous array, as if it were flat."""
    vector = _Vector(array.dtype)

    def emit(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(pointer_into(vector.llvm, context, builder, *call), align=4)

    return vector(array, numba.intp), emit


@intrinsic(lambda array, position, values: np.put(array, position + np.arange(len(values)), values))
def store(_context: Any, array: Any, position: Any, values: Any) -> Any:
    """The reverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target = pointer_into(values.llvm, context, builder, signature, arguments)
        builder.store(arguments[2], target, align=4)
        return context.get_dummy_value()

    return numba.void(array, numba.intp, _Vector(array.dtype)), emit


@intrinsic(lambda value: np.full(_n_lanes(value), value))
def repeated(_context: Any, value: Any) -> Any:
    """One float32 or float64 in every lane."""
    vector = _Vector(value)

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return broadcast_value(builder, vector.llvm, arguments[0])

    return vector(value), emit


@intrinsic(lambda values: values[-1])
def last_lane(_context: Any, values: Any) -> Any:
    """The last lane of float64 values."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.extract_element(arguments[0], ir.IntType(32)(DOUBLES - 1))

    return numba.float64(values), emit


def _prefix_scan(function: Callable[..., Any], ufunc: np.ufunc, neutral: float) -> Any:
    """An intrinsic that applies `function` to each float64 lane and all those before it."""

    @intrinsic(ufunc.accumulate)
    def accumulated(_context: Any, values: Any) -> Any:
        def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            total, padding = arguments[0], values.llvm([neutral] * DOUBLES)
            for shift in (1, 2, 4):
                lanes = [k + DOUBLES - shift for k in range(DOUBLES)]
                earlier = shuffled(builder, padding, total, lanes)
                total = _INSTRUCTIONS[function](builder, earlier, total)
            return total

        return values(values), emit

    return accumulated


running_min = _prefix_scan(min, np.minimum, neutral=1e308)
running_max = _prefix_scan(max, np.maximum, neutral=-1e308)


def _overload_for_vectors(function: Callable[..., Any]) -> None:
    @intrinsic(function)
    def applied(_context: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda _, builder, _signature, pair: _INSTRUCTIONS[function](builder, *pair)

    overload(function)(
        lambda a, b: (lambda a, b: applied(a, b)) if isinstance(a, _Vector) else None
    )


for _function in _INSTRUCTIONS:
    _overload_for_vectors(_function)

minimum: Callable[..., Any] = np.minimum if numba.config.DISABLE_JIT else min
maximum: Callable[..., Any] = np.maximum if numba.config.DISABLE_JIT else max


@allocating_inline
def aligned_zeros(count: int) -> np.ndarray:
    """float32 that starts on a cache line, so that no register's load spans two."""
    padded = np.zeros(count + 16, np.float32)
    start = -np.intp(padded.ctypes.data) % 64 // 4
    return padded[start : start + count]


def _add_lanes_in_python(
    target: np.ndarray, position: int, source: np.ndarray, start: int, gain: np.float32
) -> None:
    target[position : position + LANES] += gain * source[start : start + LANES]


@intrinsic(_add_lanes_in_python)
def add_lanes(_context: Any, target: Any, position: Any, source: Any, start: Any, gain: Any) -> Any:
    """Add `gain` times `LANES` values of `source` to `target`, as one instruction.

    Both arrays are flat and float32. LLVM unrolls a loop this short instead of vectorising it.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), LANES)
        target_pointer = pointer_into(vector, context, builder, signature, arguments, 0)
        source_pointer = pointer_into(vector, context, builder, signature, arguments, 2)
        gains = broadcast_value(builder, vector, arguments[4])
        step = _arithmetic("fmul", builder, gains, builder.load(source_pointer, align=4))
        total = _arithmetic("fadd", builder, builder.load(target_pointer, align=4), step)
        builder.store(total, target_pointer, align=4)
        return context.get_dummy_value()

    return numba.void(target, numba.intp, source, numba.intp, numba.float32), emit


@intrinsic(lambda data, position: np.frombuffer(data, "<i8", 1, position)[0])
def eight_bytes(_context: Any, data: Any, position: Any) -> Any:
    """Eight values of a flat uint8 array as one little-endian number, at any alignment."""

    def emit(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(pointer_into(ir.IntType(64), context, builder, *call), align=1)

    return numba.int64(data, numba.intp), emit


@intrinsic(lambda value: np.float32(value).view(np.int32))
def _float_bits(_context: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(numba.int32))

    return numba.int32(numba.float32), emit


@inline
def log2(value: np.float32) -> np.float32:
    """Base-2 logarithm of a positive float32, to 2e-7. Unlike libm's, it vectorises."""
    bits = _float_bits(value)
    fraction = np.float32(np.int32(bits & 0x7FFFFF)) * np.float32(2.0**-23)
    exponent = np.float32(np.int32(bits >> 23)) - np.float32(127)
    # The series of atanh, about sqrt(2) so that it converges in four terms.
    t = (fraction + np.float32(1 - 2**0.5)) / (fraction + np.float32(1 + 2**0.5))
    square = t * t
    tail = np.float32(0.5770780164) + square * np.float32(0.4121985831)
    series = np.float32(2.8853900818) + square * (np.float32(0.9617966939) + square * tail)
    return exponent + np.float32(0.5) + t * series
