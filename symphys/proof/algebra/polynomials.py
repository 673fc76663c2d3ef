"""Exact algebra: an expression as a product of polynomials, and the sign of a polynomial.

Whatever is not a sum, a product or a whole power becomes a variable. All coefficients are exact
fractions, so terms that cancel in the equations cancel here without a trace.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy.polys.rings import PolyElement, ring

from symphys.symbolic.atoms import Literal

_MAX_VARIABLES = 32
_MAX_TERMS = 300
_MAX_DEGREE = 24
_MAX_COEFFICIENTS = 1000


class TooLarge(Exception):
    """The algebra would cost more than splitting does."""


class Product(NamedTuple):
    """A fraction times whole powers of polynomials whose leading coefficient is one."""

    scale: Any
    factors: Mapping[PolyElement, int]


class Span(NamedTuple):
    """The range of a variable. An open end is never reached."""

    low: float
    high: float
    low_open: bool
    high_open: bool


@cache
def _ring() -> Any:
    return ring([f"v{index}" for index in range(_MAX_VARIABLES)], sympy.QQ)[0]


def _exact(value: float) -> Any:
    return sympy.QQ(*float(value).as_integer_ratio())


class Algebra:
    """Converts expressions, writing out the names that are in ``definitions``."""

    def __init__(
        self,
        constants: Mapping[sympy.Expr, float],
        definitions: Mapping[sympy.Expr, sympy.Expr],
        is_positive: Callable[[sympy.Expr], bool],
    ) -> None:
        self.variables: list[sympy.Expr] = []
        self._constants = constants
        self._definitions = definitions
        self._is_positive = is_positive
        self._products: dict[sympy.Expr, Product] = {}

    @property
    def terms(self) -> int:
        """How many terms have been written out, as a measure of the work done."""
        return sum(1 + sum(map(len, product.factors)) for product in self._products.values())

    def __call__(self, expression: sympy.Expr) -> Product:
        if expression not in self._products:
            self._products[expression] = self._convert(expression)
        return self._products[expression]

    def _convert(self, expression: sympy.Expr) -> Product:
        if expression.is_Rational:
            return Product(sympy.QQ(expression.p, expression.q), {})
        if isinstance(expression, Literal):
            return Product(_exact(expression.value), {})
        if expression in self._constants:
            return Product(_exact(self._constants[expression]), {})
        if expression in self._definitions:
            return self(self._definitions[expression])
        if expression.is_Add:
            return _sum([self(term) for term in expression.args])
        if expression.is_Mul:
            return reduce(_times, map(self, expression.args))
        return self._power(expression) if expression.is_Pow else self._variable(expression)

    def _variable(self, expression: sympy.Expr) -> Product:
        if expression not in self.variables:
            self.variables.append(expression)
        if len(self.variables) > _MAX_VARIABLES:
            raise TooLarge
        return Product(sympy.QQ(1), {_ring().gens[self.variables.index(expression)]: 1})

    def _power(self, expression: sympy.Expr) -> Product:
        """Split off the exponent's whole part, so that x**n and x**(n - 1) share a variable."""
        base, exponent = expression.args
        terms = {term: self(term) for term in sympy.Add.make_args(exponent)}
        moving = [term for term, value in terms.items() if value.factors]
        fixed = sum((value.scale for value in terms.values() if not value.factors), sympy.QQ(0))
        whole = fixed.numerator // fixed.denominator
        if abs(whole) > _MAX_DEGREE or (moving and not self._is_positive(base)):
            return self._variable(expression)
        scale, factors = self(base) if whole else Product(sympy.QQ(1), {})
        if not scale and whole < 0:
            raise TooLarge
        result = Product(scale**whole, {factor: count * whole for factor, count in factors.items()})
        if rest := moving + [sympy.QQ.to_sympy(fixed - whole)] * (fixed != whole):
            power = sympy.Pow(base, sympy.Add(*rest, evaluate=False), evaluate=False)
            result = _times(result, self._variable(power))
        return result

    def expression(self, polynomial: PolyElement) -> sympy.Expr:
        """Write a polynomial as a sum, which SymPy is not allowed to rearrange."""
        terms = [
            written(scale, dict(zip(self.variables, powers, strict=False)))
            for powers, scale in polynomial.terms()
        ]
        return sympy.Add(*terms, evaluate=False)


def written(scale: Any, powers: Mapping[sympy.Expr, int]) -> sympy.Expr:
    """Write a fraction times some powers."""
    factors = [
        base if count == 1 else sympy.Pow(base, count, evaluate=False)
        for base, count in powers.items()
        if count
    ]
    return sympy.Mul(*[sympy.QQ.to_sympy(scale)] * (scale != 1), *factors, evaluate=False)


