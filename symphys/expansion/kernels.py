"""The compiled loops. Each has one signature for every shape, and is cached on disk.

A series is an array with one row a monomial and one column a point, or a neuron at a point.
Columns go through the arithmetic `LANES` at a time, as one vector held in registers. LLVM splits
that vector to suit the processor; left to vectorise plain loops, it keeps the sums in memory.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, register_model

LANES = 16
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_compiled = njit(cache=True, nogil=True, error_model="numpy")


class _Lanes(types.Type):
    pass


_lanes = _Lanes("symphys.lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _VECTOR.as_pointer())


@intrinsic
def _load(typer: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _lanes(array, types.intp), emit


@intrinsic
def _store(typer: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.none(array, types.intp, _lanes), emit


@intrinsic
def _splat(typer: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _lanes(types.float64), emit


@intrinsic
def _times(typer: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fmul(*arguments)

    return _lanes(_lanes, _lanes), emit


@intrinsic
def _times_plus(typer: Any, left: Any, right: Any, addend: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        fused = get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f64")
        return builder.call(fused, arguments)

    return _lanes(_lanes, _lanes, _lanes), emit


def frozen(array: np.ndarray) -> np.ndarray:
    """Return a contiguous read-only view, since Numba compiles anew for each kind of array."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@_compiled
def _copy(source: Any, at: int, stride: int, target: Any, to: int, step: int, shape: Any) -> None:
    """Copy a block of at most `LANES` columns between arrays whose rows differ in length."""
    rows, columns = shape
    for row in range(rows):
        if columns == LANES:
            _store(target, to + row * step, _load(source, at + row * stride))
        else:
            for lane in range(columns):
                target.flat[to + row * step + lane] = source.flat[at + row * stride + lane]


@njit(inline="always")
def _scratch(rows: int) -> np.ndarray:
    """Return rows that start on a cache line, since a split load costs two."""
    memory = np.zeros((rows + 1) * LANES)
    skip = (-np.intp(memory.ctypes.data) % 64) // 8
    return memory[skip : skip + rows * LANES].reshape(rows, LANES)


@njit(inline="always")
def _chain_sum(inner: Any, outer: Any, rule: Any, k: int, total: Any) -> Any:
    for entry in range(rule.start[k], rule.start[k + 1]):
        slope = _times(_splat(rule.weight[entry]), _load(inner, rule.left[entry] * LANES))
        total = _times_plus(slope, _load(outer, rule.right[entry] * LANES), total)
    return total


@_compiled
def compose(series: Any, outer: Any, offset: int, sizes: Any, rule: Any) -> None:
    """Replace `series`, u, by f(u), where ``outer[m, offset + column]`` is f's coefficient m.

    The series of f's m-th derivative at u follows from that of the next by the chain rule, and
    is needed to m degrees fewer. So one loop serves every function.
    """
    terms, columns = series.shape
    degree = len(outer) - 1
    inner, result = _scratch(terms), _scratch(terms)
    heads = _scratch(degree + 1)
    for first in range(0, columns, LANES):
        count = min(LANES, columns - first)
        _copy(series, first, columns, inner, np.intp(0), np.intp(LANES), (terms, count))
        _copy(
            outer, offset + first, outer.shape[1], heads, np.intp(0), np.intp(LANES),
            (degree + 1, count),
        )  # fmt: skip
        for order in range(degree, -1, -1):
            for k in range(sizes[degree - order] - 1, 0, -1):
                total = _chain_sum(inner, result, rule, k, _splat(0.0))
                _store(result, k * LANES, _times(total, _splat((order + 1) / rule.power[k])))
            _store(result, 0, _load(heads, order * LANES))
        _copy(result, np.intp(0), np.intp(LANES), series, first, columns, (terms, count))


@_compiled
def multiply(left: Any, right: Any, rule: Any) -> np.ndarray:
    """Return the product of two series, from (ab)' = a'b + b'a."""
    terms, columns = left.shape
    product = np.empty((terms, columns))
    a, b, result = _scratch(terms), _scratch(terms), _scratch(terms)
    for first in range(0, columns, LANES):
        shape = (terms, min(LANES, columns - first))
        _copy(left, first, columns, a, np.intp(0), np.intp(LANES), shape)
        _copy(right, first, columns, b, np.intp(0), np.intp(LANES), shape)
        _store(result, 0, _times(_load(a, 0), _load(b, 0)))
        for k in range(1, terms):
            total = _chain_sum(a, b, rule, k, _chain_sum(b, a, rule, k, _splat(0.0)))
            _store(result, k * LANES, _times(total, _splat(1 / rule.power[k])))
        _copy(result, np.intp(0), np.intp(LANES), product, first, columns, shape)
    return product


@_compiled
def spread(series: Any, outer: Any, offset: int, orders: Any, powers: Any) -> None:
    """Fill `series` with f of a linear form, given the coefficients of the form's powers."""
    for k in range(len(series)):
        row, head, power = series[k], outer[orders[k], offset:], powers[k]
        for column in range(len(row)):
            row[column] = head[column] * power[column]


@_compiled
def locate(points: Any, axis: Any, cut: Any, child: Any) -> np.ndarray:
    """Return the leaf of a binary partition that holds each point; a point is a column."""
    count = points.shape[1]
    leaves = np.zeros(count, np.intp)
    # Many descents side by side hide each other's waits for memory.
    for first in range(0, count, LANES):
        moving = True
        while moving:
            moving = False
            for point in range(first, min(first + LANES, count)):
                node = leaves[point]
                if axis[node] >= 0:
                    leaves[point] = child[node] + (points[axis[node], point] >= cut[node])
                    moving = True
    return leaves


@_compiled
def evaluate(
    points: Any, owners: Any, centres: Any, coefficients: Any, parent: Any, pivot: Any
) -> np.ndarray:
    """Return, at each point, the value of the polynomial in the row that `owners` gives it."""
    inputs, count = points.shape
    terms = coefficients.shape[1]
    values = np.empty(count)
    offsets, sums = _scratch(inputs), _scratch(terms)
    held = np.full(LANES, -1)
    gathered = _scratch(terms)
    for first in range(0, count, LANES):
        lanes = min(LANES, count - first)
        for lane in range(lanes):
            owner = owners[first + lane]
            for axis in range(inputs):
                offsets[axis, lane] = points[axis, first + lane] - centres[owner, axis]
            if held[lane] != owner:
                held[lane] = owner
                for k in range(terms):
                    gathered[k, lane] = coefficients[owner, k]
        for k in range(terms):
            _store(sums, k * LANES, _load(gathered, k * LANES))
        # Horner's rule: each monomial hands its sum to its parent.
        for k in range(terms - 1, 0, -1):
            above = parent[k] * LANES
            offset = _load(offsets, pivot[k] * LANES)
            _store(sums, above, _times_plus(_load(sums, k * LANES), offset, _load(sums, above)))
        for lane in range(lanes):
            values[first + lane] = sums[0, lane]
    return values
