"""Runs the optimiser from one start."""

import math

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.optimisers.interface import Solution
from symphys.training.optimisers.lbfgs import lbfgs
from symphys.training.optimisers.marquardt import marquardt
from symphys.training.problem.problem import Problem
from symphys.training.recipes.laws.logarithms import Logarithmic
from symphys.training.recipes.laws.requirements import enter, slide
from symphys.training.recipes.solved import Options

_LONG, _SHORT, _IN_LOGARITHMS = 3000, 80, 400
_EXTREME = 1e60
"""Past this size, or under its inverse, the squares of a Jacobian may leave the floats."""


def minimise(problem: Problem, vector: Array, options: Options, briefly: bool = False) -> Solution:
    """Run from one start, which may lie outside the model's requirements."""
    steps = min(options.steps or _LONG, _SHORT) if briefly else options.steps or _LONG
    found = _descend(problem, vector, options, steps)
    if found.cost == math.inf and (inside := enter(problem, vector)) is not None:
        found = _descend(problem, inside, options, steps)
    return slide(problem, found) if found.blocked and not briefly else found


def _descend(problem: Problem, vector: Array, options: Options, steps: int) -> Solution:
    """A run that crawls goes on in logarithms, and then, as a sign may have to change, without."""
    optimiser = lbfgs if options.solver == "lbfgs" else marquardt

    def in_logarithms(vector: Array, steps: int) -> Solution:
        seen = Logarithmic(problem, vector)
        found = optimiser(seen, seen.start, steps)
        return found._replace(vector=seen.plain(found.vector))

    if _is_extreme(vector):
        return in_logarithms(vector, steps)
    plain = np.count_nonzero(problem.space.is_log | problem.space.is_weight) == len(vector)
    first = steps if plain or options.solver == "lbfgs" else min(steps, _SHORT)
    found = optimiser(problem, vector, first)
    if found.converged or found.cost == math.inf or (taken := found.steps) == steps:
        return found
    if not found.blocked and not plain:
        found = in_logarithms(found.vector, min(steps - taken, _IN_LOGARITHMS))
        taken += found.steps
    elif taken < first:
        return found
    if taken < steps:
        found = (
            in_logarithms(found.vector, steps - taken)
            if _is_extreme(found.vector)
            else optimiser(problem, found.vector, steps - taken)
        )
        taken += found.steps
    return found._replace(steps=taken)


def _is_extreme(vector: Array) -> bool:
    return any(size > _EXTREME or 0 < size < 1 / _EXTREME for size in map(abs, vector.tolist()))
