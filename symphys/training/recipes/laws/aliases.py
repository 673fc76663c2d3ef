"""Evenly spaced rows fit a wave and its aliases alike. Only the slowest holds between the rows."""

import math
from itertools import product

import numpy as np
import sympy

from symphys.model.program.compiled import Evaluator
from symphys.model.program.steps import Assign
from symphys.symbolic.atoms import Array
from symphys.training.optimisers.interface import Solution
from symphys.training.problem.problem import Problem
from symphys.training.recipes.laws.anatomy import Anatomy
from symphys.training.recipes.laws.descent import minimise
from symphys.training.recipes.solved import Options


def slowest_alias(problem: Problem, law: Anatomy, found: Solution, options: Options) -> Solution:
    """Fold each frequency below Nyquist's, unless the user's start, other than 1, pointed to it."""
    coordinates = problem.coordinates
    for wave in dict.fromkeys(law.waves):
        angles = _angles(problem, wave, found.vector)
        if not (step := _stride(angles)) > math.pi:
            continue
        near = abs(_stride(_angles(problem, wave, coordinates.start)) - step) < math.pi
        names = sorted(law.params(wave).difference(law.phases))
        if near and any(coordinates.free[name].start != 1 for name in names):
            continue
        folded = abs(math.remainder(step, math.tau))
        for name, power, sign in product(names if folded else (), (1, -1), (1, -1)):
            vector, place = found.vector.copy(), coordinates.places[name]
            if coordinates.free[name].log:
                vector[place] += power * math.log(folded / step)
            else:
                vector[place] *= (folded / step) ** power
            moved = _angles(problem, wave, vector)
            if not math.isclose(_stride(moved), folded, rel_tol=1e-3):
                continue
            for phase in sorted(law.params(wave).intersection(law.phases))[:1]:
                own = coordinates.places[phase]
                vector[own] = (vector[own] + sign * angles[0] - moved[0]) % math.tau
            other = minimise(problem, problem.space.clip(vector), options, briefly=True)
            if other.cost <= found.cost * (1 + 1e-4) + 1e8 * problem.floor:
                found = other
                break
    return found


def _angles(problem: Problem, wave: sympy.Expr, vector: Array) -> Array:
    response = problem.data.response
    free = dict(zip(problem.coordinates.free, response.parameters(vector), strict=True))
    values = {name: np.full(problem.rows, own) for name, own in (response.known | free).items()}
    steps = (*response.program.steps, Assign("`angle", wave))
    return Evaluator(steps, ["`angle"], list(values))(list(values.values()))[0, 0]


def _stride(angles: Array) -> float:
    """Return the angle from one row to the next, or NaN if the rows lie on no even grid."""
    gaps = np.diff(np.unique(angles))
    if not len(gaps):
        return math.nan
    counts = np.rint(gaps / gaps.min())
    even = np.abs(gaps / gaps.min() - counts).max() < 1e-3
    return float(gaps.sum() / counts.sum()) if even else math.nan
