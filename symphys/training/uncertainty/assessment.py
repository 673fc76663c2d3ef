"""What the data say about each parameter, from the Jacobian at the solution."""

import math
from typing import NamedTuple

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.optimisers.grams import is_wide
from symphys.training.problem.posing import spreads_of
from symphys.training.recipes.solved import Solved
from symphys.training.uncertainty.bands import Calibrated, Covariance

_SINGULAR = 1e-9
_INVOLVED = 1e-4
_LOOSE_LOG = math.log(100)
"""A logarithm with a larger standard error is not known even to a few decades."""
_MOST_NUISANCE = 3000


class Assessment(NamedTuple):
    """Per slot: the standard error, and whether it sits on a bound; then what is undetermined."""

    stderr: Array
    on_bound: np.ndarray
    tangles: list[list[int]]
    correlation: Array
    spread: Covariance | Calibrated


def assess(solved: Solved) -> Assessment:
    """Linearise the fit. Weights are nuisance parameters, with the decay as their prior.

    A network that was stopped early has no such prior, and is judged on the rows held out.
    """
    problem, vector, space = solved.problem, solved.solution.vector, solved.problem.space
    coordinates, held_out = problem.coordinates, solved.held_out
    rows = solved.observations.count + sum(own.response.rows for own in problem.residuals[1:])
    decay = float(problem.prior.strengths.max(initial=0))
    count = coordinates.physical
    moving = (vector > space.low) & (vector < space.high)
    inner = np.flatnonzero(moving[:count])
    stderr, correlation = np.full(count, np.nan), np.full((count, count), np.nan)
    errors = solved.errors()[0] if coordinates.networks else None
    too_many = coordinates.size > _MOST_NUISANCE and (
        held_out is not None or not is_wide(space, rows)
    )
    if errors is not None and (too_many or (held_out is not None and not count)):
        judged = Calibrated.of(errors if held_out is None else held_out.errors[0])
        return Assessment(stderr, ~moving[:count], [], correlation, judged)

    point = problem.at(vector)
    root = point.root()
    physical = root[:, inner]
    norms = np.sqrt((physical * physical).sum(axis=0))
    norms[norms == 0] = 1
    physical = unexplained = physical / norms
    freedom, imitable = 0.0, np.zeros(len(inner), bool)
    if errors is not None:
        weights = np.flatnonzero(moving & space.is_weight)
        basis, strengths, _ = np.linalg.svd(root[:, weights], full_matrices=False)
        strengths = strengths**2 * (strengths > 1e-13 * strengths.max(initial=0))
        along = basis.T @ physical

        def remainder(prior: float) -> Array:
            left = np.sqrt(prior / (strengths + prior))[:, None] * along
            return np.vstack([physical - basis @ along, left])

        prior = max(decay, 1e-30)
        freedom = float((strengths / (strengths + prior)).sum())
        unexplained = remainder(prior)
        # A value that only the prior pins down loosens in step with it.
        firm = max(prior, 1e-12)
        held, loosened = ((_inverse(remainder(p))[0] ** 2).sum(axis=1) for p in (firm, firm * 1e-6))
        imitable = loosened > 1e4 * held

    factor, null = _inverse(unexplained)
    left = rows - freedom - factor.shape[1]
    sigma = math.sqrt(max(point.cost, problem.floor) / left) if left > 0.5 else math.nan
    sigma, left = (problem.noise, math.inf) if problem.noise else (sigma, left)
    deviations = np.sqrt((factor * factor).sum(axis=1))
    correlation[np.ix_(inner, inner)] = factor @ factor.T / np.outer(deviations, deviations)
    deviations *= sigma / norms
    logs = coordinates.logs[inner]
    loose = imitable | (logs & (deviations > _LOOSE_LOG))
    tangles = [inner[group].tolist() for group in _tangles(null, loose)]
    to_value = np.where(logs, coordinates.values(vector)[inner], 1.0)
    stderr[inner] = deviations * to_value
    for group in tangles:
        stderr[group] = np.inf

    spread: Covariance | Calibrated
    if errors is None:
        whole = np.zeros((count, factor.shape[1]))
        whole[inner] = factor * (sigma / norms)[:, None]
        names = [(slot.name, slot.label) for slot in coordinates.slots]
        spread = Covariance(names, whole, sigma * spreads_of(solved.observations)[0], left)
    elif held_out is not None:
        spread = Calibrated.of(held_out.errors[0])
    else:
        # A residual over one less its row's leverage is the error had the row been left out.
        leverage = (freedom + factor.shape[1]) / rows
        if len(root) == len(errors):
            kept = prior / (strengths + prior)
            own = (physical - basis @ ((1 - kept)[:, None] * along)) @ factor
            leverage = basis**2 @ (1 - kept) + (own**2).sum(axis=1)
        spread = Calibrated.of(errors / np.maximum(1 - leverage, 1e-3))
    return Assessment(stderr, ~moving[:count], tangles, correlation, spread)


def _inverse(matrix: Array) -> tuple[Array, Array]:
    """Return F, with F F' the pseudo-inverse of the Gram matrix, and a basis of its null space."""
    _, strengths, directions = np.linalg.svd(matrix, full_matrices=len(matrix) < matrix.shape[1])
    rank = int((strengths > _SINGULAR).sum())
    return directions[:rank].T / strengths[:rank], directions[rank:]


def _tangles(null: Array, loose: np.ndarray) -> list[np.ndarray]:
    """Group the parameters that can trade off against each other at no cost."""
    if not len(null) and not loose.any():
        return []
    from scipy.sparse.csgraph import connected_components

    linked = np.abs(null.T @ null) > _INVOLVED**2
    involved = linked.diagonal() | loose
    _, labels = connected_components(linked, directed=False)
    return [np.flatnonzero(labels == label) for label in np.unique(labels[involved])]
