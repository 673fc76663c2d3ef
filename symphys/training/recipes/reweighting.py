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


def weighs_targets(rows: Observations, loss: str) -> bool:
    """Whether the noise of some target must be estimated, to weigh it against the others."""
    return len(rows.targets) > 1 and not is_known(rows, loss).all()


def _needs_reweighting(solved: Solved) -> bool:
    rows, loss = solved.observations, solved.loss
    rivals = len(rows.targets) + len(solved.problem.residuals) > 2
    return solved.noises is None and (
        loss in ROBUST_WEIGHTS
        or bool(rows.input_sigmas)
        or (rivals and not is_known(rows, loss).all())
    )


def reweighted(solved: Solved, refine: Callable[[Problem, Array], Solution]) -> Solved:
    """Return the solution under weights that suit its residuals, unless it has them already."""
    if not _needs_reweighting(solved):
        return solved
    rows, coordinates, before = solved.observations, solved.problem.coordinates, np.zeros(1)
    adjusted, current, loss = rows, solved, solved.loss
    tolerance = 1e-2 if coordinates.networks else 1e-7
    for _ in range(_ROUNDS // 10 if coordinates.networks else _ROUNDS):
        vector, moved = current.solution.vector, current
        if rows.input_sigmas:
            adjusted, own = _nearest_points(current, rows, adjusted)
            problem = pose(coordinates, adjusted, loss).under(solved.problem.prior)
            moved = current._replace(observations=adjusted, problem=problem)
        noises = noises_of(moved)
        shares = robust_shares(_sizes(moved), adjusted.precisions > 0, loss, noises)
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


def noises_of(solved: Solved) -> Array:
    """Return each target's noise: known, or from the median or the mean square of its errors."""
    rows, learns = solved.observations, bool(solved.problem.coordinates.networks)
    known, used, spreads = is_known(rows, solved.loss), rows.precisions > 0, spreads_of(rows)
    if known.all():
        return np.ones(len(known))
    counts, robust = used.sum(axis=1), solved.loss in ROBUST_WEIGHTS
    # A network can shrink one target's errors by overfitting, but not those of rows left out.
    unseen = learns and not robust and rows.count * len(solved.solution.vector) <= _MOST_LEFT_OUT
    sizes = _sizes(solved, unseen)
    if robust:
        noises = _median_noises(sizes, used)
    elif unseen:
        # A few rows at the edges can have vast errors when they are left out.
        capped = np.minimum(sizes, 3 * _median_noises(sizes, used)[:, None])
        noises = np.sqrt((capped**2).sum(axis=1) / counts)
    else:
        spare = np.maximum(counts - _spent(solved, counts), 0.05 * counts)
        noises = np.sqrt((sizes**2).sum(axis=1) / spare)
    # One decay serves all targets, so none may seem vastly more precise than another.
    least = max(learns * (np.where(known, 1.0, noises) / spreads).max() / _MOST_DISPARITY, 1e-9)
    return np.where(known, 1.0, np.maximum(noises, least * spreads))


def _sizes(solved: Solved, unseen: bool = False) -> Array:
    """Return the size of each error at unit precision, or of the one with its row left out."""
    rows, problem, errors = solved.observations, solved.problem, np.nan_to_num(solved.errors())
    if unseen:
        point, every = problem.at(solved.solution.vector), np.arange(len(rows))
        residuals = left_out(point, problem.prior.strengths, every)
        np.divide(residuals, slopes_of(problem, rows.filled), out=errors, where=rows.precisions > 0)
    return np.abs(errors) * rows.precisions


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
