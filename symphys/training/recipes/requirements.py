"""Gets a fit inside the model's ``requires``, and slides it along their edge."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.optimisers.marquardt import Solution, marquardt
from symphys.training.problem.problem import Linearised, Point, Problem

Shape = Callable[[Array], tuple[Array, Array]]
"""Turns margins into residuals, with their slopes."""


class _Shaped:
    """Residuals made from the margins of the requirements, after those of an optional fit."""

    def __init__(
        self, fit: Problem | None, margins: Sequence[tuple[Problem, Shape]], vector: Array
    ) -> None:
        self.parts = []
        if fit:
            point = Point(fit, vector)
            self.parts.append((point, point.residuals, np.ones(len(point.residuals))))
        for problem, shape in margins:
            point = Point(problem, vector)
            self.parts.append((point, *shape(point.residuals)))
        self.residuals = np.concatenate([residuals for _, residuals, _ in self.parts])
        self.stiffness = np.ones(len(self.residuals))
        if fit:
            # A barrier 1/margin curves three times as much as Gauss-Newton supposes.
            self.stiffness[len(fit.observed) :] = math.sqrt(3)
        cost = float(self.residuals @ self.residuals)
        self.cost = cost if self.parts[0][0].inside and cost < math.inf else math.inf

    def _jacobian(self) -> Array:
        return np.hstack([point.jacobian() * slopes for point, _, slopes in self.parts])

    def jacobians(self) -> Iterator[Array]:
        yield self._jacobian() * self.stiffness

    def normal(self) -> tuple[Array, Array]:
        jacobian = self._jacobian()
        stiffened = jacobian * self.stiffness
        return jacobian @ self.residuals, stiffened @ stiffened.T

    def pull(self, seeds: Array) -> Array:
        return self._jacobian() @ seeds


def _margins(problem: Problem) -> list[Problem]:
    """Return problems whose residuals are the margins themselves."""
    zero = replace(problem.observations, observed=np.zeros(len(problem.observed)), weights=None)
    return [Problem(problem.coordinates, zero, part.margin, ()) for part in problem.requires]


def _size(margin: Problem, vector: Array) -> float:
    return float(np.abs(Point(margin, vector).residuals).max()) or 1.0


def enter(problem: Problem, vector: Array) -> Array | None:
    """Return a vector near this one at which the problem has a cost, if one can be found."""
    if problem.at(vector).cost < math.inf:
        return vector
    if not (margins := _margins(problem)):
        return None

    def shortfall(size: float, room: float, margin: Array) -> tuple[Array, Array]:
        # A margin with no value yet may get one when the others hold.
        short = np.nan_to_num(np.minimum(margin / size - room, 0), neginf=0)
        return short, (short < 0) / size

    for room in (0.1, 1e-2, 1e-4, 1e-8):
        shapes = [(m, partial(shortfall, _finite(_size(m, vector)), room)) for m in margins]
        at: Callable[[Array], Linearised] = partial(_Shaped, None, shapes)
        vector = marquardt(at, problem.coordinates, vector, 60, floor=(room / 4) ** 2).vector
        if problem.at(vector).cost < math.inf:
            return vector
    return None


def _finite(size: float) -> float:
    return size if math.isfinite(size) else 1.0


def slide(problem: Problem, solution: Solution, decay: float) -> Solution:
    """Finish a fit that ran into a requirement, by an interior-point path."""
    if not (margins := _margins(problem)):
        return solution

    def barrier(strength: float, margin: Array) -> tuple[Array, Array]:
        return strength / margin, -strength / margin**2

    def room(size: float, margin: Array) -> tuple[Array, Array]:
        return np.minimum(margin / size - 1e-3, 0), (margin / size < 1e-3) / size

    coordinates, vector = problem.coordinates, solution.vector
    sizes = [max(_size(m, vector), _size(m, coordinates.start)) for m in margins]
    shapes = [(m, partial(room, _finite(size))) for m, size in zip(margins, sizes, strict=True)]
    vector = marquardt(partial(_Shaped, None, shapes), coordinates, vector, 20, 1e-8).vector
    level = math.sqrt(solution.cost / len(problem.observed))
    for strength in 10.0 ** np.arange(-2, -13, -1):
        shapes = [
            (margin, partial(barrier, strength * level * _finite(size)))
            for margin, size in zip(margins, sizes, strict=True)
        ]
        at = partial(_Shaped, problem, shapes)
        found = marquardt(at, coordinates, vector, 60, decay=decay, tolerance=1e-10)
        vector = found.vector
    cost = problem.at(vector).cost + decay * float(coordinates.is_weight @ vector**2)
    return Solution(vector, cost, True, True) if cost <= solution.cost * (1 + 1e-6) else solution
