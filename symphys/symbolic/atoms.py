"""The leaves of an expression, and the two marks that only a model can expand."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import sympy
from numpy.typing import NDArray

from symphys.errors import ExpressionError

Array: TypeAlias = NDArray[np.float64]


class Literal(sympy.AtomicExpr):
    """A positive double that SymPy carries along and never does arithmetic on.

    SymPy rounds when it combines its own floats, and a proof about the rounded expression would be
    a proof about another function.
    """

    __slots__ = ("value",)
    is_commutative = True
    is_positive = True
    value: float

    def __new__(cls, value: float) -> Literal:
        literal = super().__new__(cls)
        literal.value = value
        return literal

    def __getnewargs__(self) -> tuple[float]:
        return (self.value,)

    def _hashable_content(self) -> tuple[float]:
        return (self.value,)

    def _sympystr(self, printer: Any) -> str:
        return repr(self.value)


class Slope(sympy.Function):
    """``d(expression, x, ...)``: a total derivative that only a model can expand."""

    is_number = False


class At(sympy.Function):
    """``expression(u=a, ...)``, stored as the expression and then each name and its value."""

    is_number = False

    @property
    def values(self) -> dict[str, sympy.Expr]:
        return {key.name: v for key, v in zip(self.args[1::2], self.args[2::2], strict=True)}


def replaced(expression: sympy.Expr, values: Mapping[str, sympy.Expr]) -> sympy.Expr:
    """Return the mark for an expression that is evaluated again with some names replaced."""
    return At(expression, *(item for key in sorted(values) for item in (symbol(key), values[key])))


def derivative_order(expression: sympy.Expr, orders: Mapping[str, int] | None = None) -> int:
    """Return how deeply ``d(...)`` nests, given how deeply it does within some names."""
    if expression.is_Symbol:
        return (orders or {}).get(expression.name, 0)
    if isinstance(expression, Slope):
        return len(expression.args) - 1 + derivative_order(expression.args[0], orders)
    return max((derivative_order(argument, orders) for argument in expression.args), default=0)


def symbol(name: str) -> sympy.Symbol:
    """Return the one symbol that stands for a name."""
    return sympy.Symbol(name, real=True)


def number(value: float) -> sympy.Expr:
    """Return an expression for exactly this double."""
    value = float(value)
    if not math.isfinite(value):
        raise ExpressionError(f"An equation can hold only finite numbers, not {value}.")
    if abs(value) <= 2**31 and (8 * value).is_integer():
        return sympy.Rational(int(8 * value), 8)
    return Literal(value) if value > 0 else -Literal(-value)


def names_in(*expressions: sympy.Expr) -> list[str]:
    """Return the names that expressions use, sorted so that results never depend on hashing."""
    return sorted({leaf.name for expression in expressions for leaf in expression.free_symbols})
