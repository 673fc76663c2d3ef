"""What an expression's values cost: against observations, a hinge or a barrier.

A loss gives residuals and their slopes, whose product is half the gradient of its cost, and whose
squared slopes stand for half its curvature.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from symphys.symbolic.atoms import Array


class Loss(Protocol):
    def __call__(self, values: Array) -> tuple[Array, Any, float]:
        """Return the residuals, their slopes, and the cost."""

    def take(self, rows: Any) -> Loss:
        """Return the loss at some of its rows."""


def _at(values: Any, rows: Any) -> Any:
    return values[rows] if np.ndim(values) else values


class Misfit(NamedTuple):
    """Squared errors, each times its squared factor. A factor of zero leaves a row out."""

    observed: Array
    factors: Any

    def __call__(self, values: Array) -> tuple[Array, Any, float]:
        residuals = (values - self.observed) * self.factors
        return residuals, self.factors, float(residuals @ residuals)

    def take(self, rows: Any) -> Misfit:
        return Misfit(self.observed[rows], _at(self.factors, rows))


class Poisson(NamedTuple):
    """The deviance of counts. Its residuals are Pearson's, so a step is Fisher scoring."""

    observed: Array
    factors: Any

    def __call__(self, values: Array) -> tuple[Array, Any, float]:
        from scipy.special import kl_div

        # A mean of zero is right where nothing was counted, and would have an infinite weight.
        slopes = self.factors / np.sqrt(np.maximum(values, 1e-12))
        deviance = 2 * (self.factors**2 * kl_div(self.observed, values)).sum()
        return (values - self.observed) * slopes, slopes, float(deviance)

    def take(self, rows: Any) -> Poisson:
        return Poisson(self.observed[rows], _at(self.factors, rows))


class Hinge(NamedTuple):
    """Costs ``(stiffness * (room - margin))**2`` where a margin is under its room.

    A margin with no value costs nothing: that is the audit's to report.
    """

    room: Any
    stiffness: float

    def __call__(self, values: Array) -> tuple[Array, Any, float]:
        short = np.isfinite(values) & (values < self.room)
        residuals = np.where(short, self.stiffness * (values - self.room), 0.0)
        return residuals, self.stiffness * short, float(residuals @ residuals)

    def take(self, rows: Any) -> Hinge:
        return Hinge(_at(self.room, rows), self.stiffness)


class Barrier(NamedTuple):
    """Costs ``(strength / margin)**2``."""

    strength: float

    def __call__(self, values: Array) -> tuple[Array, Any, float]:
        heights = self.strength / values
        # It curves three times as much as its heights, taken as residuals, would suggest.
        return heights / math.sqrt(3), -heights / values * math.sqrt(3), float(heights @ heights)

    def take(self, rows: Any) -> Barrier:
        return self


class Reward(NamedTuple):
    """Costs ``-rate * margin``, with no lower bound. Only a gradient method can use it."""

    rate: float

    def __call__(self, values: Array) -> tuple[Array, Any, float]:
        return np.full(len(values), -0.5), self.rate, -self.rate * float(values.sum())

    def take(self, rows: Any) -> Reward:
        return self
