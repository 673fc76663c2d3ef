"""Ridge regression on sets of units, with the prior under which the data are likeliest."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from symphys.symbolic.atoms import Array

_STRENGTHS = (-12.0, 21.0)
"""Bounds on the logarithm of a set's variance over the noise's."""
_NONE, _CLEAR = -40.0, 5.0
_SMOOTHNESS, _SMOOTHNESS_DOUBT = 2.0, 1.0
"""A unit's prior variance falls as this power of its sharpness, as for a cubic spline."""


class Ridge(NamedTuple):
    """The weights' mean, and ``noise * factor`` as a factor of their covariance."""

    weights: Array
    factor: Array
    noise: float


def likeliest(
    units: Array, values: Array, sets: Sequence[Array], needed: int, freedom: float
) -> Ridge:
    """Choose each set's strength and smoothness. A set is the sharpness of some columns.

    Those after the first ``needed`` are left out unless the data clearly ask for them.
    """
    from scipy.linalg import cholesky
    from scipy.linalg.lapack import dtrtri
    from scipy.optimize import minimize

    gram, pull = units.T @ units, units.T @ values
    owners = np.repeat(np.arange(len(sets)), list(map(len, sets)))
    fineness = np.concatenate([np.log(own) for own in sets])
    lengths = np.bincount(owners, gram.diagonal() * np.exp(-_SMOOTHNESS * fineness)) / len(values)
    base = -np.log(np.where(lengths > 0, lengths, 1.0))[owners]
    least = 1e-14 * float(values @ values) + 1e-200

    def solve(settings: Array) -> tuple[Ridge, Array, Array]:
        strengths, smoothness = settings.reshape(2, -1)[:, owners]
        sizes = np.exp((base + strengths - smoothness * fineness) / 2)
        matrix = gram * sizes * sizes[:, None]
        matrix.flat[:: len(matrix) + 1] += 1 + 1e-14 * matrix.trace()
        root = dtrtri(cholesky(matrix, check_finite=False))[0]
        standard = root @ (root.T @ (sizes * pull))
        left = values - units @ (sizes * standard)
        noise = np.sqrt((left @ left + standard @ standard + least) / freedom)
        return Ridge(sizes * standard, sizes[:, None] * root, noise), root, standard

    def surprise(settings: Array) -> tuple[float, Array]:
        ridge, root, standard = solve(settings)
        slopes = 1 - np.einsum("ij,ij->i", root, root) - (standard / ridge.noise) ** 2
        odd = (settings[len(sets) :] - _SMOOTHNESS) / _SMOOTHNESS_DOUBT
        by_smoothness = 2 * odd / _SMOOTHNESS_DOUBT - np.bincount(owners, slopes * fineness)
        total = 2 * freedom * np.log(ridge.noise) - 2 * np.log(root.diagonal()).sum() + odd @ odd
        return total, np.concatenate([np.bincount(owners, slopes), by_smoothness])

    settings = np.repeat([4.0, _SMOOTHNESS], len(sets))
    bounds = [_STRENGTHS] * len(sets) + [(0.5, 6.0)] * len(sets)
    search = partial(minimize, surprise, jac=True, options={"maxfun": 40, "gtol": 0.05})
    best = search(settings, bounds=bounds)
    for optional in range(needed, len(sets)):
        without = [(_NONE, _NONE) if k == optional else own for k, own in enumerate(bounds)]
        if (rival := search(best.x, bounds=without)).fun < best.fun + _CLEAR:
            best, bounds = rival, without
    return solve(best.x)[0]
