"""The innermost loops of kernels on small matrices, and their calls of the evaluator.

The loops are a few elements long. LLVM would unroll each for thousands, which takes
seconds to compile and runs slower.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from symphys.kernels.cache import helper_with
from symphys.symbolic.atoms import Array

_intrinsic: Callable[..., Any] = intrinsic
_WIDTH = 4

inlined = helper_with(forceinline=True)
"""Compiles a helper into its callers, so that its many arrays are never passed."""


@_intrinsic
def keep_small(_: Any) -> Any:
    """Tell LLVM not to unroll the loops of the calling function."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.function.attributes.add("optsize")
        return context.get_dummy_value()

    return types.none(), generate


@_intrinsic
def add_scaled(_: Any, target: Any, to: Any, factor: Any, source: Any, at: Any, size: Any) -> Any:
    """``target[to : to + size] += factor * source[at : at + size]``, on flat contiguous arrays."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        ends = [
            builder.gep(context.make_array(kind)(context, builder, values[k]).data, [values[k + 1]])
            for k, kind in ((0, target), (3, source))
        ]
        scale, count, index_type = values[2], values[5], values[5].type
        repeated = ir.VectorType(scale.type, _WIDTH)(None)
        for lane in range(_WIDTH):
            repeated = builder.insert_element(repeated, scale, index_type(lane))
        whole = builder.and_(count, index_type(-_WIDTH))
        parts = (repeated, index_type(0), whole, _WIDTH), (scale, whole, count, 1)
        for by, first, last, step in parts:
            with cgutils.for_range_slice(builder, first, last, index_type(step)) as (index, _):
                kind = by.type.as_pointer()
                places = [builder.bitcast(builder.gep(end, [index]), kind) for end in ends]
                total, term = (builder.load(place, align=8) for place in places)
                term = builder.fmul(term, by, flags=["contract"])
                builder.store(builder.fadd(total, term, flags=["contract"]), places[0], align=8)
        return context.get_dummy_value()

    return types.none(target, types.intp, types.float64, source, types.intp, types.intp), generate


@inlined
def copy(target: Array, source: Array) -> None:
    """Copy over the start of ``target``."""
    keep_small()
    for k in range(len(source)):
        target[k] = source[k]


@helper_with(fastmath={"reassoc", "contract"})
def dot(first: Array, second: Array) -> float:
    total = 0.0
    for k in range(len(first)):
        total += first[k] * second[k]
    return total


@_intrinsic
def address(_: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.ptrtoint(data, ir.IntType(64))

    return types.int64(array), generate


@_intrinsic
def call(_: Any, function: Any, arguments: Any) -> Any:
    """Call the machine code at an address, with a tuple of 64-bit integers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = cgutils.unpack_tuple(builder, values[1])
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in given])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), given)
        return context.get_dummy_value()

    return types.none(types.int64, arguments), generate
