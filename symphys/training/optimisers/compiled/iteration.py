"""The kernel's loop."""

import math
from typing import NamedTuple

import numpy as np

from symphys.kernels.cache import helper, kernel
from symphys.kernels.loops import address, call, copy, dot, keep_small
from symphys.symbolic.atoms import Array
from symphys.training.optimisers.compiled import controls
from symphys.training.optimisers.damping import CORRECTIONS, MOST_REFUSALS

STOPPED, SPENT, EXACT, STEEP = range(4)
"""No step gained; the iterations ran out; the cost is at its floor or infinite; a slope is not
finite."""


class _Residuals(NamedTuple):
    """Two tapes, without and with the Jacobian, and a row of ``scalars`` for each."""

    sweep: int
    tapes: tuple[int, int]
    columns: int
    rows: int
    scalars: Array
    memory: Array
    ridge: Array
    centre: Array


@helper
def _evaluate(problem: _Residuals, which: int, vector: Array, results: Array) -> float:
    """Run a tape, and return the cost with the prior's."""
    keep_small()
    copy(problem.scalars[which], vector)
    places = address(problem.memory), address(problem.scalars[which]), problem.columns
    rows, first = problem.rows, np.int64(0)
    call(problem.sweep, (problem.tapes[which], *places, address(results), rows, first, rows))
    cost = dot(results[0], results[0])
    for i in range(len(vector)):
        if problem.ridge[i]:
            cost += problem.ridge[i] * (vector[i] - problem.centre[i]) ** 2
    return cost if cost < math.inf else math.inf


@helper
def _linearise(
    problem: _Residuals, control: controls.Control, point: Array, vector: Array, ends: Array
) -> bool:
    """Fill in the quadratic model, with what is on a bound held. Say whether it is finite."""
    keep_small()
    size, gram, gradient, total = len(vector), control.gram, control.gradient, 0.0
    for i in range(size):
        pull = problem.ridge[i] * (vector[i] - problem.centre[i])
        gradient[i] = dot(point[i + 1], point[0]) + pull
        control.room[i] = vector[i] - ends[0, i] if gradient[i] > 0 else ends[1, i] - vector[i]
        gram[i, i] += problem.ridge[i]
        total += gram[i, i]
    for i in range(size):
        for j in range(0 if control.room[i] else size):
            gradient[i] = gram[i, j] = gram[j, i] = 0.0
    return math.isfinite(total)


@helper
def _move(start: Array, uphill: Array, ends: Array, result: Array) -> None:
    keep_small()
    for i in range(len(start)):
        value = start[i] - uphill[i]
        result[i] = (
            ends[0, i] if value < ends[0, i] else ends[1, i] if value > ends[1, i] else value
        )


@kernel
def iterate(
    sweep: int,
    tapes: tuple[int, int],
    columns: int,
    rows: int,
    targets: int,
    scalars: Array,
    memory: int,
    ridge: Array,
    centre: Array,
    ends: Array,
    is_log: np.ndarray,
    is_weight: np.ndarray,
    spectral: bool,
    vector: Array,
    iterations: int,
    plain_steps: int,
    tolerance: float,
    floor: float,
) -> tuple[int, float, int, bool, int]:
    """Move ``vector`` to the minimum.

    Returns how it ended, the cost, the steps, whether it is level, and the last invalid step.
    """
    keep_small()
    size, count, eager = len(vector), rows * targets, tapes[0] == tapes[1]
    problem = _Residuals(sweep, tapes, columns, rows, scalars, np.empty(memory), ridge, centre)
    v, square = np.zeros((12, size)), np.empty((2 * size, size))
    gram = square[:size]
    vectors = v[0], v[1], v[2], v[3], v[4], v[5], np.zeros(4)
    control = controls.Control(spectral, is_log, is_weight, gram, square[size:], *vectors)
    controls.begin(control)
    uphill, trial, bent, step, curved, excess = v[6], v[7], v[8], v[9], v[10], v[11]
    point, change = np.empty((size + 1, count)), np.empty(count)
    candidate = np.empty((size + 1 if eager else 1, count))
    other, spare = np.empty(candidate.shape), np.empty((size * spectral, max(size, count)))
    plain, sloped = np.int64(0), np.int64(1)
    cost, last_invalid = _evaluate(problem, sloped, vector, point), -9
    for iteration in range(iterations):
        if cost <= 4 * floor or cost == math.inf:
            return EXACT, cost, iteration, False, last_invalid
        np.dot(point[1:], point[1:].T, gram)
        if not _linearise(problem, control, point, vector, ends):
            return STEEP, cost, iteration, False, last_invalid
        if spectral:
            controls.prepare_region(control, vector, dot(point[0], point[0]), point[1:], spare)
        else:
            controls.prepare_damping(control)
        gain, new_cost = -1.0, cost
        for _ in range(MOST_REFUSALS):
            controls.find_step(control, uphill)
            _move(vector, uphill, ends, trial)
            for i in range(size):
                step[i] = trial[i] - vector[i]
            controls.times(control, step, curved)
            promised, gain = -2 * dot(step, control.gradient) - dot(step, curved), -1.0
            if 0 <= promised <= tolerance * cost:
                if controls.loosen(control):
                    continue
                break
            if promised > 0:
                new_cost = _evaluate(problem, plain, trial, candidate)
                for _ in range(CORRECTIONS if iteration >= plain_steps else 0):
                    if not cost - 0.75 * promised < new_cost < math.inf:
                        break
                    for k in range(count):
                        change[k] = candidate[0, k] - point[0, k]
                    for i in range(size):
                        pull = dot(point[i + 1], change) + ridge[i] * (trial[i] - vector[i])
                        excess[i] = (pull - curved[i]) * (control.room[i] > 0)
                    controls.solve(control, excess, uphill)
                    _move(trial, uphill, ends, bent)
                    bent_cost = _evaluate(problem, plain, bent, other)
                    if not bent_cost < new_cost:
                        break
                    trial, bent, candidate, other, new_cost = (
                        bent,
                        trial,
                        other,
                        candidate,
                        bent_cost,
                    )
                gain = (cost - new_cost) / promised
                last_invalid = iteration if new_cost == math.inf else last_invalid
            controls.adapt(control, gain)
            if gain > 0:
                break
        if not gain > 0:
            level = True
            for i in range(size):
                level &= control.gradient[i] ** 2 <= max(1e-7, 100 * tolerance) * cost * gram[i, i]
            return STOPPED, cost, iteration, level, last_invalid
        copy(vector, trial)
        cost = new_cost
        if eager:
            point, candidate = candidate, point
        else:
            _evaluate(problem, sloped, vector, point)
    return SPENT, cost, iterations, False, last_invalid
