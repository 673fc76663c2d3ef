"""A law's covariance where errors are not independent and even: the sandwich, with its filling."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.problem.design import Linear
from symphys.training.rows.curves import Chain
from symphys.training.uncertainty.covariance import Covariance
from symphys.training.uncertainty.scatter import Noise
from symphys.training.uncertainty.sharing import serial_of


class Widening(NamedTuple):
    """Residuals of size ``noise``, of which the data's are at ``places``.

    Attributes
    ----------
    filling
        Their covariance between the columns of the fit's basis, over that of independent ones.
    gain
        The factor on the noise's variance, for the part of it that the fit absorbed.
    own
        The factor on the variance of a group's own values.
    """

    linear: Linear
    places: np.ndarray
    noise: float
    freedom: float
    filling: Array | None = None
    gain: float = 1.0
    own: float = 1.0

    def _at_least(self, filling: Array) -> Array:
        """Return the filling so far, raised in each direction where another is larger."""
        last = np.eye(len(filling)) if self.filling is None else self.filling
        values, vectors = np.linalg.eigh(filling - last)
        return last + vectors * np.maximum(values, 0) @ vectors.T

    def along(self, chain: Chain, residuals: Array, spare: float) -> Widening:
        """Allow for errors that are correlated along curves."""
        basis = self.linear.inverse.basis
        serial = serial_of(chain, basis, residuals)
        filling, own = serial.between(basis), serial.inflation
        absorbed = filling.trace() - len(filling) + self.linear.reduced.leverage.sum() * (own - 1)
        gain = spare / np.clip(spare - absorbed, spare / 4, spare)
        freedom = min(self.freedom, max(3.0, spare / own / 2))
        return self._replace(
            filling=self._at_least(gain * filling), gain=gain, own=gain * own, freedom=freedom
        )

    def within(self, clusters: np.ndarray, residuals: Array, held: Array) -> Widening:
        """Allow for any errors that a cluster shares, by the jackknife over clusters."""
        held, count = np.where(np.isfinite(held), held, residuals) / self.noise, clusters.max() + 1
        pulls = np.zeros((count, self.linear.inverse.basis.shape[1]))
        np.add.at(
            pulls, clusters, np.einsum("tni,tn->ni", self.linear.inverse.basis[self.places], held)
        )
        variance = (held * residuals).sum() / self.noise / np.count_nonzero(residuals)
        return self._replace(
            filling=self._at_least(pulls.T @ pulls * (count - 1) / count),
            gain=max(self.gain, float(variance)),
            freedom=min(self.freedom, float(count - 1)),
        )

    def growing(self, growth: Array) -> Widening:
        """Allow for noise that grows with the prediction."""
        basis = self.linear.inverse.basis.copy()
        basis[self.places] *= (growth / np.sqrt((growth**2).mean(axis=1, keepdims=True)))[..., None]
        root = _root(basis.T @ basis)
        return self._replace(filling=root @ (root if self.filling is None else self.filling @ root))

    def covariance(self) -> Covariance:
        factor = self.noise * self.linear.inverse.factor
        factor = factor if self.filling is None else factor @ _root(self.filling)
        return Covariance.of(factor, self.linear.reduced.blocks, self.noise * math.sqrt(self.own))

    def noise_of(self, noise: Noise, share: float) -> Noise:
        """Return the noise of a new row, if this share of it is known only as well as the fit."""
        freedom = min(noise.freedom, self.freedom / max(share, 0.01) ** 2)
        return noise._replace(size=noise.size * math.sqrt(self.gain), freedom=freedom)


def _root(matrix: Array) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
