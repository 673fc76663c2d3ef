"""The integrator's innermost loops, written out.

They are a few elements long. LLVM would unroll each for thousands, which takes seconds to
compile and runs slower.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

_intrinsic: Callable[..., Any] = intrinsic
_njit: Callable[..., Any] = njit
_WIDTH = 4

inlined = _njit(
    error_model="numpy",
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
    _nrt=False,
    forceinline=True,
)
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
