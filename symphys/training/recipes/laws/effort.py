"""How long to go on searching, from how plainly the best fit so far is limited by noise."""

import math

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.optimisers.interface import Solution
from symphys.training.problem.problem import Problem
from symphys.training.recipes.laws.anatomy import Anatomy
from symphys.training.recipes.laws.linear import linear_coordinates
from symphys.training.recipes.solved import Solved
from symphys.training.rows.neighbours import pattern
from symphys.training.rows.observations import Observations

_MOST_IDLE_ROUNDS = 10
_PLAIN_PATTERN = 1.5
_LEAST_STRENGTH = 1e-5
_OUTLIER = 4.5


def patience(problem: Problem, law: Anatomy, best: Solution, rows: Observations) -> int:
    """Return how many rounds in a row may fail to gain before the search ends."""
    linear = {problem.coordinates.slots[place].name for place in linear_coordinates(problem)}
    rugged = len(law.free) - len(linear) + 2 * len(law.waves)
    if best.converged and not rugged:
        return 0
    # A constant model costs about one for each value.
    if not best.cost < rows.count / 2:
        return min(max(2 * rugged, 4), _MOST_IDLE_ROUNDS)
    errors = Solved(rows, problem, best).errors()
    if not best.converged or pattern(rows, errors) > _PLAIN_PATTERN:
        return min(max(2 * rugged - 3, 1 + (not best.converged)), _MOST_IDLE_ROUNDS)
    # A narrow peak that was missed leaves too few errors to make a pattern.
    sizes = np.abs(errors * rows.precisions)
    # Noise alone passes this in about one fit in a hundred, however many rows it has.
    rare = max(_OUTLIER, math.sqrt(2 * math.log(15 * rows.count)))
    if (sizes > rare * np.sqrt(np.nanmean(sizes**2, axis=1, keepdims=True))).any():
        return min(rugged, 3)
    if not _is_determined(problem, best.vector):
        return min(rugged, 3)
    few_rows = rows.count < 8 * len(best.vector)
    return rugged // 4 + (few_rows or len(law.waves) > 1)


def _is_determined(problem: Problem, vector: Array) -> bool:
    """Whether every parameter has an effect of its own. A lost peak, or a doubled one, has not."""
    if problem.space.groups:
        return True
    root = problem.at(vector).root()
    root = root / np.abs(root).max(axis=0)
    if not np.isfinite(root).all():
        return False
    strengths = np.linalg.svd(root, compute_uv=False)
    return bool(strengths[-1] > _LEAST_STRENGTH * strengths[0])
