"""The compiled loops. Each has one signature for every shape, and is cached on disk.

A series is an array with one row a monomial and one column a point, or a neuron at a point.
Columns go through the arithmetic `LANES` at a time, as one vector held in registers. LLVM splits
that vector to suit the processor; left to vectorise plain loops, it keeps the sums in memory.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from symphys.expansion.lanes import WIDTH as LANES
from symphys.expansion.lanes import load, muladd, repeated, store

_compiled: Callable[..., Any] = njit(cache=True, nogil=True, error_model="numpy")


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
            store(target, to + row * step, load(source, at + row * stride))
        else:
            for lane in range(columns):
                target.flat[to + row * step + lane] = source.flat[at + row * stride + lane]


@_compiled
def aligned(rows: int) -> np.ndarray:
    """Return rows that start on a cache line, since a split load costs two."""
    memory = np.zeros((rows + 1) * LANES)
    skip = (-np.intp(memory.ctypes.data) % 64) // 8
    return memory[skip : skip + rows * LANES].reshape(rows, LANES)


@njit(inline="always")
def _chain_sum(inner: Any, outer: Any, rule: Any, k: int, total: Any) -> Any:
    for entry in range(rule.start[k], rule.start[k + 1]):
        slope = rule.weight[entry] * load(inner, rule.left[entry] * LANES)
        total = muladd(slope, load(outer, rule.right[entry] * LANES), total)
    return total


@_compiled
def compose(series: Any, outer: Any, offset: int, sizes: Any, rule: Any) -> None:
    """Replace `series`, u, by f(u), where ``outer[m, offset + column]`` is f's coefficient m.

    The series of f's m-th derivative at u follows from that of the next by the chain rule, and
    is needed to m degrees fewer. So one loop serves every function.
    """
    terms, columns = series.shape
    degree = len(outer) - 1
    inner, result = aligned(terms), aligned(terms)
    heads = aligned(degree + 1)
    for first in range(0, columns, LANES):
        count = min(LANES, columns - first)
        _copy(series, first, columns, inner, np.intp(0), np.intp(LANES), (terms, count))
        _copy(
            outer, offset + first, outer.shape[1], heads, np.intp(0), np.intp(LANES),
            (degree + 1, count),
        )  # fmt: skip
        for order in range(degree, -1, -1):
            for k in range(sizes[degree - order] - 1, 0, -1):
                total = _chain_sum(inner, result, rule, k, repeated(0.0))
                store(result, k * LANES, total * ((order + 1) / rule.power[k]))
            store(result, 0, load(heads, order * LANES))
        _copy(result, np.intp(0), np.intp(LANES), series, first, columns, (terms, count))


@_compiled
def multiply(left: Any, right: Any, rule: Any) -> np.ndarray:
    """Return the product of two series, from (ab)' = a'b + b'a."""
    terms, columns = left.shape
    product = np.empty((terms, columns))
    a, b, result = aligned(terms), aligned(terms), aligned(terms)
    for first in range(0, columns, LANES):
        shape = (terms, min(LANES, columns - first))
        _copy(left, first, columns, a, np.intp(0), np.intp(LANES), shape)
        _copy(right, first, columns, b, np.intp(0), np.intp(LANES), shape)
        store(result, 0, load(a, 0) * load(b, 0))
        for k in range(1, terms):
            total = _chain_sum(a, b, rule, k, _chain_sum(b, a, rule, k, repeated(0.0)))
            store(result, k * LANES, total / rule.power[k])
        _copy(result, np.intp(0), np.intp(LANES), product, first, columns, shape)
    return product


