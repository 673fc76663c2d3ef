"""Finds whether the size of a fit's errors changes with its prediction."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from symphys.symbolic.atoms import Array

_RATIOS = np.geomspace(1 / 64, 64, 25)
_MOST_ROWS = 5000
_FACTORS = 100
"""The product of this many scales stays within the floats, and needs one logarithm."""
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
    sizes, sample = np.abs(errors[every]), predicted[every]
    if np.count_nonzero(known := np.isfinite(sizes + sample)) < len(known):
        sizes, sample = sizes[known], sample[known]
    if (count := len(sizes)) < 2:
        return None
    low, total = sample.item(sample.argmin()), np.add.reduce(sizes)
    if not (total and (span := sample.item(sample.argmax()) - low)):
        return None
    # Most fits end here: where the sizes do not lean with the prediction, no growth can be clear.
    shares = (sample - low) / span
    places = shares - np.add.reduce(shares) / count
    if (places.dot(sizes) / total * count) ** 2 < places.dot(places):
        return None
    scales = (_RATIOS[:, None] - 1) * shares
    scales += 1
    products = np.multiply.reduceat(scales, np.arange(0, count, _FACTORS), axis=1)
    means = np.divide(1, scales, out=scales) @ (sizes / total)
    surprise = count * np.log(means) + np.log(products).sum(axis=1)
    best = surprise.argmin()
    clear = surprise[len(_RATIOS) // 2] - surprise[best] > _CONVINCING
    return Growth(float(_RATIOS[best]), low, span) if clear else None
