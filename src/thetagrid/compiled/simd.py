"""Vectors of 64 bytes, for kernels only.

LLVM vectorises a sum only if it may reorder it, and the order would then depend on the processor.
With an explicit width the order is fixed, and narrower processors just take several instructions.
Comparisons give an integer with one bit for each place.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from thetagrid.compiled import inline
from thetagrid.compiled.internals import data_address

_BYTES = 64
WIDTH = _BYTES // 8  # of float64


def padded(length: int) -> int:
    return -(-length // WIDTH) * WIDTH


def aligned_zeros(*shape: int) -> np.ndarray:
    """Rows padded to whole vectors, none of which straddles a cache line."""
    shape = (*shape[:-1], padded(shape[-1]))
    size = math.prod(shape)
    buffer = np.zeros(size + WIDTH)
    start = -data_address(buffer) % _BYTES // buffer.itemsize
    return buffer[start : start + size].reshape(shape)


def aligned(values: np.ndarray) -> np.ndarray:
    """A copy whose rows are aligned and padded with zeros."""
    copy = aligned_zeros(*values.shape)
    copy[..., : values.shape[-1]] = values
    return copy


class _Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, 8 * _BYTES // dtype.bitwidth
        super().__init__(f"{dtype}x{self.count}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager[vector.dtype].get_value_type(), vector.count))


def _define(operation: Callable[..., Any], instruction: str) -> None:
    type_callable(operation)(lambda _: lambda x, y: x if isinstance(x, _Vector) and x == y else None)
    lower_builtin(operation, _Vector, _Vector)(lambda _, builder, __, xy: getattr(builder, instruction)(*xy))


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
_define(operator.xor, "xor")


def _address(context: Any, builder: Any, row: Any, arguments: Any) -> Any:
    data = context.make_array(row)(context, builder, arguments[0]).data
    vector = context.get_value_type(_Vector(row.dtype))
    return builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())


def _shuffle(builder: Any, vector: Any, places: range | list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(places)), list(places))
    return builder.shuffle_vector(vector, vector, mask)


def _compare(builder: Any, relation: str, x: Any, y: Any) -> Any:
    compare = builder.icmp_unsigned if isinstance(x.type.element, ir.IntType) else builder.fcmp_ordered
    return compare(relation, x, y)


def _greater(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(_compare(builder, ">", x, y), x, y)


def _reduce(builder: Any, combine: Callable[[Any, Any], Any], vector: Any) -> Any:
    while (half := vector.type.count // 2) > 0:
        vector = combine(
            _shuffle(builder, vector, range(half)), _shuffle(builder, vector, range(half, 2 * half))
        )
    return builder.extract_element(vector, ir.IntType(32)(0))


@intrinsic
def load(_: Any, row: Any, start: Any) -> Any:
    """The vector that begins at `row[start]`, in a contiguous row."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, row, arguments), align=1)

    return _Vector(row.dtype)(row, types.intp), generate


@intrinsic
def store(_: Any, row: Any, start: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, row, arguments), align=1)

    return types.void(row, types.intp, _Vector(row.dtype)), generate


@intrinsic
def gather(_: Any, row: Any, offset: Any, places: Any, start: Any) -> Any:
    """`row[offset + place]` for a vector's worth of unsigned `places`, from `start` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, indices = (
            builder.gep(context.make_array(kind)(context, builder, array).data, [first])
            for kind, array, first in ((row, *arguments[:2]), (places, *arguments[2:]))
        )
        vector = ir.Constant(context.get_value_type(signature.return_type), None)
        for place in map(ir.IntType(32), range(signature.return_type.count)):
            index = builder.zext(builder.load(builder.gep(indices, [place])), ir.IntType(64))
            vector = builder.insert_element(vector, builder.load(builder.gep(values, [index])), place)
        return vector

    return _Vector(row.dtype)(row, types.intp, places, types.intp), generate


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """The same value in every place."""
    vector = _Vector(types.unliteral(value))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        empty = ir.Constant(context.get_value_type(vector), None)
        return _shuffle(
            builder, builder.insert_element(empty, arguments[0], ir.IntType(32)(0)), [0] * vector.count
        )

    return vector(vector.dtype), generate


@intrinsic
def maximum(_: Any, x: Any, y: Any) -> Any:
    return x(x, x), lambda _, builder, __, xy: _greater(builder, *xy)


@intrinsic
def minimum(_: Any, x: Any, y: Any) -> Any:
    return x(x, x), lambda _, builder, __, xy: builder.select(_compare(builder, "<", *xy), *xy)


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    name, signature = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}", [kind] * len(vectors)
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, signature), name)
    return builder.call(function, vectors)


@intrinsic
def square_root(_: Any, x: Any) -> Any:
    return x(x), lambda _, builder, __, x: _call(builder, "sqrt", *x)


@intrinsic
def multiply_add(_: Any, x: Any, y: Any, z: Any) -> Any:
    """x·y + z, rounded once on every processor."""
    return x(x, x, x), lambda _, builder, __, xyz: _call(builder, "fma", *xyz)


@intrinsic
def exp(_: Any, x: Any) -> Any:
    """Of float64 within ±700, to 13 digits: 2ᵏ times Taylor's series in what is left."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x, whole = arguments[0], ir.VectorType(ir.IntType(64), WIDTH)

        def constant(value: float) -> Any:
            return ir.Constant(x.type, [value] * WIDTH)

        rounder = constant(1.5 * 2**52 + 1023)  # leaves k, with an exponent's bias, in the lowest bits
        shifted = _call(builder, "fma", x, constant(1 / math.log(2)), rounder)
        rest = _call(builder, "fma", builder.fsub(shifted, rounder), constant(-math.log(2)), x)
        series = constant(1 / math.factorial(10))
        for power in reversed(range(10)):
            series = _call(builder, "fma", series, rest, constant(1 / math.factorial(power)))
        two_to_k = builder.shl(builder.bitcast(shifted, whole), ir.Constant(whole, [52] * WIDTH))
        return builder.fmul(series, builder.bitcast(two_to_k, x.type))

    return x(x), generate


@intrinsic
def at_least(_: Any, x: Any, y: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, xy: Any) -> Any:
        return builder.zext(
            builder.bitcast(_compare(builder, ">=", *xy), ir.IntType(x.count)), ir.IntType(64)
        )

    return types.uint64(x, x), generate


@intrinsic
def where(_: Any, bits: Any, x: Any, y: Any) -> Any:
    """`x` in the places whose bits are set, and `y` in the others."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.trunc(arguments[0], ir.IntType(x.count))
        return builder.select(builder.bitcast(flags, ir.VectorType(ir.IntType(1), x.count)), *arguments[1:])

    return x(types.uint64, x, x), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest set bit, or 64."""
    return types.uint64(types.uint64), lambda _, builder, __, x: builder.cttz(x[0], ir.IntType(1)(0))


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, x: builder.ctpop(x[0])


@intrinsic
def total(_: Any, vector: Any) -> Any:
    return vector.dtype(vector), lambda _, builder, __, x: _reduce(builder, builder.fadd, x[0])


@intrinsic
def highest(_: Any, vector: Any) -> Any:
    return vector.dtype(vector), lambda _, builder, __, x: _reduce(
        builder, lambda *xy: _greater(builder, *xy), x[0]
    )


@inline
def copy_row(source: np.ndarray, target: np.ndarray) -> None:
    for start in range(0, len(source), WIDTH):
        store(target, start, load(source, start))
