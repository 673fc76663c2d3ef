"""Bounds on each weight that make a network monotone, convex or concave by construction.

The hidden units are divided into lanes. The free lane never sees a constrained input, and its
weights are unconstrained. In the other lanes every unit moves in a known direction with the
monotone inputs, and the sign of each weight keeps it so. The convex and concave lanes also join
their layers with positive weights only, which preserves the convexity of the activation.
"""

from __future__ import annotations

import math

import numpy as np

from symphys.errors import ModelError
from symphys.model.net import Net
from symphys.symbolic.atoms import Array
from symphys.symbolic.operators import OPERATORS
from symphys.training.networks.stack import Stack

_LEAST_WEIGHT = 1e-6
"""Signed weights stay this far from zero, so that strict rules hold too."""

_FREE, _MONOTONE, _CONVEX, _CONCAVE, _OUTPUT = range(5)
_CURVED = {1: _CONVEX, -1: _CONCAVE}


def stack_of(net: Net, outputs: int = 1) -> Stack:
    return Stack(len(net.inputs), net.hidden, net.activation, outputs)


def obstacle(net: Net) -> str | None:
    """Say why signs cannot give a network its ``monotone`` and ``curvature``, if they cannot."""
    if net.hidden and net.monotone and not OPERATORS[net.activation].rising:
        return f"{net.activation} is not monotone; use tanh or softplus"
    if net.hidden and net.curvature and not OPERATORS[net.activation].convex:
        return f"{net.activation} is not convex; use softplus"
    if min(net.hidden, default=math.inf) < len(set(_input_lanes(net)) - {_FREE}):
        return "a layer is too narrow to hold them all; widen it"
    for name, sign in net.curvature.items():
        if net.bounds and math.isfinite(net.bounds[sign > 0]):
            side = "an upper" if sign > 0 else "a lower"
            return f"{side} bound bends the output the other way; state it as a rule instead"
        if name in (net.log or ()) and net.monotone.get(name) != -sign:
            return f"the logarithm changes the curvature in {name}; leave {name} out of log"
    return None


def _input_lanes(net: Net) -> list[int]:
    return [
        _CURVED[net.curvature[name]]
        if name in net.curvature
        else _MONOTONE * (name in net.monotone)
        for name in net.inputs
    ]


def _feeds(source: np.ndarray, lane: np.ndarray) -> np.ndarray:
    return (source == lane) | (lane == _OUTPUT) | ((source < lane) & (source <= _MONOTONE))


def weight_bounds(net: Net, outputs: int = 1) -> tuple[Array, Array]:
    """Return the least and the greatest value of each weight, laid out as in `Stack`."""
    if reason := obstacle(net):
        raise ModelError(f"{net} cannot have its monotone and curvature by construction: {reason}.")
    stack = stack_of(net, outputs)
    low, high = np.full(stack.size, -np.inf), np.full(stack.size, np.inf)
    sources = np.array(_input_lanes(net))
    present = np.unique(sources)[::-1]
    # The other lanes see the free inputs too, so the free lane needs only half their width.
    present = np.concatenate([present, present[present != _FREE]])
    moves = np.array([net.monotone.get(name, 0) for name in net.inputs])
    for depth, (least, most) in enumerate(zip(*map(stack.matrices, (low, high)), strict=True)):
        to_go = len(net.hidden) - depth
        lanes = np.resize(present, least.shape[1]) if to_go else np.full(outputs, _OUTPUT)
        directions = np.select([lanes == _FREE, lanes == _CONCAVE], [0, -1], 1)
        if OPERATORS[net.activation].convex and to_go and to_go % 2 == 0:
            # With positive weights throughout, these activations could only give convex functions.
            directions[lanes == _MONOTONE] = -1
        signs, joined = np.outer(moves, directions), _feeds(sources[:, None], lanes)
        least[:-1] = np.where(joined, np.where(signs > 0, _LEAST_WEIGHT, -np.inf), 0)
        most[:-1] = np.where(joined, np.where(signs < 0, -_LEAST_WEIGHT, np.inf), 0)
        sources, moves = lanes, directions
    return low, high


def draw(
    stack: Stack, bounds: tuple[Array, Array], count: int, random: np.random.Generator
) -> Array:
    """Return starting weights for ``count`` networks of standardised inputs, within the bounds."""
    low, high = bounds
    weights = random.standard_normal((count, stack.size))
    signs = (low > 0).astype(float) - (high < 0)
    weights = np.where(signs, signs * np.abs(weights) / 2, weights) * (low < high)
    # The activation's value at zero is taken off, or weights of one sign would pile it up.
    rest = stack.activate(np.float64(0))
    for depth, matrix in enumerate(stack.matrices(weights)):
        matrix[:, :-1] /= math.sqrt(matrix.shape[1] - 1)
        matrix[:, -1] = matrix[:, -1] / 2 - rest * (depth > 0) * matrix[:, :-1].sum(axis=1)
    stack.matrices(weights)[-1] *= 0.3
    return np.clip(weights, low, high)
