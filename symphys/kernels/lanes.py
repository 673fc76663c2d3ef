"""A Numba type that holds one double for each of several points or boxes.

A kernel reads like scalar code, and each operation on a `Lanes` value compiles to the
processor's vector instructions, with IEEE rounding in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 16
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)

Lanes = Any
_intrinsic: Callable[..., Any] = intrinsic


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("symphys.Lanes")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _vector(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Return a value as a vector, with a plain number repeated in every lane."""
    if kind == _LANES:
        return value
    blank = ir.Constant(_VECTOR, None)
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(blank, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _lanewise(emit: Callable[..., Any], *kinds: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        return emit(builder, *(_vector(context, builder, *pair) for pair in pairs))

    return _LANES(*kinds), generate


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *vectors: Any) -> Any:
        shape = ir.FunctionType(_VECTOR, [_VECTOR] * len(vectors))
        function = cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.v{WIDTH}f64")
        return builder.call(function, vectors)

    return emit


def _binary(emit: Callable[..., Any]) -> Any:
    return _intrinsic(lambda _, first, second: _lanewise(emit, first, second))


def _arithmetic(operations: tuple[Any, ...], instruction: str) -> None:
    function = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b))
    for operation in operations:
        overload(operation)(
            lambda a, b: (lambda a, b: function(a, b)) if _LANES in (a, b) else None
        )


_arithmetic((operator.add, operator.iadd), "fadd")
_arithmetic((operator.sub, operator.isub), "fsub")
_arithmetic((operator.mul, operator.imul), "fmul")
_arithmetic((operator.truediv,), "fdiv")


def _choose(builder: Any, left: Any, right: Any, below: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), below, otherwise)


def _power_of_two(builder: Any, whole: Any) -> Any:
    biased = builder.fadd(whole, _VECTOR([2.0**52 + 1023] * WIDTH))
    bits = builder.shl(builder.bitcast(biased, _INTEGERS), _INTEGERS([52] * WIDTH))
    return builder.bitcast(bits, _VECTOR)


# Where either argument is NaN these two give the second.
least = _binary(lambda builder, a, b: _choose(builder, a, b, a, b))
most = _binary(lambda builder, a, b: _choose(builder, b, a, a, b))
if_less = _intrinsic(lambda _, a, b, then, other: _lanewise(_choose, a, b, then, other))
muladd = _intrinsic(lambda _, a, b, c: _lanewise(_llvm("fmuladd"), a, b, c))
size = _intrinsic(lambda _, a: _lanewise(_llvm("fabs"), a))
floor = _intrinsic(lambda _, a: _lanewise(_llvm("floor"), a))
power_of_two = _intrinsic(lambda _, a: _lanewise(_power_of_two, a))
repeated = _intrinsic(lambda _, a: _lanewise(lambda builder, vector: vector, a))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, index_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    if isinstance(index_kind, types.Integer):
        offset = context.cast(builder, values[1], index_kind, types.intp)
        return builder.bitcast(builder.gep(array.data, [offset]), _VECTOR.as_pointer())
    parts = zip(cgutils.unpack_tuple(builder, values[1]), index_kind, strict=True)
    index = [context.cast(builder, part, part_kind, types.intp) for part, part_kind in parts]
    pointer = cgutils.get_item_pointer(context, builder, kind, array, [*index, index[0].type(0)])
    return builder.bitcast(pointer, _VECTOR.as_pointer())


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Read ``array[index]`` from a contiguous array whose last axis runs over lanes.

    A plain integer is an offset into the flattened array.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return _LANES(array, index), generate


@_intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write ``array[index]``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _vector(context, builder, signature.args[2], values[2])
        builder.store(vector, _address(context, builder, signature, values), align=8)
        return context.get_dummy_value()

    return types.none(array, index, value), generate
