"""Values, series and ranges of the special functions in the operator table.

SciPy's versions lose more digits than a C library's elementary functions, so their ranges are
widened by `SPECIAL_ERROR`.
"""

import math
from collections.abc import Callable
from importlib import import_module

import numpy as np

from symphys.symbolic import recipes
from symphys.symbolic.atoms import Array
from symphys.symbolic.range_rules import Range, only, outward

SPECIAL_ERROR = 2.0**-38
_GAMMA_TROUGH = (1.46163214496, 1.46163214497)
_LEAST_HURWITZ = -200
"""SciPy sums its way up from a negative argument. Below this one, gamma has underflowed."""


def _from_scipy(name: str) -> Callable[..., Array]:
    return lambda *arguments: getattr(import_module("scipy.special"), name)(*arguments)


erf, erfc, gamma = map(_from_scipy, ("erf", "erfc", "gamma"))


def lgamma(x: Array) -> Array:
    x = np.where(x > 0, x, np.nan)
    # SciPy takes the reciprocal first, which overflows for the least doubles.
    return np.where(x < 1e-300, -np.log(x), _from_scipy("gammaln")(x))


def hurwitz(s: Array | int, x: Array) -> Array:
    """The sum of ``(x + k)**-s`` over k from 0, for a whole s. For s = 1, minus the digamma."""
    x = np.where(x > _LEAST_HURWITZ, x, np.nan)
    summed = _from_scipy("zeta")(np.where(s == 1, 2, s), np.nan_to_num(x, nan=1.0)) + 0 * np.sign(x)
    return np.where(s == 1, -_from_scipy("digamma")(x), summed)


def lambertw(x: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.where(x == np.inf, x, recipes.chained(recipes.LAMBERT)(recipes.ARRAYS, x))


def atan2(y: Array, x: Array) -> Array:
    # Adding zero clears the sign of a zero, which a real number does not have.
    return np.arctan2(y + 0.0, x + 0.0)


def _product(left: list[Array], right: list[Array], k: int) -> Array:
    """Return term k of the product of two series."""
    return np.sum([left[j] * right[k - j] for j in range(k + 1)], axis=0)


def lgamma_series(x: Array, degree: int) -> Array:
    return np.array([lgamma(x), *((-1) ** k * hurwitz(k, x) / k for k in range(1, degree + 1))])


def gamma_series(x: Array, degree: int) -> Array:
    """Solve ``y' = y digamma`` term by term."""
    slopes, terms = [(-1) ** (k + 1) * hurwitz(k + 1, x) for k in range(degree)], [gamma(x)]
    for k in range(degree):
        terms.append(_product(slopes, terms, k) / (k + 1))
    return np.array(terms)


def lambertw_series(x: Array, degree: int) -> Array:
    """Solve ``(1 + w) w' = e`` and ``e' = -e w'`` term by term."""
    terms = [lambertw(x)]
    decay, slopes = [np.exp(-terms[0])], list[Array]()
    for k in range(degree):
        known = sum(terms[k - j] * slopes[j] for j in range(k))
        slopes.append((decay[k] - known) / (1 + terms[0]))
        terms.append(slopes[k] / (k + 1))
        decay.append(-_product(slopes, decay, k) / (k + 1))
    return np.array(terms)


def _widened(low: Array, high: Array, absolute: Array | float = 0.0) -> Range:
    low, high = outward(low, high)
    return (
        low - SPECIAL_ERROR * (np.abs(low) + absolute),
        high + SPECIAL_ERROR * (np.abs(high) + absolute),
    )


def erfc_range(low: Array, high: Array) -> Range:
    bottom, top = _widened(erfc(high), erfc(low))
    return np.maximum(bottom, 1.0 * (high <= 0)), np.minimum(top, 2.0 - (low >= 0))


def _trough(function: Callable[[Array], Array], low: Array, high: Array) -> Range:
    """Gamma and its logarithm are convex on the positive numbers, with one least value."""
    left, right = function(low), function(high)
    dips = (low <= _GAMMA_TROUGH[1]) & (high >= _GAMMA_TROUGH[0])
    least = np.where(dips, function(np.array(_GAMMA_TROUGH[0])), np.minimum(left, right))
    return _widened(least, np.maximum(left, right), 0.01)


def lgamma_range(low: Array, high: Array) -> Range:
    bottom, top = _trough(lgamma, low, high)
    bottom = np.where((low >= 2) | (high <= 1), np.maximum(bottom, 0), bottom)
    return only(low > 0, bottom, np.where((low >= 1) & (high <= 2), np.minimum(top, 0), top))


def _between_poles(low: Array, high: Array) -> np.ndarray:
    return (high < 0) & (np.ceil(low) > high)


def gamma_range(low: Array, high: Array) -> Range:
    """Below zero it follows from the reflection formula."""
    bottom, top = _trough(gamma, low, high)
    sines = [np.abs(np.sin(math.pi * (end - np.round(end)))) for end in (low, high)]
    middle = np.floor(low) + 0.5
    largest = np.where((low <= middle) & (middle <= high), 1, np.maximum(*sines))
    least, most = _trough(gamma, 1 - high, 1 - low)
    near, far = _widened(math.pi / largest / most, math.pi / np.minimum(*sines) / least)
    near, is_negative = np.maximum(near, 0), np.floor(low) % 2 == 1
    return only(
        (low > 0) | _between_poles(low, high),
        np.where(low > 0, bottom, np.where(is_negative, -far, near)),
        np.where(low > 0, top, np.where(is_negative, -near, far)),
    )


def hurwitz_range(first: Array, last: Array, low: Array, high: Array) -> Range:
    """It falls on the positive numbers. Between the poles below zero, no bound is given."""
    s = np.round(first)
    bottom, top = _widened(hurwitz(s, high), hurwitz(s, low), 0.01 * (s == 1))
    bottom = np.where(s > 1, np.maximum(bottom, 0), bottom)
    return only(
        ((low > 0) | _between_poles(low, high)) & (s >= 1) & (last == s) & (first == s),
        np.where(low > 0, bottom, -np.inf),
        np.where(low > 0, top, np.inf),
    )


def lambertw_range(low: Array, high: Array) -> Range:
    """The arguments are widened too, because the slope is infinite at the branch point."""
    left, right = _widened(low, high)
    branch = -math.exp(-1)
    bottom, top = _widened(lambertw(np.maximum(left, branch)), lambertw(right))
    bottom = np.maximum(bottom, np.where(low >= 0, 0, -1))
    return only(low > branch, bottom, np.where(high <= 0, np.minimum(top, 0), top))


def atan2_range(bottom: Array, top: Array, left: Array, right: Array) -> Range:
    """The extremes are at corners. A box with the origin or the jump in it has no range."""
    corners = [atan2(y, x) for y in (bottom, top) for x in (left, right)]
    low, high = outward(np.min(corners, axis=0), np.max(corners, axis=0))
    on_axis = (bottom <= 0) & (top >= 0) & (left <= 0)
    low = np.where(bottom >= 0, np.maximum(low, 0), low)
    high = np.where((top <= 0) & ~on_axis, np.minimum(high, 0), high)
    return only(~(on_axis & ((bottom < 0) | (right >= 0))), low, high)
