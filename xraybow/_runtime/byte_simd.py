"""Sums of products of bytes, `BYTE_LANES` at a time.

With VNNI these are four times as fast as float32 products. The unsigned bytes must not exceed
127, so that AVX2's saturating instruction is exact. Every CPU then gives the same integers.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import models, register_model

from xraybow._runtime.jit import intrinsic
from xraybow._runtime.simd import broadcast_value, pointer_into, shuffled

BYTE_LANES, BYTE_GROUP, LARGEST_BYTE = 32, 4, 127
_INT8, _INT16, _INT32 = ir.IntType(8), ir.IntType(16), ir.IntType(32)
_SUMS = ir.VectorType(_INT32, BYTE_LANES)


class _SumsType(numba.types.Type):
    def __init__(self) -> None:
        super().__init__("vector of int32")


_SUMS_TYPE = _SumsType()
register_model(_SumsType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _SUMS))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _add_with_vnni(builder: Any, sums: Any, values: Any, weights: Any) -> Any:
    name = f"llvm.x86.avx512.vpdpbusd.{32 * sums.type.count}"
    return _call(builder, name, sums.type, sums, values, weights)


def _add_with_avx2(builder: Any, sums: Any, values: Any, weights: Any) -> Any:
    as_bytes, as_pairs = ir.VectorType(_INT8, 32), ir.VectorType(_INT16, 16)
    factors = (builder.bitcast(each, as_bytes) for each in (values, weights))
    pairs = _call(builder, "llvm.x86.avx2.pmadd.ub.sw", as_pairs, *factors)
    groups = _call(builder, "llvm.x86.avx2.pmadd.wd", sums.type, pairs, as_pairs([1] * 16))
    return builder.add(sums, groups)


def _add_portably(builder: Any, sums: Any, values: Any, weights: Any) -> Any:
    def signed_byte(vector: Any, index: int) -> Any:
        at_top = builder.shl(vector, sums.type([24 - 8 * index] * sums.type.count))
        return builder.ashr(at_top, sums.type([24] * sums.type.count))

    for index in range(BYTE_GROUP):
        product = builder.mul(signed_byte(values, index), signed_byte(weights, index))
        sums = builder.add(sums, product)
    return sums


def _best_instruction(context: Any) -> tuple[Any, int]:
    """For the CPU that is compiled for, with its number of lanes."""
    features = set(context.codegen().magic_tuple()[2].split(","))
    if "+avx512vnni" in features:
        return _add_with_vnni, 16
    if "+avxvnni" in features:
        return _add_with_vnni, 8
    if "+avx2" in features:
        return _add_with_avx2, 8
    return _add_portably, BYTE_LANES


@intrinsic(lambda: np.zeros(BYTE_LANES, np.int32))
def zero_sums(_context: Any) -> Any:
    """`BYTE_LANES` int32 zeros, as one value that stays in registers."""
    return _SUMS_TYPE(), lambda *_: _SUMS(None)


def _add_in_python(sums: Any, values: np.ndarray, at: int, weights: np.ndarray, start: int) -> Any:
    block = weights.reshape(-1)[start : start + BYTE_LANES * BYTE_GROUP].reshape(-1, BYTE_GROUP)
    return sums + block.astype(np.int32) @ values.reshape(-1)[at : at + BYTE_GROUP]


@intrinsic(_add_in_python)
def add_products(_context: Any, sums: Any, values: Any, at: Any, weights: Any, start: Any) -> Any:
    """Add to each lane the dot product of the same four uint8 with its own four int8."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        add, lanes = _best_instruction(context)
        group = builder.load(
            pointer_into(_INT32, context, builder, signature, arguments, 1), align=1
        )
        groups = broadcast_value(builder, ir.VectorType(_INT32, lanes), group)
        block = builder.load(
            pointer_into(_SUMS, context, builder, signature, arguments, 3), align=1
        )
        registers = []
        for first in range(0, BYTE_LANES, lanes):
            own = list(range(first, first + lanes))
            old, factors = (shuffled(builder, each, each, own) for each in (arguments[0], block))
            registers.append(add(builder, old, groups, factors))
        while len(registers) > 1:
            both = list(range(2 * registers[0].type.count))
            pairs = zip(registers[::2], registers[1::2])
            registers = [shuffled(builder, low, high, both) for low, high in pairs]
        return registers[0]

    return _SUMS_TYPE(_SUMS_TYPE, values, numba.intp, weights, numba.intp), emit


@intrinsic(lambda target, at, sums: target.put(range(at, at + BYTE_LANES), sums))
def store_sums(_context: Any, target: Any, at: Any, sums: Any) -> Any:
    """Write the lanes to a contiguous int32 array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = pointer_into(_SUMS, context, builder, signature, arguments)
        builder.store(arguments[2], address, align=4)
        return context.get_dummy_value()

    return numba.void(target, numba.intp, _SUMS_TYPE), emit
