"""The compiled kernel: a network and its partial derivatives as zonotopes, many boxes at a time.

Each neuron carries up to four parts: its value, its derivatives along one or two inputs, and its
second derivative. A part is one row of ``forms``: a centre (term 0) and coefficients of unknowns
in [-1, 1]. The first unknowns are the box's sides. Each activation adds one for each of its
errors, so that errors which cancel in the network cancel in the bound too.
"""

import numpy as np
from numba import njit

from symphys.expansion.lanes import Lanes, load, muladd, repeated, size, store
from symphys.proof.relaxations import (
    FACTOR,
    NEAR,
    NODES,
    SPACING,
    STRAY,
    TINY,
    chord,
    compiled,
    sample,
    times,
)
from symphys.symbolic.atoms import Array

BLOCK = 4
"""Weights are padded with idle neurons to a multiple of this."""

# Notes on each row: error that has no unknown, the new unknown's coefficient, and the radius.
NOTES = 4
SLACK, ERROR, RADIUS, INVERSE = range(NOTES)


@compiled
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


@compiled
def _measure(forms: Array, notes: Array, row: int, first: int, count: int, rounding: float) -> None:
    """Note the most that a row's slack and its terms from ``first`` on can add up to."""
    total = load(notes, (row, SLACK))
    for term in range(first, count):
        total += size(load(forms, (row, term)))
    total += rounding * (total + size(load(forms, (row, 0)))) + TINY
    store(notes, (row, RADIUS), total)
    store(notes, (row, INVERSE), 1.0 / total)


@compiled
def _activate(forms: Array, notes: Array, table: Array, z: int, out: int, count: int) -> None:
    rise, middle, error = chord(table)
    slope = rise * load(notes, (z, INVERSE))
    store(forms, (out, 0), middle)
    for term in range(1, count):
        store(forms, (out, term), slope * load(forms, (z, term)))
    error += size(slope) * load(notes, (z, SLACK))
    store(notes, (out, ERROR), error)
    store(notes, (out, RADIUS), size(middle) + size(rise) + error)


@compiled
def _multiply(
    forms: Array,
    notes: Array,
    table: Array,
    function: int,
    rows: tuple[int, int, int],
    count: int,
    rounding: float,
) -> None:
    """Put ``f(z) * u`` in a row, noting its error and, as its radius, its greatest size."""
    z, u, out = rows
    z_scale, u_scale = load(notes, (z, INVERSE)), load(notes, (u, INVERSE))
    z_slack, u_slack = load(notes, (z, SLACK)), load(notes, (u, SLACK))
    together = apart = z_slack * z_scale + u_slack * u_scale + 4 * rounding
    for term in range(1, count):
        t, v = load(forms, (z, term)) * z_scale, load(forms, (u, term)) * u_scale
        together += size(t + v)
        apart += size(t - v)
    centre, radius = load(forms, (u, 0)), load(notes, (u, RADIUS))
    rise, level, middle, error = times(table, function, centre, radius, together, apart)
    slope = rise * z_scale
    store(forms, (out, 0), middle)
    for term in range(1, count):
        moved = muladd(slope, load(forms, (z, term)), level * load(forms, (u, term)))
        store(forms, (out, term), moved)
    error += size(slope) * z_slack + size(level) * u_slack
    store(notes, (out, ERROR), error)
    store(notes, (out, RADIUS), size(middle) + size(rise) + size(level) * radius + error)


@compiled
def _second_derivative(
    forms: Array,
    notes: Array,
    table: Array,
    rows: tuple[int, int, int, int, int],
    count: int,
    rounding: float,
) -> None:
    """Put ``f''(z)*u*v + f'(z)*w`` in a row. The last row of ``forms`` is free for working."""
    z, u, v, w, out = rows
    spare = len(forms) - 1
    centre, radius = load(forms, (u, 0)), load(notes, (u, RADIUS))
    for node in range(NODES):
        store(table, (FACTOR, node), muladd(radius, node * SPACING - 1, centre))
    store(table, (FACTOR, STRAY), NEAR * (size(centre) + radius))
    for function, operands in ((FACTOR, (u, v, spare)), (2, (z, spare, out)), (1, (z, w, spare))):
        _multiply(forms, notes, table, function, operands, count, rounding)
        if function == FACTOR:
            store(notes, (spare, SLACK), load(notes, (spare, ERROR)))
            _measure(forms, notes, spare, np.intp(1), count, rounding)
    for term in range(count):
        store(forms, (out, term), load(forms, (out, term)) + load(forms, (spare, term)))
    for note in (ERROR, RADIUS):
        store(notes, (out, note), load(notes, (out, note)) + load(notes, (spare, note)))


