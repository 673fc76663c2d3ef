"""The activations of networks inside compiled kernels, for `Lanes` of values at a time."""

import math

from symphys.kernels.cache import helper
from symphys.kernels.lanes import (
    WIDTH,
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

_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, 0, -1))
_ATANH_SERIES = tuple(2 / power for power in range(35, 0, -2))
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_UNDERFLOW = 708.0


@helper
def split_decay(x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """For x in [0, 708], return a power of two a, b and c with ``exp(-x) = a * (1 + b*c)``."""
    halvings = floor(muladd(x, 1 / math.log(2), 0.5))
    rest = (halvings * _LN2_HIGH - x) + halvings * _LN2_LOW
    total = repeated(0.0)
    for coefficient in _EXP_SERIES:
        total = muladd(total, rest, coefficient)
    return power_of_two(0.0 - halvings), total, rest


@helper
def decay(x: Lanes) -> Lanes:
    """Return ``exp(-x)`` for x >= 0; past 400, its value there."""
    scale, ratio, rest = split_decay(least(400.0, x))
    return muladd(ratio, rest, 1.0) * scale


@helper
def log_one_plus(x: Lanes) -> Lanes:
    """Return ``log(1 + x)`` for x from 0 to 1."""
    ratio = x / (2.0 + x)
    total = repeated(0.0)
    for coefficient in _ATANH_SERIES:
        total = muladd(total, ratio * ratio, coefficient)
    return total * ratio


@helper
def own_series(kind: int, z: Lanes, degree: int, terms: Array) -> None:
    """Fill the rows of ``terms`` with an activation's Taylor coefficients at z.

    A line's terms stop after the slope, which is NaN on a kink. ``terms`` has two rows at least.
    """
    if kind <= RELU:
        slope = if_less(0.0, z, 1.0, if_less(z, 0.0, 0.0, math.nan))
        store(terms, 0, z if kind == IDENTITY else most(0.0, z))
        store(terms, WIDTH, repeated(1.0) if kind == IDENTITY else slope)
        return
    # The sigmoid is (1 + tanh(z/2)) / 2, and the others are made of the sigmoid.
    x = size(z) * (2.0 if kind == TANH else 1.0)
    scale, ratio, rest = split_decay(least(_UNDERFLOW, x))
    scale = if_less(_UNDERFLOW, x, 0.0, scale)
    # Neither 1 - exp(-x) nor 1 - tanh² is found by subtraction, which would lose their digits.
    tail, fall = muladd(scale, ratio * rest, scale), muladd(scale, ratio * rest, scale - 1.0)
    large = 1.0 / (1.0 + tail)
    store(terms, 0, if_less(z, 0.0, fall, 0.0 - fall) * large)
    store(terms, WIDTH, 4.0 * tail * large * large)
    for k in range(1, degree):
        square = repeated(0.0)
        for j in range(k + 1):
            square = muladd(load(terms, j * WIDTH), load(terms, (k - j) * WIDTH), square)
        store(terms, (k + 1) * WIDTH, square * (-1 / (k + 1)))
    if kind == TANH:
        return
    gate, factor = if_less(z, 0.0, tail, 1.0) * large, 0.5
    if kind == SOFTPLUS:
        store(terms, 0, most(0.0, z) + log_one_plus(tail))
    else:
        store(terms, 0, gate if kind == SIGMOID else z * gate)
    for k in range(1, degree + 1):
        factor /= 2
        lower, gate = gate, load(terms, k * WIDTH) * factor
        if kind == SOFTPLUS:
            store(terms, k * WIDTH, lower / k)
        else:
            store(terms, k * WIDTH, gate if kind == SIGMOID else muladd(z, gate, lower))
