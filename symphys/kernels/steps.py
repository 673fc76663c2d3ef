"""The compiled steps of Adam and its kin, and of L-BFGS."""

import math
from typing import Any, NamedTuple

import numpy as np

from symphys.kernels.backprop import Rows, squared_error
from symphys.kernels.cache import kernel
from symphys.kernels.loops import dot
from symphys.symbolic.atoms import Array

_NEGLIGIBLE = 1e-30
"""An idle weight's moments would decay into subnormal numbers, on which processors crawl."""


class Limits(NamedTuple):
    """For each coordinate: its typical size, its weight decay and its bounds."""

    units: Array
    shrink: Array
    low: Array
    high: Array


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
        squared_error(rows, chosen, state[0], gradient, work, math.inf)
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
