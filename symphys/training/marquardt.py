"""Levenberg-Marquardt within bounds.

Slow fits get geodesic acceleration (Transtrum and Sethna, arXiv:1201.5885), which follows a
curved valley where straight steps would leave it.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.coordinates import Coordinates
from symphys.training.problem import Linearised

_LEAST_DAMPING, _MOST_DAMPING = 1e-15, 1e16
_LOG_STEP = 3.0
"""A longer step would throw a logarithm to where the model no longer feels it."""
_PLAIN_STEPS = 12
_PROBE = 0.1


class Solution(NamedTuple):
    """Where a solver stopped. ``blocked`` means that it was still meeting invalid points."""

    vector: Array
    cost: float
    converged: bool
    blocked: bool = False
    history: Any = None


def marquardt(
    at: Callable[[Array], Linearised],
    coordinates: Coordinates,
    vector: Array,
    iterations: int,
    floor: float = 0.0,
    decay: float = 0.0,
    tolerance: float = 1e-13,
) -> Solution:
    """Minimise the squared residuals plus ``decay`` times the squared weights.

    Stops at a cost of ``floor``, or once a step promises less than ``tolerance`` of the cost.
    """
    low, high = coordinates.low, coordinates.high
    bounded = bool(coordinates.networks) or any(p.bounds for p in coordinates.free.values())
    logs, weights = np.flatnonzero(coordinates.is_log), np.flatnonzero(coordinates.is_weight)
    ridge = decay * coordinates.is_weight
    diagonal_of = slice(None, None, len(vector) + 1)

    def cost_of(point: Linearised, vector: Array) -> float:
        return point.cost + float(ridge @ vector**2) if decay else point.cost

    point = at(vector)
    cost, damping, metric = cost_of(point, vector), 1e-3, np.zeros(len(vector))
    last_invalid = -math.inf
    if cost == math.inf:
        return Solution(vector, cost, False)
    for iteration in range(iterations):
        if cost <= floor:
            return Solution(vector, cost, True)
        gradient, gram = point.normal()
        if decay:
            gradient += ridge * vector
            gram.flat[diagonal_of] += ridge
        held = None
        if bounded and (held := np.where(gradient > 0, vector <= low, vector >= high)).any():
            gradient[held], gram[held], gram[:, held] = 0, 0, 0
        diagonal = gram.diagonal()
        # Weights share one scale. Anything else is measured by the most that it has mattered.
        metric = np.maximum(metric, diagonal)
        if weights.size:
            metric[weights] = diagonal[weights].mean()
        scale = np.where(metric > 0, metric, 1.0)
        growth = 2.0
        while True:
            damped = gram.copy()
            damped.flat[diagonal_of] += damping * scale
            solve = _factorise(damped)
            step = -solve(gradient)
            if logs.size and (longest := np.abs(step[logs]).max()) > _LOG_STEP:
                step = _shortened(step, longest, logs, damped, gradient)
            trial = np.minimum(np.maximum(vector + step, low), high)
            step = trial - vector
            promised = -float(step @ (2 * gradient + gram @ step))
            if 0 <= promised <= tolerance * cost or damping > _MOST_DAMPING:
                if growth == 2 and _LEAST_DAMPING < damping <= _MOST_DAMPING:
                    damping = max(damping * 1e-6, _LEAST_DAMPING)
                    continue
                level = bool((gradient**2 <= max(1e-7, 100 * tolerance) * cost * diagonal).all())
                blocked = not level and iteration - last_invalid < 3
                return Solution(vector, cost, level or cost <= 1e8 * floor, blocked)
            if iteration >= _PLAIN_STEPS and promised > 0:
                change = point.pull(at(vector + _PROBE * step).residuals - point.residuals)
                pulled = change / _PROBE - gram @ step + ridge * step
                bend = -solve(pulled if held is None else pulled * ~held) / _PROBE
                if bend**2 @ scale < 0.15 * (step**2 @ scale):
                    trial = np.minimum(np.maximum(trial + bend, low), high)
            if promised > 0:
                candidate = at(trial)
                if (new_cost := cost_of(candidate, trial)) < cost:
                    break
                if new_cost == math.inf:
                    last_invalid = iteration
            damping, growth = damping * growth * 2, growth * 2
        gain = min((cost - new_cost) / promised, 1.0)
        damping = max(damping * max(0.1, 1 - (2 * gain - 1) ** 3), _LEAST_DAMPING)
        point, vector, cost = candidate, trial, new_cost
    return Solution(vector, cost, cost <= 1e8 * floor, iterations - last_invalid < 5)


def _shortened(step: Array, longest: float, logs: Array, damped: Array, gradient: Array) -> Array:
    """Hold the logarithms that would go too far at their limit, and solve again for the rest."""
    capped = logs[np.abs(step[logs]) > _LOG_STEP]
    fixed = np.zeros(len(step))
    fixed[capped] = step[capped] * (_LOG_STEP / longest)
    matrix, pull = damped.copy(), gradient + damped @ fixed
    matrix[capped], matrix[:, capped], pull[capped] = 0, 0, 0
    matrix[capped, capped] = 1
    step = fixed - _factorise(matrix)(pull)
    return step * min(1.0, _LOG_STEP / np.abs(step[logs]).max())


def _factorise(matrix: Array) -> Callable[[Array], Array]:
    """Return a solver. A matrix spoilt by rounding gives a step that is refused like any other."""
    if len(matrix) <= 40:
        return partial(_solve_small, matrix)
    from scipy.linalg.lapack import dpotrf, dpotrs

    factor, failed = dpotrf(matrix.T, lower=True, clean=False)
    return lambda side: side * np.nan if failed else dpotrs(factor, side, lower=True)[0]


def _solve_small(matrix: Array, side: Array) -> Array:
    try:
        return np.linalg.solve(matrix, side)
    except np.linalg.LinAlgError:
        return side * np.nan
