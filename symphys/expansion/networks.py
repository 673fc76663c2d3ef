"""Pushes truncated series through a stack of layers, a cache-sized block of points at a time.

A block has shape (monomials, points, neurons). Seen as a tall matrix it goes through a layer's
weights in one product, and seen as a wide one it goes through the activation in one kernel call.
"""

from collections.abc import Sequence

import numpy as np

from symphys.expansion import kernels
from symphys.expansion.monomials import Monomials
from symphys.model.steps import Layer
from symphys.symbolic.atoms import Array
from symphys.symbolic.operators import OPERATORS, Operator

_BLOCK_VALUES = 2**15


def own_series(operator: Operator, values: Array, degree: int) -> Array:
    """Return the coefficients of a function of one argument, one row a degree."""
    assert operator.series is not None
    return operator.series(values, degree)


def along_lines(layers: Sequence[Layer], values: Array, slopes: Array, table: Monomials) -> Array:
    """Expand a network whose inputs are ``values + offsets @ slopes``.

    The first layer then has a closed form: a neuron's coefficient is its activation's coefficient
    of the same degree, times that of the matching power of a linear form.
    """
    outers = _activations(layers, values, table.degree)
    orders = np.cumprod(np.arange(table.degree + 1.0).clip(1))[table.orders]
    powers = table.powers(slopes @ layers[0].weights) * (orders / table.factorials)[:, None]
    first = _without_still_kinks(outers[0], layers[0], powers)
    if len(layers) == 2 and layers[1].activation == "identity":
        return _one_hidden_layer(first, powers, layers[1], table)
    result = np.empty((len(table), len(values), layers[-1].bias.size))
    size = _block_size(layers, table, len(values))
    tiled = np.tile(powers, size)
    for start in range(0, len(values), size):
        block = result[:, start : start + size]
        state = np.empty((len(table), block.shape[1], powers.shape[1]))
        wide = state.reshape(len(table), -1)
        kernels.spread(wide, first, start * powers.shape[1], table.orders, tiled)
        block[:] = _through(layers[1:], outers[1:], state, start, table)
    return result


def along_curves(layers: Sequence[Layer], inputs: Array, table: Monomials) -> Array:
    """Expand a network whose inputs are any series, of shape (monomials, points, inputs)."""
    outers = _activations(layers, inputs[0], table.degree)
    size = _block_size(layers, table, inputs.shape[1])
    blocks = [
        _through(layers, outers, inputs[:, start : start + size], start, table)
        for start in range(0, inputs.shape[1], size)
    ]
    return np.concatenate(blocks, axis=1)


def kinked_neuron(layers: Sequence[Layer], values: Array) -> str | None:
    """Describe the first neuron that sits on its activation's kink at one point, if any does."""
    outers = _activations(layers, values, 1)
    for number, (layer, outer) in enumerate(zip(layers, outers, strict=True), 1):
        if _has_kink(layer) and (bad := np.isnan(outer[1])).any():
            return f"{layer.activation} neuron {bad.argmax() + 1} of layer {number}"
    return None


def _has_kink(layer: Layer) -> bool:
    return layer.activation != "identity" and OPERATORS[layer.activation].kink is not None


def _block_size(layers: Sequence[Layer], table: Monomials, points: int) -> int:
    widest = max(layer.bias.size for layer in layers)
    # Four points of a usual width fill the kernel's lanes.
    return min(points, max(4, _BLOCK_VALUES // (len(table) * widest) // 4 * 4))


def _activations(layers: Sequence[Layer], values: Array, degree: int) -> list[Array]:
    """Return each activation's own coefficients, with one column a neuron at a point."""
    outers = []
    for weights, bias, activation in layers:
        values = values @ weights + bias
        if activation == "identity":
            outer = np.zeros((degree + 1, values.size))
            outer[0], outer[1:2] = values.ravel(), 1
        else:
            outer = own_series(OPERATORS[activation], values.ravel(), degree)
        outers.append(outer)
        values = outer[0].reshape(values.shape)
    return outers


def _without_still_kinks(outer: Array, layer: Layer, series: Array) -> Array:
    """A neuron that rests on its kink and does not move, as a dead one may, bends nothing."""
    if not _has_kink(layer):
        return outer
    still = np.resize(~series[1:].any(axis=0), outer.shape[1])
    return np.vstack([outer[:1], np.where(still, 0.0, outer[1:])])


def _one_hidden_layer(outer: Array, powers: Array, last: Layer, table: Monomials) -> Array:
    """With the last layer folded into the closed form, each degree is one matrix product."""
    width, outputs = last.weights.shape
    hidden = outer.reshape(table.degree + 1, -1, width)
    result = np.empty((outputs, len(table), hidden.shape[1]))
    folded = powers * last.weights.T[:, None]
    for order, level in enumerate(map(slice, [0, *table.sizes], table.sizes)):
        np.matmul(folded[:, level], hidden[order].T, out=result[:, level])
    result[:, 0] += last.bias[:, None]
    return result.transpose(1, 2, 0)


def _through(
    layers: Sequence[Layer], outers: Sequence[Array], state: Array, start: int, table: Monomials
) -> Array:
    terms, points, _ = state.shape
    for layer, outer in zip(layers, outers, strict=True):
        width = layer.bias.size
        state = (state.reshape(terms * points, -1) @ layer.weights).reshape(terms, -1)
        columns = slice(start * width, (start + points) * width)
        if layer.activation == "identity":
            state[0] = outer[0, columns]
        elif _has_kink(layer):
            # Straight on each side of the kink, so only the slope acts.
            state[0] = outer[0, columns]
            state[1:] *= _without_still_kinks(outer[:, columns], layer, state)[1:2]
        else:
            kernels.compose(state, outer, columns.start, table.sizes, table.chain_rule)
    return state.reshape(terms, points, -1)
