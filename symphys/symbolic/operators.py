"""The operator table: everything that symphys knows about each function, one row each.

Sums, products and powers are SymPy's own. Every other function in an expression is an application
of a row, which SymPy differentiates but never rewrites.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import sympy

from symphys.symbolic import range_rules as ranges
from symphys.symbolic import series_rules as series
from symphys.symbolic.atoms import Array


class Applied(sympy.Function):
    """A row of the table applied to its arguments."""

    operator: ClassVar[Operator]
    is_number = False

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return self.operator.slopes(*self.args)[argindex - 1]


@dataclass(frozen=True, eq=False)
class Operator:
    """One function in all three arithmetics and in every export language.

    Attributes
    ----------
    evaluate
        Its values on arrays.
    standard
        The same function in ordinary SymPy.
    slope
        Its derivative as an expression; a pair for a function of two arguments.
    series
        Its Taylor coefficients; see `series_rules`. None for a function of two arguments, which
        follows whichever argument has slope one.
    enclose
        Its outward-rounded range; see `range_rules`.
    spelling
        A format string for each export language.
    kink
        An expression of the arguments that is zero where the function is not smooth.
    layer_slope
        For an activation, its derivative from its argument and its value, which training has
        at hand.
    """

    name: str
    evaluate: Callable[..., Array]
    standard: Callable[..., sympy.Expr]
    slope: Callable[..., sympy.Expr]
    series: series.SeriesRule | None
    enclose: ranges.RangeRule
    spelling: Mapping[str, str]
    arity: int = 1
    kink: Callable[..., sympy.Expr] | None = None
    layer_slope: Callable[[sympy.Expr, sympy.Expr], sympy.Expr] | None = None
    public: bool = True

    @cached_property
    def function(self) -> type[Applied]:
        return type(self.name, (Applied,), {"operator": self, "nargs": self.arity})

    def __call__(self, *arguments: sympy.Expr) -> sympy.Expr:
        return self.function(*arguments)

    def slopes(self, *arguments: sympy.Expr) -> tuple[sympy.Expr, ...]:
        """Return the partial derivative with respect to each argument."""
        slope = self.slope(*arguments)
        return slope if self.arity > 1 else (slope,)


def apply(name: str, *arguments: sympy.Expr) -> sympy.Expr:
    """Apply the row with this name."""
    return OPERATORS[name](*arguments)


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _softplus(x: Array) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _silu(x: Array) -> Array:
    return x / (1 + np.exp(-x))


def _erf(x: Array) -> Array:
    from scipy.special import erf

    return erf(x)


def _relu(x: Array) -> Array:
    return np.maximum(x, 0.0)


def _step(x: Array) -> Array:
    return (np.sign(x) + 1) * 0.5


def _spike(x: Array) -> Array:
    return 0 * np.sign(x)


def _bell(x: sympy.Expr) -> sympy.Expr:
    """The sigmoid's slope, in a form that is plainly positive and accurate in both tails."""
    return apply("sigmoid", x) * apply("sigmoid", -x)


def _spelled(name: str, **special: str) -> dict[str, str]:
    plain = f"{name}({{0}})"
    return {"python": f"np.{plain}", "c": plain, "fortran": plain, "matlab": plain} | special


