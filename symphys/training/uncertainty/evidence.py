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
_ROUNDING, _FEW = 3e-15, 0.45


class Ridge(NamedTuple):
    """The weights' mean, and ``noise * factor`` as a factor of their covariance."""

    weights: Array
    factor: Array
    noise: float


class _Whole(NamedTuple):
    """The normal equations of the units."""

    gram: Array
    pull: Array

    def solved(self, sizes: Array) -> tuple[Array, Array]:
        """Return a factor of the covariance and the mean, in units of the prior's ``sizes``."""
        root = _inverse_root(self.gram * sizes * sizes[:, None])[0]
        return root, root @ (root.T @ (sizes * self.pull))

    def given(self, sizes: Array) -> tuple[Array, Array, float]:
        """Return that mean, the share of each variance that is removed, and the log-determinant."""
        root, standard = self.solved(sizes)
        return standard, 1 - np.einsum("ij,ij->i", root, root), -2 * np.log(root.diagonal()).sum()

    def condensed(self) -> _Few | None:
        """Return the same equations as rows, if far fewer than the units will do."""
        from scipy.linalg import lapack, solve_triangular

        norms = np.sqrt(np.maximum(self.gram.diagonal(), 1e-300))
        upper, pivots, rank, _ = lapack.dpstrf(self.gram / norms / norms[:, None], _ROUNDING)
        if not 0 < rank < _FEW * len(norms):
            return None
        upper, order = np.triu(upper[:rank]), pivots - 1
        values = solve_triangular(upper[:, :rank], (self.pull / norms)[order[:rank]], trans="T")
        return _Few(upper[:, np.argsort(order)] * norms, values)


class _Few(NamedTuple):
    """Rows with the same normal equations. Woodbury's identity then needs only a small matrix."""

    rows: Array
    values: Array

    def given(self, sizes: Array) -> tuple[Array, Array, float]:
        rows = self.rows * sizes
        root, ridge = _inverse_root(rows @ rows.T)
        whitened = root.T @ rows
        narrowed = 1 - (1 - np.einsum("ij,ij->j", whitened, whitened)) / ridge
        volume = (len(sizes) - len(root)) * np.log(ridge) - 2 * np.log(root.diagonal()).sum()
        return self.values @ root @ whitened, narrowed, volume


def _inverse_root(matrix: Array) -> tuple[Array, float]:
    """Add the prior's ridge, with enough more to outweigh rounding. Return that too."""
    from scipy.linalg import cholesky, lapack

    matrix.flat[:: len(matrix) + 1] += (ridge := 1 + 1e-14 * matrix.trace())
    return lapack.dtrtri(cholesky(matrix, check_finite=False))[0], ridge


def _spectrum(weights: Array, settings: Array) -> tuple[Array, Array]:
    """Return the logarithm of each unit's variance, and its slopes by the settings."""
    strength, power, *lengths = settings
    parts = (weights * np.exp(lengths)[:, None]) ** 2
    total = 1 + parts.sum(axis=0)
    slopes = np.vstack([np.ones(len(total)), -np.log(total), -2 * power * parts / total])
    return strength - power * np.log(total), slopes


def likeliest(
    units: Array, values: Array, sets: Sequence[Array], needed: Sequence[bool], freedom: float
) -> Ridge:
    """Choose each set's prior. A set is the input weights of some columns of ``units``.

    Those that are not ``needed`` are left out unless the data clearly ask for them.
    """
    from scipy.linalg import block_diag
    from scipy.optimize import minimize

    every = _Whole(gram := units.T @ units, units.T @ values)
    few = every.condensed()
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

    def noise_of(sizes: Array, standard: Array) -> float:
        left = values - units @ (sizes * standard)
        return float(np.sqrt((left @ left + standard @ standard + least) / freedom))

    def surprise(settings: Array) -> tuple[float, Array]:
        logs, slopes = prior(settings)
        sizes = np.exp((base + logs) / 2)
        standard, narrowed, volume = (few or every).given(sizes)
        noise, odd = noise_of(sizes, standard), (settings - centre) / doubts
        total = 2 * freedom * np.log(noise) + volume + odd @ odd
        return total, slopes @ (narrowed - (standard / noise) ** 2) + 2 * odd / doubts

    bounds = np.tile([-4.0, 4.0], (len(centre), 1))
    bounds[firsts[:-1]], bounds[firsts[:-1] + 1] = _STRENGTHS, (0.25, 3.0)
    search = partial(minimize, surprise, jac=True, options={"maxfun": 40, "ftol": 1e-4})
    best = search(centre + 4 * np.isinf(doubts), bounds=bounds)
    for first in firsts[:-1][np.logical_not(needed)]:
        (without := bounds.copy())[first] = _NONE
        if (rival := search(best.x, bounds=without)).fun < best.fun + _CLEAR:
            best, bounds = rival, without
    sizes = np.exp((base + prior(best.x)[0]) / 2)
    root, standard = every.solved(sizes)
    return Ridge(sizes * standard, sizes[:, None] * root, noise_of(sizes, standard))
