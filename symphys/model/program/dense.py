"""Evaluates a stack of layers, or a partial derivative of it, in floats.

Units run along the first axis and rows along the second, so that each unit's values are contiguous.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
from sympy.utilities.iterables import multiset_partitions

from symphys.model.program.steps import Layer
from symphys.symbolic.atoms import symbol
from symphys.symbolic.compiler import compile_expressions
from symphys.symbolic.operators import OPERATORS, apply
from symphys.symbolic.trees import differentiate


@cache
def activation_derivatives(name: str, order: int, traced: bool) -> Callable[..., list[Any]]:
    """Return a function that gives an activation and its derivatives up to ``order``."""
    expressions = [apply(name, symbol("z"))]
    for _ in range(order):
        expressions.append(differentiate(expressions[-1], symbol("z")))
    if traced and order and (from_value := OPERATORS[name].layer_slope):
        # Training needs no digits in the tails, and this form reuses the activation's value.
        expressions[1] = from_value(symbol("z"), expressions[0])
    return compile_expressions(("z",), tuple(expressions), traced)


@cache
def partitions(index: tuple[int, ...]) -> list[list[tuple[int, ...]]]:
    """The terms of Faà di Bruno's formula for one mixed derivative."""
    return [
        [tuple(index[position] for position in block) for block in partition]
        for partition in multiset_partitions(len(index))
    ]


def stack(columns: Sequence[Any]) -> Any:
    """Return columns and scalars as the rows of one matrix."""
    matrix = np.empty((len(columns), max(column.size for column in columns)))
    for row, column in enumerate(columns):
        matrix[row] = column
    return matrix


def run_layers(layers: Sequence[Layer], wrt: tuple[int, ...], traced: bool, *columns: Any) -> Any:
    """Return the stack's outputs, or their derivative with respect to the inputs in ``wrt``."""
    if traced:
        import autograd.numpy as anp

        blank = np.zeros(max(anp.size(column) for column in columns))
        value, dot = anp.stack([column + blank for column in columns]), anp.dot
    else:
        value, dot = stack(columns), np.dot
    rows = value.shape[1]
    indices = dict.fromkeys(
        index for order in range(len(wrt)) for index in combinations(wrt, order + 1)
    )
    slopes = {index: np.eye(len(columns))[:, index[:1]] * (len(index) == 1) for index in indices}
    for weights, bias, activation in layers:
        value = dot(weights.T, value)
        value += bias[:, None]
        slopes = {index: dot(weights.T, slope) for index, slope in slopes.items()}
        if activation != "identity":
            value, *outer = activation_derivatives(activation, len(wrt), traced)(value)
            slopes = {index: _chain(outer, slopes, index) for index in slopes}
    result = slopes[wrt] + np.zeros(rows) if wrt else value
    return [result[unit] for unit in range(result.shape[0])]


def _chain(outer: list[Any], inner: dict[tuple[int, ...], Any], index: tuple[int, ...]) -> Any:
    total = None
    for blocks in partitions(index):
        term = outer[len(blocks) - 1]
        for block in blocks:
            term = term * inner[block]
        total = term if total is None else total + term
    return total
