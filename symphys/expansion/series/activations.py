"""The series of a layer's activations, inside the kernel that expands a network.

A unit is one vector: a neuron at `LANES` points, or `LANES` neurons at one point. Its record holds
the output's slope by the unit, its value, and then the activation's own Taylor coefficients.
For a sigmoid the first of those is the value less a half, so that it obeys tanh's recurrence.
"""

import math
from typing import Any

from symphys.expansion.series.loops import LANES, chain, chain_sum
from symphys.kernels.activations import IDENTITY, RELU, SIGMOID, SOFTPLUS, TANH
from symphys.kernels.cache import helper
from symphys.kernels.lanes import (
    Lanes,
    if_less,
    least,
    load,
    most,
    muladd,
    power_of_two,
    repeated,
    size,
    store,
)
from symphys.kernels.loops import inlined, keep_small

ADJOINT, VALUE, OWN, SLOPE = range(0, 4 * LANES, LANES)
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ATANH_PAIRS = tuple((2 / power, 2 / (power + 2)) for power in range(33, 0, -4))
_ROUNDER = 1.5 * 2.0**52
_UNDERFLOW = 708.0


@inlined
def _logistic(kind: int, records: Any, first: int, last: int, span: int) -> None:
    """Write the value and slope of tanh or the sigmoid, neither by a difference that cancels.

    The exponential is Padé's of degree 6, whose division is then the sigmoid's own. Three short
    loops let the processor overlap several units, where one long loop would wait on itself.
    """
    factor = 2.0 if kind == TANH else 1.0
    for at in range(first, last, span):
        x = size(load(records, at + VALUE)) * factor
        clipped = least(_UNDERFLOW, x)
        power = muladd(clipped, -1 / math.log(2), _ROUNDER) - _ROUNDER
        store(records, at + OWN, muladd(power, _LN2_LOW, muladd(power, _LN2_HIGH, clipped)))
        store(records, at + SLOPE, if_less(_UNDERFLOW, x, 0.0, power_of_two(power)))
    for at in range(first, last, span):
        rest, scale = load(records, at + OWN), load(records, at + SLOPE)
        square = rest * rest
        even = muladd(muladd(muladd(square, 1 / 665280, 1 / 792), square, 5 / 44), square, 1.0)
        odd = muladd(muladd(square, 1 / 15840, 1 / 66), square, 0.5) * rest
        store(records, at + ADJOINT, even + odd)
        store(records, at + SLOPE, scale * (even - odd))
        store(records, at + OWN, muladd(1.0 - scale, even, muladd(scale, odd, odd)))
    for at in range(first, last, span):
        z, gap = load(records, at + VALUE), load(records, at + OWN)
        large, small = load(records, at + ADJOINT), load(records, at + SLOPE)
        inverse = factor / (large + small)
        centred = if_less(z, 0.0, -0.5, 0.5) * gap * inverse
        store(records, at + OWN, centred)
        store(records, at + SLOPE, large * small * inverse * inverse)
        if kind == TANH:
            store(records, at + VALUE, centred)
        elif kind == SIGMOID:
            store(records, at + VALUE, if_less(z, 0.0, small, large) * inverse)
        else:
            store(records, at + ADJOINT, small * inverse)


