"""Elementary functions of whole vectors. Each but the power is named for its row of the table.

They are right to three or four units in the last place, and treat zeros, infinities and NaN as
NumPy does.
"""

import math
from collections.abc import Callable, Sequence

from symphys.kernels.evaluator.vectors import Vector

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_LOG10_E_HIGH, _LOG10_E_LOW = 0.4342944819032518, 1.098319650216765e-17
_EXP_SERIES = [1 / math.factorial(power) for power in range(2, 14)]
_ATANH_SERIES = [2 / power for power in range(3, 25, 2)]
_SINE_SERIES = [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 11)]
_ATAN_SERIES = [(-1) ** k / (2 * k + 1) for k in range(1, 21)]
_LEAST_NORMAL = 2.0**-1022
_STEEP = 1 + math.sqrt(2)
_PI_PARTS = (math.pi, 1.2246467991473532e-16, -2.9947698097183397e-33)
_ROUNDER = 1.5 * 2.0**52
"""Adding this rounds a number to a whole one, and leaves that in the lowest bits."""
_ONE_BITS, _ROOT_HALF_BITS, _TWO_52_BITS = 0x3FF << 52, 0x3FE6A09E667F3BCD, 0x433 << 52


def _polynomial(x: Vector, coefficients: Sequence[Vector | float]) -> Vector:
    """Estrin's scheme, whose products do not wait on each other as Horner's do."""
    pairs = zip(coefficients[::2], coefficients[1::2], strict=False)
    paired: list[Vector | float] = [x.muladd(high, low) for low, high in pairs]
    paired += coefficients[2 * len(paired) :]
    return _polynomial(x * x, paired) if len(paired) > 1 else x.like(paired[0])


def _power_of_two(whole: Vector) -> Vector:
    return (whole + (_ROUNDER + 1023)).on_bits(("shl", 52))


def _split_exp(x: Vector, low: Vector | None = None) -> tuple[Vector, Vector]:
    """Return a whole number n and a small p with ``exp(x + low) = 2**n * (1 + p)``."""
    doublings = x.muladd(1 / math.log(2), _ROUNDER) - _ROUNDER
    rest = doublings.muladd(-_LN2_LOW, doublings.muladd(-_LN2_HIGH, x))
    rest = rest if low is None else rest + low
    return doublings, (rest * rest).muladd(_polynomial(rest, _EXP_SERIES), rest)


def _exp(x: Vector) -> Vector:
    x = (x < -750).choose(-750, x)
    doublings, excess = _split_exp((x > 750).choose(750, x))
    # Two factors reach the subnormal numbers and infinity, which one cannot.
    half = doublings.muladd(0.5, _ROUNDER) - _ROUNDER
    scale = _power_of_two(half)
    return scale.muladd(excess, scale) * _power_of_two(doublings - half)


def _split_log(x: Vector) -> tuple[Vector, Vector]:
    """For a finite x above zero, return two numbers whose sum is its logarithm to 60 bits."""
    subnormal = x < _LEAST_NORMAL
    return _split_normal_log(subnormal.choose(x * 2.0**54, x), subnormal.choose(54, 0))


def _split_normal_log(x: Vector, halvings: Vector | float) -> tuple[Vector, Vector]:
    """The same for a normal number, which is first halved so many times."""
    shifted = x.on_bits(("add", _ONE_BITS - _ROOT_HALF_BITS))
    doublings = shifted.on_bits(("lshr", 52), ("or_", _TWO_52_BITS)) - (halvings + (2.0**52 + 1023))
    excess = shifted.on_bits(("and_", 2**52 - 1), ("add", _ROOT_HALF_BITS)) - 1
    # log(1 + excess) is 2*atanh(ratio), and ``lost`` is what rounding took from twice the ratio.
    ratio = excess / (excess + 2)
    lost = (-ratio).intrinsic("fma", excess, ratio.muladd(-2, excess)) * (1 - ratio)
    square, whole, twice = ratio * ratio, doublings * _LN2_HIGH, ratio + ratio
    tail = (ratio * square).muladd(_polynomial(square, _ATANH_SERIES), lost)
    high = whole + twice
    return high, tail + doublings.muladd(_LN2_LOW, (whole - high) + twice)


def _logarithm_or_limit(x: Vector, logarithm: Vector) -> Vector:
    limit = x.equals(0).choose(-math.inf, (x < 0).choose(math.nan, x))
    return ((x > 0) & (x < math.inf)).choose(logarithm, limit)


def _log(x: Vector) -> Vector:
    high, low = _split_log(x)
    return _logarithm_or_limit(x, high + low)


def _log10(x: Vector) -> Vector:
    high, low = _split_log(x)
    small = low.muladd(_LOG10_E_HIGH, high * _LOG10_E_LOW)
    return _logarithm_or_limit(x, high.intrinsic("fma", _LOG10_E_HIGH, small))


def _power(base: Vector, exponent: Vector) -> Vector:
    """The usual case is short, and the C library takes the others. A base of zero is usual."""
    high, low = _split_normal_log(base, 0)
    logarithm = high + low
    product = logarithm * exponent
    lost = exponent.muladd((high - logarithm) + low, logarithm.intrinsic("fma", exponent, -product))
    doublings, excess = _split_exp(product, lost)
    scale, zero = _power_of_two(doublings), base.is_plus_zero() & (abs(exponent) > 0)
    value = zero.choose((exponent > 0).choose(0, math.inf), scale.muladd(excess, scale))
    usual = zero | (base > _LEAST_NORMAL) & (base < math.inf) & (abs(product) < 700)
    return (~usual).choose_seldom(lambda: base.intrinsic("pow", exponent), value)


