"""Ridge regression on sets of units, with the prior under which the data are likeliest.

A unit whose input weights are w has the prior variance ``strength * (1 + |lengths * w|²)**-power``.
That is the spectrum of a Matérn process, with a length for each input.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from symphys.symbolic.atoms import Array

_STRENGTHS, _NONE = (-12.0, 24.0), -40.0
"""Bounds on the logarithm of a set's variance over the noise's, and the value that drops it."""
_POWER, _POWER_DOUBT = 1.25, 0.5
"""A little smoother than a cubic spline."""
_LENGTH_DOUBT = 1.0
"""The standard deviation of the logarithm of a length."""
_CLEAR = 5.0


class Ridge(NamedTuple):
    """The weights' mean, and ``noise * factor`` as a factor of their covariance."""

    weights: Array
    factor: Array
    noise: float


def _spectrum(weights: Array, settings: Array) -> tuple[Array, Array]:
    """Return the logarithm of each unit's variance, and its slopes by the settings."""
    strength, power, *lengths = settings
    parts = (weights * np.exp(lengths)[:, None]) ** 2
    total = 1 + parts.sum(axis=0)
    slopes = np.vstack([np.ones(len(total)), -np.log(total), -2 * power * parts / total])
    return strength - power * np.log(total), slopes


def likeliest(
    units: Array, values: Array, sets: Sequence[Array], needed: int, freedom: float
) -> Ridge:
    """Choose each set's prior. A set is the input weights of some columns of ``units``.

    Those after the first ``needed`` are left out unless the data clearly ask for them.
    """
    from scipy.linalg import block_diag, cholesky
    from scipy.linalg.lapack import dtrtri
    from scipy.optimize import minimize

    gram, pull = units.T @ units, units.T @ values
    firsts = np.cumsum([0, *(2 + len(own) for own in sets)])
    centre, doubts = np.zeros(firsts[-1]), np.full(firsts[-1], _LENGTH_DOUBT)
    centre[firsts[:-1] + 1], doubts[firsts[:-1] + 1] = _POWER, _POWER_DOUBT
    doubts[firsts[:-1]] = np.inf

    def prior(settings: Array) -> tuple[Array, Array]:
        logs, slopes = zip(*map(_spectrum, sets, np.split(settings, firsts[1:-1])), strict=True)
        return np.concatenate(logs), block_diag(*slopes)

    # At a strength of zero, a set varies as much as the noise does.
    owners = np.repeat(np.arange(len(sets)), [own.shape[1] for own in sets])
    totals = np.bincount(owners, gram.diagonal() * np.exp(prior(centre)[0])) / len(values)
    base = -np.log(np.where(totals > 0, totals, 1.0))[owners]
    least = 1e-14 * float(values @ values) + 1e-200

    def solve(logs: Array) -> tuple[Ridge, Array, Array]:
        sizes = np.exp((base + logs) / 2)
        matrix = gram * sizes * sizes[:, None]
        matrix.flat[:: len(matrix) + 1] += 1 + 1e-14 * matrix.trace()
        root = dtrtri(cholesky(matrix, check_finite=False))[0]
        standard = root @ (root.T @ (sizes * pull))
        left = values - units @ (sizes * standard)
        noise = np.sqrt((left @ left + standard @ standard + least) / freedom)
        return Ridge(sizes * standard, sizes[:, None] * root, noise), root, standard

    def surprise(settings: Array) -> tuple[float, Array]:
        logs, slopes = prior(settings)
        ridge, root, standard = solve(logs)
        by_logs = 1 - np.einsum("ij,ij->i", root, root) - (standard / ridge.noise) ** 2
        odd = (settings - centre) / doubts
        total = 2 * freedom * np.log(ridge.noise) - 2 * np.log(root.diagonal()).sum() + odd @ odd
        return total, slopes @ by_logs + 2 * odd / doubts

    bounds = np.tile([-4.0, 4.0], (len(centre), 1))
    bounds[firsts[:-1]], bounds[firsts[:-1] + 1] = _STRENGTHS, (0.25, 3.0)
    search = partial(minimize, surprise, jac=True, options={"maxfun": 40, "ftol": 1e-4})
    best = search(centre + 4 * np.isinf(doubts), bounds=bounds)
    for first in firsts[needed:-1]:
        (without := bounds.copy())[first] = _NONE
        if (rival := search(best.x, bounds=without)).fun < best.fun + _CLEAR:
            best, bounds = rival, without
    return solve(prior(best.x)[0])[0]
