"""Levenberg-Marquardt within bounds.

A straight step leaves a curved valley. In a slow fit, a disappointing step is therefore bent back
until its residuals are the ones that the linear model promised, much as in geodesic acceleration
(Transtrum and Sethna, arXiv:1201.5885).
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.optimisers.damping import control_for
from symphys.training.optimisers.grams import gram_at
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.problem import Linearised

_MOST_REFUSALS = 60
_PLAIN_STEPS = 12
_CORRECTIONS = 4


class Solution(NamedTuple):
    """Where a solver stopped. ``blocked`` means that it was still meeting invalid points."""

    vector: Array
    cost: float
    converged: bool
    blocked: bool = False
    history: Any = None
    held_out: np.ndarray | None = None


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
    ridge = decay * coordinates.is_weight
    control = control_for(coordinates, vector)

    def cost_of(point: Linearised, vector: Array) -> float:
        return point.cost + float(ridge @ vector**2) if decay else point.cost

    point = at(vector)
    cost, last_invalid = cost_of(point, vector), -math.inf
    for iteration in range(iterations):
        if cost <= 4 * floor or cost == math.inf:
            return Solution(vector, cost, cost < math.inf)
        gram = gram_at(point, ridge)
        gradient = gram.gradient
        if not math.isfinite(gram.diagonal.sum()):
            return Solution(vector, cost, False)
        if decay:
            gradient += ridge * vector
        free = None
        if bounded and (held := np.where(gradient > 0, vector <= low, vector >= high)).any():
            gram.hold(held)
            free = ~held
        control.prepare(point, gram, free)
        for _ in range(_MOST_REFUSALS):
            trial = np.minimum(np.maximum(vector + control.step(), low), high)
            step = trial - vector
            curved = control.times(step)
            promised, gain = -float(step @ (2 * gradient + curved)), -1.0
            if 0 <= promised <= tolerance * cost:
                if control.loosen():
                    continue
                break
            if promised > 0:
                candidate = at(trial)
                new_cost = cost_of(candidate, trial)
                for _ in range(_CORRECTIONS if iteration >= _PLAIN_STEPS else 0):
                    if not cost - 0.75 * promised < new_cost < math.inf:
                        break
                    excess = point.pull(candidate.residuals - point.residuals) - curved
                    excess += ridge * (trial - vector)
                    bent = trial - control.solve(excess if free is None else excess * free)
                    bent = np.minimum(np.maximum(bent, low), high)
                    if not (bent_cost := cost_of(other := at(bent), bent)) < new_cost:
                        break
                    trial, candidate, new_cost = bent, other, bent_cost
                gain = (cost - new_cost) / promised
                last_invalid = iteration if new_cost == math.inf else last_invalid
            control.adapt(gain)
            if gain > 0:
                break
        if not gain > 0:
            level = bool((gradient**2 <= max(1e-7, 100 * tolerance) * cost * gram.diagonal).all())
            blocked = not level and iteration - last_invalid < 3
            return Solution(vector, cost, level or cost <= 1e8 * floor, blocked)
        point, vector, cost = candidate, trial, new_cost
    return Solution(vector, cost, cost <= 1e8 * floor, iterations - last_invalid < 5)
