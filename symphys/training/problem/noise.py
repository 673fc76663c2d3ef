"""Finds whether the size of a network's errors changes with its prediction."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from symphys.symbolic.atoms import Array

_RATIOS = np.geomspace(1 / 64, 64, 25)
_CONVINCING = 5.0
"""The gain in log-likelihood at which errors are believed to vary with the prediction."""


class Growth(NamedTuple):
    """Errors grow linearly, ``ratio``-fold as the prediction goes from ``low`` up by ``span``."""

    ratio: float
    low: float
    span: float

    def __call__(self, predicted: Array) -> Array:
        return 1 + (self.ratio - 1) * np.clip((predicted - self.low) / self.span, 0, 1)

    def formula(self, predicted: str) -> str:
        share = f"({predicted} - {self.low!r}) / {self.span!r}"
        return f"1 + {self.ratio - 1!r} * min(max({share}, 0), 1)"


def error_growth(errors: Array, predicted: Array) -> Growth | None:
    """Return the likeliest growth under Laplace errors, if it clearly beats none."""
    known = np.isfinite(errors) & np.isfinite(predicted)
    sizes, predicted = np.abs(errors[known]), predicted[known]
    if not (sizes.any() and np.ptp(predicted) > 0):
        return None

    def surprise(growth: Growth) -> float:
        scales = growth(predicted)
        return float(len(sizes) * np.log(np.mean(sizes / scales)) + np.log(scales).sum())

    flat = Growth(1.0, float(predicted.min()), float(np.ptp(predicted)))
    best = min((flat._replace(ratio=ratio) for ratio in _RATIOS.tolist()), key=surprise)
    return best if surprise(flat) - surprise(best) > _CONVINCING else None
