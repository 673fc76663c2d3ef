"""Sizes of errors, in units so small or so large that their squares would leave the floats."""

import math

import numpy as np

from symphys.symbolic.atoms import Array

SAFE_SQUARES = (1e-280, 1e280)
"""A sum of squares in this range has lost no digits."""


def length_of(values: Array) -> float:
    """Return the root of the sum of the squares of a vector."""
    if SAFE_SQUARES[0] < (total := float(np.vdot(values, values))) < SAFE_SQUARES[1]:
        return math.sqrt(total)
    if not 0 < (size := float(np.abs(values).max(initial=0))) < math.inf:
        return size
    return size * math.sqrt(np.vdot(unit := values / size, unit))


def root_mean_square(errors: Array, precisions: Array) -> float:
    """Return it with the squared precisions as weights. An error with no weight may be NaN."""
    if not (total := length_of(precisions)):
        return math.nan
    weighted = precisions / total
    weighted *= errors
    if math.isnan(length := length_of(weighted)):
        return length_of(weighted[precisions > 0])
    return length
