"""Expands a stack of layers. NumPy finds each neuron's own series, and one kernel joins them."""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from symphys.expansion import kernels
from symphys.expansion.monomials import Monomials
from symphys.model.steps import Dense
from symphys.symbolic.atoms import Array
from symphys.symbolic.operators import OPERATORS, Operator

_BLOCK_VALUES = 2**13


class Packed(NamedTuple):
    """Layers in flat arrays, so that one compiled signature serves every shape.

    Each layer's weights, then its bias, are rows padded to whole vectors. ``straight`` marks the
    activations that are lines, or two lines that meet at a kink.
    """

    weights: Array
    starts: np.ndarray
    widths: np.ndarray
    straight: np.ndarray


def own_series(operator: Operator, values: Array, degree: int) -> Array:
    """Return the coefficients of a function of one argument, one row a degree."""
    assert operator.series is not None
    return operator.series(values, degree)


def along_lines(step: Dense, values: Array, slopes: Array, table: Monomials) -> Array:
    """Expand a network whose inputs are ``values + offsets @ slopes``.

    The first layer then has a closed form: a neuron's coefficient is its activation's coefficient
    of the same degree, times that of the matching power of a linear form.
    """
    powers = table.powers(slopes @ step.layers[0].weights) * table.multinomials[:, None]
    size = _block_size(step, table, len(values))
    return _through(step, powers[:, None].repeat(size, axis=1), True, values, table)


def along_curves(step: Dense, inputs: Array, table: Monomials) -> Array:
    """Expand a network whose inputs are any series, of shape (monomials, points, inputs)."""
    return _through(step, inputs, False, inputs[0], table)


def kinked_neuron(step: Dense, values: Array) -> str | None:
    """Describe the first neuron that sits on its activation's kink at one point, if any does."""
    broken = np.isnan(_activations(step, values, 1)[1])
    ends = np.cumsum([0, *_packed(step).widths[1:]])
    for number, (start, end) in enumerate(pairwise(ends)):
        if _packed(step).straight[number] and broken[start:end].any():
            neuron = broken[start:end].argmax() + 1
            return f"{step.layers[number].activation} neuron {neuron} of layer {number + 1}"
    return None


@lru_cache(maxsize=128)
def _packed(step: Dense) -> Packed:
    blocks = [
        np.pad(np.vstack([weights, bias]), ((0, 0), (0, -bias.size % kernels.LANES))).ravel()
        for weights, bias, _ in step.layers
    ]
    starts = np.cumsum([0, *map(len, blocks)])
    weights = kernels.aligned(starts[-1] // kernels.LANES).ravel()
    np.concatenate(blocks, out=weights)
    widths = np.array([len(step.inputs), *(layer.bias.size for layer in step.layers)])
    names = [layer.activation for layer in step.layers]
    straight = [name == "identity" or OPERATORS[name].kink is not None for name in names]
    return Packed(weights, starts, widths, np.array(straight))


def _block_size(step: Dense, table: Monomials, points: int) -> int:
    widest = max(layer.bias.size for layer in step.layers)
    # Four points of a usual width fill the kernel's lanes.
    return min(points, max(4, _BLOCK_VALUES // (len(table) * widest) // 4 * 4))


def _activations(step: Dense, values: Array, degree: int) -> Array:
    """Return each activation's own coefficients, one column a layer, point and neuron."""
    net, points = _packed(step), len(values)
    outers = np.empty((degree + 1, points * sum(layer.bias.size for layer in step.layers)))
    source, end = values.ravel(), 0
    for number, (_, bias, activation) in enumerate(step.layers):
        count = points * bias.size
        outer, end = outers[:, end : end + count], end + count
        sums = np.empty(count + kernels.LANES)
        kernels.weigh(source, points, net, number, 1.0, sums)
        if activation == "identity":
            outer[0], outer[1:2], outer[2:] = sums[:count], 1, 0
        else:
            outer[:] = own_series(OPERATORS[activation], sums[:count], degree)
        source = outer[0]
    return outers


def _through(step: Dense, inputs: Array, linear: bool, values: Array, table: Monomials) -> Array:
    outers = _activations(step, values, table.degree)
    result = np.empty((len(table), len(values), len(step.outputs)))
    size, tables = (
        _block_size(step, table, len(values)),
        (table.orders, table.sizes, table.chain_rule),
    )
    kernels.through(inputs, linear, _packed(step), outers, size, tables, result)
    return result
