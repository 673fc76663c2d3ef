"""Evaluates a rule's margin for a function that can only be called, with its uncertainty."""

import inspect
import math
from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import sympy

from symphys.errors import ModelError, suggestion
from symphys.model.rule_parts import Part
from symphys.model.rules import Rule
from symphys.model.values import Box, spans_decades
from symphys.symbolic.atoms import Slope, names_in, symbol
from symphys.symbolic.compiler import compile_expressions
from symphys.symbolic.trees import differentiate

Point = dict[str, float]
_TYPICAL_OF = 200
_ULPS = {8: 500, 4: 16, 2: 2}
"""How much rounding a function's result is allowed, by the size of its type."""


class Outside(Exception):
    """A point is not one at which the rules are to hold."""


class NoValue(Exception):
    """The function raised, or gave no finite number."""

    def __init__(self, problem: str, point: Point) -> None:
        super().__init__(problem)
        self.point = point


class Estimate(NamedTuple):
    value: float
    error: float


def _leaves(expression: sympy.Expr) -> tuple[dict[sympy.Symbol, sympy.Expr], sympy.Expr]:
    """Return what each symbol stands for, in the expression with symbols for its derivatives."""
    slopes = {symbol(f"`{k}"): s for k, s in enumerate(sorted(expression.atoms(Slope), key=str))}
    plain = expression.xreplace({slope: stand_in for stand_in, slope in slopes.items()})
    return {leaf: slopes.get(leaf, leaf) for leaf in map(symbol, names_in(plain))}, plain


def _unnested(expression: sympy.Expr) -> sympy.Expr:
    """Apply the chain rule to a derivative of derivatives, whose differences mislead at edges."""
    if not expression.has(Slope):
        return expression
    inner, *rest = map(_unnested, expression.args)
    if not (isinstance(expression, Slope) and inner.has(Slope)):
        return expression.func(inner, *rest)
    for variable in rest:
        leaves, plain = _leaves(inner)
        inner = sum(
            differentiate(plain, stand_in).xreplace(leaves)
            * Slope(*(leaf.args or [leaf]), variable)
            for stand_in, leaf in leaves.items()
        )
    return inner


@cache
def _compiled(expression: sympy.Expr) -> tuple[list[sympy.Expr], Callable[..., Any]]:
    """Return an expression's names and derivatives, and it as a function of those."""
    leaves, plain = _leaves(_unnested(expression))
    return list(leaves.values()), compile_expressions(tuple(k.name for k in leaves), (plain,))


def is_secant_exact(margin: sympy.Expr) -> bool:
    """Whether the margin is a function of one derivative alone.

    By the mean value theorem, a difference over a step of any size is then a true value of it.
    """
    return len(_compiled(margin)[0]) == 1


