"""The compiled kernel: a network and its partial derivatives as zonotopes, many boxes at a time.

Each neuron carries up to four parts: its value, its derivatives along one or two inputs, and its
second derivative. A part is one row of ``forms``: a centre (term 0) and coefficients of unknowns
in [-1, 1]. The first unknowns are the box's sides. Each activation adds one for each of its
errors, so that errors which cancel in the network cancel in the bound too.
"""

import numpy as np
from numba import njit

from symphys.expansion.lanes import Lanes, helper, load, muladd, repeated, size, store
from symphys.proof.relaxations import (
    FACTOR,
    NEAR,
    NODES,
    SPACING,
    STRAY,
    TINY,
    chord,
    sample,
    times,
)
from symphys.symbolic.atoms import Array

BLOCK = 4
"""Weights are padded with idle neurons to a multiple of this."""

# Notes on each row: error that has no unknown, the new unknown's coefficient, and the radius.
NOTES = 4
SLACK, ERROR, RADIUS, INVERSE = range(NOTES)


@helper
def _weigh(
    forms: Array,
    weights: Array,
    source: int,
    target: int,
    shape: tuple[int, int],
    one: int,
    two: int,
) -> None:
    """Multiply two terms of one part by a layer's weights, holding the sums in registers."""
    for block in range((shape[1] + BLOCK - 1) // BLOCK):
        a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = repeated(0.0)
        for origin in range(shape[0]):
            x, y = load(forms, (source + origin, one)), load(forms, (source + origin, two))
            w0, w1 = weights[origin, block, 0], weights[origin, block, 1]
            w2, w3 = weights[origin, block, 2], weights[origin, block, 3]
            a0, a1, a2 = muladd(x, w0, a0), muladd(x, w1, a1), muladd(x, w2, a2)
            b0, b1, b2 = muladd(y, w0, b0), muladd(y, w1, b1), muladd(y, w2, b2)
            a3, b3 = muladd(x, w3, a3), muladd(y, w3, b3)
        row = target + block * BLOCK
        for term, sums in ((one, (a0, a1, a2, a3)), (two, (b0, b1, b2, b3))):
            for offset in range(BLOCK):
                store(forms, (row + offset, term), sums[offset])


@helper
def _pass_errors(
    forms: Array,
    notes: Array,
    weights: Array,
    source: int,
    target: int,
    shape: tuple[int, int],
    column: int,
) -> None:
    """Carry slack through a layer. Errors become unknowns from ``column`` on, or slack if it is 0."""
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
        for offset, total in enumerate((a0, a1, a2, a3)):
            store(notes, (row + offset, SLACK), total)


@helper
def _measure(
    forms: Array, notes: Array, row: int, terms: np.ndarray, first: int, count: int, rounding: float
) -> None:
    """Note the most that a row's slack and its terms from ``first`` on can add up to."""
    total = load(notes, (row, SLACK))
    while terms[first] < count:
        total += size(load(forms, (row, terms[first])))
        first += 1
    total += rounding * (total + size(load(forms, (row, 0)))) + TINY
    store(notes, (row, RADIUS), total)
    store(notes, (row, INVERSE), 1.0 / total)


@helper
def _activate(forms: Array, notes: Array, table: Array, z: int, out: int, count: int) -> None:
    rise, middle, error = chord(table)
    slope = rise * load(notes, (z, INVERSE))
    store(forms, (out, 0), middle)
    for term in range(1, count):
        store(forms, (out, term), slope * load(forms, (z, term)))
    error += size(slope) * load(notes, (z, SLACK))
    store(notes, (out, ERROR), error)
    store(notes, (out, RADIUS), size(middle) + size(rise) + error)


@helper
def _multiply(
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
def _second_derivative(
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
    store(table, (FACTOR, STRAY), NEAR * (size(centre) + radius))
    for function, operands in ((FACTOR, (u, v, spare)), (2, (z, spare, out)), (1, (z, w, spare))):
        side = 0.0 if function == FACTOR else lean
        _multiply(forms, notes, table, function, operands, terms, count, rounding, side)
        if function == FACTOR:
            store(notes, (spare, SLACK), load(notes, (spare, ERROR)))
            _measure(forms, notes, spare, terms, np.intp(1), count, rounding)
    for term in range(count):
        store(forms, (out, term), load(forms, (out, term)) + load(forms, (spare, term)))
    for note in (ERROR, RADIUS):
        store(notes, (out, note), load(notes, (out, note)) + load(notes, (spare, note)))


@helper
def _pass_blame(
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


@njit(
    "void(f8[:,:,:,::1], f8[:,::1], i8[::1], i8[::1], i8[::1], i8[:,::1], i8[::1], f8, f8[:,::1],"
    " f8[:,:,:,::1], f8[:,:,:,::1], f8[:,:,::1], f8[:,:,::1], f8[:,:,::1], f8[:,::1], f8[:,:,::1])",
    cache=True,
    nogil=True,
    error_model="numpy",
    _nrt=False,
)
def bound_network(
    weights: Array,
    biases: Array,
    widths: np.ndarray,
    kinds: np.ndarray,
    counts: np.ndarray,
    used: np.ndarray,
    seeds: np.ndarray,
    rounding: float,
    leans: Array,
    inputs: Array,
    outputs: Array,
    causes: Array,
    forms: Array,
    notes: Array,
    blame: Array,
    table: Array,
) -> None:
    """Fill ``outputs`` with the last part's affine form, and ``causes`` with each side's blame.

    ``counts`` is the number of terms before each layer's activation, whose errors get no
    unknowns if it does not grow. ``used`` lists the terms
    that each part can have, and ``seeds`` the input along which a part starts as one. ``leans``
    says for each neuron whether its lower bound (1) or its upper bound (-1) matters more.
    """
    layers, parts, stride, given = len(kinds), len(seeds), biases.shape[1], counts[0]
    last, active, start = parts - 1, len(kinds) * len(seeds) * stride, np.intp(1)
    for group in range(inputs.shape[2]):
        for unit in range(widths[0]):
            for part in range(parts):
                row = active + part * stride + unit
                for term in range(given):
                    store(forms, (row, term), 0.0)
                store(forms, (row, 0), 1.0 if unit == seeds[part] else 0.0)
                store(notes, (row, SLACK), 0.0)
                store(notes, (row, ERROR), 0.0)
            row = active + unit
            for term in range(given):
                store(forms, (row, term), load(inputs, (unit, term, group)))
            slack = load(inputs, (unit, given, group))
            store(notes, (row, SLACK), slack)
            _measure(forms, notes, row, used[0], start, given, rounding)
            extent = load(notes, (row, RADIUS)) + size(load(forms, (row, 0)))
            store(notes, (row, SLACK), muladd(extent, rounding, slack))

        for layer in range(layers):
            before, after = widths[layer], widths[layer + 1]
            old, count, matrix = counts[max(layer - 1, 0)], counts[layer], weights[layer]
            final = layer == layers - 1
            for part in range(last if final else 0, parts):
                source, target = active + part * stride, (layer * parts + part) * stride
                index = 0
                while used[part, index] < old:
                    one, two = used[part, index], used[part, index + 1]
                    two = two if two < old else one
                    _weigh(forms, matrix, source, target, (before, after), one, two)
                    index += 2
                column = old + part * before if count > old else 0
                _pass_errors(forms, notes, matrix, source, target, (before, after), column)
                for unit in range(after):
                    row, bias = target + unit, biases[layer, unit] if part == 0 else 0.0
                    slack = load(notes, (row, SLACK))
                    store(notes, (row, SLACK), slack + rounding * (slack + abs(bias)) + TINY)
                    store(forms, (row, 0), load(forms, (row, 0)) + bias)
                    _measure(
                        forms, notes, row, used[part], given if final else start, count, rounding
                    )
            if final:
                break
            # The last hidden layer needs to give only the part that is asked for.
            first = last if layer == layers - 2 else 0
            for unit in range(after):
                z, lean = layer * parts * stride + unit, leans[layer, unit]
                sample(table, kinds[layer], load(forms, (z, 0)), load(notes, (z, RADIUS)))
                for part in range(first, parts):
                    own, out = z + part * stride, active + part * stride + unit
                    if part == 0:
                        _activate(forms, notes, table, z, out, count)
                    elif seeds[part] >= 0:
                        _multiply(
                            forms,
                            notes,
                            table,
                            start,
                            (z, own, out),
                            used[0],
                            count,
                            rounding,
                            lean,
                        )
                    else:
                        rows = (z, z + stride, own - stride, own, out)
                        _second_derivative(
                            forms, notes, table, rows, used[last], count, rounding, lean
                        )
                    store(notes, (out, SLACK), rounding * load(notes, (out, RADIUS)))

        for term in range(counts[-1]):
            store(blame, (term,), 0.0)
        for unit in range(widths[-1]):
            row = active - stride + unit
            for term in range(given):
                store(outputs, (unit, term, group), load(forms, (row, term)))
            store(outputs, (unit, given, group), load(notes, (row, RADIUS)))
            _pass_blame(forms, notes, blame, row, repeated(1.0), used[last], given, counts[-1])
        # An activation's error grows with about the square of its neuron's radii.
        for layer in range(layers - 2, -1, -1):
            for unit in range(widths[layer + 1]):
                z, count, share = layer * parts * stride + unit, counts[layer], repeated(0.0)
                if counts[layer + 1] > count:
                    for part in range(parts):
                        share += load(blame, (count + part * widths[layer + 1] + unit,))
                else:
                    share = load(notes, (z, RADIUS)) * load(notes, (active - stride, SLACK))
                _pass_blame(forms, notes, blame, z, 1.4 * share, used[0], start, count)
                _pass_blame(
                    forms, notes, blame, z + last * stride, 0.6 * share, used[0], start, given
                )
        for term in range(1, given):
            store(causes, (term - 1, group), load(blame, (term,)))
