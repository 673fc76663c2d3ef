"""One member of an ensemble as a problem for the general optimisers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.optimisers.interface import Jacobian, Linearised, Prior
from symphys.training.optimisers.marquardt import is_settled
from symphys.training.recipes.ensembles.regression import Regression, Run

_ROWS_TO_JUDGE = 600


class Member:
    """The problem of one run at some rows, in the coordinates that decay."""

    floor = 0.0

    def __init__(self, regression: Regression, run: Run, rows: np.ndarray) -> None:
        self.regression, self.rows = regression, rows
        self.shape, self.space = regression.shapes[run.gentle], regression.space
        self.prior = Prior(run.decay * self.shape.shares(run.coordinates))

    def at(self, vector: Array) -> Linearised:
        return _Point(self, vector)

    def gradient(self, vector: Array) -> tuple[float, Array]:
        regression = self.regression
        if kernel := regression.kernel:
            rounded = np.empty(len(vector), kernel.work.dtype)
            cost = kernel.cost(self.shape.weights(vector), rounded, self.rows)
            gradient = rounded.astype(float)
        else:
            point = _Point(self, vector)
            seeds = 2 * point.residuals * point.slopes
            cost, gradient = point.cost, regression.stack.gradient(point.trace, seeds[None])[0]
        return cost, self.shape.pull(gradient)


class _Point(Linearised):
    def __init__(self, member: Member, vector: Array) -> None:
        self.member, regression = member, member.regression
        weights, features = member.shape.weights(vector), regression.features[:, member.rows]
        self.trace = regression.stack.forward(weights, features)
        self.residuals, self.slopes = regression.misfit(self.trace.outputs[0], member.rows)
        cost = float(self.residuals @ self.residuals)
        self.cost = cost if cost < math.inf else math.inf

    @cached_property
    def _jacobian(self) -> Array:
        by_weights = self.member.regression.stack.jacobian(self.trace, self.slopes[None])[0]
        return self.member.shape.pull(np.ascontiguousarray(by_weights.T)).T

    def jacobians(self) -> Iterator[tuple[Any, Jacobian]]:
        yield slice(None), self._jacobian


def is_trained(regression: Regression, run: Run) -> bool:
    """Whether refitting the run's last layer would gain little."""
    seen = np.delete(np.arange(regression.rows), run.held)
    sample = seen[:: 1 + len(seen) // _ROWS_TO_JUDGE]
    member = Member(regression, run._replace(decay=run.decay * len(sample) / len(seen)), sample)
    last_layer = np.arange(regression.stack.size) >= regression.stack.cuts[-1][0]
    return is_settled(member, run.coordinates, last_layer)
