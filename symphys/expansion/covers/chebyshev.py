"""Economised polynomials: the model's Chebyshev series over a box, cut at a degree.

A Taylor polynomial spends its whole error at the corners, and diverges in a box that is wide
beside the nearest complex pole, of which a tanh network has many. Folding all the higher terms
into the lower ones spreads a much smaller error evenly. That fold is a fixed linear map of the
model's values at Chebyshev nodes.
"""

from functools import lru_cache

import numpy as np
from numpy.polynomial.chebyshev import cheb2poly, chebpts1, chebvander

from symphys.expansion.covers.tiling import middle
from symphys.expansion.series.error_search import Patches, embedded, scattered
from symphys.expansion.series.monomials import Monomials
from symphys.symbolic.atoms import Array

_MOST_TERMS = 1300
_MOST_DEGREE = 30
"""Past this, writing a Chebyshev series in powers loses its digits."""
_MOST_GRID_NODES = 4096
_NODES_A_TERM = 6


def affordable(table: Monomials) -> bool:
    return len(table) <= _MOST_TERMS and table.degree <= _MOST_DEGREE


@lru_cache(maxsize=16)
def nodes(table: Monomials) -> Array:
    """Return where to sample a box: a Chebyshev grid if that is small, or else points like it."""
    count = len(table.axes)
    side = max(table.degree + 1, int(64 ** (1 / max(count, 1))))
    if side**count <= _MOST_GRID_NODES:
        places = chebpts1(side)[np.indices([side] * count).reshape(count, side**count)]
    else:
        half = np.cos(np.pi * scattered(count, _NODES_A_TERM * len(table) // 2))
        places = np.hstack([half, -half])
    return embedded(table.moving, (places + 1) / 2)


def economised(low: Array, high: Array, values: Array, table: Monomials, degree: int) -> Patches:
    """Return each box's polynomial of a degree, from its row of values at ``nodes(table)``."""
    kept = table.truncated(degree)
    to_series, to_powers = _maps(table, degree)
    with np.errstate(all="ignore"):
        level = values.mean(axis=1)
        coefficients = (values - level[:, None]) @ to_series @ to_powers
        coefficients[:, 0] += level
        coefficients /= kept.powers(np.where(high > low, high - low, np.inf).T / 2).T
    return Patches(low, high, middle(low, high), coefficients, kept)


@lru_cache(maxsize=16)
def _maps(table: Monomials, degree: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the maps from values to Chebyshev terms, and from those to powers, on [-1, 1]."""
    places, exponents = 2 * nodes(table)[:, 0] - 1, table.truncated(degree).exponents
    in_powers = np.zeros((degree + 1, degree + 1))
    for power in range(degree + 1):
        in_powers[power, : power + 1] = cheb2poly([0] * power + [1])
    basis, to_powers = np.ones((places.shape[1], len(exponents))), np.ones((len(exponents),) * 2)
    for axis in table.axes:
        powers = exponents[:, axis]
        basis *= chebvander(places[axis], degree)[:, powers]
        to_powers *= in_powers[np.ix_(powers, powers)]
    return np.linalg.solve(basis.T @ basis, basis.T).T, to_powers
