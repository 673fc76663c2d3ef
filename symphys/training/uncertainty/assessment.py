"""What the data say about a solved problem, for a law or for a model with networks."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.recipes.solved import HeldOut
from symphys.training.uncertainty.covariance import Covariance
from symphys.training.uncertainty.spread import Spread

ROUNDING = 1e-7
"""Residuals are scaled to the data's spread. Under this they are the solver's, and not noise."""
SLIGHT = 0.01
"""A pattern under this share of the data's spread is the error of an approximation."""
_RARE = 1e-3


class Assessment(NamedTuple):
    """All that a summary needs.

    Attributes
    ----------
    covariance
        What the standard errors come from. Its first coordinates are the physical ones.
    held
        The errors to expect on new rows.
    spare
        The degrees of freedom that the fit leaves.
    """

    spread: Spread
    covariance: Covariance | None
    tangles: list[np.ndarray]
    held: HeldOut
    spare: float
    chi_squared: float | None
    patterned: bool
    notes: tuple[str, ...] = ()


def is_misfit(chi_squared: float, freedom: float) -> bool:
    """Whether the residuals are plainly larger than the noise that was given."""
    from scipy.special import chdtrc

    return freedom > 0.5 and chdtrc(freedom, chi_squared) < _RARE


def relative_size(residuals: Array, slopes: Array) -> float:
    """Return the errors' size as a share of the data's spread."""
    return math.sqrt(np.vdot(residuals, residuals) / (np.count_nonzero(slopes > 0) or 1))
