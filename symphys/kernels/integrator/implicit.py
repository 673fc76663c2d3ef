"""One step of the three-stage Radau IIA method, of order 5, and its exact derivative.

The error estimate is that of Hairer and Wanner, Solving Ordinary Differential Equations II, IV.8.
Unknown number ``3*i + s`` is the change of state i up to stage s, which keeps a sparse Jacobian
sparse.
"""

import math
from typing import NamedTuple

import numpy as np

from symphys.kernels.cache import helper
from symphys.kernels.integrator.system import (
    STAGES,
    Stages,
    System,
    find_rates,
    find_slopes,
    find_tangent_rates,
)
from symphys.kernels.loops import add_scaled, copy, inlined, keep_small
from symphys.symbolic.atoms import Array

_ROOT_6 = math.sqrt(6)
_NODES = np.array([(4 - _ROOT_6) / 10, (4 + _ROOT_6) / 10, 1])
_POWERS = _NODES[:, None] ** np.arange(1, 4)
_POLYNOMIAL = np.linalg.inv(_POWERS)
"""From the stages' changes to the coefficients of the cubic through them."""
_SLOPES = (np.arange(1, 4) * _POWERS / _NODES[:, None]) @ _POLYNOMIAL
"""From the stages' changes to that cubic's slopes at them: the inverse of Butcher's matrix."""
_EIGENVALUE = 3 + 3 ** (2 / 3) - 3 ** (1 / 3)
_ERROR = np.array([-13 - 7 * _ROOT_6, -13 + 7 * _ROOT_6, -1]) / 3
_NEWTON_STEPS = 8
_FARTHEST_GUESS = 6.0


class Newton(NamedTuple):
    """``changes`` are the unknowns; ``previous`` are those of the last step that was accepted."""

    matrix: Array
    pivots: np.ndarray
    filter: Array
    filter_pivots: np.ndarray
    changes: Array
    previous: Array
    sides: Array


@helper
def _factor(matrix: Array, pivots: np.ndarray) -> None:
    """Overwrite a flattened square matrix with its LU factors, passing over zeros."""
    keep_small()
    size = len(pivots)
    for k in range(size):
        best = k
        for row in range(k + 1, size):
            if abs(matrix[row * size + k]) > abs(matrix[best * size + k]):
                best = row
        pivots[k] = best
        _swap(matrix, k * size + k, best * size + k, size - k)
        matrix[k * size + k] = inverse = 1 / matrix[k * size + k]
        for row in range(k + 1, size):
            if matrix[row * size + k] != 0:
                matrix[row * size + k] = factor = matrix[row * size + k] * inverse
                at = k * size + k + 1
                add_scaled(matrix, row * size + k + 1, -factor, matrix, at, size - k - 1)


@inlined
def _swap(values: Array, first: int, second: int, size: int) -> None:
    keep_small()
    for k in range(size if first != second else 0):
        values[first + k], values[second + k] = values[second + k], values[first + k]


@helper
def _solve(matrix: Array, pivots: np.ndarray, sides: Array, width: int) -> None:
    """Overwrite ``width`` right-hand sides, flattened by rows, with the solutions."""
    keep_small()
    size = len(pivots)
    for k in range(size):
        _swap(sides, k * width, pivots[k] * width, width)
        for row in range(k + 1, size):
            if matrix[row * size + k] != 0:
                add_scaled(sides, row * width, -matrix[row * size + k], sides, k * width, width)
    for k in range(size - 1, -1, -1):
        for column in range(k + 1, size):
            if matrix[k * size + column] != 0:
                factor = -matrix[k * size + column]
                add_scaled(sides, k * width, factor, sides, column * width, width)
        for column in range(k * width, (k + 1) * width):
            sides[column] *= matrix[k * size + k]


@helper
def _linearise(system: System, stages: Stages, newton: Newton, step: float) -> None:
    """Factor the Jacobian of the stages' equations where the stages now are."""
    keep_small()
    find_slopes(system, stages, np.int64(4))
    matrix, size = newton.matrix, len(newton.pivots)
    for k in range(len(matrix)):
        matrix[k] = 0.0
    for first in range(0, size, 3):
        for s in range(3):
            for r in range(3):
                matrix[(first + s) * size + first + r] = _SLOPES[s, r] / step
    for entry in range(len(system.entries)):
        row, column = 3 * system.entries[entry, 0], 3 * system.entries[entry, 1]
        for s in range(3 if column < size else 0):
            matrix[(row + s) * size + column + s] -= system.slopes.outputs[entry, s + 1]
    _factor(matrix, newton.pivots)


