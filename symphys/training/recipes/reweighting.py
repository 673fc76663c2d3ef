"""Refits until the weights of the residuals agree with what the residuals show.

This serves a robust loss, the noise of several targets, the noise against a prior, and errors in
the inputs.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from symphys.symbolic.atoms import Array, Slope, symbol
from symphys.training.optimisers.grams import degrees_of_freedom
from symphys.training.optimisers.interface import Solution
from symphys.training.problem.design import linearise
from symphys.training.problem.leverage import left_out
from symphys.training.problem.posing import is_known, pose, respond, slopes_of, spreads_of
from symphys.training.problem.problem import Problem
from symphys.training.recipes.solved import Solved
from symphys.training.rows.observations import Observations
from symphys.training.rows.points import Points

_ROUNDS = 100
_MOST_LEFT_OUT = 2**23
_MOST_DISPARITY = 10.0
# The constants give 95% of the efficiency of least squares when the noise is normal.
ROBUST_WEIGHTS = {
    "huber": lambda sizes: 1.345 / np.maximum(sizes, 1.345),
    "cauchy": lambda sizes: 1 / (1 + (sizes / 2.385) ** 2),
}


def needs_reweighting(solved: Solved, loss: str) -> bool:
    rows = solved.observations
    weighed = solved.noises is not None
    rivals = not weighed and len(rows.targets) + len(solved.problem.residuals) > 2
    return (
        loss in ROBUST_WEIGHTS
        or bool(rows.input_sigmas)
        or (rivals and not is_known(rows, loss).all())
    )


def weighs_targets(rows: Observations, loss: str) -> bool:
    """Whether the noise of some target must be estimated, to weigh it against the others."""
    return len(rows.targets) > 1 and not is_known(rows, loss).all()


def held_out_noises(solved: Solved, loss: str) -> Array:
    """Return each target's noise, from errors that a network cannot shrink by overfitting.

    One decay serves all targets, so none may seem vastly more precise than another.
    """
    rows, problem = solved.observations, solved.problem
    used, errors = rows.precisions > 0, np.nan_to_num(solved.errors())
    if rows.count * problem.coordinates.size <= _MOST_LEFT_OUT:
        residuals = left_out(
            problem.at(solved.solution.vector), problem.prior.strengths, np.arange(len(rows))
        )
        errors = np.divide(residuals, slopes_of(problem, rows.filled), out=errors, where=used)
    sizes = np.abs(errors) * rows.precisions
    # A few rows at the edges can have vast errors when they are left out.
    capped = np.minimum(sizes, 3 * _median_noises(sizes, used)[:, None])
    noises = np.where(
        is_known(rows, loss), 1.0, np.sqrt((capped**2).sum(axis=1) / used.sum(axis=1))
    )
    shares = noises / spreads_of(rows)
    return np.maximum(shares, max(shares.max() / _MOST_DISPARITY, 1e-9)) * spreads_of(rows)


def reweighted(solved: Solved, loss: str, refine: Callable[[Problem, Array], Solution]) -> Solved:
    rows, coordinates, before = solved.observations, solved.problem.coordinates, np.zeros(1)
    adjusted, current = rows, solved
    tolerance = 1e-2 if coordinates.networks else 1e-7
    for _ in range(_ROUNDS // 10 if coordinates.networks else _ROUNDS):
        vector, problem = current.solution.vector, current.problem
        if rows.input_sigmas:
            adjusted, own = _nearest_points(current, rows, adjusted)
            problem = pose(coordinates, adjusted, loss)
        sizes = np.abs(np.nan_to_num(Solved(adjusted, problem, current.solution).errors()))
        sizes *= adjusted.precisions
        noises = _noises(current, adjusted, sizes, loss)
        shares = robust_shares(sizes, adjusted.precisions > 0, loss, noises)
        problem = pose(coordinates, adjusted, loss, noises, shares).under(solved.problem.prior)
        if rows.input_sigmas and not rows.sigmas:
            noises = np.array([own])
        state = problem.at(vector).residuals / math.sqrt(problem.floor or 1.0)
        if np.linalg.norm(state - before) <= tolerance * np.linalg.norm(state) + 100:
            return current
        found, before = refine(problem, vector), state
        if coordinates.networks:
            found = found._replace(converged=solved.solution.converged)
        found = found._replace(history=solved.solution.history, notes=solved.solution.notes)
        current = current._replace(problem=problem, solution=found, noises=noises)
    settled = bool(coordinates.networks) and current.solution.converged
    return current._replace(solution=current.solution._replace(converged=settled))


def robust_shares(sizes: Array, used: np.ndarray, loss: str, noises: Array | None = None) -> Array:
    """Return the share of its weight that a loss leaves to each error of these sizes."""
    if loss not in ROBUST_WEIGHTS:
        return np.ones(sizes.shape)
    noises = _median_noises(sizes, used) if noises is None else noises
    return ROBUST_WEIGHTS[loss](sizes / np.maximum(noises, 1e-300)[:, None])


def _median_noises(sizes: Array, used: np.ndarray) -> Array:
    return np.array([1.4826 * np.median(own[kept]) for own, kept in zip(sizes, used, strict=True)])


def _noises(solved: Solved, rows: Observations, sizes: Array, loss: str) -> Array:
    """Return each target's noise: known, or from the median or the mean square of its errors."""
    known, used = is_known(rows, loss), rows.precisions > 0
    if known.all():
        return np.ones(len(known))
    if solved.problem.space.is_weight.any() and len(known) > 1 and solved.noises is not None:
        return np.where(known, 1.0, solved.noises)
    if loss in ROBUST_WEIGHTS:
        noises = _median_noises(sizes, used)
    else:
        counts = used.sum(axis=1)
        spare = np.maximum(counts - _spent(solved, counts), 0.05 * counts)
        noises = np.sqrt((sizes**2).sum(axis=1) / spare)
    return np.where(known, 1.0, np.maximum(noises, 1e-9 * spreads_of(rows)))


