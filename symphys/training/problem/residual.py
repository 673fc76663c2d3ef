"""A residual of a problem, and its values and Jacobian at one vector."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.optimisers.interface import Jacobian
from symphys.training.problem.losses import Hinge, Loss
from symphys.training.problem.response import Evaluation, Response
from symphys.training.problem.taped import Misfits


class Residual(NamedTuple):
    """Expressions at some points, and a loss for each."""

    response: Response
    losses: tuple[Loss, ...]

    def take(self, rows: Any) -> Residual:
        return Residual(self.response.take(rows), tuple(loss.take(rows) for loss in self.losses))


def judged(block: Residual, evaluation: Evaluation) -> tuple[Array, Array, float]:
    """Return the residuals and their slopes, with a row for each loss, and the cost."""
    residuals, slopes = np.empty((2, *evaluation.values.shape))
    total = 0.0
    for place, loss in enumerate(block.losses):
        residuals[place], slopes[place], cost = loss(evaluation.values[place])
        total += cost
    valid = total < math.inf and block.response.holds(evaluation)
    return residuals, slopes, total if valid else math.inf


class Part:
    """A block's residuals at one vector, expression by expression."""

    def __init__(self, block: Residual, vector: Array, keep: bool) -> None:
        evaluation = block.response.at(vector)
        residuals, self.slopes, self.cost = judged(block, evaluation)
        self.block, self.vector, self.residuals = block, vector, residuals.ravel()
        self.evaluation = evaluation if keep else None

    def jacobians(self, start: int) -> Iterator[tuple[Any, Jacobian]]:
        evaluation, slopes, vector = self.evaluation, self.slopes, self.vector
        plain = not any(isinstance(loss, Hinge) for loss in self.block.losses)
        whole = self.block.response.jacobians(evaluation, slopes) if evaluation and plain else None
        if whole is not None:
            yield slice(start, start + slopes.size), whole
            return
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


class MisfitPart:
    """The same, in one pass of the compiled evaluator. If ``eager``, the Jacobian comes too."""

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
            yield from Part(self.block, self.vector, True).jacobians(start)
