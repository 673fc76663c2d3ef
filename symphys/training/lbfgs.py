"""L-BFGS within bounds, on any loss that autograd can compose from a problem's cost."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from symphys.display import progress
from symphys.symbolic.atoms import Array
from symphys.training.coordinates import Coordinates
from symphys.training.marquardt import Solution
from symphys.training.problem import Problem

Objective = Callable[[Array], tuple[float, Array]]
Penalty = Callable[[Any], Any]
"""A scalar function of the vector, written with ``autograd.numpy``."""

_MEMORY = 12


def objective(problem: Problem, decay: float = 0.0, penalty: Penalty | None = None) -> Objective:
    """Return the loss and its gradient: the problem's cost, the weight decay and a penalty."""
    import autograd.numpy as anp
    from autograd import value_and_grad
    from autograd.extend import defvjp, primitive

    points: deque[Any] = deque(maxlen=1)

    @primitive
    def cost(vector: Array) -> float:
        points.append(problem.at(vector))
        return points[0].cost

    defvjp(cost, lambda *_: lambda seed: 2 * seed * points[0].pull(points[0].residuals))
    ridge = decay * problem.coordinates.is_weight

    def loss(vector: Any) -> Any:
        total = cost(vector)
        if decay:
            total = total + anp.dot(ridge * vector, vector)
        return total + penalty(vector) if penalty else total

    return value_and_grad(loss)


def lbfgs(
    loss: Objective,
    coordinates: Coordinates,
    vector: Array,
    iterations: int,
    tolerance: float = 1e-10,
) -> Solution:
    """Minimise a loss, until ten steps together gain less than ``tolerance`` of it."""
    low, high, units = coordinates.low, coordinates.high, coordinates.units() ** 2
    cost, gradient = loss(vector)
    pairs: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    recent = deque([math.inf], maxlen=11)
    for _ in progress(range(iterations if cost < math.inf else 0), "fitting"):
        free = np.where(gradient > 0, vector > low, vector < high)
        direction = -_precondition(gradient * free, pairs, units) * free
        for length in 0.3 ** np.arange(30):
            trial = np.minimum(np.maximum(vector + length * direction, low), high)
            new_cost, new_gradient = loss(trial)
            if new_cost < cost + 1e-4 * min(gradient @ (trial - vector), 0):
                break
        else:
            if not pairs:
                return Solution(vector, cost, new_cost < math.inf, not new_cost < math.inf)
            pairs.clear()
            continue
        moved, turned = trial - vector, (new_gradient - gradient) * free
        if (curvature := float(moved @ turned)) > 0:
            pairs.append((moved, turned, 1 / curvature))
        vector, cost, gradient = trial, new_cost, new_gradient
        recent.append(cost)
        if recent[0] - cost <= tolerance * abs(cost):
            return Solution(vector, cost, True)
    return Solution(vector, cost, False)


def _precondition(gradient: Array, pairs: deque[tuple[Array, Array, float]], units: Array) -> Array:
    """Apply the inverse Hessian that the recent steps imply."""
    if not pairs:
        return 0.1 * units * gradient / (math.sqrt(gradient @ (units * gradient)) or 1.0)
    shares = []
    for moved, turned, inverse in reversed(pairs):
        shares.append(inverse * (moved @ gradient))
        gradient -= shares[-1] * turned
    _, turned, inverse = pairs[-1]
    gradient *= units / (inverse * (turned @ (units * turned)))
    for moved, turned, inverse in pairs:
        gradient += (shares.pop() - inverse * (turned @ gradient)) * moved
    return gradient
