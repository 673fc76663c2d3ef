"""The kernel's arithmetic for one neuron: activations, and linear bounds on their products.

docs/soundness.md derives each bound.
"""

import math

import numpy as np

from symphys.kernels.activations import RELU, SILU, SOFTPLUS, TANH, decay, log_one_plus
from symphys.kernels.cache import helper
from symphys.kernels.lanes import (
    Lanes,
    if_less,
    least,
    load,
    most,
    muladd,
    repeated,
    size,
    store,
)
from symphys.symbolic.atoms import Array

NODES = 9
"""An activation is sampled at this many evenly spaced points of a neuron's range."""
SPACING = 2 / (NODES - 1)
TINY = 1e-150
"""Added to every error, it covers underflow and the tail of `decay`."""
NEAR = 2.0**-44
"""Covers the rounding of one neuron's arithmetic: 512 times that of one operation."""

# Rows of the table of samples: the activation and its first two derivatives, a plain factor,
# and the edge of a polygon.
FACTOR, EDGE = 3, 4
# Between samples a function is taken to be a line or, where BOWED is one, the parabola through
# three of them. STRAY is the most that it strays from that.
BOWED, STRAY = NODES, NODES + 1

# These choose among lines, all of which are sound. They were found by measurement.
_SHRINK, _LEANING_SHRINK = 0.2, 0.4
_TILT, _TURN, _EASE = 0.55, 0.4, 0.5
_TWIST = 0.0642
"""A little over 1 / sqrt(243), the constant in the error of a parabola through three samples."""


@helper
def _is_single(numbers: Array) -> bool:
    return np.finfo(numbers.dtype).bits == 32


@helper
def near(numbers: Array) -> float:
    """Return NEAR, or its like for an array of singles."""
    return 2.0**-15 if _is_single(numbers) else NEAR


@helper
def tiny(numbers: Array) -> float:
    """Return TINY, or its like for an array of singles."""
    return 1e-18 if _is_single(numbers) else TINY


@helper
def _sample_linear(table: Array, kind: int, centre: Lanes, radius: Lanes) -> None:
    """Fill the table for the identity or a ReLU, whose chord is exact at both ends."""
    low, high = centre - radius, centre + radius
    first, last, slope, kink = low, high, repeated(1.0), repeated(0.0)
    if kind == RELU:
        first, last = most(0.0, low), most(0.0, high)
        kink = if_less(0.0, low, 0.0, if_less(high, 0.0, 0.0, 1.0))
        slope = if_less(0.0, low, 1.0, 0.5 * kink)
    gap = kink * (0.25 * high) * (size(low) / radius)
    for node in range(NODES):
        store(table, (0, node), first + (last - first) * (node * SPACING / 2) - gap)
        store(table, (1, node), slope)
        store(table, (2, node), 0.0)
    for order in range(3):
        store(table, (order, BOWED), 0.0)
    store(table, (0, STRAY), gap + near(table) * (size(centre) + radius))
    store(table, (1, STRAY), 0.5 * kink)
    store(table, (2, STRAY), if_less(0.0, kink, math.inf, 0.0))


