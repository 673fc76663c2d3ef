"""The kernel's operations on rows of coefficients; `kernel` describes their layout."""

import numpy as np

from symphys.kernels.cache import helper
from symphys.kernels.lanes import Lanes, if_less, load, muladd, repeated, size, store
from symphys.proof.zonotopes.relaxations import (
    FACTOR,
    NODES,
    SPACING,
    STRAY,
    chord,
    near,
    times,
    tiny,
)
from symphys.symbolic.atoms import Array

BLOCK = 4
"""Weights are padded with idle neurons to a multiple of this."""

# Notes on each row: error that has no unknown, the new unknown's coefficient, and the radius.
NOTES = 4
SLACK, ERROR, RADIUS, INVERSE = range(NOTES)


@helper
def _store_block(rows: Array, first: int, column: int, sums: tuple[Lanes, ...]) -> None:
    for offset in range(BLOCK):
        store(rows, (first + offset, column), sums[offset])


@helper
def weigh(
    forms: Array, weights: Array, source: int, target: int, shape: tuple[int, int], term: int
) -> None:
    """Multiply one term of one part by a layer's weights, holding the sums in registers."""
    for block in range((shape[1] + BLOCK - 1) // BLOCK):
        a0 = a1 = a2 = a3 = repeated(0.0)
        for origin in range(shape[0]):
            x = load(forms, (source + origin, term))
            a0 = muladd(x, weights[origin, block, 0], a0)
            a1 = muladd(x, weights[origin, block, 1], a1)
            a2 = muladd(x, weights[origin, block, 2], a2)
            a3 = muladd(x, weights[origin, block, 3], a3)
        _store_block(forms, target + block * BLOCK, term, (a0, a1, a2, a3))


@helper
def pass_errors(
    forms: Array,
    notes: Array,
    weights: Array,
    source: int,
    target: int,
    shape: tuple[int, int],
    column: int,
) -> None:
    """Carry slack through a layer. Errors become unknowns from ``column`` on, unless it is 0."""
    for block in range((shape[1] + BLOCK - 1) // BLOCK):
        a0 = a1 = a2 = a3 = repeated(0.0)
        row = target + block * BLOCK
        for origin in range(shape[0]):
            slack, error = (
                load(notes, (source + origin, SLACK)),
                load(notes, (source + origin, ERROR)),
            )
            w = weights[origin, block]
            if column:
                for offset in range(BLOCK):
                    store(forms, (row + offset, column + origin), error * w[offset])
            else:
                slack += error
            a0, a1 = muladd(slack, abs(w[0]), a0), muladd(slack, abs(w[1]), a1)
            a2, a3 = muladd(slack, abs(w[2]), a2), muladd(slack, abs(w[3]), a3)
        _store_block(notes, row, SLACK, (a0, a1, a2, a3))


@helper
def measure(
    forms: Array, notes: Array, row: int, terms: np.ndarray, first: int, count: int, rounding: float
) -> None:
    """Note the most that a row's slack and its terms from ``first`` on can add up to."""
    total = load(notes, (row, SLACK))
    while terms[first] < count:
        total += size(load(forms, (row, terms[first])))
        first += 1
    total += rounding * (total + size(load(forms, (row, 0)))) + tiny(forms)
    store(notes, (row, RADIUS), total)
    store(notes, (row, INVERSE), 1.0 / total)


@helper
def activate(
    forms: Array,
    notes: Array,
    table: Array,
    function: int,
    rows: tuple[int, int],
    factor: tuple[Lanes, Lanes],
    count: int,
    lean: float,
) -> None:
    """Put ``f(z)`` in a row, times a factor that is a centre and a negligible radius."""
    (z, out), (scale, doubt) = rows, factor
    rise, middle, error = chord(table, function, if_less(scale, 0.0, -lean, lean))
    peak = size(middle) + size(rise) + error
    slope = scale * rise * load(notes, (z, INVERSE))
    store(forms, (out, 0), scale * middle)
    for term in range(1, count):
        store(forms, (out, term), slope * load(forms, (z, term)))
    error = size(scale) * error + doubt * peak + size(slope) * load(notes, (z, SLACK))
    store(notes, (out, ERROR), error)
    store(notes, (out, RADIUS), size(scale * middle) + size(scale * rise) + error)


@helper
def multiply(
    forms: Array,
    notes: Array,
    table: Array,
    function: int,
    rows: tuple[int, int, int],
    terms: np.ndarray,
    count: int,
    rounding: float,
    lean: float,
) -> None:
    """Put ``f(z) * u`` in a row, noting its error and, as its radius, its greatest size.

    ``terms`` lists those that z can have.
    """
    z, u, out = rows
    z_scale, u_scale = load(notes, (z, INVERSE)), load(notes, (u, INVERSE))
    z_slack, u_slack = load(notes, (z, SLACK)), load(notes, (u, SLACK))
    # The sizes of v's terms add up to one at most, so only the terms that t shares need a visit.
    together = apart = z_slack * z_scale + (1.0 + 4 * rounding)
    index = 1
    while terms[index] < count:
        term, index = terms[index], index + 1
        t, v = load(forms, (z, term)) * z_scale, load(forms, (u, term)) * u_scale
        together += size(t + v) - size(v)
        apart += size(t - v) - size(v)
    centre, radius = load(forms, (u, 0)), load(notes, (u, RADIUS))
    rise, level, middle, error = times(table, function, centre, radius, together, apart, lean)
    slope = rise * z_scale
    store(forms, (out, 0), middle)
    index = 1
    for term in range(1, count):
        moved = level * load(forms, (u, term))
        if term == terms[index]:
            moved, index = muladd(slope, load(forms, (z, term)), moved), index + 1
        store(forms, (out, term), moved)
    error += size(slope) * z_slack + size(level) * u_slack
    store(notes, (out, ERROR), error)
    store(notes, (out, RADIUS), size(middle) + size(rise) + size(level) * radius + error)


@helper
def second_derivative(
    forms: Array,
    notes: Array,
    table: Array,
    rows: tuple[int, int, int, int, int],
    terms: np.ndarray,
    count: int,
    rounding: float,
    lean: float,
) -> None:
    """Put ``f''(z)*u*v + f'(z)*w`` in a row. The last row of ``forms`` is free for working."""
    z, u, v, w, out = rows
    spare = len(forms) - 1
    centre, radius = load(forms, (u, 0)), load(notes, (u, RADIUS))
    for node in range(NODES):
        store(table, (FACTOR, node), muladd(radius, node * SPACING - 1, centre))
    store(table, (FACTOR, STRAY), near(table) * (size(centre) + radius))
    for function, operands in ((FACTOR, (u, v, spare)), (2, (z, spare, out)), (1, (z, w, spare))):
        side = 0.0 if function == FACTOR else lean
        multiply(forms, notes, table, function, operands, terms, count, rounding, side)
        if function == FACTOR:
            store(notes, (spare, SLACK), load(notes, (spare, ERROR)))
            measure(forms, notes, spare, terms, np.intp(1), count, rounding)
    for term in range(count):
        store(forms, (out, term), load(forms, (out, term)) + load(forms, (spare, term)))
    for note in (ERROR, RADIUS):
        store(notes, (out, note), load(notes, (out, note)) + load(notes, (spare, note)))


@helper
def pass_blame(
    forms: Array,
    notes: Array,
    blame: Array,
    row: int,
    weight: Lanes,
    terms: np.ndarray,
    first: int,
    count: int,
) -> None:
    """Share a weight among a row's unknowns, by how much each widens it."""
    weight *= load(notes, (row, INVERSE))
    while terms[first] < count:
        term, first = terms[first], first + 1
        store(blame, (term,), muladd(weight, size(load(forms, (row, term))), load(blame, (term,))))
