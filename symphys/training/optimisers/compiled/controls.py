"""`TrustRegion` and `Damping` for the kernel. ``spectral`` tells which of them a control is."""

import math
from typing import NamedTuple

import numpy as np

from symphys.kernels.cache import helper
from symphys.kernels.loops import add_scaled, dot, keep_small
from symphys.symbolic.atoms import Array
from symphys.training.optimisers.compiled.algebra import decompose, factor, substitute
from symphys.training.optimisers.damping import FIRST_DAMPING, LOG_STEP
from symphys.training.optimisers.grams import LEAST_DAMPING

_RADIUS, _LENGTH, _DAMPING, _GROWTH = range(4)


class Control(NamedTuple):
    """``basis`` has a direction in each row, or else is the damped matrix's Cholesky factor."""

    spectral: bool
    is_log: np.ndarray
    is_weight: np.ndarray
    gram: Array
    basis: Array
    gradient: Array
    room: Array
    metric: Array
    scale: Array
    values: Array
    along: Array
    numbers: Array


@helper
def begin(control: Control) -> None:
    control.numbers[_DAMPING], control.numbers[_GROWTH] = FIRST_DAMPING, 4.0


@helper
def prepare_region(
    control: Control, vector: Array, cost: float, slopes: Array, spare: Array
) -> None:
    """``spare`` has room for a copy of the Jacobian, and for one of the Gram matrix."""
    keep_small()
    size, scale, values, numbers = len(vector), control.scale, control.values, control.numbers
    reach = shared = 0.0
    for i in range(size):
        control.metric[i] = max(control.metric[i], control.gram[i, i])
        scale[i] = math.sqrt(control.metric[i])
        reach = math.hypot(reach, scale[i] * (1.0 if control.is_log[i] else vector[i]))
        shared = max(shared, scale[i] * control.is_log[i])
    if not numbers[_RADIUS]:
        numbers[_RADIUS] = max(reach, math.sqrt(cost))
    for i in range(size):
        own = max(shared, numbers[_RADIUS] / LOG_STEP) if control.is_log[i] else scale[i]
        scale[i] = own if own else 1.0
    for from_gram in (True, False):
        width = size if from_gram else slopes.shape[1]
        for i in range(size):
            for j in range(width):
                entry = control.gram[i, j] / scale[j] if from_gram else slopes[i, j]
                spare[i, j] = entry / scale[i] * (control.room[i] > 0)
        decompose(spare, width, values, control.basis)
        least, most = math.inf, 0.0
        for i in range(size):
            least, most = min(least, values[i]), max(most, values[i])
        if from_gram and least > 1e-12 * most:
            break
        for i in range(0 if from_gram else size):
            values[i] = values[i] ** 2 if values[i] > max(1e-12 * most, 1e-150) else 0.0
    for k in range(size):
        for i in range(size):
            control.basis[k, i] = control.basis[k, i] / scale[i] if values[k] else 0.0
        values[k] = values[k] if values[k] else 1.0
        control.along[k] = dot(control.basis[k], control.gradient)


@helper
def prepare_damping(control: Control) -> None:
    keep_small()
    metric, size = control.metric, len(control.metric)
    of_weights = of_logs = weights = logs = 0.0
    for i in range(size):
        metric[i] = max(metric[i], control.gram[i, i])
        if control.is_weight[i]:
            of_weights, weights = of_weights + control.gram[i, i], weights + 1
        elif control.is_log[i]:
            of_logs, logs = of_logs + metric[i], logs + 1
    for i in range(size):
        if control.is_weight[i]:
            metric[i] = of_weights / weights
        elif control.is_log[i]:
            metric[i] = max(metric[i], of_logs / logs)


@helper
def solve(control: Control, side: Array, result: Array) -> None:
    """Solve the damped equations of the last step."""
    keep_small()
    size = len(side)
    for i in range(size):
        result[i] = 0.0 if control.spectral else side[i]
    if not control.spectral:
        substitute(control.basis, result)
        return
    for k in range(size):
        part = dot(control.basis[k], side) / (control.values[k] + control.numbers[_DAMPING])
        add_scaled(result, 0, part, control.basis[k], 0, size)


@helper
def find_step(control: Control, uphill: Array) -> None:
    """Fill in the opposite of the step."""
    keep_small()
    size, numbers = len(uphill), control.numbers
    if control.spectral:
        numbers[_DAMPING] = 0.0
        for _ in range(40):
            length = slope = 0.0
            for k in range(size):
                length = math.hypot(
                    length, control.along[k] / (control.values[k] + numbers[_DAMPING])
                )
            numbers[_LENGTH] = length
            if not length > 1.1 * numbers[_RADIUS]:
                break
            for k in range(size):
                damped = control.values[k] + numbers[_DAMPING]
                slope += (control.along[k] / damped / length) ** 2 / damped
            numbers[_DAMPING] += (length / numbers[_RADIUS] - 1) / (slope if slope else 1e-300)
    else:
        for i in range(size):
            for j in range(i, size):
                control.basis[i, j] = control.gram[i, j]
            braking = control.is_weight[i] * abs(control.gradient[i]) / max(control.room[i], 1e-100)
            metric = control.metric[i] if control.metric[i] > 0 else 1.0
            control.basis[i, i] += numbers[_DAMPING] * metric + braking
        factor(control.basis)
    solve(control, control.gradient, uphill)
    for i in range(0 if control.spectral else size):
        if control.is_log[i] and abs(uphill[i]) > LOG_STEP:
            uphill[i] = math.nan


@helper
def times(control: Control, step: Array, result: Array) -> None:
    """Multiply by the Gram matrix."""
    keep_small()
    size, basis, scale = len(step), control.basis, control.scale
    for i in range(size):
        result[i] = 0.0 if control.spectral else dot(control.gram[i], step)
    for k in range(size if control.spectral else 0):
        part = 0.0
        for i in range(size):
            part += basis[k, i] * scale[i] * scale[i] * step[i]
        for i in range(size):
            result[i] += scale[i] * scale[i] * (basis[k, i] * control.values[k] * part)


@helper
def adapt(control: Control, gain: float) -> None:
    numbers = control.numbers
    if control.spectral:
        if gain > 0.75:
            numbers[_RADIUS] = max(numbers[_RADIUS], 2 * numbers[_LENGTH])
        elif not gain >= 0.25:
            numbers[_RADIUS] = max(min(numbers[_RADIUS], numbers[_LENGTH]) / 2, 1e-300)
    elif gain > 0:
        shrink = max(0.1, 1 - (2 * min(gain, 1.0) - 1) ** 3)
        numbers[_DAMPING], numbers[_GROWTH] = max(numbers[_DAMPING] * shrink, LEAST_DAMPING), 4.0
    else:
        numbers[_DAMPING] = min(numbers[_DAMPING] * numbers[_GROWTH], 1e100)
        numbers[_GROWTH] *= 2


@helper
def loosen(control: Control) -> bool:
    numbers = control.numbers
    if control.spectral or numbers[_GROWTH] > 4 or numbers[_DAMPING] <= LEAST_DAMPING:
        return False
    numbers[_DAMPING] = max(numbers[_DAMPING] * 1e-6, LEAST_DAMPING)
    return True
