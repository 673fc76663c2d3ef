"""The slope of a ReLU network where few of its neurons can switch, by trying every pattern.

Where kinks cross, a relaxation stays loose however small the box. The slope is linear in each
neuron's gate, so its extremes are among the patterns of open and shut gates.
"""

from collections.abc import Sequence

import numpy as np

from symphys.model.program.steps import Dense
from symphys.proof.enclosures.affine import rounding
from symphys.proof.enclosures.intervals import Interval
from symphys.symbolic.atoms import Array

_MOST_SWITCHES = 8
_WORK_A_BOX = 2**19
_BLOCK_VALUES = 2**19


def slope_over_patterns(step: Dense, gates: Sequence[Interval]) -> Interval:
    """Enclose each output's slope, or give NaN. ``gates`` are the slopes of each layer's ReLUs."""
    low, high = (
        np.concatenate(ends) for ends in zip(*((g.low, g.high) for g in gates), strict=True)
    )
    doubtful = low < high
    counts = np.where(np.isnan(low).any(axis=0), 0, doubtful.sum(axis=0))
    places = np.maximum(np.cumsum(doubtful, axis=0) - 1, 0)
    ends = np.full((2, len(step.outputs), len(counts)), np.nan)
    affordable = _WORK_A_BOX // sum(layer.weights.size for layer in step.layers)
    for count in range(2, min(affordable.bit_length() - 1, _MOST_SWITCHES) + 1):
        chosen, block = (
            np.flatnonzero(counts == count),
            max(1, (_BLOCK_VALUES >> count) // len(low)),
        )
        for boxes in (chosen[start : start + block] for start in range(0, len(chosen), block)):
            bits = (np.arange(2**count) >> places[:, boxes, None]) & 1
            patterns = np.where(doubtful[:, boxes, None], bits, low[:, boxes, None])
            slopes, errors = _slopes(step, patterns.reshape(len(low), -1))
            shape = (len(slopes), len(boxes), -1)
            ends[0][:, boxes] = (slopes - errors).reshape(shape).min(axis=2)
            ends[1][:, boxes] = (slopes + errors).reshape(shape).max(axis=2)
    return Interval(*ends).only(np.isfinite(ends).all(axis=0))


def _slopes(step: Dense, patterns: Array) -> tuple[Array, Array]:
    """Return the slope for each column of gates, and an error that is zero if no path is open."""
    slopes = sizes = np.eye(len(step.inputs))[:, list(step.wrt)]
    for weights, bias, activation in step.layers:
        slopes, sizes = weights.T @ slopes, _raised(np.abs(weights.T)) @ _raised(sizes)
        if activation == "relu":
            gates, patterns = np.split(patterns, [bias.size])
            slopes, sizes = slopes * gates, sizes * gates
    return slopes, sizes * rounding(sum(len(layer.weights) for layer in step.layers))


def _raised(sizes: Array) -> Array:
    """Keep what is not zero far from underflow."""
    return np.maximum(sizes, 1e-140 * np.sign(sizes))
