"""The operator table: everything that symphys knows about each function, one row each.

Sums, products and powers are SymPy's own. Every other function in an expression is an application
of a row, which SymPy differentiates but never rewrites.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import sympy

from symphys.symbolic import onnx_rules as onnx
from symphys.symbolic import range_rules as ranges
from symphys.symbolic import recipes, special
from symphys.symbolic import series_rules as series
from symphys.symbolic.atoms import Array


class Applied(sympy.Function):
    """A row of the table applied to its arguments."""

    operator: ClassVar[Operator]
    is_number = False

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return self.operator.slopes(*self.args)[argindex - 1]

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        # Each row's class is made at run time, so pickle cannot look it up.
        return apply, (self.operator.name, *self.args)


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
        Its Taylor coefficients; see `series_rules`. None for a function of two arguments. If
        that has a kink it follows whichever argument has slope one, and else its slopes.
    enclose
        Its outward-rounded range; see `range_rules`.
    spelling
        For each export language, a function's name, or else a formula of ``a`` and ``b`` that
        is NaN where either is, or several in a tuple, of which each later one has the result so
        far as ``b``. For LaTeX, a format string; for ONNX, see `onnx_rules`.
    kink
        An expression of the arguments that is zero where the function is not smooth.
    layer_slope
        For an activation, its derivative from its argument and its value, which training has
        at hand.
    rising, convex
        For an activation, whether it never falls, and whether it is convex, on the whole line.
    """

    name: str
    evaluate: Callable[..., Array]
    standard: Callable[..., sympy.Expr]
    slope: Callable[..., sympy.Expr]
    series: series.SeriesRule | None
    enclose: ranges.RangeRule
    spelling: Mapping[str, Any]
    arity: int = 1
    kink: Callable[..., sympy.Expr] | None = None
    layer_slope: Callable[[sympy.Expr, sympy.Expr], sympy.Expr] | None = None
    rising: bool = False
    convex: bool = False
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


def _relu(x: Array) -> Array:
    return np.maximum(x, 0.0)


def _step(x: Array) -> Array:
    return (np.sign(x) + 1) * 0.5


def _spike(x: Array) -> Array:
    return 0 * np.sign(x)


def _bell(x: sympy.Expr) -> sympy.Expr:
    """The sigmoid's slope, in a form that is plainly positive and accurate in both tails."""
    return apply("sigmoid", x) * apply("sigmoid", -x)


def _spelled(name: str, everywhere: str | None = None, **others: Any) -> dict[str, Any]:
    """Spell a function by its name, or by one formula, except in the languages named."""
    usual = dict.fromkeys(("c", "fortran", "matlab"), everywhere or name)
    typeset = rf"\operatorname{{{{{name}}}}}\left({{}}\right)"
    return usual | {"python": f"np.{name}", "latex": typeset, "onnx": onnx.node(name)} | others


def _chosen(name: str, sign: str) -> dict[str, Any]:
    """Spell min or max. The compiled languages' own, and MATLAB's, would pass over a NaN."""
    return _spelled(
        name,
        python=f"np.{name}imum",
        c=f"a {sign} b || isnan(a) ? a : b",
        fortran=f"merge(a, b, a {sign} b .or. ieee_is_nan(a))",
        matlab=f"{name}(a, b) + 0 ./ ~(isnan(a) | isnan(b))",
        latex=rf"\{name}\left({{}}\right)",
    )


def _real(name: str, valid: str) -> str:
    """MATLAB would go on in complex numbers, so an argument that is not valid is made NaN."""
    return f"{name}(a + 0 ./ ({valid}))"


def _from_math(name: str, valid: str) -> str:
    """NumPy lacks the function, and Python's raises where an argument is not valid."""
    guarded = f"lambda v: math.{name}(v) if {valid} else np.nan"
    return f"np.vectorize({guarded}, otypes=[float])(a)"


def _hurwitz(s: sympy.Expr, x: sympy.Expr) -> sympy.Expr:
    order = int(s) - 1
    return -((-1) ** order) * sympy.polygamma(order, x, evaluate=False) / math.factorial(order)


_NEARLY_ONE = math.nextafter(1, 0)

