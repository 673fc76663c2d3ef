"""Lowers Taylor polynomials, regions and covers to statements."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import sympy

from symphys.display import describe_point
from symphys.errors import LimitError
from symphys.expansion.covers.cover import Cover
from symphys.expansion.covers.partition import Partition
from symphys.expansion.regions.region import Region, describe_error
from symphys.expansion.series.monomials import Monomials
from symphys.expansion.series.polynomial import Polynomial
from symphys.interop.exports.lowering.building import Builder
from symphys.interop.exports.lowering.models import Lowering, shell
from symphys.interop.exports.lowering.statements import Descend, Listing, Routine, element
from symphys.model.values import Box
from symphys.symbolic.atoms import number, symbol

MAX_TERMS = 100_000
# A compiler's time grows with the square of the terms that are written out one by one.
_MOST_WRITTEN_OUT = 300


def add_polynomial(listing: Listing, name: str, polynomial: Polynomial, gradient: bool) -> None:
    """Add a function of the inputs that vary."""
    single = polynomial.single()
    lowering = Lowering(shell(single.variables, single.output), listing)
    places = {axis: k for k, axis in enumerate(single.table.axes.tolist())}

    def routine(slopes: bool) -> Routine:
        builder = lowering.builder()
        return builder.finish(
            "polynomial", "The polynomial.", _one(builder, single, places, slopes)
        )

    note = f"A Taylor polynomial of degree {single.degree} about {describe_point(single.at)}."
    _add(lowering, name, routine, gradient, note)


def add_region(listing: Listing, name: str, region: Region, gradient: bool) -> None:
    """Add a function of all inputs, which holds only inside the box."""
    single = region.polynomial
    lowering = Lowering(single.model or shell(single.inputs, single.output), listing)
    places = {axis: axis for axis in range(len(single.inputs))}

    def routine(slopes: bool) -> Routine:
        builder = _inside(lowering, region.box)
        return builder.finish(
            "polynomial", "The polynomial.", _one(builder, single, places, slopes)
        )

    error = describe_error(region.error, region.tol, region.relative, region.certified)
    _add(lowering, name, routine, gradient, f"A polynomial of degree {region.degree}: {error}.")


def add_cover(listing: Listing, name: str, cover: Cover, gradient: bool) -> None:
    """Add a function that finds a point's cell. In a cell with no polynomial, the model answers."""
    lowering, count = Lowering(cover.model, listing), len(cover.inputs)
    covered = cover.covered[:, None]
    cells = np.hstack([~covered, cover.centres, np.where(covered, cover.coefficients, 0)])
    tree, rows = listing.table("tree", _tree(cover.partition)), listing.table("cells", cells)

    def routine(slopes: bool) -> Routine:
        builder = _inside(lowering, cover.domain)
        row = builder.variable(cells.shape[1])
        builder.add(Descend(row, tree, rows, _depth(cover.partition)))
        is_gap, *stored = (element(row, k) for k in range(cells.shape[1]))
        offsets = {k: builder.let(element("x", k) - stored[k]) for k in range(count)}
        results = _horner(builder, cover.table, stored[count:], offsets, slopes)
        if not covered.all():
            exact = builder.invoke(lowering.routine(slopes, checked=False), "x", where=is_gap)
            results = [near + far for near, far in zip(results, exact, strict=True)]
        return builder.finish("cover", "The polynomial of the cell that holds x.", results)

    error = describe_error(cover.errors.max(), cover.tol, cover.relative, cover.certified)
    _add(lowering, name, routine, gradient, f"A cover of {len(cover):,} cells: {error}.")


def _add(
    lowering: Lowering, name: str, routine: Callable[[bool], Routine], gradient: bool, note: str
) -> None:
    routines = routine(False), routine(True) if gradient else None
    lowering.listing.entries.append(lowering.entry(name, *routines, [note]))


def _inside(lowering: Lowering, box: Box) -> Builder:
    builder = lowering.builder()
    for k, (name, (low, high)) in enumerate(box.items()):
        problem = f"{name!r} is outside [{low!r}, {high!r}]"
        for margin in (element("x", k) - number(low), number(high) - element("x", k)):
            lowering.check(builder, margin, False, problem)
    lowering.compute(builder, [])
    return builder


