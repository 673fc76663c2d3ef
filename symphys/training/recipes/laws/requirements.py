"""Gets a fit inside the model's ``requires``, and slides it along their edge."""

import math
from collections.abc import Sequence

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.optimisers.interface import Solution
from symphys.training.optimisers.marquardt import marquardt
from symphys.training.problem.losses import Barrier, Hinge
from symphys.training.problem.problem import Problem, Residual
from symphys.training.problem.response import Response


def _margins(problem: Problem) -> Response | None:
    data = problem.data.response
    margins = [part.margin for part in data.requires]
    return data.of(margins) if margins else None


def _sizes(margins: Response, vector: Array) -> Array:
    sizes = np.abs(margins.at(vector).values).max(axis=1)
    return np.where(np.isfinite(sizes) & (sizes > 0), sizes, 1.0)


def _with_room(margins: Response, sizes: Sequence[float], room: float, vector: Array) -> Array:
    """Return a vector near this one at which each margin is about this share of its size."""
    coordinates = margins.coordinates
    hinges = Residual(margins, tuple(Hinge(room * size, 1 / size) for size in sizes))
    problem = Problem(coordinates, (hinges,), coordinates.decay(0.0), (room / 4) ** 2)
    return marquardt(problem, vector, 60).vector


def enter(problem: Problem, vector: Array) -> Array | None:
    """Return a vector near this one at which the problem has a cost, if one can be found."""
    if problem.at(vector).cost < math.inf:
        return vector
    if margins := _margins(problem):
        for room in (0.1, 1e-2, 1e-4, 1e-8):
            vector = _with_room(margins, _sizes(margins, vector).tolist(), room, vector)
            if problem.at(vector).cost < math.inf:
                return vector
    return None


def slide(problem: Problem, solution: Solution) -> Solution:
    """Finish a fit that ran into a requirement, by an interior-point path."""
    if not (margins := _margins(problem)):
        return solution
    starts = (solution.vector, problem.coordinates.start)
    sizes = np.maximum(*(_sizes(margins, vector) for vector in starts)).tolist()
    vector = _with_room(margins, sizes, 1e-3, solution.vector)
    level = math.sqrt(solution.cost / problem.rows)
    for strength in 10.0 ** np.arange(-2, -13, -1):
        barriers = Residual(margins, tuple(Barrier(strength * level * size) for size in sizes))
        vector = marquardt(problem.plus(barriers), vector, 60, tolerance=1e-10).vector
    cost = problem.at(vector).cost + problem.prior.cost(vector)
    if cost > solution.cost * (1 + 1e-6):
        return solution
    return Solution(vector, cost, True, True, solution.steps)
