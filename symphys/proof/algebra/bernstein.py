"""The sign of a polynomial over a box, from its exact coefficients."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import numpy as np
from sympy.polys.rings import PolyElement

_MAX_COEFFICIENTS = 1000


class Span(NamedTuple):
    """The range of a variable. An open end is never reached."""

    low: float
    high: float
    low_open: bool
    high_open: bool


def polynomial_sign(polynomial: PolyElement, spans: Sequence[Span]) -> tuple[int, bool] | None:
    """Return a polynomial's sign over a box and whether it is strict, if Bernstein's form shows it.

    Each variable becomes ``(low + high*t) / (1 + t)`` with t from zero to infinity. A polynomial
    in such t whose coefficients have one sign has that sign.
    """
    if not polynomial:
        return 0, False
    if polynomial.is_ground:
        return (1 if polynomial.LC > 0 else -1), True
    used = [(index, degree) for index, degree in enumerate(polynomial.degrees()) if degree]
    if math.prod(degree + 1 for _, degree in used) > _MAX_COEFFICIENTS or not all(
        math.isfinite(spans[index].low) or math.isfinite(spans[index].high) for index, _ in used
    ):
        return None
    table = np.zeros([degree + 1 for _, degree in used], object)
    for powers, scale in polynomial.clear_denoms()[1].terms():
        table[tuple(powers[index] for index, _ in used)] = int(scale.numerator)
    for index, degree in used:
        table = np.tensordot(table, _basis(spans[index], degree), (0, 0))
    signs = {(value > 0) - (value < 0) for value in table.flat} - {0}
    if len(signs) != 1:
        return None if signs else (0, False)
    for axis, (index, degree) in enumerate(used):
        reached = [0] * (not spans[index].low_open) + [degree] * (not spans[index].high_open)
        table = table.take(reached, axis) if reached else table.sum(axis, keepdims=True)
    return signs.pop(), all(table.flat)


def _basis(span: Span, degree: int) -> np.ndarray:
    """Row j holds the coefficients in t of the variable's j-th power, times one positive scale."""
    ends = [
        (Fraction(end), Fraction(1)) if math.isfinite(end) else (Fraction(int(np.sign(end))), 0)
        for end in (span.low, span.high)
    ]
    scale = max(above.denominator for above, _ in ends)
    above, below = (np.array([int(end[k] * scale) for end in ends], object) for k in (0, 1))
    rows = [[above] * power + [below] * (degree - power) for power in range(degree + 1)]
    return np.array([reduce(np.convolve, row) for row in rows], object)
