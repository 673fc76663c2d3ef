"""The kernel's arithmetic for one neuron: activations, and linear bounds on their products.

docs/soundness.md derives each bound.
"""

import math

from numba import njit

from symphys.expansion.lanes import (
    Lanes,
    floor,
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
from symphys.symbolic.atoms import Array

KINDS = ("identity", "relu", "tanh", "sigmoid", "softplus", "silu")
IDENTITY, RELU, TANH, SIGMOID, SOFTPLUS, SILU = range(len(KINDS))

NODES = 9
"""An activation is sampled at this many evenly spaced points of a neuron's range."""
SPACING = 2 / (NODES - 1)
TINY = 1e-150
"""Added to every error, it covers underflow and the tail of `decay`."""
NEAR = 2.0**-44
"""Covers the rounding of one neuron's arithmetic: 512 times that of one operation."""

# Rows of the table of samples: the activation and its first two derivatives, then a plain factor.
FACTOR = 3
# Each row ends with the most that the function strays from the line through adjacent samples.
STRAY = NODES

_SHRINK = 0.12
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(35, 0, -2))
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10

# Nothing here allocates, so reference counting is left out of the inner loops.
compiled = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)


@compiled
def decay(x: Lanes) -> Lanes:
    """Return ``exp(-x)`` for x >= 0; past 400, its value there."""
    x = least(400.0, x)
    halvings = floor(muladd(x, 1 / math.log(2), 0.5))
    rest = (halvings * _LN2_HIGH - x) + halvings * _LN2_LOW
    total = repeated(0.0)
    for coefficient in _EXP_SERIES:
        total = muladd(total, rest, coefficient)
    return total * power_of_two(0.0 - halvings)


@compiled
def log_one_plus(x: Lanes) -> Lanes:
    """Return ``log(1 + x)`` for x from 0 to 1."""
    ratio = x / (2.0 + x)
    total = repeated(0.0)
    for coefficient in _ATANH_SERIES:
        total = muladd(total, ratio * ratio, coefficient)
    return total * ratio


@compiled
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
    store(table, (0, STRAY), gap + NEAR * (size(centre) + radius))
    store(table, (1, STRAY), 0.5 * kink)
    store(table, (2, STRAY), if_less(0.0, kink, math.inf, 0.0))


@compiled
def sample(table: Array, kind: int, centre: Lanes, radius: Lanes) -> None:
    """Fill the table with an activation and two derivatives across ``centre`` ± ``radius``."""
    if kind <= RELU:
        _sample_linear(table, kind, centre, radius)
        return
    # tanh(z) is 2*sigmoid(2*z) - 1, so every smooth activation is made of the sigmoid s.
    scale = 2.0 if kind == TANH else 1.0
    for node in range(NODES):
        z = scale * muladd(radius, node * SPACING - 1, centre)
        tail = decay(size(z))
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

    # No derivative of s up to the fourth exceeds s', which is greatest nearest to zero.
    far = size(centre) + radius
    tail = decay(scale * most(0.0, size(centre) - radius - NEAR * far))
    s1 = tail / ((1.0 + tail) * (1.0 + tail))
    s0 = if_less(centre + radius, 0.0, tail, 1.0)
    s2, s3, s4 = least(0.0963, s1), least(0.125, s1), least(0.1277, s1)
    peaks = (s0, s1, s2, s3, s4)
    if kind == TANH:
        peaks = (repeated(1.0), 4.0 * s1, 8.0 * s2, 16.0 * s3, 32.0 * s4)
    elif kind == SOFTPLUS:
        peaks = (s0 * (far + 1.0), s0, s1, s2, s3)
    elif kind == SILU:
        peaks = (
            far * s0,
            least(1.1, muladd(far, s1, s0)),
            least(0.5, muladd(far, s2, 2.0 * s1)),
            least(0.31, muladd(far, s3, 3.0 * s2)),
            least(0.5, muladd(far, s4, 4.0 * s3)),
        )
    gap = radius * SPACING
    for order in range(3):
        level, slope, bend = peaks[order], peaks[order + 1], peaks[order + 2]
        stray = least(least(bend * gap * gap / 8.0, slope * gap / 2.0), 2.0 * level)
        store(table, (order, STRAY), stray + NEAR * muladd(slope, far, level) + TINY * (1.0 + far))


@compiled
def chord(table: Array) -> tuple[Lanes, Lanes, Lanes]:
    """Return a, c and e such that the activation is within e of ``a*t + c``, for t in [-1, 1]."""
    first, last = load(table, (0, 0)), load(table, (0, NODES - 1))
    rise = 0.5 * (last - first)
    low = high = first + rise
    for node in range(1, NODES):
        rest = muladd(rise, 1 - node * SPACING, load(table, (0, node)))
        low, high = least(low, rest), most(high, rest)
    error = 0.5 * (high - low) + load(table, (0, STRAY))
    return rise, 0.5 * (low + high), error + NEAR * (size(low) + size(high) + size(rise) + error)


@compiled
def _reach(t: float, together: Lanes, apart: Lanes) -> Lanes:
    """Bound v above at a node, so that the line between nodes clears the polygon's corners."""
    edge = least(1.0, least(together - t, apart + t))
    for corner in (together - 1.0, 1.0 - apart):
        edge += least(SPACING / 4, most(0.0, SPACING - size(corner - t)))
    return edge


@compiled
def times(
    table: Array, row: int, centre: Lanes, radius: Lanes, together: Lanes, apart: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return a, b, c and e such that ``f(t) * (centre + radius*v)`` is within e of a line.

    The line is ``a*t + b*radius*v + c``, and f is a row of the table. Both t and v lie in [-1, 1],
    with ``|t + v| <= together`` and ``|t - v| <= apart``.
    """
    apart = most(apart, 2.0 + NEAR - together)
    first, last = load(table, (row, 0)), load(table, (row, NODES - 1))
    middle = load(table, (row, NODES // 2))
    rise = 0.5 * (last - first) * centre
    # Whatever b passes on is amplified by later layers, so a smaller one than the mean does better.
    mean = (first + middle + last) * (1 / 3)
    cut = _SHRINK * (size(first - middle) + size(last - middle))
    level = mean - most(0.0 - cut, least(cut, mean))
    low, high = repeated(math.inf), repeated(-math.inf)
    jump, peak, before = repeated(0.0), size(level), first
    for node in range(NODES):
        t, value = node * SPACING - 1, load(table, (row, node))
        rest, lever = muladd(rise, -t, value * centre), (value - level) * radius
        top = muladd(lever, _reach(t, together, apart), rest)
        bottom = rest - lever * _reach(-t, together, apart)
        low, high = least(low, least(top, bottom)), most(high, most(top, bottom))
        jump, peak, before = most(jump, size(value - before)), most(peak, size(value)), value
    extent = size(centre) + radius
    error = (
        0.5 * (high - low) + load(table, (row, STRAY)) * extent + jump * radius * (SPACING * 3 / 8)
    )
    return rise, level, 0.5 * (low + high), error + NEAR * (8.0 * peak * extent + error)
