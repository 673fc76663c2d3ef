"""Compiled kernels of training: one network's error and gradient, and the optimisers' steps.

Rows pass through in blocks that stay in cache.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from symphys.kernels.activations import RELU, SILU, SOFTPLUS, TANH, decay, log_one_plus
from symphys.kernels.cache import kernel
from symphys.kernels.lanes import WIDTH, if_less, load, most, size, store
from symphys.kernels.loops import dot
from symphys.symbolic.atoms import Array

_BLOCK = 48
_NEGLIGIBLE = 1e-30
"""An idle weight's moments would decay into subnormal numbers, on which processors crawl."""


class Rows(NamedTuple):
    """A network's shape, and rows whose residuals are ``factors * (output - wanted)``.

    With a ``bend``, the output first becomes ``(exp(bend * output) - 1) / bend``.
    """

    widths: np.ndarray
    activation: int
    features: Array
    wanted: Array
    factors: Array
    bend: float


class Limits(NamedTuple):
    """For each coordinate: its typical size, its weight decay and its bounds."""

    units: Array
    shrink: Array
    low: Array
    high: Array


def workspace(widths: np.ndarray) -> Array:
    """Return room for each layer's values and slopes, and for one layer's gradient."""
    length = max(_BLOCK * (widths.max() + 2), ((widths[:-1] + 1) * widths[1:]).max())
    return np.zeros((2 * len(widths) + 2, length))


@kernel
def _activate(kind: int, values: Array, slopes: Array, count: int) -> None:
    for at in range(0, count, WIDTH):
        z = load(values, at)
        if kind == RELU:
            value, slope = most(0.0, z), if_less(0.0, z, 1.0, 0.0)
        else:
            tail = decay(size(z) * (2.0 if kind == TANH else 1.0))
            large = 1.0 / (1.0 + tail)
            value, slope = if_less(z, 0.0, tail, 1.0) * large, tail * large * large
            if kind == TANH:
                value, slope = 2.0 * value - 1.0, 4.0 * slope
            elif kind == SOFTPLUS:
                value, slope = most(0.0, z) + log_one_plus(tail), value
            elif kind == SILU:
                value, slope = z * value, value + z * slope
        store(values, at, value)
        store(slopes, at, slope)


@kernel
def _matrix(flat: Array, start: int, rows: int, columns: int) -> Array:
    return flat[start : start + rows * columns].reshape((rows, columns))


@kernel
def squared_error(
    rows: Rows, chosen: np.ndarray, weights: Array, gradient: Array, work: Array
) -> float:
    """Return the sum of the chosen rows' squared residuals. Fill ``gradient`` unless it is empty.

    The weights are laid out as in `Stack`. In ``work``, units run down and rows across.
    """
    widths, last, total = rows.widths, len(rows.widths) - 1, 0.0
    for first in range(0, len(chosen), _BLOCK):
        count, start = min(_BLOCK, len(chosen) - first), 0
        for row in range(count):
            for unit in range(widths[0]):
                work[0, unit * count + row] = rows.features[chosen[first + row], unit]
        for layer in range(last):
            before, after = widths[layer], widths[layer + 1]
            entry, sums = work[2 * layer], work[2 * layer + 2]
            for row in range(count):
                entry[before * count + row] = 1.0
            matrix = _matrix(weights, start, before + 1, after)
            np.dot(matrix.T, _matrix(entry, 0, before + 1, count), _matrix(sums, 0, after, count))
            if layer + 1 < last:
                _activate(rows.activation, sums, work[2 * layer + 3], after * count)
            start += matrix.size
        seeds, spare = work[2 * last + 1], work[2 * last + 2]
        for row in range(count):
            factor = rows.factors[chosen[first + row]]
            output = work[2 * last, row]
            rise = math.expm1(rows.bend * output) if rows.bend else 0.0
            output = rise / rows.bend if rows.bend else output
            residual = factor * (output - rows.wanted[chosen[first + row]])
            total += residual * residual
            seeds[row] = 2 * factor * residual * (1 + rise)
        for layer in range(last - 1, -1 if len(gradient) else last - 1, -1):
            before, after = widths[layer], widths[layer + 1]
            start -= (before + 1) * after
            pulled = _matrix(work[2 * layer + 3], 0, after, count)
            entry = _matrix(work[2 * layer], 0, before + 1, count)
            own = gradient[start : start + (before + 1) * after]
            np.dot(entry, pulled.T, _matrix(spare if first else own, 0, before + 1, after))
            for index in range(len(own) if first else 0):
                own[index] += spare[index]
            if layer:
                matrix = _matrix(weights, start, before, after)
                np.dot(matrix, pulled, _matrix(spare, 0, before, count))
                slopes = work[2 * layer + 1]
                for index in range(before * count):
                    slopes[index] *= spare[index]
    return total


