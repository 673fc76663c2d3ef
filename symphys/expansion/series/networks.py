"""Expands a stack of layers: lays out its numbers for the kernel, and chooses the way through."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from symphys.errors import LimitError
from symphys.expansion.series.layers import through
from symphys.expansion.series.loops import LANES
from symphys.expansion.series.monomials import Monomials, factorials_to, monomials
from symphys.kernels.activations import KINDS
from symphys.model.program.steps import Dense
from symphys.symbolic.atoms import Array

MOST_LAYER_VALUES = 2**24
_FEWEST_IN_BLOCK = 8
_MOST_BLOCK_VALUES = 2**22
_MOST_KEPT_TERMS = 2**12
"""The first layer's powers are not kept between calls for a larger table."""


def along_lines(step: Dense, values: Array, axes: tuple[int, ...], table: Monomials) -> Array:
    """Expand a network whose input i has the ``values[i]``, and moves as variable ``axes[i]``.

    An input whose axis is -1 stays put. The result has the shape (outputs, monomials, points).
    """
    return _expand(step, values, axes, table)


def along_curves(step: Dense, inputs: Array, table: Monomials) -> Array:
    """Expand a network whose inputs are any series, of shape (inputs, monomials, points)."""
    return _expand(step, inputs.reshape(len(inputs) * len(table), inputs.shape[2]), None, table)


def kinked_neuron(step: Dense, values: Array) -> str | None:
    """Describe the first neuron that sits on its activation's kink at one point, if any does."""
    table = monomials((True,) * len(values), 1)
    for number, layer in enumerate(step.layers, 1):
        early = replace(step, layers=step.layers[:number])
        series = along_lines(early, values, tuple(range(len(values))), table)[:, :, 0]
        broken = np.isfinite(series[:, 0]) & np.isnan(series).any(axis=1)
        if layer.activation == "relu" and broken.any():
            return f"relu neuron {broken.argmax() + 1} of layer {number}"
    return None


def _expand(step: Dense, inputs: Array, axes: tuple[int, ...] | None, table: Monomials) -> Array:
    terms, points = len(table.exponents), inputs.shape[1]
    arrange = _kept if terms <= _MOST_KEPT_TERMS else _arranged
    net, carried, rule = arrange(step, axes, table, points >= _FEWEST_IN_BLOCK)
    inputs = np.ascontiguousarray(inputs)
    result = np.empty((step.layers[-1].bias.size, terms, points))
    if not through(inputs, *net, carried, table.sizes, rule, result) and carried < terms:
        # Going backwards, a neuron on its kink spoils the result even if it does not move.
        through(inputs, *net, terms, table.sizes, rule, result)
    return result


def _arranged(
    step: Dense, axes: tuple[int, ...] | None, table: Monomials, many: bool
) -> tuple[tuple[Any, ...], int, tuple[np.ndarray, ...]]:
    """Return the kernel's view of a network, the number of terms to carry, and the chain rule."""
    widest = max(len(step.inputs), *(layer.bias.size for layer in step.layers))
    if widest * len(table) > MOST_LAYER_VALUES:
        raise LimitError(
            f"A layer of {widest} neurons with {len(table):,} coefficients each would not fit in "
            "memory. Lower the degree, or vary fewer inputs."
        )
    blocked = many and widest * len(table) * LANES <= _MOST_BLOCK_VALUES
    lanes = 1 if blocked else LANES

    def padded(array: Array, spare: float = 0.0) -> Array:
        *others, width = array.shape
        whole = np.full((*others, width + -width % lanes), spare)
        whole[..., :width] = array
        return whole

    def by_unit(matrix: Array) -> Array:
        return padded(matrix).reshape(len(matrix), -1, lanes).swapaxes(0, 1)

    parts = [np.empty(0) if axes is None else padded(_powers(step, axes, table))]
    rows = [[0, len(step.inputs), -(-len(step.inputs) // lanes), 0, 0, 0, 0]]
    for weights, bias, activation in step.layers:
        start, (units, first) = sum(part.size for part in parts), rows[-1][2:4]
        # A bias of 1 keeps the spare lanes off any kink.
        parts += [by_unit(weights), by_unit(weights.T), padded(bias, 1.0)]
        places = np.cumsum([start, parts[-3].size, parts[-2].size]).tolist()
        rows.append([KINDS.index(activation), bias.size, len(parts[-3]), first + units, *places])
    carried = len(table)
    if axes is not None and step.layers[-1].bias.size == 1 < len(table.axes) and table.degree:
        carried = int(table.sizes[-2])
    numbers = np.concatenate([part.ravel() for part in parts])
    net = numbers, np.array(rows, np.intp), blocked, axes is not None
    return net, carried, (*table.chain_rule,)


_kept = lru_cache(maxsize=64)(_arranged)


def _powers(step: Dense, axes: tuple[int, ...], table: Monomials) -> Array:
    """Return the coefficients of the powers of each first-layer neuron's linear form."""
    slopes = (np.arange(len(table.moving))[:, None] == axes) @ step.layers[0].weights
    multinomials = factorials_to(table.degree)[table.orders] / table.factorials
    return table.powers(slopes) * multinomials[:, None]
