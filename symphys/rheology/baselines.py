"""What a rheologist does without a model: interpolate between the nearest measured curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from symphys.model.columns import columns
from symphys.symbolic.atoms import Array


def interpolate_neighbours(train: Any, test: Any, by: str | Sequence[str]) -> Array:
    """Return the viscosity at each row of ``test``, from the nearest curves of ``train``."""
    by = [by] if isinstance(by, str) else list(by)
    known = columns(train, [*by, "shear_rate", "viscosity"])
    wanted = columns(test, [*by, "shear_rate"])
    places, owner = np.unique(np.column_stack([known[k] for k in by]), axis=0, return_inverse=True)
    asked, asker = np.unique(np.column_stack([wanted[k] for k in by]), axis=0, return_inverse=True)
    x, y, at = np.log(known["shear_rate"]), np.log(known["viscosity"]), np.log(wanted["shear_rate"])
    result = np.zeros(len(at))
    for index, place in enumerate(asked):
        rows = asker == index
        for curve, weight in zip(*neighbour_weights(places, place), strict=True):
            result[rows] += weight * extended(x[owner == curve], y[owner == curve], at[rows])
    return np.exp(result)


def extended(x: Array, y: Array, at: Array) -> Array:
    """Interpolate a curve, and continue it by a line through the three points at each end."""
    x, group = np.unique(x, return_inverse=True)
    y = np.bincount(group, y) / np.bincount(group)
    values = np.interp(at, x, y)
    if len(x) > 1:
        for beyond, end in ((at < x[0], slice(3)), (at > x[-1], slice(-3, None))):
            values[beyond] = np.polyval(np.polyfit(x[end], y[end], 1), at[beyond])
    return values


def neighbour_weights(places: Array, place: Array) -> tuple[list[int], Array]:
    """Return the nearest places that span the formulations, and the weights of a plane on them."""
    span = np.ptp(places, axis=0)
    offsets = (places - place) / np.where(span > 0, span, 1)
    chosen: list[int] = []
    points = np.column_stack([np.ones(len(places)), offsets[:, span > 0]])
    for index in np.argsort(np.linalg.norm(offsets, axis=1), kind="stable"):
        if np.linalg.matrix_rank(points[[*chosen, index]], 1e-6) > len(chosen):
            chosen.append(int(index))
        if len(chosen) == points.shape[1]:
            break
    nearest, *others = points[chosen, 1:]
    steps = np.reshape(others, (len(others), len(nearest))) - nearest
    weights = np.linalg.lstsq(steps.T, -nearest)[0]
    return chosen, np.r_[1 - weights.sum(), weights]
