"""Whether a fit is plainly limited by noise, so that a wider search has little to gain."""

import math

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.problem.problem import Problem

_DEVIATIONS = 2.0
_LEAST_STRENGTH = 1e-5


def leaves_noise(problem: Problem, vector: Array) -> bool:
    """Whether neighbours along every input have unrelated residuals, within each curve too."""
    point, points = problem.at(vector), problem.data.response.points
    errors = point.residuals[point.places]
    inputs = [points.columns[name] for name in problem.coordinates.model.inputs]
    groups = [codes for _, codes in points.groups.values()]
    keys = [[column, *groups] for column in inputs]
    if len(inputs) > 1:
        keys += [[own, *(c for c in inputs if c is not own), *groups] for own in inputs]
    for order in map(np.lexsort, keys):
        for own in errors[:, order]:
            own = own[own != 0]
            if own[1:] @ own[:-1] * math.sqrt(len(own)) > _DEVIATIONS * (own @ own):
                return False
    return True


def is_determined(problem: Problem, vector: Array) -> bool:
    """Whether every parameter has an effect of its own. A lost peak, or a doubled one, has not."""
    if problem.space.groups:
        return True
    root = problem.at(vector).root()
    root = root / np.abs(root).max(axis=0)
    if not np.isfinite(root).all():
        return False
    strengths = np.linalg.svd(root, compute_uv=False)
    return bool(strengths[-1] > _LEAST_STRENGTH * strengths[0])
