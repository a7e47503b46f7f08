"""How every Numba kernel is compiled: serial, cached on disk and without the GIL."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

# Everything but the promise of no infinities, which searches use as sentinels.
_REORDER = {"reassoc", "contract", "arcp", "nsz"}

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _compiler(**options: Any) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with contextlib.suppress(RuntimeError):  # no folder is writable: compile on every run
            compiled.enable_caching()
        return compiled

    return decorate


kernel = _compiler()
"""Strict floating point."""

vector_kernel = _compiler(fastmath=_REORDER | {"nnan", "ninf"})
"""May reorder sums, so that loops vectorise. All values must be finite."""

inline = _compiler(fastmath=_REORDER | {"nnan", "ninf"}, forceinline=True)
"""A helper that other kernels call.

A `vector_kernel` that is called instead is optimised twice, and a first run uses one copy and
a cached run the other. Their last bits differ, and k-means and the solvers amplify that.
"""


@intrinsic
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


LANES = 8


@intrinsic
def add_lanes(_context: Any, target: Any, at: Any, source: Any, start: Any, gain: Any) -> Any:
    """`target[at:at + LANES] += gain * source[start:start + LANES]` as one instruction.

    Both arrays are flat and float32. LLVM unrolls a loop this short instead of vectorising it.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), LANES)

        def pointer(position: int) -> Any:
            array = context.make_array(signature.args[position])
            data = array(context, builder, arguments[position]).data
            return builder.bitcast(
                builder.gep(data, [arguments[position + 1]]), vector.as_pointer()
            )

        first = builder.insert_element(vector(ir.Undefined), arguments[4], ir.IntType(32)(0))
        gains = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))
        step = builder.fmul(gains, builder.load(pointer(2), align=4), flags=["contract"])
        total = builder.fadd(builder.load(pointer(0), align=4), step, flags=["contract"])
        builder.store(total, pointer(0), align=4)
        return context.get_dummy_value()

    return numba.void(target, numba.intp, source, numba.intp, numba.float32), emit


@intrinsic
def eight_bytes(_context: Any, data: Any, at: Any) -> Any:
    """`data[at:at + 8]` of a flat uint8 array as one little-endian number, at any alignment."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        word = builder.bitcast(builder.gep(start, [arguments[1]]), ir.IntType(64).as_pointer())
        return builder.load(word, align=1)

    return numba.int64(data, numba.intp), emit


@inline
def draw_next(order: np.ndarray, position: int, stop: int, state: int) -> int:
    """One step of a shuffle: swap a random one of `order[position:stop]` to the front.

    The caller keeps the returned `state`, so the order is the same on any thread.
    """
    state = state * 48271 % 2147483647
    pick = position + state % (stop - position)
    order[pick], order[position] = order[position], order[pick]
    return state
