"""Levenberg-Marquardt within bounds.

A straight step leaves a curved valley. In a slow fit, a disappointing step is therefore bent back
until its residuals are the ones that the linear model promised, much as in geodesic acceleration
(Transtrum and Sethna, arXiv:1201.5885).
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from symphys.kernels.evaluator.foreign import raise_if_interrupted
from symphys.symbolic.atoms import Array
from symphys.training.optimisers.damping import (
    CORRECTIONS,
    MOST_REFUSALS,
    Control,
    control_for,
    suits_trust_region,
)
from symphys.training.optimisers.grams import gram_at
from symphys.training.optimisers.interface import LeastSquares, Linearised, Solution, Tapes

_PLAIN_STEPS = 12
_compiles = ContextVar("compiles", default=True)


@contextmanager
def uncompiled() -> Iterator[None]:
    """Take this thread's steps in Python. They are the kernel's, but for rounding."""
    token = _compiles.set(False)
    try:
        yield
    finally:
        _compiles.reset(token)


def marquardt(
    problem: LeastSquares,
    vector: Array,
    iterations: int,
    tolerance: float = 1e-13,
    control: Control | None = None,
) -> Solution:
    """Minimise the squared residuals plus the prior.

    Stops at the problem's floor, or once a step promises less than ``tolerance`` of the cost.
    Pass the ``control`` of an earlier run to go on with its damping.
    """
    space, prior, floor = problem.space, problem.prior, problem.floor
    low, high, ridge = space.low, space.high, prior.strengths
    held_back = np.count_nonzero(ridge)
    plain_steps = 0 if control or held_back else _PLAIN_STEPS
    compiles = not control and _compiles.get()
    tapes = problem.tapes() if compiles and hasattr(problem, "tapes") else None
    if tapes and (found := _compiled(problem, tapes, vector, iterations, plain_steps, tolerance)):
        return found
    control = control or control_for(space, vector)

    def cost_of(point: Linearised, vector: Array) -> float:
        return point.cost + prior.cost(vector) if held_back else point.cost

    point = problem.at(vector)
    cost, last_invalid = cost_of(point, vector), -math.inf
    for iteration in range(iterations):
        if cost <= 4 * floor or cost == math.inf:
            return Solution(vector, cost, cost < math.inf, steps=iteration)
        gram = gram_at(point, ridge, space)
        gradient = gram.gradient
        if not math.isfinite(sum(gram.diagonal.tolist())):
            return Solution(vector, cost, False, steps=iteration)
        if held_back:
            gradient += prior.pull(vector)
        free, room = None, np.where(gradient > 0, vector - low, high - vector)
        if np.count_nonzero(room) < len(room):
            free = room > 0
            gram.hold(~free)
        control.prepare(point, gram, room)
        for _ in range(MOST_REFUSALS):
            trial = space.clip(vector + control.step())
            step = trial - vector
            curved = control.times(step)
            promised, gain = -2 * float(step.dot(gradient)) - float(step.dot(curved)), -1.0
            if 0 <= promised <= tolerance * cost:
                if control.loosen():
                    continue
                break
            if promised > 0:
                candidate = problem.at(trial)
                new_cost = cost_of(candidate, trial)
                for _ in range(CORRECTIONS if iteration >= plain_steps else 0):
                    if not cost - 0.75 * promised < new_cost < math.inf:
                        break
                    excess = point.pull(candidate.residuals - point.residuals) - curved
                    excess += ridge * (trial - vector)
                    bent = space.clip(
                        trial - control.solve(excess if free is None else excess * free)
                    )
                    if not (bent_cost := cost_of(other := problem.at(bent), bent)) < new_cost:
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
            return Solution(vector, cost, level or cost <= 1e8 * floor, blocked, iteration)
        point, vector, cost = candidate, trial, new_cost
    return Solution(vector, cost, cost <= 1e8 * floor, iterations - last_invalid < 5, iterations)


def _compiled(
    problem: LeastSquares,
    tapes: Tapes,
    start: Array,
    iterations: int,
    plain_steps: int,
    tolerance: float,
) -> Solution | None:
    """Take the same steps in a kernel. Return None if it meets a slope that is not finite."""
    from symphys.training.optimisers.compiled.iteration import EXACT, SPENT, STEEP, iterate

    space, vector, both = problem.space, np.array(start, float), (tapes.plain, tapes.sloped)
    given = len(vector) + len(tapes.fixed)
    scalars = np.empty((2, max(tape.header.scalars for tape in both)))
    scalars[:, len(vector) : given] = tapes.fixed
    for place, tape in enumerate(both):
        scalars[place, given : tape.header.scalars] = tape.constants
    ending, cost, steps, level, last_invalid = iterate(
        tapes.sloped.machine.sweep_address,
        (tapes.plain.address, tapes.sloped.address),
        tapes.columns.table,
        tapes.columns.rows,
        tapes.targets,
        scalars,
        max(tape.header.size for tape in both),
        np.array(problem.prior.strengths, float),
        np.zeros(len(vector)) + problem.prior.centre,
        np.array([space.low, space.high]),
        np.array(space.is_log),
        np.array(space.is_weight),
        suits_trust_region(space),
        vector,
        int(iterations),
        plain_steps,
        float(tolerance),
        float(problem.floor),
    )
    raise_if_interrupted()
    if ending == STEEP:
        return None
    if ending == EXACT:
        return Solution(vector, cost, cost < math.inf, steps=steps)
    blocked = not level and steps - last_invalid < (5 if ending == SPENT else 3)
    return Solution(vector, cost, level or cost <= 1e8 * problem.floor, blocked, steps)


def is_settled(problem: LeastSquares, vector: Array, free: np.ndarray) -> bool:
    """Whether a Gauss-Newton step in the ``free`` coordinates would fail to gain much.

    Networks never reach an exact minimum, and this is the measure of having come close to one.
    """
    prior, point = problem.prior, problem.at(vector)
    if (cost := point.cost + prior.cost(vector)) < 1e-5 * len(point.residuals):
        return True
    gram = gram_at(point, prior.strengths, problem.space)
    gram.gradient += prior.pull(vector)
    damping = 1e-6 * gram.diagonal + 1e-9 * gram.diagonal[free].max()
    gram.hold(~free)
    step = gram.inverse(damping)(gram.gradient)
    trials = (problem.space.clip(vector - share * step) for share in (1, 0.3))
    return not any(problem.at(trial).cost + prior.cost(trial) < 0.6 * cost for trial in trials)