# fmt: off
OPERATORS: dict[str, Operator] = {row.name: row for row in (
    Operator(
        "exp", np.exp, sympy.exp, lambda x: apply("exp", x),
        series.cyclic(np.exp), ranges.increasing(np.exp, least=0), _spelled("exp"),
    ),
    Operator(
        "log", np.log, sympy.log, lambda x: 1 / x,
        series.integral(np.log, series.reciprocal(1)),
        ranges.increasing(np.log, zero=1, above=0),
        _spelled("log", matlab=_real("log", "a >= 0"), latex=r"\ln\left({}\right)"),
    ),
    Operator(
        "log10", np.log10, lambda x: sympy.log(x, 10),
        lambda x: 1 / (x * apply("log", sympy.Integer(10))),
        series.integral(np.log10, series.reciprocal(1 / math.log(10))),
        ranges.increasing(np.log10, zero=1, above=0),
        _spelled(
            "log10", matlab=_real("log10", "a >= 0"), latex=r"\log_{{10}}\left({}\right)",
            onnx=lambda op, a: op.Log(a) / math.log(10),
        ),
    ),
    Operator(
        "expm1", np.expm1, lambda x: sympy.exp(x) - 1, lambda x: apply("exp", x),
        series.integral(np.expm1, series.cyclic(np.exp)), ranges.increasing(np.expm1, -1, zero=0),
        _spelled("expm1", fortran="tanh(a / 2) * (exp(a) + 1)", onnx=onnx.expm1),
    ),
    Operator(
        "log1p", np.log1p, lambda x: sympy.log(1 + x), lambda x: 1 / (1 + x),
        series.integral(np.log1p, lambda x, degree: series.reciprocal(1)(1 + x, degree)),
        ranges.increasing(np.log1p, zero=0, above=-1),
        _spelled(
            "log1p", fortran="log(1 + a) + (a - ((1 + a) - 1)) / (1 + a)",
            matlab=_real("log1p", "a >= -1"), onnx=onnx.log1p,
        ),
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
        series.tan, ranges.tan, _spelled("tan", onnx=lambda op, a: op.Sin(a) / op.Cos(a)),
    ),
    Operator(
        "atan", np.arctan, sympy.atan, lambda x: 1 / (1 + x**2),
        series.integral(np.arctan, series.quadratic(1, 1, -1)),
        ranges.increasing(np.arctan, zero=0),
        _spelled("atan", python="np.arctan", latex=r"\arctan\left({}\right)", onnx=onnx.atan),
    ),
    Operator(
        "asin", np.arcsin, sympy.asin, lambda x: 1 / sympy.sqrt((1 - x) * (1 + x)),
        series.integral(np.arcsin, series.quadratic(1, -1, -0.5)),
        ranges.within(ranges.increasing(np.arcsin, zero=0), -1, 1),
        _spelled(
            "asin", python="np.arcsin", matlab=_real("asin", "abs(a) <= 1"),
            latex=r"\arcsin\left({}\right)", onnx=onnx.asin,
        ),
    ),
    Operator(
        "acos", np.arccos, sympy.acos, lambda x: -1 / sympy.sqrt((1 - x) * (1 + x)),
        series.integral(np.arccos, series.negated(series.quadratic(1, -1, -0.5))),
        ranges.within(ranges.acos, -1, 1),
        _spelled(
            "acos", python="np.arccos", matlab=_real("acos", "abs(a) <= 1"),
            latex=r"\arccos\left({}\right)", onnx=onnx.acos,
        ),
    ),
    Operator(
        "atan2", special.atan2, sympy.atan2, lambda y, x: (x / (x**2 + y**2), -y / (x**2 + y**2)),
        None, special.atan2_range,
        _spelled(
            "atan2", "atan2(a + 0.0, b + 0.0)", python="np.arctan2(a + 0.0, b + 0.0)",
            fortran="atan2(merge(a, abs(a), a < 0), merge(b, abs(b), b < 0))", onnx=onnx.atan2,
        ),
        arity=2,
    ),
    Operator(
        "sinh", np.sinh, sympy.sinh, lambda x: apply("cosh", x),
        series.cyclic(np.sinh, np.cosh), ranges.increasing(np.sinh, zero=0),
        _spelled("sinh", onnx=lambda op, a: op.Tanh(a) * onnx.cosh(op, a)),
    ),
    Operator(
        "cosh", np.cosh, sympy.cosh, lambda x: apply("sinh", x),
        series.cyclic(np.cosh, np.sinh), ranges.cosh, _spelled("cosh", onnx=onnx.cosh),
    ),
    Operator(
        "asinh", np.arcsinh, sympy.asinh, lambda x: 1 / sympy.sqrt(1 + x**2),
        series.integral(np.arcsinh, series.quadratic(1, 1, -0.5)),
        ranges.increasing(np.arcsinh, zero=0),
        _spelled("asinh", python="np.arcsinh", onnx=onnx.asinh),
    ),
    Operator(
        "acosh", np.arccosh, sympy.acosh, lambda x: 1 / sympy.sqrt((x - 1) * (x + 1)),
        series.integral(np.arccosh, series.quadratic(-1, 1, -0.5)),
        ranges.within(ranges.increasing(np.arccosh, least=0, zero=1), 1, math.inf),
        _spelled("acosh", python="np.arccosh", matlab=_real("acosh", "a >= 1"), onnx=onnx.acosh),
    ),
    Operator(
        "atanh", np.arctanh, sympy.atanh, lambda x: 1 / ((1 - x) * (1 + x)),
        series.integral(np.arctanh, series.quadratic(1, -1, -1)),
        ranges.within(ranges.increasing(np.arctanh, zero=0), -_NEARLY_ONE, _NEARLY_ONE),
        _spelled(
            "atanh", python="np.arctanh", matlab=_real("atanh", "abs(a) <= 1"), onnx=onnx.atanh,
        ),
    ),
    Operator(
        "tanh", np.tanh, sympy.tanh, lambda x: 4 * _bell(2 * x),
        series.tanh, ranges.increasing(np.tanh, -1, 1, zero=0),
        # C's exp takes a third of the time of its tanh, and away from zero it loses no digits.
        _spelled("tanh", c="fabs(a) < 0.1 || fabs(a) > 20 ? tanh(a) : 1 - 2 / (exp(2*a) + 1)"),
        layer_slope=lambda x, y: 1 - y**2, rising=True,
    ),
    Operator(
        "sigmoid", _sigmoid, lambda x: 1 / (1 + sympy.exp(-x)), _bell,
        series.sigmoid, ranges.increasing(_sigmoid, 0, 1),
        _spelled(
            "sigmoid", "1 / (1 + exp(-a))", python="1 / (1 + np.exp(-a))",
            matlab="1 ./ (1 + exp(-a))", onnx=lambda op, a: 1 / (1 + op.Exp(-a)),
        ),
        layer_slope=lambda x, y: y * (1 - y), rising=True,
    ),
    Operator(
        "softplus", _softplus, lambda x: sympy.log(1 + sympy.exp(x)), lambda x: apply("sigmoid", x),
        series.integral(_softplus, series.sigmoid), ranges.increasing(_softplus, least=0),
        _spelled(
            "softplus", python="np.maximum(a, 0) + np.log1p(np.exp(-np.abs(a)))",
            c="(a > 0 ? a : 0) + log1p(exp(-fabs(a)))",
            fortran="max(a, 0d0) + 2*atanh(exp(-abs(a)) / (2 + exp(-abs(a))))",
            matlab="max(a, 0) + log1p(exp(-abs(a)))",
            onnx=lambda op, a: op.Relu(a) + onnx.log1p(op, op.Exp(-op.Abs(a))),
        ),
        layer_slope=lambda x, y: apply("sigmoid", x), rising=True, convex=True,
    ),
    Operator(
        "silu", _silu, lambda x: x / (1 + sympy.exp(-x)),
        lambda x: apply("sigmoid", x) + x * _bell(x),
        series.silu, ranges.trough(_silu),
        _spelled(
            "silu", "a / (1 + exp(-a))", python="a / (1 + np.exp(-a))",
            matlab="a ./ (1 + exp(-a))", onnx=lambda op, a: a / (1 + op.Exp(-a)),
        ),
        layer_slope=lambda x, y: y + apply("sigmoid", x) * (1 - y),
    ),
    Operator(
        "erf", special.erf, sympy.erf,
        lambda x: 2 * apply("exp", -(x**2)) / sympy.sqrt(sympy.pi),
        series.integral(special.erf, series.gaussian),
        ranges.increasing(special.erf, -1, 1, zero=0),
        _spelled("erf", python="np.vectorize(math.erf, otypes=[float])(a)", onnx=onnx.erf),
    ),
    Operator(
        "erfc", special.erfc, sympy.erfc, lambda x: -OPERATORS["erf"].slope(x),
        series.integral(special.erfc, series.negated(series.gaussian)), special.erfc_range,
        _spelled("erfc", python="np.vectorize(math.erfc, otypes=[float])(a)", onnx=onnx.erfc),
    ),
    # Left to itself, SymPy would work out the factorial of any whole number.
    Operator(
        "gamma", special.gamma, lambda x: sympy.gamma(x, evaluate=False),
        lambda x: -apply("gamma", x) * apply("hurwitz", sympy.S.One, x),
        special.gamma_series, special.gamma_range,
        _spelled(
            "gamma", c="tgamma", latex=r"\Gamma\left({}\right)", onnx=onnx.gamma,
            python=_from_math("gamma", "1e-308 < v < 171.62 or (v < -1e-308 and v % 1 > 0)"),
        ),
    ),
    Operator(
        "lgamma", special.lgamma, lambda x: sympy.loggamma(x, evaluate=False),
        lambda x: -apply("hurwitz", sympy.S.One, x), special.lgamma_series, special.lgamma_range,
        _spelled(
            "lgamma", c="a > 0 ? lgamma(a) : NAN", fortran="log_gamma(a) + 0*log(a)",
            matlab=_real("gammaln", "a > 0"), python=_from_math("lgamma", "0 < v < 1e305"),
            latex=r"\ln\Gamma\left({}\right)", onnx=onnx.lgamma,
        ),
    ),
    Operator(
        "lambertw", special.lambertw, sympy.LambertW,
        lambda x: apply("exp", -apply("lambertw", x)) / (1 + apply("lambertw", x)),
        special.lambertw_series, special.lambertw_range,
        recipes.spellings(recipes.LAMBERT) | {"latex": r"\operatorname{{W}}_0\left({}\right)"},
    ),
    Operator(
        "abs", np.abs, sympy.Abs, lambda x: 2 * apply("step", x) - 1,
        series.kinked(np.abs, -1, 1), ranges.absolute,
        _spelled("abs", c="fabs", latex=r"\left\lvert {}\right\rvert"), kink=lambda x: x,
    ),
    Operator(
        "relu", _relu, lambda x: sympy.Max(x, 0, evaluate=False), lambda x: apply("step", x),
        series.kinked(_relu, 0, 1), ranges.exact(_relu),
        _spelled(
            "relu", python="np.maximum(a, 0.0)", c="a < 0 ? 0 : a", fortran="merge(0d0, a, a < 0)",
            matlab="max(a, 0) + 0 ./ ~isnan(a)",
        ),
        kink=lambda x: x, layer_slope=lambda x, y: apply("step", x), rising=True, convex=True,
    ),
    Operator(
        "max", np.maximum, lambda a, b: sympy.Max(a, b, evaluate=False),
        lambda a, b: (apply("step", a - b), 1 - apply("step", a - b)),
        None, ranges.exact(np.maximum), _chosen("max", ">"), arity=2, kink=lambda a, b: a - b,
    ),
    Operator(
        "min", np.minimum, lambda a, b: sympy.Min(a, b, evaluate=False),
        lambda a, b: (1 - apply("step", a - b), apply("step", a - b)),
        None, ranges.exact(np.minimum), _chosen("min", "<"), arity=2, kink=lambda a, b: a - b,
    ),
    # This arises only by differentiating gamma, and its first argument is a whole constant.
    Operator(
        "hurwitz", special.hurwitz, _hurwitz,
        lambda s, x: (sympy.S.Zero, -s * apply("hurwitz", s + 1, x)), None, special.hurwitz_range,
        recipes.spellings([recipes.hurwitz], arity=2) | {"latex": r"\zeta^*\left({}\right)"},
        arity=2, public=False,
    ),
    # These two arise only by differentiating a kink.
    Operator(
        "step", _step, sympy.Heaviside, lambda x: apply("spike", x),
        series.kinked(_step, 0, 0), ranges.step,
        _spelled(
            "step", python="(np.sign(a) + 1) / 2", c="a > 0 ? 1 : a < 0 ? 0 : a + 0.5",
            fortran="merge(1d0, merge(0d0, a + 0.5d0, a < 0), a > 0)", matlab="(sign(a) + 1) / 2",
            onnx=lambda op, a: (op.Sign(a) + 1) / 2,
        ),
        kink=lambda x: x, public=False,
    ),
    # A spike's derivative has no sign, so it is written as a spike times a factor of both signs.
    Operator(
        "spike", _spike, sympy.DiracDelta, lambda x: apply("spike", x) * (1 - 2 * apply("step", x)),
        series.kinked(_spike, 0, 0), ranges.spike,
        _spelled(
            "spike", "0 * tanh(a)", python="0 * np.sign(a)", onnx=lambda op, a: 0 * op.Sign(a),
        ),
        kink=lambda x: x, public=False,
    ),
)}
# fmt: on

ACTIVATIONS = tuple(name for name, row in OPERATORS.items() if row.layer_slope)
