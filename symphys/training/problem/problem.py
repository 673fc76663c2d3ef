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
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.losses import Hinge, Loss
from symphys.training.problem.network_kernel import NetworkKernel
from symphys.training.problem.response import Evaluation, Response
from symphys.training.problem.taped import Misfits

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
    def misfits(self) -> list[Misfits | None]:
        return [block.response.misfits(block.losses) for block in self.blocks]

    @cached_property
    def is_small(self) -> bool:
        return self.rows * self.data.response.width <= _KEPT_VALUES

    @cached_property
    def lone(self) -> NetworkKernel | None:
        return NetworkKernel.of(*self.data) if len(self.residuals) == 1 else None

    def at(self, vector: Array) -> Point:
        return Point(self, vector)

    def cost(self, vector: Array) -> float:
        """Return the cost without the prior, as quickly as can be."""
        return self.lone.cost(vector) if self.lone else Point(self, vector, False).cost

    def gradient(self, vector: Array) -> tuple[float, Array]:
        """Return the cost without the prior, and its gradient."""
        total, gradient = 0.0, np.zeros(len(vector))
        if self.lone:
            return self.lone.cost(vector, gradient), gradient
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


class _Part:
    """A block's residuals at one vector, expression by expression."""

    def __init__(self, block: Residual, vector: Array, keep: bool) -> None:
        evaluation = block.response.at(vector)
        residuals, self.slopes, self.cost = _judged(block, evaluation)
        self.block, self.vector, self.residuals = block, vector, residuals.ravel()
        self.evaluation = evaluation if keep else None

    def jacobians(self, start: int) -> Iterator[tuple[Any, Jacobian]]:
        evaluation, slopes, vector = self.evaluation, self.slopes, self.vector
        for place, loss in enumerate(self.block.losses):
            response, rows = self.block.response, slice(start, start := start + slopes.shape[1])
            seeds = slopes * (np.arange(len(slopes)) == place)[:, None]
            if isinstance(loss, Hinge):
                # Most points of a hinge have room, and no derivative.
                active = np.flatnonzero(slopes[place]) if slopes[place].any() else np.arange(1)
                response, seeds = response.take(active), seeds[:, active]
                yield rows.start + active, response.jacobian(response.at(vector), vector, seeds)
            else:
                evaluation = evaluation or response.at(vector)
                yield rows, response.jacobian(evaluation, vector, seeds)


class _MisfitPart:
    """The same, in one pass of the compiled evaluator."""

    def __init__(self, block: Residual, misfits: Misfits, vector: Array, eager: bool) -> None:
        self.block, self.misfits, self.vector = block, misfits, vector
        self.matrix = misfits.at(vector, eager)
        self.residuals = residuals = self.matrix[0]
        cost = float(residuals.dot(residuals))
        self.cost = cost if cost < math.inf else math.inf

    def jacobians(self, start: int) -> Iterator[tuple[Any, Jacobian]]:
        matrix = self.matrix if len(self.matrix) > 1 else self.misfits.at(self.vector, True)
        if math.isfinite((flat := matrix.ravel()).dot(flat)):
            yield slice(start, start + len(self.residuals)), matrix[1:]
        else:
            yield from _Part(self.block, self.vector, True).jacobians(start)


class Point(Linearised):
    """A problem evaluated at one vector. Without ``sloped``, a Jacobian is not expected.

    ``residuals`` run block by block, and within a block expression by expression.
    """

    def __init__(self, problem: Problem, vector: Array, sloped: bool = True) -> None:
        self.problem, self.vector, self.cost = problem, vector, 0.0
        self._parts: list[_Part | _MisfitPart] = []
        self._jacobians: list[tuple[Any, Jacobian]] | None = None
        keep = problem.is_small
        for block, misfits in zip(problem.blocks, problem.misfits, strict=True):
            self._parts.append(
                _MisfitPart(block, misfits, vector, sloped and keep and misfits.eager)
                if misfits
                else _Part(block, vector, keep)
            )
            self.cost += self._parts[-1].cost
        pieces = [part.residuals for part in self._parts]
        self.residuals = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    @property
    def places(self) -> np.ndarray:
        """Where the data's residuals are, in shape (targets, rows)."""
        response, losses = self.problem.data
        ends = np.cumsum([len(part.residuals) for part in self._parts[: len(response.blocks())]])
        pieces = np.split(np.arange(ends[-1]), ends[:-1])
        return np.hstack([piece.reshape(len(losses), -1) for piece in pieces])

    def jacobians(self) -> Iterator[tuple[Any, Jacobian]]:
        if not self.problem.is_small:
            return self._differentiate()
        if self._jacobians is None:
            self._jacobians = list(self._differentiate())
        return iter(self._jacobians)

    def _differentiate(self) -> Iterator[tuple[Any, Jacobian]]:
        start = 0
        for part in self._parts:
            yield from part.jacobians(start)
            start += len(part.residuals)
