"""Finds whether the size of a fit's errors changes with its prediction."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from symphys.symbolic.atoms import Array

_RATIOS = np.geomspace(1 / 64, 64, 25)
_MOST_ROWS = 5000
_CONVINCING = 5.0
"""The gain in log-likelihood at which errors are believed to vary with the prediction."""


class Growth(NamedTuple):
    """Errors grow linearly, ``ratio``-fold as the prediction goes from ``low`` up by ``span``."""

    ratio: Any
    low: float
    span: float

    def __call__(self, predicted: Array) -> Array:
        return 1 + (self.ratio - 1) * np.clip((predicted - self.low) / self.span, 0, 1)


def error_growth(errors: Array, predicted: Array) -> Growth | None:
    """Return the likeliest growth under Laplace errors, if it clearly beats none."""
    known = np.isfinite(errors) & np.isfinite(predicted)
    sizes, predicted = np.abs(errors[known]), predicted[known]
    if not (sizes.any() and np.ptp(predicted) > 0):
        return None
    flat = Growth(1.0, float(predicted.min()), float(np.ptp(predicted)))
    every = slice(None, None, 1 + len(sizes) // _MOST_ROWS)
    sizes, scales = sizes[every], flat._replace(ratio=_RATIOS[:, None])(predicted[every])
    surprise = len(sizes) * np.log((sizes / scales).mean(axis=1)) + np.log(scales).sum(axis=1)
    best = surprise.argmin()
    clear = surprise[len(_RATIOS) // 2] - surprise[best] > _CONVINCING
    return flat._replace(ratio=float(_RATIOS[best])) if clear else None
