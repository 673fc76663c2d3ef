"""The compiled loops. Each has one signature for every shape, and is cached on disk.

A series is an array with one row a monomial and one column a point, or a neuron at a point.
Columns go through the arithmetic `LANES` at a time, as one vector held in registers. LLVM splits
that vector to suit the processor; left to vectorise plain loops, it keeps the sums in memory.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from symphys.kernels.cache import helper, kernel
from symphys.kernels.lanes import WIDTH as LANES
from symphys.kernels.lanes import load, muladd, repeated, store
from symphys.kernels.loops import inlined, keep_small

_SORTED_POINTS = 2**16


class ChainRule(NamedTuple):
    """The terms of ``(u' g)[k]``, with the derivative taken along one variable of monomial k.

    Monomial k owns the entries ``start[k]:start[k + 1]``, each ``weight * u[left] * g[right]``.
    Their sum over ``power[k]`` is coefficient k of the series whose derivative is ``u' g``.
    The first entry is the one in which ``left`` is k itself.
    """

    start: np.ndarray
    left: np.ndarray
    right: np.ndarray
    weight: np.ndarray
    power: np.ndarray


def frozen(array: np.ndarray) -> np.ndarray:
    """Return a contiguous read-only view, since Numba compiles anew for each kind of array."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@kernel
def aligned(rows: int) -> np.ndarray:
    """Return room for some vectors that starts on a cache line, since a split load costs two."""
    memory = np.zeros((rows + 1) * LANES)
    return memory[(-np.intp(memory.ctypes.data) % 64) // 8 :]


@inlined
def gather(source: Any, at: int, down: int, rows: int, lanes: int, target: Any, to: int) -> None:
    """Copy a block whose rows are `down` apart into whole vectors, with zeros in spare lanes."""
    keep_small()
    for row in range(rows):
        if lanes == LANES:
            store(target, to + row * LANES, load(source, at + row * down))
        else:
            store(target, to + row * LANES, 0.0)
            for lane in range(lanes):
                target[np.uintp(to + row * LANES + lane)] = source[np.uintp(at + row * down + lane)]


@inlined
def scatter(source: Any, at: int, rows: int, lanes: int, target: Any, to: int, down: int) -> None:
    """Undo `gather`."""
    keep_small()
    for row in range(rows):
        if lanes == LANES:
            store(target, to + row * down, load(source, at + row * LANES))
        else:
            for lane in range(lanes):
                target[np.uintp(to + row * down + lane)] = source[np.uintp(at + row * LANES + lane)]


@inlined
def chain_sum(inner: Any, outer: Any, at: int, rule: Any, k: int, skipped: int) -> Any:
    """Add up the entries of monomial k in the chain rule, but for some of the first."""
    keep_small()
    total = repeated(0.0)
    for entry in range(rule.start[np.uintp(k)] + skipped, rule.start[np.uintp(k + 1)]):
        index = np.uintp(entry)
        slope = rule.weight[index] * load(inner, at + rule.left[index] * LANES)
        total = muladd(slope, load(outer, at + rule.right[index] * LANES), total)
    return total


@helper
def chain(inner: Any, result: Any, at: int, heads: Any, lowest: int, sizes: Any, rule: Any) -> None:
    """Write f(u) at `at` in `result`, from u at `at` in `inner` and f's coefficients in `heads`.

    The series of f's m-th derivative at u follows from that of the next by the chain rule, and
    is needed to m degrees fewer. So one loop serves every function. With a `lowest` of 1 it
    stops at f'(u).
    """
    keep_small()
    degree, zero = len(sizes) - 1, np.intp(0)
    for order in range(degree, lowest - 1, -1):
        for k in range(sizes[degree - order] - 1, 0, -1):
            factor = (order + 1) / rule.power[np.uintp(k)]
            store(result, at + k * LANES, chain_sum(inner, result, at, rule, k, zero) * factor)
        store(result, at, load(heads, order * LANES))


@kernel
def combine(left: Any, right: Any, compose: bool, sizes: Any, rule: Any, result: Any) -> None:
    """Multiply two flattened series, or else put `right` into the function with terms `left`."""
    terms, zero = sizes[-1], np.intp(0)
    columns = len(result) // terms
    a, b, found = aligned(max(terms, len(sizes))), aligned(terms), aligned(terms)
    for first in range(0, columns, LANES):
        lanes = min(LANES, columns - first)
        gather(left, first, columns, len(left) // columns, lanes, a, zero)
        gather(right, first, columns, terms, lanes, b, zero)
        if compose:
            chain(b, found, zero, a, zero, sizes, rule)
        else:
            store(found, 0, load(a, 0) * load(b, 0))
            for k in range(1, terms):
                total = chain_sum(a, b, zero, rule, k, zero) + chain_sum(b, a, zero, rule, k, zero)
                store(found, k * LANES, total / rule.power[k])
        scatter(found, zero, terms, lanes, result, first, columns)


@kernel
def power_or_log(inner: Any, exponent: Any, log: bool, rule: Any, result: Any) -> None:
    """Write the flattened series of ``u**exponent``, or else of log u, for a u that starts at 1.

    Each term follows from the earlier ones, by ``u v' = exponent v u'`` or ``u v' = u'``. Putting
    u into the function's own series would sum terms far larger than the result.
    """
    columns, zero, one = len(exponent), np.intp(0), np.intp(1)
    terms = len(result) // columns
    u, v, powers = aligned(terms), aligned(terms), aligned(one)
    for first in range(0, columns, LANES):
        lanes = min(LANES, columns - first)
        gather(inner, first, columns, terms, lanes, u, zero)
        gather(exponent, first, columns, one, lanes, powers, zero)
        store(v, 0, 0.0 if log else 1.0)
        for k in range(1, terms):
            store(v, k * LANES, 0.0)
            known = chain_sum(v, u, zero, rule, k, zero)
            if log:
                term = load(u, k * LANES) - known / rule.power[k]
            else:
                term = (
                    load(powers, 0) * chain_sum(u, v, zero, rule, k, zero) - known
                ) / rule.power[k]
            store(v, k * LANES, term)
        scatter(v, zero, terms, lanes, result, first, columns)


@kernel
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


@helper
def _horner(coefficients: Any, offsets: Any, tree: Any, sums: Any) -> None:
    """Give each monomial its coefficient plus its children's sums, each times its own offset."""
    start, children, pivot = tree
    parents = len(start) - 1
    store(sums, 0, coefficients[0])
    for k in range(parents - 1, -1, -1):
        total = repeated(coefficients[np.uintp(k)])
        for entry in range(start[np.uintp(k)], start[np.uintp(k + 1)]):
            child = children[entry]
            below = load(sums, child * LANES) if child < parents else repeated(coefficients[child])
            total = muladd(below, load(offsets, pivot[entry] * LANES), total)
        store(sums, k * LANES, total)


@kernel
def evaluate(
    points: Any, owners: Any, centres: Any, coefficients: Any, tree: Any, values: Any
) -> None:
    """Write, for each point, the value of the polynomial in the row that `owners` gives it.

    Points are sorted by owner, a share at a time, so that all the lanes have one polynomial.
    """
    offsets, sums = aligned(len(points)), aligned(len(tree[0]))
    share = max(_SORTED_POINTS, len(centres))
    order = np.zeros(min(share, len(owners)), np.uintp)
    for first in range(0, len(owners), share):
        last = min(first + share, len(owners))
        ends = np.zeros(len(centres) + 1, np.intp)
        for point in range(first, last):
            ends[np.uintp(owners[point] + 1)] += 1
        for owner in range(len(centres)):
            ends[owner + 1] += ends[owner]
        for point in range(first, last):
            slot = np.uintp(owners[point])
            order[np.uintp(ends[slot])] = point
            ends[slot] += 1
        done = 0
        for owner in range(len(centres)):
            while done < ends[owner]:
                lanes = min(LANES, ends[owner] - done)
                for axis in range(len(points)):
                    row, centre = points[axis], centres[owner, axis]
                    for lane in range(lanes):
                        offset = row[order[np.uintp(done + lane)]] - centre
                        offsets[np.uintp(axis * LANES + lane)] = offset
                _horner(coefficients[owner], offsets, tree, sums)
                for lane in range(lanes):
                    values[order[np.uintp(done + lane)]] = sums[lane]
                done += lanes
