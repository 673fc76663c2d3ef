"""Interval arithmetic on arrays, rounded outward, that never loses a sign.

A result that needs no rounding gets none, so a margin that is exactly zero stays exactly zero.
Callers silence NumPy's floating-point warnings.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from symphys.symbolic.operators import Operator
from symphys.symbolic.range_rules import absolute, outward

_LEAST = math.ulp(0.0)
_NEVER_ZERO = {"exp", "sigmoid", "softplus", "cosh", "erfc", "gamma"}
_ZERO_ONLY_AT_ZERO = {"tanh", "atan", "sinh", "asinh", "erf", "abs", "silu", "min", "max"}
_ZERO_ONLY_AT_ZERO |= {"expm1", "log1p", "asin", "atanh", "lambertw"}
_RISING_THROUGH = {"exp": 1.0, "sigmoid": 0.5}
_AT_ZERO = {"cos": 1.0, "cosh": 1.0, "sin": 0.0, "tan": 0.0}
_LOGARITHMS = {"log", "log10"}


@dataclass(frozen=True)
class Interval:
    """Ends that enclose a real quantity; both are NaN where it may be undefined.

    An infinite end means that no double bounds it. ``nonzero`` says that it is never zero even
    though an end may be, as when a positive slope underflows.
    """

    low: Any
    high: Any
    nonzero: Any = False

    @classmethod
    def point(cls, value: Any) -> Interval:
        value = np.asarray(value, float)
        return cls(value, value)

    @classmethod
    def around(cls, value: Fraction) -> Interval:
        """Enclose an exact number."""
        if abs(value) >= 2**1023:
            far = cls(np.float64(2.0**1023), np.float64(math.inf))
            return far if value > 0 else -far
        near = np.float64(value)
        low = near if Fraction(near) <= value else np.nextafter(near, -math.inf)
        high = near if Fraction(near) >= value else np.nextafter(near, math.inf)
        return cls(low, high, value != 0)

    @property
    def defined(self) -> Any:
        return ~np.isnan(self.low)

    @cached_property
    def positive(self) -> Any:
        return (self.low > 0) | ((self.low == 0) & self.nonzero)

    @cached_property
    def negative(self) -> Any:
        return (self.high < 0) | ((self.high == 0) & self.nonzero)

    @cached_property
    def signed(self) -> Any:
        return self.positive | self.negative

    @property
    def magnitude(self) -> Any:
        return np.maximum(-self.low, self.high)

    def holds(self, strict: bool) -> Any:
        """Where a margin in this interval is certainly met."""
        return self.positive if strict else self.low >= 0

    def fails(self, strict: bool) -> Any:
        """Where a margin in this interval is certainly not met."""
        return self.high <= 0 if strict else self.negative

    def only(self, defined: Any) -> Interval:
        low, high = (np.where(defined, end, np.nan) for end in (self.low, self.high))
        return Interval(low, high, self.nonzero)

    def within(self, other: Interval) -> Interval:
        """Narrow by another enclosure of the same quantity, wherever that one is defined."""
        return Interval(
            np.where(other.low > self.low, other.low, self.low),
            np.where(other.high < self.high, other.high, self.high),
            self.nonzero | (other.nonzero & other.defined),
        )

    def __getitem__(self, index: Any) -> Interval:
        """Take some entries; a constant stays as it is."""
        parts = (self.low, self.high, self.nonzero)
        if not any(map(np.ndim, parts)):
            return self
        return Interval(*(part[index] for part in np.broadcast_arrays(*parts)))

    def __neg__(self) -> Interval:
        return Interval(-self.high, -self.low, self.nonzero)

    def __add__(self, other: Interval) -> Interval:
        rises = (self.low >= 0) & (other.low >= 0)
        falls = (self.high <= 0) & (other.high <= 0)
        return Interval(
            _sum_down(self.low, other.low),
            -_sum_down(-self.high, -other.high),
            (rises | falls) & (self.signed | other.signed),
        )

    def __sub__(self, other: Interval) -> Interval:
        return self + -other

    def __mul__(self, other: Interval) -> Interval:
        ends = np.empty((4, *np.broadcast(self.low, self.high, other.low, other.high).shape))
        ends[0], ends[1], ends[2], ends[3] = self.low, self.high, other.low, other.high
        left, right = ends[:2, None], ends[None, 2:]
        signs, sizes = np.sign(ends), np.abs(ends)
        sign = signs[:2, None] * signs[None, 2:]
        size = np.where(sign == 0, 0, np.abs(left * right))
        short, unit = _is_short(ends), (sizes == 1) | (sizes == 0)
        exact = (short[:2, None] & short[None, 2:]) | unit[:2, None] | unit[None, 2:]
        lesser, greater = _neighbours(size, exact)
        rises, shape = sign > 0, (4, *ends.shape[1:])
        return Interval(
            np.where(rises, lesser, -greater).reshape(shape).min(axis=0),
            np.where(rises, greater, -lesser).reshape(shape).max(axis=0),
            self.signed & other.signed,
        )

    def reciprocal(self) -> Interval:
        sizes = np.array(np.broadcast_arrays(*absolute(self.low, self.high)))
        inverses = 1 / np.abs(sizes)
        exact = _is_short(sizes) & _is_short(inverses) & (sizes * inverses == 1)
        (_, low), (high, _) = _neighbours(inverses, exact)
        rises = self.positive
        inverse = Interval(np.where(rises, low, -high), np.where(rises, high, -low), True)
        return inverse.only(self.signed)

    def __pow__(self, exponent: Interval) -> Interval:
        constant = not np.ndim(exponent.low) and exponent.low == exponent.high
        if constant and float(exponent.low).is_integer():
            return self.whole_power(int(exponent.low))
        ends = np.array(np.broadcast_arrays(self.low, self.high, exponent.low, exponent.high))
        bases, powers = np.abs(ends[:2, None]), ends[None, 2:]
        corners = bases**powers
        exact = (bases == 1) | (powers == 0) | ((bases == 0) & (powers > 0))
        low, high = (np.where(exact, corners, end) for end in outward(corners, corners))
        power = Interval(np.maximum(low.min(axis=(0, 1)), 0), high.max(axis=(0, 1)), self.positive)
        return power.only(exponent.defined & (self.positive | (self.low == 0) & exponent.positive))

    def whole_power(self, count: int) -> Interval:
        if count < 0:
            return self.whole_power(-count).reciprocal()
        result, factor = None, self
        while count:
            if count % 2:
                result = factor if result is None else result * factor
            if count := count // 2:
                size = Interval(*absolute(factor.low, factor.high), factor.signed)
                factor = size * size
        return result or Interval.point(1).only(self.defined)


def _sum_down(first: Any, second: Any) -> Any:
    """Round a sum down, from Knuth's exact error term."""
    total = first + second
    part = total - first
    error = (first - (total - part)) + (second - part)
    return np.where(error >= 0, total, np.nextafter(total, -math.inf))


