"""The one fitting problem: coordinates, residuals and a prior."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.optimisers.interface import Jacobian, Linearised, Prior, Space
from symphys.training.problem.compiled import Compiled
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.losses import Hinge, Loss
from symphys.training.problem.response import Evaluation, Response

_KEPT_VALUES = 2**23
"""A point whose Jacobian is larger forgets each block's evaluation, and repeats it if asked."""


class Residual(NamedTuple):
    """Expressions at some points, and a loss for each."""

    response: Response
    losses: tuple[Loss, ...]

    def take(self, rows: Any) -> Residual:
        return Residual(self.response.take(rows), tuple(loss.take(rows) for loss in self.losses))


@dataclass(frozen=True, eq=False)
class Problem:
    """The first residual holds the data; any others hold priors, hinges or barriers.

    Attributes
    ----------
    floor
        A cost that rounding alone could cause.
    noise
        The standard deviation of a residual, if the user gave the data's. Residuals are scaled so
        that a constant model has them of order one, and tolerances mean the same in any units.
    """

    coordinates: Coordinates
    residuals: tuple[Residual, ...]
    prior: Prior
    floor: float = 0.0
    noise: float | None = None

    @property
    def space(self) -> Space:
        return self.coordinates.space

    @property
    def data(self) -> Residual:
        return self.residuals[0]

    @property
    def rows(self) -> int:
        return self.data.response.rows

    def plus(self, *residuals: Residual) -> Problem:
        return replace(self, residuals=(*self.residuals, *residuals))

    def under(self, prior: Prior) -> Problem:
        return replace(self, prior=prior)

    def take(self, rows: Any) -> Problem:
        """Return the problem with only some rows of the data, on the same scale."""
        return replace(self, residuals=(self.data.take(rows), *self.residuals[1:]))

    @cached_property
    def blocks(self) -> list[Residual]:
        pieces = [(residual, residual.response.blocks()) for residual in self.residuals]
        return [own if len(cuts) == 1 else own.take(rows) for own, cuts in pieces for rows in cuts]

    @cached_property
    def compiled(self) -> Compiled | None:
        return Compiled.of(*self.data) if len(self.residuals) == 1 else None

    def at(self, vector: Array) -> Point:
        return Point(self, vector)

    def cost(self, vector: Array) -> float:
        """Return the cost without the prior, as quickly as can be."""
        return self.compiled.cost(vector) if self.compiled else self.at(vector).cost

    def gradient(self, vector: Array) -> tuple[float, Array]:
        """Return the cost without the prior, and its gradient."""
        total, gradient = 0.0, np.zeros(len(vector))
        if self.compiled:
            return self.compiled.cost(vector, gradient), gradient
        for block in self.blocks:
            evaluation = block.response.at(vector, summed=True)
            residuals, slopes, cost = _judged(block, evaluation)
            if (total := total + cost) == math.inf:
                break
            gradient += block.response.gradient(evaluation, vector, 2 * residuals * slopes)
        return total, gradient


def _judged(block: Residual, evaluation: Evaluation) -> tuple[Array, Array, float]:
    """Return the residuals and their slopes, with a row for each loss, and the cost."""
    residuals, slopes = np.empty((2, *evaluation.values.shape))
    total = 0.0
    for place, loss in enumerate(block.losses):
        residuals[place], slopes[place], cost = loss(evaluation.values[place])
        total += cost
    valid = total < math.inf and block.response.holds(evaluation)
    return residuals, slopes, total if valid else math.inf


class Point(Linearised):
    """A problem evaluated at one vector.

    ``residuals`` run block by block, and within a block expression by expression.
    """

    def __init__(self, problem: Problem, vector: Array) -> None:
        self.problem, self.vector, self.cost = problem, vector, 0.0
        self._keep = problem.rows * problem.data.response.width <= _KEPT_VALUES
        self._parts: list[tuple[Residual, Evaluation | None, Array, Array]] = []
        self._jacobians: list[tuple[Any, Jacobian]] | None = None
        for block in problem.blocks:
            evaluation = block.response.at(vector)
            residuals, slopes, cost = _judged(block, evaluation)
            self._parts.append((block, evaluation if self._keep else None, residuals, slopes))
            self.cost += cost
        self.residuals = np.concatenate([part[2].ravel() for part in self._parts])

    @property
    def places(self) -> np.ndarray:
        """Where the data's residuals are, in shape (targets, rows)."""
        parts = [part[2] for part in self._parts[: len(self.problem.data.response.blocks())]]
        starts = np.cumsum([0, *(part.size for part in parts)])
        ranges = zip(starts, parts, strict=False)
        return np.hstack([start + np.arange(p.size).reshape(p.shape) for start, p in ranges])

    def jacobians(self) -> Iterator[tuple[Any, Jacobian]]:
        if not self._keep:
            return self._differentiate()
        if self._jacobians is None:
            self._jacobians = list(self._differentiate())
        return iter(self._jacobians)

    def _differentiate(self) -> Iterator[tuple[Any, Jacobian]]:
        start = 0
        for block, evaluation, _, slopes in self._parts:
            for place, loss in enumerate(block.losses):
                response, rows = block.response, slice(start, start := start + slopes.shape[1])
                seeds = slopes * (np.arange(len(slopes)) == place)[:, None]
                if isinstance(loss, Hinge):
                    # Most points of a hinge have room, and no derivative.
                    active = np.flatnonzero(slopes[place]) if slopes[place].any() else np.arange(1)
                    response, seeds = response.take(active), seeds[:, active]
                    own = response.at(self.vector)
                    yield rows.start + active, response.jacobian(own, self.vector, seeds)
                else:
                    evaluation = evaluation or response.at(self.vector)
                    yield rows, response.jacobian(evaluation, self.vector, seeds)