@helper
def sample(table: Array, kind: int, centre: Lanes, radius: Lanes) -> None:
    """Fill the table with an activation and two derivatives across ``centre`` ± ``radius``."""
    if kind <= RELU:
        _sample_linear(table, kind, centre, radius)
        return
    # tanh(z) is 2*sigmoid(2*z) - 1, so every smooth activation is made of the sigmoid s.
    scale = 2.0 if kind == TANH else 1.0
    reach = 60.0 if _is_single(table) else 400.0
    for node in range(NODES):
        z = scale * muladd(radius, node * SPACING - 1, centre)
        tail = decay(least(reach, size(z)))
        large = 1.0 / (1.0 + tail)
        small = tail * large
        s, bell = if_less(z, 0.0, small, large), small * large
        turn = bell * if_less(z, 0.0, large - small, small - large)
        value, slope, bend = s, bell, turn
        if kind == TANH:
            value, slope, bend = 2.0 * s - 1.0, 4.0 * bell, 8.0 * turn
        elif kind == SOFTPLUS:
            value, slope, bend = most(0.0, z) + log_one_plus(tail), s, bell
        elif kind == SILU:
            value, slope, bend = z * s, muladd(z, bell, s), muladd(z, turn, 2.0 * bell)
        store(table, (0, node), value)
        store(table, (1, node), slope)
        store(table, (2, node), bend)

    # No derivative of s up to the fifth exceeds s', which is greatest nearest to zero.
    far = size(centre) + radius
    tail = decay(least(reach, scale * most(0.0, size(centre) - radius - near(table) * far)))
    s1 = tail / ((1.0 + tail) * (1.0 + tail))
    s0 = if_less(centre + radius, 0.0, tail, 1.0)
    s2, s3, s4 = least(0.0963, s1), least(0.125, s1), least(0.1277, s1)
    peaks = (s0, s1, s2, s3, s4, s1)
    if kind == TANH:
        peaks = (most(s0, 1.0), 4.0 * s1, 8.0 * s2, 16.0 * s3, 32.0 * s4, 64.0 * s1)
    elif kind == SOFTPLUS:
        peaks = (s0 * (far + 1.0), s0, s1, s2, s3, s4)
    elif kind == SILU:
        peaks = (
            far * s0,
            least(1.1, muladd(far, s1, s0)),
            least(0.5, muladd(far, s2, 2.0 * s1)),
            least(0.31, muladd(far, s3, 3.0 * s2)),
            least(0.5, muladd(far, s4, 4.0 * s3)),
            muladd(far, s1, 5.0 * s4),
        )
    gap = radius * SPACING
    for order in range(3):
        level, slope, bend = peaks[order], peaks[order + 1], peaks[order + 2]
        stray = least(least(bend * gap * gap / 8.0, slope * gap / 2.0), 2.0 * level)
        twist = peaks[order + 3] * gap * gap * gap * _TWIST
        store(table, (order, BOWED), if_less(twist, stray, 1.0, 0.0))
        stray = least(twist, stray)
        store(
            table,
            (order, STRAY),
            stray + near(table) * muladd(slope, far, level) + tiny(table) * (1.0 + far),
        )


@helper
def _bulge(table: Array, row: int, node: int) -> Lanes:
    """Return how far the function is above its chord, halfway from this node to the one before."""
    first = (node - 1) // 2 * 2
    outer = load(table, (row, first)) + load(table, (row, first + 2))
    return muladd(load(table, (row, first + 1)), 0.25, -0.125 * outer) * load(table, (row, BOWED))


@helper
def _widened(
    low: Lanes, high: Lanes, start: Lanes, end: Lanes, bulge: Lanes
) -> tuple[Lanes, Lanes]:
    """Take in the end of a parabola and, by the control points of its halves, what comes before."""
    middle, quarter = muladd(start + end, 0.5, bulge), 0.25 * size(end - start)
    return least(low, least(end, middle - quarter)), most(high, most(end, middle + quarter))


@helper
def _limited(value: Lanes, limit: Lanes) -> Lanes:
    return most(0.0 - limit, least(limit, value))


