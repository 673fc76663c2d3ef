"""A blend of the flow laws that describe a master curve."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from symphys.errors import RequirementError
from symphys.model.model import Model
from symphys.rheology.laws.fits import fit_plain
from symphys.symbolic.atoms import Array

BLENDED = ("power_law", "herschel_bulkley", "three_component", "sisko", "cross", "carreau_yasuda")
_INDEPENDENT = 8
"""A smooth curve is worth about this many independent readings."""
_CLOSE_ENOUGH = 0.004
_REACH = 4.0
"""Decades past its data over which a law is followed. The stress then stays as it is."""


class Master(NamedTuple):
    """Log10 stress as a function of log10 rate, tabulated from the laws with their weights."""

    x: Array
    y: Array
    weights: Mapping[str, float]

    @classmethod
    def of(cls, x: Array, y: Array) -> "Master":
        fits = {law: fit_plain(law, 10**x, 10 ** (y - x)) for law in BLENDED}
        grid = np.linspace(x.min() - _REACH, x.max() + _REACH, 600)
        drawn = {law: _drawn(fit.model, grid) for law, fit in fits.items()}
        scores = {
            law: _INDEPENDENT * np.log(np.hypot(fit.rmse, _CLOSE_ENOUGH)) + len(fit.params)
            for law, fit in fits.items()
            if np.isfinite(drawn[law]).all()
        }
        odds = {law: np.exp(min(scores.values()) - score) for law, score in scores.items()}
        weights = {law: float(odd / sum(odds.values())) for law, odd in odds.items()}
        return cls(grid, np.sum([w * drawn[law] for law, w in weights.items()], axis=0), weights)

    def __call__(self, x: Array) -> Array:
        return np.interp(x, self.x, self.y)


def _drawn(model: Model, x: Array) -> Array:
    try:
        return model.evaluate("log10(stress)", {"shear_rate": 10**x})
    except RequirementError:
        return np.full(len(x), np.nan)
