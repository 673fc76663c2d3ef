"""The activations of networks inside compiled kernels, for `Lanes` of values at a time."""

import math

from symphys.kernels.cache import helper
from symphys.kernels.lanes import (
    Lanes,
    floor,
    least,
    muladd,
    power_of_two,
    repeated,
)

KINDS = ("identity", "relu", "tanh", "sigmoid", "softplus", "silu")
IDENTITY, RELU, TANH, SIGMOID, SOFTPLUS, SILU = range(len(KINDS))

_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, 0, -1))
_ATANH_SERIES = tuple(2 / power for power in range(35, 0, -2))
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10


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
