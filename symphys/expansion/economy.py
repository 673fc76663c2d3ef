"""Lanczos's economisation: folds a series' top terms into the lower ones, over a box.

A Taylor polynomial spends its whole error at the corners. Written in Chebyshev polynomials of the
box and cut there, the same series spreads a much smaller error evenly.
"""

from functools import lru_cache

import numpy as np
from numpy.polynomial.chebyshev import cheb2poly, poly2cheb

from symphys.expansion.gauge import Patches
from symphys.expansion.monomials import Monomials
from symphys.symbolic.atoms import Array

MOST_ENTRIES = 4_000_000
"""The greatest product of the numbers of terms before and after."""


def economised(patches: Patches, degree: int) -> Patches:
    """Return polynomials of a lower degree for patches that are centred in their boxes."""
    kept = patches.truncated(degree)
    terms = len(kept.table)
    with np.errstate(all="ignore"):
        powers = patches.table.powers((patches.high - patches.low).T / 2).T
        top = (patches.coefficients * powers)[:, terms:]
        folded = top @ _folding(patches.table, degree) / powers[:, :terms]
    # Where the top terms do not exist, the plain Taylor polynomial still may.
    coefficients = kept.coefficients + np.where(np.isfinite(folded), folded, 0)
    return Patches(kept.low, kept.high, kept.centres, coefficients, kept.table)


@lru_cache(maxsize=8)
def _folding(table: Monomials, degree: int) -> Array:
    """Return what each monomial above a degree leaves in those up to it, on the box [-1, 1]."""
    size, terms = table.degree + 1, table.sizes[degree]
    forth, back = np.zeros((2, size, size))
    for power in range(size):
        forth[power, : power + 1] = poly2cheb([0] * power + [1])
        back[power, : power + 1] = cheb2poly([0] * power + [1])
    to_chebyshev, to_powers = np.ones((len(table) - terms, terms)), np.ones((terms, terms))
    for powers in table.exponents.T[table.axes]:
        to_chebyshev *= forth[np.ix_(powers[terms:], powers[:terms])]
        to_powers *= back[np.ix_(powers[:terms], powers[:terms])]
    return to_chebyshev @ to_powers
