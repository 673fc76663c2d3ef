"""Solves one equation for all rows at once: Newton's method, kept inside a bracket."""

from collections.abc import Callable

import numpy as np

from symphys.symbolic.atoms import Array

_MAX_ITERATIONS = 600
_TOLERANCE = 4 * np.finfo(float).eps
# Newton's error squares at each step, so a step this small lands within rounding of the root.
_LAST_NEWTON_STEP = 1e-13
_LEAST_SLOPE = 1e-200
# Rounding alone keeps 1 - cos(x) at zero for 1e-8 from its root, so a neighbour is further off.
_NEIGHBOUR = 1e-6
_HALVINGS = 64

Residual = Callable[[Array], list[Array]]


def halved(low: Array, high: Array) -> Array:
    """Halve a bracket, by decades while it spans several."""
    near, far = np.minimum(np.abs(low), np.abs(high)), np.maximum(np.abs(low), np.abs(high))
    by_decades = np.where(near > 0, np.sqrt(near) * np.sqrt(far), far / 16)
    one_sided = (low >= 0) | (high <= 0)
    return np.where(
        one_sided & (far > 4 * near), np.copysign(by_decades, low + high), low / 2 + high / 2
    )


def _is_flat(residual: Residual, x: Array, step: Array | float) -> np.ndarray:
    """Whether the residual is zero, has no slope, and is still zero a step away."""
    value, slope = residual(x)
    flat = (value == 0) & ~(np.abs(slope) > _LEAST_SLOPE)
    return flat & (residual(x + step)[0] == 0) if flat.any() else flat


def _past_underflow(residual: Residual, end: Array, other: Array) -> Array:
    """Move an end out of a stretch of zeros, which tell no sign. NaN if they fill the bracket."""
    reach = np.minimum(np.abs(other - end), np.where(end == 0, 1, np.abs(end)))
    flat = _is_flat(residual, end, np.copysign(_NEIGHBOUR * reach, other - end)) & (reach > 0)
    if not flat.any():
        return end
    outer, inner = end, other
    for _ in range(_HALVINGS):
        middle = halved(np.minimum(outer, inner), np.maximum(outer, inner))
        zero = _is_flat(residual, middle, 0.0)
        outer, inner = np.where(zero, middle, outer), np.where(zero, inner, middle)
    return np.where(flat, np.where(_is_flat(residual, inner, 0.0), np.nan, inner), end)


def find_root(residual: Residual, low: Array, high: Array) -> Array:
    at_low, at_high = residual(low)[0], residual(high)[0]
    if np.any((at_low == 0) | (at_high == 0)):
        low, high = _past_underflow(residual, low, high), _past_underflow(residual, high, low)
        at_low, at_high = residual(low)[0], residual(high)[0]
    rising = np.where(at_low < at_high, 1.0, -1.0)
    bracketed = (np.sign(at_low) * np.sign(at_high) <= 0) & (low <= high) & np.isfinite(high - low)
    x = np.where(at_low == 0, low, np.where(at_high == 0, high, halved(low, high)))
    x = np.where(bracketed, x, np.nan)
    done = ~bracketed | (at_low == 0) | (at_high == 0)
    width = last = before_last = high - low
    for _ in range(_MAX_ITERATIONS):
        value, slope = residual(x)
        below = value * rising < 0
        low, high = np.where(below, x, low), np.where(below, high, x)
        correction = np.where(value == 0, 0, value / slope)
        size = np.abs(correction)
        moved = x - correction
        finite = np.isfinite(slope) | (value == 0)
        newton = (moved >= low) & (moved <= high) & (size <= before_last / 2) & finite
        if not (newton | done).all():
            moved = np.where(newton, moved, halved(low, high))
        moved = np.where(np.isnan(value), np.nan, moved)
        last, before_last = np.abs(moved - x), last
        x = np.where(done, x, moved)
        done |= ~(last > np.where(newton, _LAST_NEWTON_STEP, _TOLERANCE) * np.abs(x))
        if done.all():
            break
    # The residual also changes sign across a pole, where it grows and slopes the wrong way.
    pole = (slope * rising < 0) & (np.abs(value) > np.minimum(np.abs(at_low), np.abs(at_high)))
    found = done & ~pole & np.isfinite(value)
    inner_zero = (value == 0) & ~(np.abs(slope) > _LEAST_SLOPE) & (at_low != 0) & (at_high != 0)
    if inner_zero.any():
        reach = np.minimum(width, np.maximum(np.abs(x), 1))
        found &= ~(inner_zero & _is_flat(residual, x, _NEIGHBOUR * reach))
    return np.where(found, x, np.nan)