def _is_short(values: Any) -> Any:
    """Whether values fit in single precision, so that a product of two is exact in double."""
    return values.astype(np.float32) == values


def _neighbours(size: Any, exact: Any) -> tuple[Any, Any]:
    """Return the doubles on either side of sizes, which follow each other as their bits do."""
    bits, moves = size.view(np.int64), ~exact
    lesser, greater = bits - (moves & (size > 0)), bits + (moves & (size < math.inf))
    return lesser.view(float), greater.view(float)


def applied(operator: Operator, *arguments: Interval) -> Interval:
    """Enclose a row of the operator table, keeping the signs that underflow would hide."""
    name, first, last = operator.name, arguments[0], arguments[-1]
    ends = [end for argument in arguments for end in (argument.low, argument.high)]
    if name in _LOGARITHMS or name in ("step", "spike"):
        ends = [
            np.where(first.positive, np.maximum(first.low, _LEAST), first.low),
            np.where(first.negative, np.minimum(first.high, -_LEAST), first.high),
        ]
    low, high = operator.enclose(*ends)
    if name in _LOGARITHMS:
        low = np.where(first.low == 0, -math.inf, low)
    elif name in _RISING_THROUGH:
        low = np.where(first.low >= 0, np.maximum(low, _RISING_THROUGH[name]), low)
        high = np.where(first.high <= 0, np.minimum(high, _RISING_THROUGH[name]), high)
    elif name in _AT_ZERO:
        low, high = (np.where(first.magnitude == 0, _AT_ZERO[name], end) for end in (low, high))
    nonzero = name in _NEVER_ZERO or (name in _ZERO_ONLY_AT_ZERO and first.signed & last.signed)
    if name in ("relu", "max"):
        nonzero = nonzero | first.positive | last.positive
    elif name == "min":
        nonzero = nonzero | first.negative | last.negative
    return Interval(low, high, nonzero).only(first.defined & last.defined & (low <= high))