def _spent(solved: Solved, counts: np.ndarray) -> Array:
    """Return how many of each target's values the fit has used up."""
    problem, vector = solved.problem, solved.solution.vector
    point = problem.at(vector)
    if problem.coordinates.networks:
        spent = degrees_of_freedom(point, problem.prior.strengths, problem.space)
        return spent * counts / counts.sum()
    return linearise(point, vector, problem.space).leverages[point.places].sum(axis=1)


def _nearest_points(
    solved: Solved, rows: Observations, last: Observations
) -> tuple[Observations, Any]:
    """Move each row's inputs to where the model passes closest, and linearise it there.

    Repeated with the fit, this converges to orthogonal distance regression (Britt and Luecke,
    Technometrics 15, 1973). The target's own noise comes back too.
    """
    target, names = rows.target, list(rows.input_sigmas)
    expressions = [target.expression, *(Slope(target.expression, symbol(name)) for name in names)]
    given, sigmas = (
        np.array([own[name] for name in names]) for own in (rows.columns, rows.input_sigmas)
    )

    def linearised(places: Array) -> tuple[Array, Array]:
        """Return the slopes there, and how far the tangent misses each measured point."""
        response = respond(solved.problem.coordinates, expressions, _moved(rows, names, places))
        values = response.at(solved.solution.vector).values
        slopes = np.nan_to_num(values[1:], posinf=0, neginf=0)
        return slopes, values[0] + (slopes * (given - places)).sum(axis=0) - rows.observed

    places = np.array([last.columns[name] for name in names])
    slopes, misses = linearised(places)
    own: Any = rows.sigmas.get(target.text)
    if own is None:
        own = _own_noise(
            misses, ((slopes * sigmas) ** 2).sum(axis=0), solved.problem.coordinates.physical
        )

    def distances(places: Array, slopes: Array, misses: Array) -> Array:
        shifts = places - given
        across = np.divide(shifts, sigmas, out=np.zeros(shifts.shape), where=sigmas > 0)
        return ((misses + (slopes * shifts).sum(axis=0)) / own) ** 2 + (across**2).sum(axis=0)

    for reach in (1, 1, 0.5, 0.25, 0.1):
        nearest = given - sigmas**2 * slopes * misses / (
            own**2 + ((slopes * sigmas) ** 2).sum(axis=0)
        )
        trial = places + reach * (nearest - places)
        found = linearised(trial)
        closer = distances(trial, *found) <= distances(places, slopes, misses)
        places, slopes, misses = (
            np.where(closer, a, b)
            for a, b in zip((trial, *found), (places, slopes, misses), strict=True)
        )
    return replace(
        rows,
        points=_moved(rows, names, places),
        measured=rows.measured + (slopes * (places - given)).sum(axis=0),
        sigmas={target.text: np.sqrt(own**2 + ((slopes * sigmas) ** 2).sum(axis=0))},
    ), own


def _moved(rows: Observations, names: list[str], places: Array) -> Points:
    return rows.points._replace(columns={**rows.columns, **dict(zip(names, places, strict=True))})


def _own_noise(misses: Array, carried: Array, parameters: int) -> float:
    """Return the target's noise at which chi-squared has its expected value."""
    from scipy.optimize import brentq

    freedom = max(len(misses) - parameters, 1)
    most = math.sqrt(misses @ misses / freedom) or 1.0

    def excess(noise: float) -> float:
        return float((misses**2 / (noise**2 + carried)).sum() - freedom)

    least = 1e-4 * most
    return least if excess(least) <= 0 else brentq(excess, least, 2 * most, xtol=1e-12 * most)