@_compiled
def weigh(source: Any, rows: int, net: Any, layer: int, biased: float, target: Any) -> None:
    """Multiply rows by a layer's weights. Stores run up to `LANES` values past the last row.

    BLAS is half as fast on matrices this small, and its own threads stall when two of ours call it.
    """
    inputs, outputs = net.widths[layer], net.widths[layer + 1]
    stride = (outputs + LANES - 1) // LANES * LANES
    weights, first = net.weights, net.starts[layer]
    for a in range(0, rows, 4):
        b, c, d = min(a + 1, rows - 1), min(a + 2, rows - 1), min(a + 3, rows - 1)
        # What spills from the end of a row is overwritten by the start of the next.
        for column in range(stride - LANES, -1, -LANES):
            sum_a = biased * load(weights, first + inputs * stride + column)
            sum_b = sum_c = sum_d = sum_a
            for i in range(inputs):
                weight = load(weights, first + i * stride + column)
                sum_a = muladd(source[np.uintp(a * inputs + i)], weight, sum_a)
                sum_b = muladd(source[np.uintp(b * inputs + i)], weight, sum_b)
                sum_c = muladd(source[np.uintp(c * inputs + i)], weight, sum_c)
                sum_d = muladd(source[np.uintp(d * inputs + i)], weight, sum_d)
            store(target, a * outputs + column, sum_a)
            store(target, b * outputs + column, sum_b)
            store(target, c * outputs + column, sum_c)
            store(target, d * outputs + column, sum_d)


@_compiled
def _scale(
    source: Any, at: int, factors: Any, offset: int, target: Any, to: int, count: int
) -> None:
    """Multiply by slopes. A neuron that rests on its kink, and does not move, bends nothing."""
    values, slopes, products = source[at:], factors[offset:], target[to:]
    for i in range(count):
        value, slope = values[i], slopes[i]
        products[i] = value * slope if value != 0 else 0.0


@_compiled
def through(
    inputs: Any, linear: bool, net: Any, outers: Any, size: int, table: Any, result: Any
) -> None:
    """Push series through a network, `size` points at a time, so that they stay in cache.

    A block has the shape (monomials, points, neurons): tall for the weights, wide for `compose`.
    `outers` has each activation's own coefficients, by layer, point and neuron. `inputs` has the
    shape (monomials, points, inputs). If `linear`, it instead has the powers of each first-layer
    neuron's linear form, repeated for `size` points.
    """
    orders, sizes, rule = table
    terms, points, _ = result.shape
    given, heads, found = inputs.ravel(), outers.ravel(), result.ravel()
    state = np.empty(terms * size * net.widths.max() + LANES)
    spare = np.empty_like(state)
    for start in range(0, points, size):
        count = min(size, points - start)
        columns = count * net.widths[0]
        for k in range(0 if linear else terms):
            _move(given, (k * points + start) * net.widths[0], state, k * columns, columns)
        before = 0
        for layer in range(len(net.straight)):
            width = net.widths[layer + 1]
            columns, offset = count * width, before + start * width
            before += points * width
            if layer == 0 and linear:
                for k in range(terms):
                    head = orders[k] * outers.shape[1] + offset
                    _scale(given, k * size * width, heads, head, state, k * columns, columns)
                continue
            weigh(state, terms * count, net, layer, 0.0, spare)
            state, spare = spare, state
            if not net.straight[layer]:
                compose(
                    state[: terms * columns].reshape(terms, columns), outers, offset, sizes, rule
                )
                continue
            _move(heads, offset, spare, np.intp(0), columns)
            for k in range(1, terms):
                _scale(
                    state, k * columns, heads, outers.shape[1] + offset, spare, k * columns, columns
                )
            state, spare = spare, state
        for k in range(terms):
            _move(state, k * columns, found, (k * points + start) * net.widths[-1], columns)


@_compiled
def _move(source: Any, at: int, target: Any, to: int, count: int) -> None:
    values, copies = source[at:], target[to:]
    for i in range(count):
        copies[i] = values[i]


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
    offsets, sums = aligned(inputs), aligned(terms)
    held = np.full(LANES, -1)
    gathered = aligned(terms)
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
            store(sums, k * LANES, load(gathered, k * LANES))
        # Horner's rule: each monomial hands its sum to its parent.
        for k in range(terms - 1, 0, -1):
            above = parent[k] * LANES
            offset = load(offsets, pivot[k] * LANES)
            store(sums, above, muladd(load(sums, k * LANES), offset, load(sums, above)))
        for lane in range(lanes):
            values[first + lane] = sums[0, lane]
    return values