# fmt: off
OPERATORS: dict[str, Operator] = {row.name: row for row in (
    Operator(
        "exp", np.exp, sympy.exp, lambda x: apply("exp", x),
        series.cyclic(np.exp), ranges.increasing(np.exp, least=0), _spelled("exp"),
    ),
    Operator(
        "log", np.log, sympy.log, lambda x: 1 / x,
        series.integral(np.log, series.reciprocal(1)),
        ranges.increasing(np.log, zero=1, above=0), _spelled("log"),
    ),
    Operator(
        "log10", np.log10, lambda x: sympy.log(x, 10),
        lambda x: 1 / (x * apply("log", sympy.Integer(10))),
        series.integral(np.log10, series.reciprocal(1 / math.log(10))),
        ranges.increasing(np.log10, zero=1, above=0), _spelled("log10"),
    ),
    Operator(
        "sin", np.sin, sympy.sin, lambda x: apply("cos", x),
        series.cyclic(np.sin, np.cos, lambda x: -np.sin(x), lambda x: -np.cos(x)),
        ranges.wave(np.sin, crest=math.pi / 2), _spelled("sin"),
    ),
    Operator(
        "cos", np.cos, sympy.cos, lambda x: -apply("sin", x),
        series.cyclic(np.cos, lambda x: -np.sin(x), lambda x: -np.cos(x), np.sin),
        ranges.wave(np.cos, crest=0), _spelled("cos"),
    ),
    Operator(
        "tan", np.tan, sympy.tan, lambda x: 1 + apply("tan", x) ** 2,
        series.tan, ranges.tan, _spelled("tan"),
    ),
    Operator(
        "atan", np.arctan, sympy.atan, lambda x: 1 / (1 + x**2),
        series.integral(np.arctan, series.one_plus_square(-1)),
        ranges.increasing(np.arctan, zero=0), _spelled("atan", python="np.arctan({0})"),
    ),
    Operator(
        "sinh", np.sinh, sympy.sinh, lambda x: apply("cosh", x),
        series.cyclic(np.sinh, np.cosh), ranges.increasing(np.sinh, zero=0), _spelled("sinh"),
    ),
    Operator(
        "cosh", np.cosh, sympy.cosh, lambda x: apply("sinh", x),
        series.cyclic(np.cosh, np.sinh), ranges.cosh, _spelled("cosh"),
    ),
    Operator(
        "asinh", np.arcsinh, sympy.asinh, lambda x: 1 / sympy.sqrt(1 + x**2),
        series.integral(np.arcsinh, series.one_plus_square(-0.5)),
        ranges.increasing(np.arcsinh, zero=0), _spelled("asinh", python="np.arcsinh({0})"),
    ),
    Operator(
        "tanh", np.tanh, sympy.tanh, lambda x: 4 * _bell(2 * x),
        series.tanh, ranges.increasing(np.tanh, -1, 1, zero=0), _spelled("tanh"),
        layer_slope=lambda x, y: 1 - y**2,
    ),
    Operator(
        "sigmoid", _sigmoid, lambda x: 1 / (1 + sympy.exp(-x)), _bell,
        series.sigmoid, ranges.increasing(_sigmoid, 0, 1), {},
        layer_slope=lambda x, y: y * (1 - y),
    ),
    Operator(
        "softplus", _softplus, lambda x: sympy.log(1 + sympy.exp(x)), lambda x: apply("sigmoid", x),
        series.integral(_softplus, series.sigmoid), ranges.increasing(_softplus, least=0), {},
        layer_slope=lambda x, y: apply("sigmoid", x),
    ),
    Operator(
        "silu", _silu, lambda x: x / (1 + sympy.exp(-x)),
        lambda x: apply("sigmoid", x) + x * _bell(x),
        series.silu, ranges.trough(_silu), {},
        layer_slope=lambda x, y: y + apply("sigmoid", x) * (1 - y),
    ),
    Operator(
        "erf", _erf, sympy.erf, lambda x: 2 * apply("exp", -(x**2)) / sympy.sqrt(sympy.pi),
        series.integral(_erf, series.gaussian), ranges.increasing(_erf, -1, 1, zero=0),
        _spelled("erf"),
    ),
    Operator(
        "abs", np.abs, sympy.Abs, lambda x: 2 * apply("step", x) - 1,
        series.kinked(np.abs, -1, 1), ranges.absolute, _spelled("abs", c="fabs({0})"),
        kink=lambda x: x,
    ),
    Operator(
        "relu", _relu, lambda x: sympy.Max(x, 0, evaluate=False), lambda x: apply("step", x),
        series.kinked(_relu, 0, 1), ranges.exact(_relu), {},
        kink=lambda x: x, layer_slope=lambda x, y: apply("step", x),
    ),
    Operator(
        "max", np.maximum, lambda a, b: sympy.Max(a, b, evaluate=False),
        lambda a, b: (apply("step", a - b), 1 - apply("step", a - b)),
        None, ranges.exact(np.maximum), {}, arity=2, kink=lambda a, b: a - b,
    ),
    Operator(
        "min", np.minimum, lambda a, b: sympy.Min(a, b, evaluate=False),
        lambda a, b: (1 - apply("step", a - b), apply("step", a - b)),
        None, ranges.exact(np.minimum), {}, arity=2, kink=lambda a, b: a - b,
    ),
    # These two arise only by differentiating a kink.
    Operator(
        "step", _step, sympy.Heaviside, lambda x: apply("spike", x),
        series.kinked(_step, 0, 0), ranges.step, {}, kink=lambda x: x, public=False,
    ),
    # A spike's derivative has no sign, so it is written as a spike times a factor of both signs.
    Operator(
        "spike", _spike, sympy.DiracDelta, lambda x: apply("spike", x) * (1 - 2 * apply("step", x)),
        series.kinked(_spike, 0, 0), ranges.spike, {}, kink=lambda x: x, public=False,
    ),
)}
# fmt: on

ACTIVATIONS = tuple(name for name, row in OPERATORS.items() if row.layer_slope)