@kernel
def turn(
    rule: int, gradient: Array, mean: Array, square: Array, step: int, scale: float, memory: float
) -> None:
    """Replace ``scale * gradient`` by the direction of Adam (0), Nadam (1) or Lion (2)."""
    if rule == 2:
        for index in range(len(gradient)):
            slope = scale * gradient[index]
            gradient[index] = np.sign(0.9 * mean[index] + 0.1 * slope)
            moment = mean[index] + 0.01 * (slope - mean[index])
            mean[index] = 0.0 if abs(moment) < _NEGLIGIBLE else moment
        return
    root, fading = math.sqrt(1 - memory**step), 0.9**step
    past, present = root / (1 - fading), 0.0
    if rule == 1:
        past, present = 0.9 * root / (1 - 0.9 * fading), 0.1 * past
    for index in range(len(gradient)):
        slope = scale * gradient[index]
        moment = mean[index] + 0.1 * (slope - mean[index])
        power = square[index] + (1 - memory) * (slope * slope - square[index])
        mean[index] = 0.0 if abs(moment) < _NEGLIGIBLE else moment
        square[index] = 0.0 if power < _NEGLIGIBLE else power
        gradient[index] = (past * moment + present * slope) / (math.sqrt(power) + 1e-7 * root)


@kernel
def move(vector: Array, direction: Array, rate: float, limits: Limits) -> None:
    """Step against a direction, shrink the weights and keep within the bounds."""
    units, shrink, low, high = limits
    for index in range(len(vector)):
        value = vector[index]
        value -= rate * (direction[index] * units[index] + shrink[index] * value)
        value = low[index] if value < low[index] else value
        vector[index] = high[index] if value > high[index] else value


@kernel
def epoch(
    rows: Rows,
    order: np.ndarray,
    batch: int,
    rule: int,
    rates: Array,
    steps: int,
    state: Array,
    limits: Limits,
    work: Array,
) -> None:
    """Take a step at each rate. ``state`` holds the weights and the two running moments."""
    gradient = np.empty(state.shape[1])
    for step in range(len(rates)):
        chosen = order[step * batch : (step + 1) * batch]
        squared_error(rows, chosen, state[0], gradient, work)
        turn(rule, gradient, state[1], state[2], steps + step + 1, 1 / len(chosen), 0.999)
        move(state[0], gradient, rates[step], limits)


@kernel
def rescale(turned: Array, curvature: float, units: Array, stiffness: Array, out: Array) -> None:
    """Update a running estimate of the Hessian's diagonal, and write a damped inverse of it."""
    for index in range(len(out)):
        latest = units[index] * turned[index] * turned[index] * (1 / curvature)
        stiffness[index] = 0.98 * stiffness[index] + latest + _NEGLIGIBLE
    mean = stiffness.mean()
    for index in range(len(out)):
        out[index] = units[index] / math.sqrt(stiffness[index] * (1 / mean) + 0.02)


@kernel
def precondition(gradient: Array, pairs: Any, curvatures: Array, count: int, units: Array) -> None:
    """Multiply by the inverse Hessian of L-BFGS, in place.

    ``pairs`` is a ring of steps and their changes of gradient, of which ``count`` were written.
    """
    memory = len(pairs)
    oldest, shares = max(0, count - memory), np.empty(memory)
    for number in range(count - 1, oldest - 1, -1):
        slot = number % memory
        turned = pairs[slot, 1]
        shares[slot] = share = dot(pairs[slot, 0], gradient) / curvatures[slot]
        for index in range(len(gradient)):
            gradient[index] -= share * turned[index]
    turned, length = pairs[(count - 1) % memory, 1], 0.0
    for index in range(len(gradient)):
        length += units[index] * turned[index] * turned[index]
    scale = curvatures[(count - 1) % memory] / length
    for index in range(len(gradient)):
        gradient[index] *= units[index] * scale
    for number in range(oldest, count):
        slot = number % memory
        moved = pairs[slot, 0]
        share = shares[slot] - dot(pairs[slot, 1], gradient) / curvatures[slot]
        for index in range(len(gradient)):
            gradient[index] += share * moved[index]