@helper
def _outline(table: Array, row: int) -> tuple[Lanes, Lanes, Lanes]:
    """Return the slope of a row's chord, its middle's height above that, and roughly its mean."""
    first, last = load(table, (row, 0)), load(table, (row, NODES - 1))
    middle = load(table, (row, NODES // 2))
    return 0.5 * (last - first), middle - 0.5 * (first + last), (first + middle + last) * (1 / 3)


@helper
def chord(table: Array, row: int, lean: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return a, c and e such that a row is within e of ``a*t + c``, for t in [-1, 1].

    A ``lean`` of 1 or -1 says that the lower or the upper side matters. If the row bulges towards
    that side, a flatter line touches it nearly as well, and passes less on.
    """
    rise, bow, _ = _outline(table, row)
    rise -= _EASE * _limited(rise, most(0.0, -1.3 * lean * bow))
    low = high = before = load(table, (row, 0)) + rise
    for node in range(1, NODES):
        rest = muladd(rise, 1 - node * SPACING, load(table, (row, node)))
        low, high = _widened(low, high, before, rest, _bulge(table, row, node))
        before = rest
    error = 0.5 * (high - low) + load(table, (row, STRAY))
    return (
        rise,
        0.5 * (low + high),
        error + near(table) * (size(low) + size(high) + size(rise) + error),
    )


@helper
def _reach(t: float, together: Lanes, apart: Lanes) -> Lanes:
    """Bound v above at a node, so that the line between nodes clears the polygon's corners."""
    edge = least(1.0, least(together - t, apart + t))
    for corner in (together - 1.0, 1.0 - apart):
        gap = least(SPACING, size(corner - t))
        edge = muladd(gap, 1.0 - gap * (1 / SPACING), edge)
    return edge


@helper
def _line(table: Array, row: int, centre: Lanes, radius: Lanes, lean: float) -> tuple[Lanes, Lanes]:
    """Choose the slopes a and b of `times`.

    A ``lean`` of 1 or -1 fits the product's lower or upper side closely, at the other's cost.
    """
    climb, bow, mean = _outline(table, row)
    steady = _limited(0.8 * centre / radius, 1.0)
    rise = climb * (centre - if_less(mean, 0.0, -_TURN, _TURN) * lean * radius)
    mean -= _TILT * lean * steady * (bow + size(climb))
    # Whatever a and b pass on widens the result, so smaller ones than the best fit do better.
    cut = _SHRINK * size(bow)
    if lean:
        cut = _LEANING_SHRINK * size(climb)
        # Within this of the chord's slope, a line still touches the side that matters.
        free = muladd(size(climb), radius, most(0.0, -lean * bow * centre))
        rise -= _EASE * _limited(climb * centre, free)
    return rise, mean - _limited(mean, cut)


@helper
def times(
    table: Array,
    row: int,
    centre: Lanes,
    radius: Lanes,
    together: Lanes,
    apart: Lanes,
    lean: float,
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return a, b, c and e such that ``f(t) * (centre + radius*v)`` is within e of a line.

    The line is ``a*t + b*radius*v + c``, and f is a row of the table. Both t and v lie in [-1, 1],
    with ``|t + v| <= together`` and ``|t - v| <= apart``.
    """
    apart = most(apart, 2.0 + near(table) - together)
    for node in range(NODES):
        store(table, (EDGE, node), _reach(node * SPACING - 1, together, apart) * radius)
    rise, level = _line(table, row, centre, radius, lean)
    # The product is linear in v, so its extremes are on the polygon's upper and lower edges.
    # The lower edge is the upper one turned round, so the two are followed from opposite ends.
    low, high = repeated(math.inf), repeated(-math.inf)
    peak, skew = size(level), repeated(0.0)
    for way in (1.0, -1.0):
        edge = value = rest = repeated(0.0)
        for node in range(NODES):
            t, place = node * SPACING - 1, node if way > 0 else NODES - 1 - node
            edge_before, value_before, rest_before = edge, value, rest
            edge, value = load(table, (EDGE, node)) * way, load(table, (row, place))
            rest = muladd(value - level, edge, muladd(value, centre, -way * t * rise))
            if node:
                bulge, step = _bulge(table, row, place + (way < 0)), edge - edge_before
                skew = most(skew, size(bulge * step))
                bulge *= muladd(step, -0.5, edge + centre)
                bulge = muladd(0.25 * step, value_before - value, bulge)
                low, high = _widened(low, high, rest_before, rest, bulge)
            else:
                low, high = least(low, rest), most(high, rest)
            peak = most(peak, size(value))
    extent = size(centre) + radius
    error = muladd(load(table, (row, STRAY)), extent, 0.5 * (high - low) + 0.2 * skew)
    return rise, level, 0.5 * (low + high), error + near(table) * (8.0 * peak * extent + error)
