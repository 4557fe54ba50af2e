"""Vectors of eight floats for the loops over quadrature nodes.

LLVM vectorises a sum only if it may reorder it, and the order would then depend on the processor.
With an explicit width the order is fixed. Part of thetagrid.compiled; usable in kernels only.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_CACHE_LINE = 64


def padded(length: int) -> int:
    return -(-length // WIDTH) * WIDTH


def aligned_zeros(*shape: int) -> np.ndarray:
    """Rows padded to whole vectors, none of which straddles a cache line."""
    shape = (*shape[:-1], padded(shape[-1]))
    size = int(np.prod(shape))
    buffer = np.zeros(size + WIDTH)
    start = -buffer.ctypes.data % _CACHE_LINE // buffer.itemsize
    return buffer[start : start + size].reshape(shape)


def aligned(values: np.ndarray) -> np.ndarray:
    """A copy whose rows are aligned and padded with zeros."""
    copy = aligned_zeros(*values.shape)
    copy[..., : values.shape[-1]] = values
    return copy


class _Vector(types.Type):
    pass


_vector = _Vector("float64x8")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _define(operation: Callable[..., Any], instruction: str) -> None:
    type_callable(operation)(lambda _: lambda x, y: _vector if x == y == _vector else None)
    lower_builtin(operation, _Vector, _Vector)(lambda _, builder, __, xy: getattr(builder, instruction)(*xy))


_define(operator.add, "fadd")
_define(operator.mul, "fmul")


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    return builder.shuffle_vector(vector, vector, mask)


@intrinsic
def load(_: Any, row: Any, start: Any) -> Any:
    """`row[start : start + WIDTH]` of a contiguous row."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _vector(row, types.intp), generate


@intrinsic
def store(_: Any, row: Any, start: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(row, types.intp, _vector), generate


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """The same value in every place."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(ir.Constant(_VECTOR, None), arguments[0], ir.IntType(32)(0))
        return _shuffle(builder, first, [0] * WIDTH)

    return _vector(types.float64), generate


@intrinsic
def maximum(_: Any, x: Any, y: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return _vector(_vector, _vector), generate


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of a vector's values, by halving."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        partial = arguments[0]
        for half in (4, 2, 1):
            low, high = list(range(half)), list(range(half, 2 * half))
            partial = builder.fadd(_shuffle(builder, partial, low), _shuffle(builder, partial, high))
        return builder.extract_element(partial, ir.IntType(32)(0))

    return types.float64(_vector), generate