@helper
def own_series(kind: int, degree: int, records: Any, first: int, last: int, span: int) -> None:
    """Fill in some records, each `span` long, whose values are so far the activation's argument.

    The slope is NaN on a kink.
    """
    keep_small()
    if kind <= RELU:
        for at in range(first, last, span):
            z = load(records, at + VALUE)
            slope = if_less(0.0, z, 1.0, if_less(z, 0.0, 0.0, math.nan))
            store(records, at + VALUE, z if kind == IDENTITY else most(0.0, z))
            store(records, at + SLOPE, repeated(1.0) if kind == IDENTITY else slope)
            for k in range(1, degree):
                store(records, at + SLOPE + k * LANES, 0.0)
        return
    _logistic(kind, records, first, last, span)
    for k in range(1, degree - (kind == SOFTPLUS)):
        factor = -2 / (k + 1)
        for at in range(first + OWN, last, span):
            total = repeated(0.0)
            if k % 2 == 0:
                middle = load(records, at + k // 2 * LANES)
                total = 0.5 * middle * middle
            for j in range(0, (k + 1) // 2 * LANES, LANES):
                total = muladd(load(records, at + j), load(records, at + k * LANES - j), total)
            store(records, at + (k + 1) * LANES, total * factor)
    if kind > SIGMOID:
        _from_sigmoid(kind, degree, records, first, last, span)


@inlined
def _twice_atanh(x: Lanes) -> Lanes:
    """For x up to a third. Two sums side by side wait half as long as one."""
    square, even, odd = x * x, repeated(0.0), repeated(0.0)
    for first, second in _ATANH_PAIRS:
        even, odd = muladd(even, square * square, first), muladd(odd, square * square, second)
    return muladd(odd, square, even) * x


@inlined
def _from_sigmoid(kind: int, degree: int, records: Any, first: int, last: int, span: int) -> None:
    """Softplus is the sigmoid's integral, and silu its product with the argument.

    The adjoint's place holds the sigmoid at -|z| for now.
    """
    for at in range(first, last if kind == SOFTPLUS else first, span):
        small = load(records, at + ADJOINT)
        store(records, at + OWN, small / (2.0 - small))
    for at in range(first, last, span):
        z, small = load(records, at + VALUE), load(records, at + ADJOINT)
        lower = if_less(z, 0.0, small, 1.0 - small)
        if kind == SOFTPLUS:
            store(records, at + VALUE, most(0.0, z) + _twice_atanh(load(records, at + OWN)))
        else:
            store(records, at + VALUE, z * lower)
        for k in range(1, max(degree, 1) + 1):
            gate = load(records, at + OWN + k * LANES)
            term = lower * (1 / k) if kind == SOFTPLUS else muladd(z, gate, lower)
            store(records, at + OWN + k * LANES, term)
            lower = gate


@inlined
def bent(value: Lanes, slope: Lanes) -> Lanes:
    """Multiply by a slope. A neuron that rests on its kink, and does not move, bends nothing."""
    return if_less(0.0, size(value), value * slope, value)


@helper
def compose(
    kind: int, records: Any, span: int, units: int, series: Any, row: int, table: Any, top: Any
) -> None:
    """Put some units' series through a smooth activation.

    `series` has the arguments, the results and room for the slopes, each with a `row` to a unit.
    The terms past those carried are added to `top`, each weighed by its unit's adjoint, but for
    the share of the argument's own such term: the adjoints of the layer before account for that.
    """
    keep_small()
    inner, outer, slopes = series
    carried, sizes, rule = table
    lower, end = sizes[max(len(sizes) - 2, 0)], units * row
    for unit in range(units):
        if kind > SIGMOID:
            chain(inner, slopes, unit * row, records[unit * span + OWN :], 1, sizes, rule)
        else:
            store(outer, unit * row, load(records, unit * span + OWN))
            store(slopes, unit * row, load(records, unit * span + SLOPE))
    for k in range(1, carried):
        factor = 1 / rule.power[k]
        for at in range(0, end, row):
            store(outer, at + k * LANES, chain_sum(inner, slopes, at, rule, k, 0) * factor)
        if kind <= SIGMOID and k < lower:
            for at in range(0, end, row):
                store(
                    slopes, at + k * LANES, chain_sum(outer, outer, at, rule, k, 0) * (-2 * factor)
                )
    for k in range(carried, sizes[-1]):
        total = repeated(0.0)
        for unit in range(units):
            term = chain_sum(inner, slopes, unit * row, rule, k, 1)
            total = muladd(term, load(records, unit * span + ADJOINT), total)
        at = (k - carried) * LANES
        store(top, at, muladd(total, 1 / rule.power[k], load(top, at)))