class BlackBox:
    """Calls a function only inside a box, and only where some conditions on its inputs hold."""

    def __init__(
        self, function: Callable[..., Any], box: Box, output: str, where: tuple[Rule, ...]
    ) -> None:
        self._function, self._box, self._output = function, box, output
        self._sizes: dict[str, list[float]] = defaultdict(list)
        self._where = [part for rule in where for part in rule.parts]
        self._results: dict[tuple[float, ...], dict[str, Estimate]] = {}
        for name in (name for rule in where for name in rule.names if name not in box):
            raise ModelError(f"where may use only inputs, not {name!r}.{suggestion(name, box)}")
        self._by_name = _takes_names(function, list(box))

    def _holds(self, part: Part, point: Point) -> bool:
        margin = self.estimate(part.margin, point, 0).value
        return margin > 0 if part.strict else margin >= 0

    def results(self, point: Point) -> dict[str, Estimate]:
        if (key := tuple(point.values())) not in self._results:
            if not all(self._holds(part, point) for part in self._where):
                raise Outside
            try:
                given = self._function(**point) if self._by_name else self._function(*key)
            except Exception as error:
                raise NoValue(f"raises {error!r}", point) from error
            named = given if isinstance(given, Mapping) else {self._output: given}
            self._results[key] = {k: self._measured(k, v, point) for k, v in named.items()}
        return self._results[key]

    def _measured(self, name: str, given: Any, point: Point) -> Estimate:
        array = np.asarray(given)
        if array.size != 1 or array.dtype.kind not in "biufc":
            raise ModelError(f"The function must give one number for {name!r}, not {given!r:.60}.")
        if array.dtype.kind == "c" or not np.isfinite(array).all():
            raise NoValue(f"gives {name} = {array.item()}", point)
        kind: Any = (
            array.dtype if array.dtype.kind == "f" and array.itemsize < 8 else np.dtype(float)
        )
        value, sizes = float(array.item()), self._sizes[name]
        if len(sizes) < _TYPICAL_OF:
            insort(sizes, abs(value))
        # A small result may be a difference of terms of the usual size, and carry their rounding.
        size = abs(value) + sizes[3 * len(sizes) // 4] / 8
        return Estimate(value, _ULPS[kind.itemsize] * float(np.finfo(kind).eps) * size)

    def estimate(self, expression: sympy.Expr, point: Point, step: float) -> Estimate:
        """Evaluate an expression, with differences over ``step``, a share of each range."""
        leaves, function = _compiled(expression)
        found = [self.leaf(leaf, point, step) for leaf in leaves]
        values = np.array([each.value for each in found])
        value, error = float(function(*values)[0]), 0.0
        for nudge in np.diag([each.error for each in found]):
            error += abs(float(function(*values + nudge)[0]) - value) if nudge.any() else 0
        return Estimate(value, error)

    def leaf(self, leaf: sympy.Expr, point: Point, step: float) -> Estimate:
        if isinstance(leaf, Slope):
            return self._difference(leaf, point, step)
        if leaf.name in point:
            return Estimate(point[leaf.name], 0.0)
        if leaf.name not in (results := self.results(point)):
            known = [*point, *results]
            raise ModelError(
                f"{leaf.name!r} is neither an input nor a result of the function."
                f"{suggestion(leaf.name, known)} The names are: {', '.join(known)}."
            )
        return results[leaf.name]

    def stencil(self, name: str, order: int, point: Point, step: float) -> list[float]:
        """Return evenly spaced values of an input round a point, shifted to lie in its range."""
        low, high = self._box.get(name, (0, 0))
        if low == high:
            raise ModelError(f"A derivative along {name!r} needs a range for it in the domain.")
        width = step * (point[name] if spans_decades(low, high) else high - low)
        start = min(max(point[name] - width / 2, low), high - width)
        return [min(max(start + width * k / order, low), high) for k in range(order + 1)]

    def _difference(self, slope: Slope, point: Point, step: float) -> Estimate:
        inner, *variables = slope.args
        name, others = variables[0].name, [v for v in variables if v != variables[0]]
        inner, order = Slope(inner, *others) if others else inner, len(variables) - len(others)
        places = self.stencil(name, order, point, step)
        if len(set(places)) < len(places):
            raise Outside
        found = [self.estimate(inner, point | {name: place}, step) for place in places]
        gaps = [math.prod(a - b for b in places if b != a) / math.factorial(order) for a in places]
        value = sum(
            (each.value - found[0].value) / gap for each, gap in zip(found, gaps, strict=True)
        )
        noise = [each.error + 4 * math.ulp(each.value) for each in found]
        return Estimate(value, sum(size / abs(gap) for size, gap in zip(noise, gaps, strict=True)))


def _takes_names(function: Callable[..., Any], names: list[str]) -> bool:
    """Arguments go by name if they can, and otherwise in the order of the domain."""
    try:
        signature = inspect.signature(function)
    except ValueError:
        return False
    except TypeError:
        raise ModelError(f"Expected a function, not {type(function).__name__}.") from None
    try:
        return bool(signature.bind(**dict.fromkeys(names)))
    except TypeError:
        pass
    try:
        bound = signature.bind(*names).arguments
    except TypeError:
        raise ModelError(f"A function of {signature} cannot take the inputs {names}.") from None
    if crossed := [key for key, name in bound.items() if key in names and key != name]:
        raise ModelError(f"The function's argument {crossed[0]!r} would get another input's value.")
    return False