@compiled
def _pass_blame(
    forms: Array, notes: Array, blame: Array, row: int, weight: Lanes, first: int, count: int
) -> None:
    """Share a weight among a row's unknowns, by how much each widens it."""
    weight *= load(notes, (row, INVERSE))
    for term in range(first, count):
        store(blame, (term,), muladd(weight, size(load(forms, (row, term))), load(blame, (term,))))


@njit(
    "void(f8[:,:,:,::1], f8[:,::1], i8[::1], i8[::1], i8[::1], i8[:,::1], i8[::1], f8,"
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
    inputs: Array,
    outputs: Array,
    causes: Array,
    forms: Array,
    notes: Array,
    blame: Array,
    table: Array,
) -> None:
    """Fill ``outputs`` with the last part's affine form, and ``causes`` with each side's blame.

    ``counts`` is the number of terms before each layer's activation, ``used`` lists the terms
    that each part can have, and ``seeds`` the input along which a part starts as one.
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
            row = active + unit
            for term in range(given):
                store(forms, (row, term), load(inputs, (unit, term, group)))
            slack = load(inputs, (unit, given, group))
            store(notes, (row, SLACK), slack)
            _measure(forms, notes, row, start, given, rounding)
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
                for unit in range(after):
                    row, bias = target + unit, biases[layer, unit] if part == 0 else 0.0
                    slack = repeated(0.0)
                    for origin in range(before):
                        weight = matrix[origin, unit // BLOCK, unit % BLOCK]
                        slack = muladd(load(notes, (source + origin, SLACK)), abs(weight), slack)
                        if layer:
                            error = load(notes, (source + origin, ERROR))
                            store(forms, (row, old + part * before + origin), error * weight)
                    store(notes, (row, SLACK), slack + rounding * (slack + abs(bias)) + TINY)
                    store(forms, (row, 0), load(forms, (row, 0)) + bias)
                    _measure(forms, notes, row, given if final else start, count, rounding)
            if final:
                break
            # The last hidden layer needs to give only the part that is asked for.
            first = last if layer == layers - 2 else 0
            for unit in range(after):
                z = layer * parts * stride + unit
                sample(table, kinds[layer], load(forms, (z, 0)), load(notes, (z, RADIUS)))
                for part in range(first, parts):
                    own, out = z + part * stride, active + part * stride + unit
                    if part == 0:
                        _activate(forms, notes, table, z, out, count)
                    elif seeds[part] >= 0:
                        _multiply(forms, notes, table, start, (z, own, out), count, rounding)
                    else:
                        rows = (z, z + stride, own - stride, own, out)
                        _second_derivative(forms, notes, table, rows, count, rounding)
                    store(notes, (out, SLACK), rounding * load(notes, (out, RADIUS)))

        for term in range(counts[-1]):
            store(blame, (term,), 0.0)
        for unit in range(widths[-1]):
            row = active - stride + unit
            for term in range(given):
                store(outputs, (unit, term, group), load(forms, (row, term)))
            store(outputs, (unit, given, group), load(notes, (row, RADIUS)))
            _pass_blame(forms, notes, blame, row, repeated(1.0), given, counts[-1])
        # An activation's error grows with about the square of its neuron's radii.
        for layer in range(layers - 2, -1, -1):
            for unit in range(widths[layer + 1]):
                z, count, share = layer * parts * stride + unit, counts[layer], repeated(0.0)
                for part in range(parts):
                    share += load(blame, (count + part * widths[layer + 1] + unit,))
                _pass_blame(forms, notes, blame, z, 1.4 * share, start, count)
                _pass_blame(forms, notes, blame, z + last * stride, 0.6 * share, start, count)
        for term in range(1, given):
            store(causes, (term - 1, group), load(blame, (term,)))
