"""Expands a stack of layers in one fused kernel.

A layer's series have one row a neuron. Along a row run the monomials, each with a block of points.
A block is `LANES` points, which go through the whole network together while they are in cache. For
few points or huge tables it is one point, and the activations take `LANES` neurons at a time.
"""

from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from symphys.errors import LimitError
from symphys.expansion.series.loops import LANES, aligned, chain, gather, scatter
from symphys.expansion.series.monomials import Monomials, monomials
from symphys.kernels.activations import KINDS, RELU, own_series
from symphys.kernels.cache import helper, kernel
from symphys.kernels.lanes import if_less, load, muladd, repeated, size, store
from symphys.model.program.steps import Dense
from symphys.symbolic.atoms import Array

MOST_LAYER_VALUES = 2**24
_FEWEST_IN_BLOCK = 6
_MOST_BLOCK_VALUES = 2**22


class Packed(NamedTuple):
    """Layers in flat arrays, so that one compiled signature serves every shape.

    From ``starts[layer]``, each neuron has its weights and then its bias.
    """

    weights: Array
    starts: np.ndarray
    widths: np.ndarray
    kinds: np.ndarray


def along_lines(step: Dense, values: Array, axes: tuple[int, ...], table: Monomials) -> Array:
    """Expand a network whose input i has the ``values[i]``, and moves as variable ``axes[i]``.

    An input whose axis is -1 stays put. The result has the shape (outputs, monomials, points).
    """
    return _expand(step, values[:, None], axes, table)


def along_curves(step: Dense, inputs: Array, table: Monomials) -> Array:
    """Expand a network whose inputs are any series, of shape (inputs, monomials, points)."""
    return _expand(step, inputs, (), table)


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


@lru_cache(maxsize=128)
def _packed(step: Dense) -> Packed:
    blocks = [np.vstack([weights, bias]).T.ravel() for weights, bias, _ in step.layers]
    return Packed(
        np.concatenate(blocks),
        np.cumsum([0, *map(len, blocks)]),
        np.array([len(step.inputs), *(layer.bias.size for layer in step.layers)]),
        np.array([KINDS.index(layer.activation) for layer in step.layers]),
    )


def _expand(step: Dense, inputs: Array, axes: tuple[int, ...], table: Monomials) -> Array:
    net, points = _packed(step), inputs.shape[2]
    widest = max(net.widths.tolist())
    if widest * len(table) > MOST_LAYER_VALUES:
        raise LimitError(
            f"A layer of {widest} neurons with {len(table):,} coefficients each would not fit in "
            "memory. Lower the degree, or vary fewer inputs."
        )
    blocked = points >= _FEWEST_IN_BLOCK and widest * len(table) * LANES <= _MOST_BLOCK_VALUES
    result = np.empty((net.widths[-1], len(table), points))
    tables = (table.orders, table.sizes, table.parent, table.pivot, table.linear, table.chain_rule)
    sizes = (widest, LANES if blocked else 1)
    through(np.ascontiguousarray(inputs), np.array(axes, np.intp), net, *sizes, tables, result)
    return result


@helper
def _powers(axes: Any, net: Any, table: Any, powers: Any) -> None:
    """Fill in the coefficients of the powers of each first-layer neuron's linear form.

    They give that layer a closed form: each is multiplied by the activation's own coefficient of
    the same degree.
    """
    orders, sizes, parent, pivot, linear, rule = table
    for neuron in range(net.widths[1]):
        at = neuron * len(orders)
        for k in range(1, len(orders)):
            if k < sizes[1]:
                for i in range(len(axes)):
                    if axes[i] == pivot[k]:
                        powers[at + k] += net.weights[neuron * (len(axes) + 1) + i]
                continue
            slope = powers[at + linear[pivot[k]]]
            powers[at + k] = powers[at + parent[k]] * slope * (orders[k] / rule.power[k])


