"""The one pass through a stack of layers in floats, forwards and backwards.

Units run along the last axis but one and rows along the last, so that each unit's values are
contiguous. Leading axes of the weights run over networks that are trained side by side.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy.utilities.iterables import multiset_partitions

from symphys.model.program.steps import Layer
from symphys.symbolic.atoms import Array, symbol
from symphys.symbolic.compiler import compile_lines
from symphys.symbolic.operators import OPERATORS
from symphys.symbolic.trees import differentiate

Index = tuple[int, ...]
Jet = dict[Index, Any]
"""Values, under the empty index, and their derivatives by the inputs that each index numbers."""


class Trace(NamedTuple):
    """A forward pass: what went into each layer, and the slope of its activation."""

    outputs: Array
    layers: Sequence[Layer]
    wrt: Index
    entries: list[Jet]
    slopes: list[Jet]


@cache
def activation_derivatives(name: str, order: int, quick: bool) -> Callable[..., list[Any]]:
    """Return a function of ``(z, 1)`` that gives an activation and its derivatives up to ``order``.

    The ``quick`` forms reuse the activation's value, and so lose the digits of its tails.
    """
    row, z, value = OPERATORS[name], symbol("z"), symbol("value")
    assert row.layer_slope
    slopes = [row.layer_slope(z, value) if quick else differentiate(row(z), z)]
    while len(slopes) < order:
        slopes.append(differentiate(slopes[-1], z) + differentiate(slopes[-1], value) * slopes[0])
    # A literal 1 would widen single precision.
    slopes[0] = slopes[0].xreplace({sympy.S.One: symbol("one")}) if quick else slopes[0]
    lines = (("value", row(z)), *((f"slope {k}", slope) for k, slope in enumerate(slopes[:order])))
    return compile_lines(("z", "one"), lines, tuple(name for name, _ in lines))


@cache
def partitions(index: Index) -> list[list[Index]]:
    """The terms of Faà di Bruno's formula for one mixed derivative."""
    return [
        [tuple(index[position] for position in block) for block in partition]
        for partition in multiset_partitions(len(index))
    ]


@cache
def _splits(index: Index) -> list[tuple[Index, Index]]:
    """The terms of Leibniz's rule for one mixed derivative."""
    places = range(len(index))
    return [
        (tuple(index[k] for k in part), tuple(index[k] for k in places if k not in part))
        for size in range(len(index) + 1)
        for part in combinations(places, size)
    ]


def stack(columns: Sequence[Any], rows: int | None = None) -> Any:
    """Return columns and scalars as the rows of one matrix."""
    matrix = np.empty((len(columns), rows or max(column.size for column in columns)))
    for row, column in enumerate(columns):
        matrix[row] = column
    return matrix


def run_layers(layers: Sequence[Layer], wrt: Index, *columns: Any) -> list[Array]:
    """Return the stack's outputs, or their derivative with respect to the inputs in ``wrt``."""
    return list(forward(layers, wrt, stack(columns), training=False).outputs)


def forward(layers: Sequence[Layer], wrt: Index, values: Array, training: bool = True) -> Trace:
    """Run the layers on a matrix of inputs. In ``training``, keep what `backward` needs."""
    jet: Jet = {(): values}
    for index, _ in _splits(wrt)[1:]:
        jet[index] = np.eye(values.shape[-2])[:, index[:1]] * (len(index) == 1)
    entries: list[Jet] = []
    slopes: list[Jet] = []
    for weights, bias, activation in layers:
        if training:
            entries.append(jet)
            slopes.append({})
        across = weights.swapaxes(-1, -2)
        jet = {index: across @ entry for index, entry in jet.items()}
        jet[()] += bias[..., None]
        if activation != "identity":
            outer = activation_derivatives(activation, len(wrt) + training, training)(jet[()], 1)
            if training:
                slopes[-1] = {index: _chain(outer[1:], jet, index) for index in jet}
            jet = {index: _chain(outer, jet, index) for index in jet}
    outputs = jet[wrt] + np.zeros(values.shape[-1]) if wrt else jet[()]
    return Trace(outputs, layers, wrt, entries, slopes)


def backward(trace: Trace, seeds: Array) -> Iterator[tuple[int, Jet]]:
    """Yield, from the last layer to the first, the slope of ``seeds * outputs`` by its sums."""
    pulled: Jet = {trace.wrt: seeds}
    for depth in reversed(range(len(trace.layers))):
        if slope := trace.slopes[depth]:
            after, pulled = pulled, {}
            for index, seed in after.items():
                for part, rest in _splits(index):
                    term = seed * slope[rest]
                    pulled[part] = pulled[part] + term if part in pulled else term
        yield depth, pulled
        if depth:
            weights = trace.layers[depth].weights
            product = np.multiply if weights.shape[-1] == 1 else np.matmul
            pulled = {index: product(weights, seed) for index, seed in pulled.items()}


def _chain(outer: list[Any], inner: Jet, index: Index) -> Any:
    total = None if index else outer[0]
    for blocks in partitions(index) if index else ():
        term = outer[len(blocks)]
        for block in blocks:
            term = term * inner[block]
        total = term if total is None else total + term
    return total
