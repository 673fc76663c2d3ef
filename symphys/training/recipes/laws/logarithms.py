"""A problem seen through the logarithms of its parameters' sizes, with their signs held.

The valley of ``b*exp(a*year)`` is straight in log b, and its Jacobian is of ordinary size.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.optimisers.interface import Grouped, Jacobian, Linearised
from symphys.training.problem.problem import Problem

_LARGEST = 1e307


class Logarithmic:
    """``start`` stands for the given vector. Zeros, weights and logarithms stay as they are."""

    def __init__(self, problem: Problem, vector: Array) -> None:
        self.problem, self.prior, self.floor = problem, problem.prior, problem.floor
        space = problem.space
        self.changed = (vector != 0) & ~space.is_log & ~space.is_weight
        self.signs, self.start = np.sign(vector), np.where(self.changed, 1.0, vector)
        sizes = np.sort(np.sign(vector) * [space.low, space.high], axis=0).clip(0, _LARGEST)
        self.logs = np.log(np.abs(vector))
        ends = 1 + np.log(sizes) - self.logs
        self.space = space._replace(
            low=np.where(self.changed, np.minimum(ends[0], 1), space.low),
            high=np.where(self.changed, np.maximum(ends[1], 1), space.high),
            units=np.where(self.changed, 1.0, space.units),
        )

    def plain(self, vector: Array) -> Array:
        """Return the problem's own vector."""
        sized = np.where(self.changed, self.signs * np.exp(self.logs + vector - 1), vector)
        return self.problem.space.clip(sized)

    def at(self, vector: Array) -> Linearised:
        plain = self.plain(vector)
        return _Stretched(self.problem.at(plain), np.where(self.changed, plain, 1.0))

    def gradient(self, vector: Array) -> tuple[float, Array]:
        cost, gradient = self.problem.gradient(plain := self.plain(vector))
        return cost, gradient * np.where(self.changed, plain, 1.0)


class _Stretched(Linearised):
    def __init__(self, point: Linearised, slopes: Array) -> None:
        self.point, self.slopes = point, slopes
        self.cost, self.residuals = point.cost, point.residuals

    def jacobians(self) -> Iterator[tuple[Any, Jacobian]]:
        for rows, part in self.point.jacobians():
            if isinstance(part, Grouped):
                cut = len(part.own) * part.groups
                own = part.own * self.slopes[:cut].reshape(-1, part.groups)[:, part.codes]
                yield rows, part._replace(own=own, shared=part.shared * self.slopes[cut:, None])
            else:
                yield rows, part * self.slopes[:, None]