@helper
def _weigh(source: Any, target: Any, row: int, columns: int, net: Any, layer: int) -> None:
    """Multiply the first columns of each row by a layer's weights, four neurons at a time.

    BLAS is slower on matrices this small, and its own threads stall when two of ours call it.
    """
    inputs, outputs = net.widths[layer], net.widths[layer + 1]
    weights, stride = net.weights, inputs + 1
    for column in range(0, columns, LANES):
        for neuron in range(0, outputs - 3, 4):
            first = net.starts[layer] + neuron * stride
            a = b = c = d = repeated(0.0)
            for i in range(inputs):
                value = load(source, i * row + column)
                a = muladd(weights[np.uintp(first + i)], value, a)
                b = muladd(weights[np.uintp(first + stride + i)], value, b)
                c = muladd(weights[np.uintp(first + 2 * stride + i)], value, c)
                d = muladd(weights[np.uintp(first + 3 * stride + i)], value, d)
            store(target, neuron * row + column, a)
            store(target, (neuron + 1) * row + column, b)
            store(target, (neuron + 2) * row + column, c)
            store(target, (neuron + 3) * row + column, d)
        for neuron in range(outputs - outputs % 4, outputs):
            first, a = net.starts[layer] + neuron * stride, repeated(0.0)
            for i in range(inputs):
                a = muladd(weights[np.uintp(first + i)], load(source, i * row + column), a)
            store(target, neuron * row + column, a)


@helper
def _bent(value: Any, slope: Any) -> Any:
    """Multiply by a slope. A neuron that rests on its kink, and does not move, bends nothing."""
    return if_less(0.0, size(value), value * slope, value)


@kernel
def through(
    inputs: Any, axes: Any, net: Any, widest: int, block: int, table: Any, result: Any
) -> None:
    """Push series through a network, `block` points at a time.

    If there are `axes`, `inputs` has values alone, and the first layer is in closed form.
    """
    orders, sizes, rule = table[0], table[1], table[-1]
    terms, points, degree = len(orders), result.shape[2], len(sizes) - 1
    # An odd number of vectors keeps the rows from sharing cache sets.
    row, zero = (-(-terms * block // LANES) | 1) * LANES, np.intp(0)
    state, sums = aligned(widest * row // LANES), aligned(widest * row // LANES)
    heads, inner, outer = aligned(degree + 2), aligned(terms), aligned(terms)
    given, values, found = inputs.shape[1], inputs.ravel(), result.ravel()
    powers = aligned((net.widths[1] * terms // LANES + 1) * (len(axes) > 0))
    if len(axes):
        _powers(axes, net, table, powers)
    for start in range(0, points, block):
        count = min(block, points - start)
        for i in range(net.widths[0]):
            at = i * given * points + start
            if block == LANES:
                gather(values, at, points, np.intp(1), given, count, state, i * row)
            else:
                for k in range(given):
                    state[i * row + k] = inputs[i, k, start]
        for layer in range(len(net.kinds)):
            kind, width, stride = net.kinds[layer], net.widths[layer + 1], net.widths[layer] + 1
            closed = layer == 0 and len(axes) > 0
            _weigh(state, sums, row, block if closed else terms * block, net, layer)
            for neuron in range(0, width, LANES // block):
                at, bias = neuron * row, net.starts[layer] + neuron * stride + stride - 1
                lanes = min(LANES, width - neuron)
                source, target, offset = sums, state, at
                if block == LANES:
                    z = load(sums, at) + net.weights[bias]
                else:
                    source, target, offset = inner, outer, 0
                    for lane in range(lanes):
                        heads[lane] = sums[at + lane * row] + net.weights[bias + lane * stride]
                    z = load(heads, 0)
                    if closed:
                        gather(powers, neuron * terms, np.intp(1), terms, terms, lanes, inner, zero)
                    else:
                        gather(sums, at, np.intp(1), row, terms, lanes, inner, zero)
                own_series(kind, z, degree, heads)
                store(target, offset, load(heads, 0))
                if closed and block == LANES and kind > RELU:
                    for k in range(1, terms):
                        head = load(heads, orders[k] * LANES)
                        store(target, offset + k * LANES, head * powers[neuron * terms + k])
                elif closed:
                    for k in range(1, terms):
                        power = load(inner, k * LANES)
                        if block == LANES:
                            power = repeated(powers[neuron * terms + k])
                        head = load(heads, orders[k] * LANES)
                        head = head if kind > RELU or orders[k] == 1 else repeated(0.0)
                        store(target, offset + k * LANES, _bent(power, head))
                elif kind > RELU:
                    chain(source, target, offset, heads, sizes, rule)
                else:
                    for k in range(offset + LANES, offset + terms * LANES, LANES):
                        store(target, k, _bent(load(source, k), load(heads, LANES)))
                if block != LANES:
                    scatter(outer, zero, terms, lanes, state, at, np.intp(1), row)
        for i in range(len(result)):
            if block == LANES:
                at = i * terms * points + start
                scatter(state, i * row, terms, count, found, at, points, np.intp(1))
            else:
                for k in range(terms):
                    result[i, k, start] = state[i * row + k]
