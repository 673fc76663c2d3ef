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
    every = slice(None, None, 1 + len(errors) // _MOST_ROWS)
    known = np.isfinite(errors[every] + predicted[every])
    sizes, sample = np.abs(errors[every][known]), predicted[every][known]
    if len(sizes) < 2 or not (sizes.any() and (span := float(np.ptp(sample)))):
        return None
    flat = Growth(1.0, float(sample.min()), span)
    # Most fits end here: where the sizes do not lean with the prediction, no growth can be clear.
    places, excess = (sample - sample.mean()) / span, sizes / sizes.mean() - 1
    if (places @ excess) ** 2 < places @ places:
        return None
    scales = flat._replace(ratio=_RATIOS[:, None])(sample)
    surprise = len(sizes) * np.log((sizes / scales).mean(axis=1)) + np.log(scales).sum(axis=1)
    best = surprise.argmin()
    clear = surprise[len(_RATIOS) // 2] - surprise[best] > _CONVINCING
    return flat._replace(ratio=float(_RATIOS[best])) if clear else None