def _one(
    builder: Builder, single: Polynomial, places: dict[int, int], slopes: bool
) -> list[sympy.Expr]:
    offsets = {
        axis: builder.let(element("x", k) - number(single.centre[axis]))
        for axis, k in places.items()
    }
    if len(single.table) > _MOST_WRITTEN_OUT:
        return _by_degree(builder, single, offsets, slopes)
    return _horner(builder, single.table, list(map(number, single.coefficients)), offsets, slopes)


def _by_degree(
    builder: Builder, single: Polynomial, offsets: dict[int, sympy.Symbol], slopes: bool
) -> list[sympy.Expr]:
    """Make each degree's monomials from the last's, and multiply them by tables of coefficients."""
    table, store = single.table, builder.listing.table
    if len(table) > MAX_TERMS:
        raise LimitError(
            f"{len(table):,} terms are past the limit of {MAX_TERMS:,} for exported code. "
            "Export polynomial.truncated(degree)."
        )
    columns = np.zeros((len(table), 1 + len(offsets) * slopes))
    columns[:, 0] = single.coefficients
    for column, axis in enumerate(list(offsets) * slopes, 1):
        rows = np.flatnonzero(table.exponents[:, axis])
        lowered = table.index(table.exponents[rows] - (np.arange(len(single.inputs)) == axis))
        columns[lowered, column] = single.coefficients[rows] * table.exponents[rows, axis]
    factors = builder.pack([offsets.get(k, sympy.S.Zero) for k in range(len(single.inputs))])
    powers, before, sums = builder.pack([sympy.S.One]), 0, []
    for start, end in pairwise(table.sizes.tolist()):
        parents = builder.gather(powers, table.parent[start:end] - before)
        product = parents * builder.gather(factors, table.pivot[start:end])
        powers, before = builder.let(product, size=end - start).name, start
        bias = store("constants", columns[0] * (start == 1))
        sums.append(symbol(builder.affine(powers, store("coefficients", columns[start:end]), bias)))
    total = builder.let(sympy.Add(*sums), size=columns.shape[1])
    return [element(total.name, k) for k in range(columns.shape[1])]


def _horner(
    builder: Builder,
    table: Monomials,
    coefficients: Sequence[sympy.Expr],
    offsets: dict[int, sympy.Symbol],
    slopes: bool,
) -> list[sympy.Expr]:
    """Each monomial hands its sum to its parent. The slopes reuse those sums."""
    links = list(zip(table.parent.tolist(), table.pivot.tolist(), strict=True))
    terms, sums = [[value] for value in coefficients], list(coefficients)
    for k in reversed(range(len(table))):
        if len(terms[k]) > 1:
            sums[k] = builder.let(sympy.Add(*terms[k], evaluate=False))
        if k and sums[k] != 0:
            terms[links[k][0]].append(_times(sums[k], offsets[links[k][1]]))
    if not slopes:
        return sums[:1]
    powers = {0: sympy.S.One}
    parts: dict[int, list[sympy.Expr]] = {axis: [] for axis in offsets}
    for k, (parent, axis) in enumerate(links[1:], 1):
        if len(terms[k]) > 1:
            powers[k] = builder.let(_times(powers[parent], offsets[axis]))
        if sums[k] != 0:
            parts[axis].append(_times(sums[k], powers[parent]))
    return [sums[0], *(sympy.Add(*part, evaluate=False) for part in parts.values())]


def _times(first: sympy.Expr, second: sympy.Expr) -> sympy.Expr:
    """Multiply without SymPy's search for simplifications, which would take most of the time."""
    factors = [factor for factor in (*sympy.Mul.make_args(first), second) if factor != 1]
    return sympy.Mul(*factors, evaluate=False)


def _tree(partition: Partition) -> np.ndarray:
    onward = np.where(partition.axis < 0, partition.cell, partition.child)
    return np.column_stack([partition.axis, partition.cut, onward])


def _depth(partition: Partition) -> int:
    depth, nodes = 0, np.zeros(1, np.intp)
    while (children := partition.child[nodes[partition.axis[nodes] >= 0]]).size:
        depth, nodes = depth + 1, np.r_[children, children + 1]
    return depth
