"""Under a robust loss, keeps a few wild values from leading the search, which sums squares."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from symphys.training.optimisers.interface import Solution
from symphys.training.problem.posing import pose
from symphys.training.problem.problem import Problem
from symphys.training.recipes.reweighting import ROBUST_WEIGHTS
from symphys.training.recipes.solved import Solved
from symphys.training.rows.observations import Observations

_WILD = 0.2


def past_outliers(solved: Solved, search: Callable[[Problem, Observations], Solution]) -> Solution:
    """Search again with no value costing more than a typical one, and keep the more robust fit."""
    rows, problem, found = solved.observations, solved.problem, solved.solution
    used = np.where(rows.precisions > 0, rows.precisions, np.nan)
    sizes = np.abs(rows.measured - np.nanmedian(rows.measured + 0 * used, 1, keepdims=True)) * used
    shares = ROBUST_WEIGHTS["cauchy"](sizes / (1.4826 * np.nanmedian(sizes, 1, keepdims=True)))
    shares = np.where(shares > 0, shares, 1.0).min(axis=0)
    if shares.min() > _WILD:
        return found
    tamed = replace(rows, weights=shares * (1.0 if rows.weights is None else rows.weights))
    other = search(pose(problem.coordinates, tamed), tamed)
    errors = np.abs([solved.errors(own.vector) for own in (found, other)]) * used
    noises = np.nanmedian(errors, axis=2, keepdims=True).min(axis=0) + 1e-300
    costs = np.nansum(np.log(np.hypot(errors, 3.5 * noises)), axis=(1, 2))
    return other._replace(cost=problem.cost(other.vector)) if costs[1] < costs[0] else found
