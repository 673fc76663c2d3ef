"""Shows that a quantity is convex from the way in which it is composed, in any dimension.

The Hessian of f(g) is f''(g) times a square, plus f'(g) times the Hessian of g. So the signs of f'
and f'' and those of a network's weights carry convexity from step to step.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import sympy

from symphys.model.program.steps import Assign, Dense, Step
from symphys.proof.algebra.signs import Reasoner
from symphys.proof.enclosures.expressions import derivatives
from symphys.proof.enclosures.intervals import Interval
from symphys.symbolic.atoms import symbol
from symphys.symbolic.operators import OPERATORS

_EVERYWHERE = Interval(np.float64(-np.inf), np.float64(np.inf))


class Shape(NamedTuple):
    """What is known of a quantity, or of each neuron in a layer."""

    convex: Any
    concave: Any
    constant: Any = False


_CONSTANT, _LINEAR, _UNKNOWN = Shape(True, True, True), Shape(True, True), Shape(False, False)


def is_convex(reasoner: Reasoner, steps: Sequence[Step], name: str, by: Sequence[str]) -> bool:
    """Whether a name's Hessian in some others, cut loose, is shown to be positive semidefinite."""
    shapes = dict.fromkeys(map(symbol, by), _LINEAR)

    @cache
    def shape(expression: sympy.Expr) -> Shape:
        if not expression.args:
            return shapes.get(expression, _CONSTANT)
        inner = list(map(shape, expression.args))
        convex, concave, constant = map(all, zip(*inner, strict=True))
        if constant or expression.is_Add:
            return Shape(convex, concave, constant)
        if expression.is_Mul:
            return _product(inner, list(map(reasoner.range_of, expression.args)))
        argument = reasoner.range_of(expression.args[0])
        if expression.is_Pow:
            exponent = reasoner.range_of(expression.exp)
            return _composed(exponent, argument, inner[0]) if inner[1].constant else _UNKNOWN
        if len(inner) == 1:
            return _composed(expression.operator, argument, inner[0])
        function = expression.operator.name
        return Shape(convex and function == "max", concave and function == "min")

    with reasoner.plainly():
        for step in steps:
            given = [shape(symbol(source)) for source in step.inputs]
            if all(each.constant for each in given):
                continue
            found = [_UNKNOWN] * len(step.outputs)
            if isinstance(step, Assign):
                found = [shape(step.expression)]
            elif isinstance(step, Dense) and not step.wrt:
                found = _network(step, given)
            for output, each in zip(step.outputs, found, strict=True):
                shapes.setdefault(symbol(output), each)
        return bool(shape(symbol(name)).convex)


def _product(shapes: Sequence[Shape], ranges: Sequence[Interval]) -> Shape:
    moving, *others = (shape for shape in shapes if not shape.constant)
    factor = Interval.point(1)
    for shape, ends in zip(shapes, ranges, strict=True):
        factor = factor * ends if shape.constant else factor
    return _UNKNOWN if others else _scaled(moving, factor)


def _scaled(shape: Shape, factor: Interval) -> Shape:
    linear, keeps, turns = shape.convex & shape.concave, factor.low >= 0, factor.high <= 0
    return Shape(
        linear | (keeps & shape.convex) | (turns & shape.concave),
        linear | (keeps & shape.concave) | (turns & shape.convex),
    )


def _composed(function: Any, argument: Interval, inner: Shape) -> Shape:
    _, slope, bend = derivatives(function, argument, 2)
    convex, concave, _ = _scaled(inner, slope)
    return Shape(
        inner.constant | (convex & (bend.low >= 0)),
        inner.constant | (concave & (bend.high <= 0)),
        inner.constant,
    )


def _network(step: Dense, inputs: Sequence[Shape]) -> list[Shape]:
    shape = Shape(*np.array(inputs, bool).T)
    for weights, _, activation in step.layers:
        rises, falls = (weights > 0).T, (weights < 0).T
        shape = Shape(
            ~(rises @ ~shape.convex | falls @ ~shape.concave),
            ~(rises @ ~shape.concave | falls @ ~shape.convex),
            ~((rises | falls) @ ~shape.constant),
        )
        if activation != "identity":
            shape = _composed(OPERATORS[activation], _EVERYWHERE, shape)
    return [Shape(*map(bool, unit)) for unit in zip(*shape, strict=True)]
