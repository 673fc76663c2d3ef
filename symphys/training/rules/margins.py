"""The margin of a rule at fixed points, as a function of a fit's coordinates.

Derivatives in a rule become central differences of the model. That gives their slopes with respect
to the weights from first derivatives alone, and lets a penalty on curvature feel a kink. Only
training sees these differences: the audit uses the true derivatives.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import sympy

from symphys.model.values import Box
from symphys.symbolic.atoms import Array, Slope, symbol
from symphys.symbolic.compiler import compile_expressions
from symphys.symbolic.trees import differentiate
from symphys.training.problem.problem import Point, Problem

Terms = list[tuple[Point, Any]]
"""A derivative, as the sum of each point's own times a factor for each row."""

Margin = Callable[[Array], tuple[Array, Terms]]

_STEP = 1e-3


def margin_at(
    problem: Problem, expression: sympy.Expr, points: Mapping[str, Any], box: Box
) -> Margin:
    """Return the function that gives an expression's values at the points, and its derivative."""
    if not expression.has(Slope):
        return _plain(problem, expression, points)
    if isinstance(expression, Slope):
        return _difference(problem, expression, points, box)
    arguments = [
        margin_at(problem, part, points, box) for part in expression.args if part.free_symbols
    ]
    names = tuple(f"`part {index}" for index in range(len(arguments)))
    unused = iter(names)
    outer = expression.func(
        *(symbol(next(unused)) if a.free_symbols else a for a in expression.args)
    )
    combine = compile_expressions(names, (outer, *(differentiate(outer, symbol(n)) for n in names)))

    def composed(vector: Array) -> tuple[Array, Terms]:
        values, terms = zip(*(argument(vector) for argument in arguments), strict=True)
        value, *slopes = combine(*values)
        return value, [t for own, s in zip(terms, slopes, strict=True) for t in _times(own, s)]

    return composed


def _times(terms: Terms, factor: Any) -> Terms:
    return [(point, own * factor) for point, own in terms]


def _plain(problem: Problem, expression: sympy.Expr, points: Mapping[str, Any]) -> Margin:
    """``points`` also holds one label for each column that parameters vary with."""
    rows, zero = problem.observations, np.zeros(len(next(iter(points.values()))))
    groups = {
        name: (labels, np.full(len(zero), labels.index(points[name])) if name in points else codes)
        for name, (labels, codes) in rows.groups.items()
    }
    rows = replace(rows, columns=points, groups=groups, observed=zero, weights=None)
    values = Problem(problem.coordinates, rows, expression, ())

    def plain(vector: Array) -> tuple[Array, Terms]:
        point = Point(values, vector)
        return point.residuals, [(point, 1.0)]

    return plain


def _difference(problem: Problem, slope: Slope, points: Mapping[str, Any], box: Box) -> Margin:
    inner, *earlier, variable = slope.args
    inner = Slope(inner, *earlier) if earlier else inner
    (low, high), at = box[variable.name], points[variable.name]
    # An input that spans decades needs steps in proportion to itself, and none may leave the box.
    reach = high - low or abs(high) or 1.0
    step = _STEP * (np.minimum(reach, at) if low > 0 else reach)
    if low < high:
        at = np.clip(at, low + step, high - step)
    ahead, behind = (
        margin_at(problem, inner, {**points, variable.name: at + shift}, box)
        for shift in (step, -step)
    )

    def difference(vector: Array) -> tuple[Array, Terms]:
        (after, forward), (before, backward) = ahead(vector), behind(vector)
        factor = 0.5 / step
        return (after - before) * factor, _times(forward, factor) + _times(backward, -factor)

    return difference


def pull(terms: Terms, seeds: Array) -> Any:
    """Return the gradient of ``sum(seeds * margin)``."""
    return sum(point.pull(np.nan_to_num(seeds * factor)) for point, factor in terms)


def jacobian(terms: Terms, rows: Any) -> Any:
    """Return the margin's derivative at some rows, in shape (coordinates, rows)."""
    return sum(
        Point(point.problem.take(rows), point.vector).jacobian()
        * np.broadcast_to(factor, point.residuals.shape)[rows]
        for point, factor in terms
    )
