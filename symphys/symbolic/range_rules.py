"""Outward-rounded ranges of each function, for the operator table.

Each rule takes arrays ``low`` and ``high`` (a pair for each argument) and returns arrays that
enclose the real function's values between them. Both are NaN unless the function is defined
on the whole interval.
"""

import math
from collections.abc import Callable

import numpy as np

from symphys.symbolic.atoms import Array

Range = tuple[Array, Array]
RangeRule = Callable[..., Range]

RELATIVE_ERROR = 2.0**-48
"""What a library function may be off by: at least 16 units in the last place."""
ABSOLUTE_ERROR = 1e-300
"""Covers underflow, where relative accuracy is lost."""
_LARGEST = np.finfo(float).max
_SILU_TROUGH = (-1.27846455, -1.27846454)
_SILU_LEAST = -0.2784645427610739


def outward(low: Array, high: Array) -> Range:
    """Widen computed values by the error that a library function may have."""
    low, high = np.minimum(low, _LARGEST), np.maximum(high, -_LARGEST)
    return (
        low - (RELATIVE_ERROR * np.abs(low) + ABSOLUTE_ERROR),
        high + (RELATIVE_ERROR * np.abs(high) + ABSOLUTE_ERROR),
    )


def only(defined: np.ndarray, low: Array, high: Array) -> Range:
    """Return a range where ``defined``, and NaN elsewhere."""
    return np.where(defined, low, np.nan), np.where(defined, high, np.nan)


def increasing(
    function: Callable[[Array], Array],
    least: float = -math.inf,
    most: float = math.inf,
    zero: float | None = None,
    above: float | None = None,
) -> RangeRule:
    """The rule of a rising function that vanishes at ``zero`` and is defined past ``above``."""

    def rule(low: Array, high: Array) -> Range:
        bottom, top = outward(function(low), function(high))
        bottom, top = np.maximum(bottom, least), np.minimum(top, most)
        if zero is not None:
            bottom = np.where(low >= zero, np.maximum(bottom, 0), bottom)
            top = np.where(high <= zero, np.minimum(top, 0), top)
        return (bottom, top) if above is None else only(low > above, bottom, top)

    return rule


def within(rule: RangeRule, first: float, last: float) -> RangeRule:
    """The rule of a function that is defined from ``first`` to ``last``, both included."""
    return lambda low, high: only((low >= first) & (high <= last), *rule(low, high))


def acos(low: Array, high: Array) -> Range:
    return increasing(lambda x: np.arccos(-x), least=0, zero=-1)(-high, -low)


def _may_hold(low: Array, high: Array, phase: float, period: float) -> np.ndarray:
    """Whether ``phase`` plus some whole number of periods may lie in the interval."""
    first, last = (low - phase) / period, (high - phase) / period
    slack = RELATIVE_ERROR * (1 + np.maximum(np.abs(first), np.abs(last)))
    return np.isinf(slack) | (np.ceil(first - slack) <= last + slack)


def wave(function: Callable[[Array], Array], crest: float) -> RangeRule:
    """The rule of the sine or cosine."""

    def rule(low: Array, high: Array) -> Range:
        left, right = function(low), function(high)
        bottom, top = outward(np.minimum(left, right), np.maximum(left, right))
        return (
            np.where(_may_hold(low, high, crest + math.pi, math.tau), -1, np.maximum(bottom, -1)),
            np.where(_may_hold(low, high, crest, math.tau), 1, np.minimum(top, 1)),
        )

    return rule


def tan(low: Array, high: Array) -> Range:
    return only(~_may_hold(low, high, math.pi / 2, math.pi), *outward(np.tan(low), np.tan(high)))


def absolute(low: Array, high: Array) -> Range:
    return np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)


def cosh(low: Array, high: Array) -> Range:
    return increasing(np.cosh, least=1)(*absolute(low, high))


def trough(function: Callable[[Array], Array]) -> RangeRule:
    """The rule of SiLU, which falls to one least value and then rises."""

    def rule(low: Array, high: Array) -> Range:
        left, right = function(np.maximum(low, -_LARGEST)), function(np.maximum(high, -_LARGEST))
        bottom, top = outward(np.minimum(left, right), np.maximum(left, right))
        dips = (low <= _SILU_TROUGH[1]) & (high >= _SILU_TROUGH[0])
        bottom = np.where(dips, _SILU_LEAST, np.where(low >= 0, np.maximum(bottom, 0), bottom))
        return bottom, np.where(high <= 0, np.minimum(top, 0), top)

    return rule


def exact(function: Callable[..., Array]) -> RangeRule:
    """The rule of a function that never falls in any argument and never rounds."""
    return lambda *ends: (function(*ends[::2]), function(*ends[1::2]))


def step(low: Array, high: Array) -> Range:
    """At zero a kink has both of its one-sided slopes."""
    return np.heaviside(low, 0.0), np.heaviside(high, 1.0)


def spike(low: Array, high: Array) -> Range:
    """A step's derivative is a positive mass at zero."""
    return only(low <= high, np.zeros_like(low), np.where((low <= 0) & (high >= 0), np.inf, 0))