@inlined
def _filter(system: System, newton: Newton, step: float) -> None:
    """Factor the matrix that keeps the error estimate bounded for stiff components."""
    keep_small()
    matrix, size = newton.filter, len(newton.filter_pivots)
    for k in range(len(matrix)):
        matrix[k] = 0.0
    for i in range(size):
        matrix[i * size + i] = _EIGENVALUE / step
    for entry in range(len(system.entries)):
        row, column = system.entries[entry, 0], system.entries[entry, 1]
        if column < size:
            matrix[row * size + column] -= system.slopes.outputs[entry, 0]
    _factor(matrix, newton.filter_pivots)


@inlined
def _estimate(newton: Newton, error: Array, rates: Array, changes: Array, step: float) -> None:
    keep_small()
    count = len(newton.filter_pivots)
    width = len(error) // count
    copy(error, rates)
    for i in range(count):
        for s in range(3):
            add_scaled(error, i * width, _ERROR[s] / step, changes, (3 * i + s) * width, width)
    _solve(newton.filter, newton.filter_pivots, error, width)


@inlined
def _guess(newton: Newton, ratio: float) -> None:
    """Extend the last step's cubic over a step ``ratio`` times as long, if that is near."""
    keep_small()
    for k in range(len(newton.changes)):
        newton.changes[k] = 0.0
    for s in range(3 if ratio < _FARTHEST_GUESS else 0):
        x = 1 + _NODES[s] * ratio
        for r in range(3):
            weight = x * (_POLYNOMIAL[0, r] + x * (_POLYNOMIAL[1, r] + x * _POLYNOMIAL[2, r]))
            for first in range(0, len(newton.changes), 3):
                newton.changes[first + s] += (weight - (r == 2)) * newton.previous[first + r]


@helper
def implicit_step(
    system: System,
    stages: Stages,
    newton: Newton,
    step: float,
    ratio: float,
    floors: Array,
    tolerance: float,
) -> None:
    """Fill in the later stages and the error, which is infinite if Newton's method fails."""
    keep_small()
    count, states, changes, sides = len(floors), stages.states, newton.changes, newton.sides
    _guess(newton, ratio)
    size = last = math.inf
    for iteration in range(_NEWTON_STEPS + 1):
        for s in range(3):
            stages.times[s + 1] = stages.times[0] + _NODES[s] * step
            for i in range(count):
                states[s + 1, i] = states[0, i] + changes[3 * i + s]
        find_rates(system, stages, np.int64(1), np.int64(4))
        if size <= tolerance or not size <= last or iteration == _NEWTON_STEPS:
            break
        if iteration == 0:
            _linearise(system, stages, newton, step)
        for i in range(count):
            for s in range(3):
                slope = 0.0
                for r in range(3):
                    slope += _SLOPES[s, r] * changes[3 * i + r]
                sides[3 * i + s] = stages.rates[s + 1, i] - slope / step
        _solve(newton.matrix, newton.pivots, sides, np.int64(1))
        # States that start from zero can take one iteration each to start moving.
        size, last = 0.0, size if iteration > 2 else math.inf
        for k in range(3 * count):
            changes[k] += sides[k]
            scale = max(abs(states[0, k // 3]), abs(changes[k // 3 * 3 + 2]), floors[k // 3])
            size = max(size, abs(sides[k]) / scale)
    for stage in range(4, STAGES):
        stages.times[stage] = stages.times[3]
        copy(states[stage], states[3])
        copy(stages.rates[stage], stages.rates[3])
        copy(stages.kinks[stage], stages.kinks[3])
    if size <= tolerance:
        _filter(system, newton, step)
        _estimate(newton, stages.error, stages.rates[0], changes, step)
    else:
        stages.error[0] = math.inf


@helper
def implicit_tangents(system: System, stages: Stages, newton: Newton, step: float) -> None:
    """Carry the sensitivities through the step that was just taken."""
    keep_small()
    _linearise(system, stages, newton, step)
    count, sides, start = stages.states.shape[1], newton.sides, np.int64(0)
    width = stages.tangents.shape[1] // count
    for stage in range(4):
        find_tangent_rates(system, stages, stage, start)
    for i in range(count):
        for s in range(3):
            for k in range(width):
                sides[(3 * i + s) * width + k] = stages.tangent_rates[s + 1, i * width + k]
    _solve(newton.matrix, newton.pivots, sides, width)
    copy(stages.tangents[-1], stages.tangents[0])
    for i in range(count):
        add_scaled(stages.tangents[-1], i * width, 1.0, sides, (3 * i + 2) * width, width)
    _estimate(newton, stages.tangent_error, stages.tangent_rates[0], sides, step)