def _times(first: Product, second: Product) -> Product:
    factors = dict(first.factors)
    for factor, count in second.factors.items():
        factors[factor] = factors.get(factor, 0) + count
    scale = first.scale * second.scale
    if max(abs(scale.numerator), scale.denominator).bit_length() > 20_000:
        raise TooLarge
    return Product(scale, {factor: count for factor, count in factors.items() if count and scale})


def expanded(product: Product) -> PolyElement:
    """Multiply out a product that has no denominator."""
    result = _ring()(product.scale)
    for factor, count in product.factors.items():
        if not 0 <= count <= _MAX_DEGREE:
            raise TooLarge
        for _ in range(count):
            result *= factor
            if len(result) > _MAX_TERMS:
                raise TooLarge
    return result


def _sum(terms: Sequence[Product]) -> Product:
    terms = [term for term in terms if term.scale]
    factors = dict.fromkeys(factor for term in terms for factor in term.factors)
    common = {factor: min(term.factors.get(factor, 0) for term in terms) for factor in factors}
    without = Product(sympy.QQ(1), {factor: -count for factor, count in common.items()})
    rest = sum((expanded(_times(term, without)) for term in terms), _ring().zero)
    return _times(Product(sympy.QQ(1), common), _normal(rest))


def _normal(polynomial: PolyElement) -> Product:
    if not polynomial:
        return Product(sympy.QQ(0), {})
    lowest = tuple(map(min, zip(*polynomial, strict=True)))
    rest = polynomial.quo_term((lowest, polynomial.LC))
    factors = dict(zip(_ring().gens, lowest, strict=True)) | ({rest: 1} if len(rest) > 1 else {})
    return Product(polynomial.LC, {factor: count for factor, count in factors.items() if count})


def without_squares(product: Product) -> Product:
    """Split small factors further, so that a square shows as one."""
    result = Product(product.scale, {})
    for factor, count in product.factors.items():
        parts = [(factor, 1)]
        used = [name for name, d in zip(_ring().symbols, factor.degrees(), strict=True) if d]
        if 2 < len(factor) <= 12 and len(used) <= 4 and 1 < max(map(sum, factor)) <= 8:
            small = factor.set_ring(_ring().clone(symbols=tuple(used)))
            parts = [(part.set_ring(_ring()).monic(), k) for part, k in small.sqf_list()[1]]
            if math.prod(part**k for part, k in parts) != factor:
                parts = [(factor, 1)]
        for part, repeats in parts:
            result = _times(result, Product(sympy.QQ(1), {part: repeats * count}))
    return result


def polynomial_sign(polynomial: PolyElement, spans: Sequence[Span]) -> tuple[int, bool] | None:
    """Return a polynomial's sign over a box and whether it is strict, if Bernstein's form shows it.

    Each variable becomes ``(low + high*t) / (1 + t)`` with t from zero to infinity. A polynomial
    in such t whose coefficients have one sign has that sign.
    """
    if not polynomial:
        return 0, False
    used = [(index, degree) for index, degree in enumerate(polynomial.degrees()) if degree]
    if math.prod(degree + 1 for _, degree in used) > _MAX_COEFFICIENTS or not all(
        math.isfinite(spans[index].low) or math.isfinite(spans[index].high) for index, _ in used
    ):
        return None
    table = np.zeros([degree + 1 for _, degree in used], object)
    for powers, scale in polynomial.clear_denoms()[1].terms():
        table[tuple(powers[index] for index, _ in used)] = int(scale.numerator)
    for index, degree in used:
        table = np.tensordot(table, _basis(spans[index], degree), (0, 0))
    signs = {(value > 0) - (value < 0) for value in table.flat} - {0}
    if len(signs) != 1:
        return None if signs else (0, False)
    for axis, (index, degree) in enumerate(used):
        reached = [0] * (not spans[index].low_open) + [degree] * (not spans[index].high_open)
        table = table.take(reached, axis) if reached else table.sum(axis, keepdims=True)
    return signs.pop(), all(table.flat)


def _basis(span: Span, degree: int) -> np.ndarray:
    """Row j holds the coefficients in t of the variable's j-th power, times one positive scale."""
    ends = [
        (Fraction(end), Fraction(1)) if math.isfinite(end) else (Fraction(int(np.sign(end))), 0)
        for end in (span.low, span.high)
    ]
    scale = max(above.denominator for above, _ in ends)
    above, below = (np.array([int(end[k] * scale) for end in ends], object) for k in (0, 1))
    rows = [[above] * power + [below] * (degree - power) for power in range(degree + 1)]
    return np.array([reduce(np.convolve, row) for row in rows], object)
