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
        scale, count = values[2], values[5]
        vector = ir.VectorType(scale.type, _WIDTH)
        repeated = vector(None)
        for lane in range(_WIDTH):
            repeated = builder.insert_element(repeated, scale, ir.IntType(32)(lane))
        whole = builder.and_(count, count.type(-_WIDTH))
        for by, first, last, step in (
            (repeated, count.type(0), whole, _WIDTH),
            (scale, whole, count, 1),
        ):
            with cgutils.for_range_slice(builder, first, last, count.type(step)) as (index, _):
                into, out_of = (
                    builder.bitcast(builder.gep(end, [index]), by.type.as_pointer()) for end in ends
                )
                product = builder.fmul(builder.load(out_of, align=8), by, flags=["contract"])
                builder.store(
                    builder.fadd(builder.load(into, align=8), product, flags=["contract"]),
                    into,
                    align=8,
                )
        return context.get_dummy_value()

    return types.none(target, types.intp, types.float64, source, types.intp, types.intp), generate