def _tanh(x: Vector) -> Vector:
    decay = abs(x) * -2
    doublings, excess = _split_exp((decay < -50).choose(-50, decay))
    scale = _power_of_two(doublings)
    fall = scale.muladd(excess, scale - 1)
    return (fall / (fall + 2)).intrinsic("copysign", x)


def _log_one_plus(x: Vector) -> Vector:
    """For a finite x above -1; what rounding takes from the sum is put back."""
    total = x + 1
    high, low = _split_log(total)
    return high + (low + (x - (total - 1)) / total)


def _log1p(x: Vector) -> Vector:
    return x.equals(0).choose(x, _logarithm_or_limit(x + 1, _log_one_plus(x)))


def _softplus(x: Vector) -> Vector:
    return (x < 0).choose(0, x) + _log_one_plus(_exp(-abs(x)))


def _expm1(x: Vector) -> Vector:
    doublings, excess = _split_exp((x < -50).choose(-50, x))
    scale = _power_of_two(doublings)
    result = (x > 700).choose_seldom(lambda: _exp(x), scale.muladd(excess, scale - 1))
    return x.equals(0).choose(x, result)


def _half_exp(size: Vector, otherwise: Vector) -> Vector:
    """Half the exponential is finite a little further than the whole."""

    def by_its_root() -> Vector:
        root = _exp(size * 0.5)
        return root * 0.5 * root

    return (size > 700).choose_seldom(by_its_root, otherwise)


def _sinh(x: Vector) -> Vector:
    rise = _expm1(size := abs(x))
    return _half_exp(size, (rise + rise / (rise + 1)) * 0.5).intrinsic("copysign", x)


def _cosh(x: Vector) -> Vector:
    whole = _exp(size := abs(x))
    return _half_exp(size, (whole + 1 / whole) * 0.5)


def _area(size: Vector, excess: Vector) -> Vector:
    """Return ``log(1 + excess)``, which is ``log(2*size)`` for a size too large to square."""
    return (size > 1e150).choose_seldom(lambda: _log(size) + math.log(2), _log1p(excess))


def _asinh(x: Vector) -> Vector:
    excess = abs(x) + x * x / (x.muladd(x, 1).intrinsic("sqrt") + 1)
    return _area(abs(x), excess).intrinsic("copysign", x)


def _acosh(x: Vector) -> Vector:
    excess = (x < 1).choose(math.nan, x - 1)
    return _area(x, excess + (excess * (x + 1)).intrinsic("sqrt"))


def _atanh(x: Vector) -> Vector:
    size = (abs(x) > 1).choose(math.nan, abs(x))
    return (_log1p((size + size) / (1 - size)) * 0.5).intrinsic("copysign", x)


def _angle(rise: Vector, run: Vector) -> Vector:
    """Return the arctangent of a quotient of two sizes, from the nearest eighth of a turn."""
    steep, middling = rise > run * _STEEP, rise * _STEEP > run
    above = steep.choose(-run, middling.choose(rise - run, rise))
    rest = above / steep.choose(rise, middling.choose(rise + run, run))
    turns, square = steep.choose(0.5, middling.choose(0.25, 0)), rest * rest
    tail = (rest * square).muladd(_polynomial(square, _ATAN_SERIES), turns * _PI_PARTS[1])
    return turns.muladd(math.pi, rest + tail)


def _other_side(x: Vector) -> Vector:
    return ((1 - x) * (x + 1)).intrinsic("sqrt")


def _wave(x: Vector, name: str) -> Vector:
    """Return the sine or the cosine, as the sine of what is left after whole half turns."""
    lag = 0.5 * (name == "cos")
    marked = x.muladd(1 / math.pi, lag) + _ROUNDER
    rest, turns = x, (marked - _ROUNDER) - lag
    for part in _PI_PARTS:
        rest = turns.intrinsic("fma", -part, rest)
    square = rest * rest
    sine = (rest * square).muladd(_polynomial(square, _SINE_SERIES), rest)
    sign = marked.on_bits(("shl", 63), ("or_", _ONE_BITS))
    return (abs(x) > 1e9).choose_seldom(lambda: x.intrinsic(name), _within_one(sine * sign))


def _within_one(x: Vector) -> Vector:
    return (abs(x) > 1).choose(x.like(1).intrinsic("copysign", x), x)


ELEMENTARY: dict[str, Callable[..., Vector]] = {
    "power": _power,
    "exp": lambda a: _exp(a),
    "log": _log,
    "log10": _log10,
    "sin": lambda a: _wave(a, "sin"),
    "cos": lambda a: _wave(a, "cos"),
    "tan": lambda a: _wave(a, "sin") / _wave(a, "cos"),
    "atan": lambda a: _angle(abs(a), a.like(1)).intrinsic("copysign", a),
    "asin": lambda a: _angle(abs(a), _other_side(a)).intrinsic("copysign", a),
    "acos": lambda a: _angle((1 - a).intrinsic("sqrt"), (a + 1).intrinsic("sqrt")) * 2,
    "expm1": _expm1,
    "log1p": _log1p,
    "sinh": _sinh,
    "cosh": _cosh,
    "asinh": _asinh,
    "acosh": _acosh,
    "atanh": _atanh,
    "tanh": _tanh,
    "sigmoid": lambda a: 1 / (_exp(-a) + 1),
    "softplus": _softplus,
    "silu": lambda a: a / (_exp(-a) + 1),
}
