"""Exact algebra: an expression as a product of polynomials.

Whatever is not a sum, a product or a whole power becomes a variable. All coefficients are exact
fractions, so terms that cancel in the equations cancel here without a trace.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

import sympy
from sympy.polys.rings import PolyElement, ring

from symphys.proof.enclosures.intervals import Interval
from symphys.symbolic.atoms import Literal

MAX_VARIABLES = 32
_TERMS_A_VARIABLE = 10
_MAX_DEGREE = 24
_SQUARE_DEGREES = {1: 48, 2: 28, 3: 28, 4: 8, 5: 6, 6: 6}
"""By its number of variables, the degree up to which a polynomial is searched for squares."""


class TooLarge(Exception):
    """The algebra would cost more than splitting does."""


class Product(NamedTuple):
    """A fraction times whole powers of polynomials whose leading coefficient is one."""

    scale: Any
    factors: Mapping[PolyElement, int]


ONE = Product(sympy.QQ(1), {})


@cache
def _ring(size: int) -> Any:
    return ring([f"v{index}" for index in range(size)], sympy.QQ)[0]


def exact(value: float) -> Any:
    return sympy.QQ(*float(value).as_integer_ratio())


class Algebra:
    """Converts expressions, writing out the names that are in ``definitions``."""

    def __init__(
        self,
        constants: Mapping[sympy.Expr, float],
        definitions: Mapping[sympy.Expr, sympy.Expr],
        ranges: Callable[[sympy.Expr], Interval],
        size: int = MAX_VARIABLES,
    ) -> None:
        self.ring = _ring(size)
        self.variables: list[sympy.Expr] = []
        self._constants = constants
        self._definitions = definitions
        self._ranges = ranges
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
            return Product(exact(expression.value), {})
        if expression in self._constants:
            return Product(exact(self._constants[expression]), {})
        if expression in self._definitions:
            return self(self._definitions[expression])
        if expression.is_Add:
            return total([self(term) for term in expression.args], self.ring)
        if expression.is_Mul:
            return reduce(times, map(self, expression.args))
        return self._power(expression) if expression.is_Pow else self._variable(expression)

    def _variable(self, expression: sympy.Expr) -> Product:
        return Product(sympy.QQ(1), {self._generator(expression): 1})

    def _generator(self, expression: sympy.Expr) -> PolyElement:
        if expression not in self.variables:
            if len(self.variables) == self.ring.ngens:
                raise TooLarge
            self.variables.append(expression)
        return self.ring.gens[self.variables.index(expression)]

    def _power(self, expression: sympy.Expr) -> Product:
        """Split off the exponent's whole part, so that x**n and x**(n - 1) share a variable."""
        base, exponent = expression.args
        terms = {term: self(term) for term in sympy.Add.make_args(exponent)}
        moving = [term for term, value in terms.items() if value.factors]
        fixed = sum((value.scale for value in terms.values() if not value.factors), sympy.QQ(0))
        whole = fixed.numerator // fixed.denominator
        if abs(whole) > _MAX_DEGREE or (moving and not self._ranges(base).positive):
            return self._variable(expression)
        result = raised(self(base), whole) if whole else ONE
        if rest := moving + [sympy.QQ.to_sympy(fixed - whole)] * (fixed != whole):
            power = sympy.Pow(base, sympy.Add(*rest, evaluate=False), evaluate=False)
            result = times(result, self._variable(power))
        return result

    def formula(self, product: Product) -> sympy.Expr:
        return written(product.scale, {self.expression(f): k for f, k in product.factors.items()})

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


def times(first: Product, second: Product) -> Product:
    factors = dict(first.factors)
    for factor, count in second.factors.items():
        factors[factor] = factors.get(factor, 0) + count
    scale = first.scale * second.scale
    if max(abs(scale.numerator), scale.denominator).bit_length() > 20_000:
        raise TooLarge
    return Product(scale, {factor: count for factor, count in factors.items() if count and scale})


def raised(product: Product, count: int) -> Product:
    if (not product.scale and count < 0) or abs(count) > _MAX_DEGREE**2:
        raise TooLarge
    return times(
        ONE, Product(product.scale**count, {f: k * count for f, k in product.factors.items()})
    )


def expanded(product: Product, over: Any) -> PolyElement:
    """Multiply out a product that has no denominator."""
    result = over(product.scale)
    for factor, count in product.factors.items():
        if not 0 <= count <= _MAX_DEGREE:
            raise TooLarge
        for _ in range(count):
            result *= factor
            if len(result) > _TERMS_A_VARIABLE * over.ngens:
                raise TooLarge
    return result


def total(terms: Sequence[Product], over: Any) -> Product:
    """Add products, keeping the factors that they share."""
    terms = [term for term in terms if term.scale]
    factors = dict.fromkeys(factor for term in terms for factor in term.factors)
    common = {factor: min(term.factors.get(factor, 0) for term in terms) for factor in factors}
    without = Product(sympy.QQ(1), {factor: -count for factor, count in common.items()})
    rest = sum((expanded(times(term, without), over) for term in terms), over.zero)
    return times(Product(sympy.QQ(1), common), factored(rest))


def factored(polynomial: PolyElement) -> Product:
    """Take the leading coefficient and the powers of single variables out of a polynomial."""
    if not polynomial:
        return Product(sympy.QQ(0), {})
    lowest = tuple(map(min, zip(*polynomial, strict=True)))
    rest = polynomial.quo_term((lowest, polynomial.LC))
    factors = dict(zip(polynomial.ring.gens, lowest, strict=True)) | (
        {rest: 1} if len(rest) > 1 else {}
    )
    return Product(polynomial.LC, {factor: count for factor, count in factors.items() if count})


def without_squares(product: Product) -> Product:
    """Split small factors further, so that a square shows as one."""
    result = Product(product.scale, {})
    for factor, count in product.factors.items():
        parts = [(factor, 1)]
        used = [name for name, d in zip(factor.ring.symbols, factor.degrees(), strict=True) if d]
        if 2 < len(factor) <= 24 and 1 < max(map(sum, factor)) <= _SQUARE_DEGREES.get(len(used), 0):
            small = factor.set_ring(factor.ring.clone(symbols=tuple(used)))
            parts = [(part.set_ring(factor.ring).monic(), k) for part, k in small.sqf_list()[1]]
            if math.prod(part**k for part, k in parts) != factor:
                parts = [(factor, 1)]
        for part, repeats in parts:
            result = times(result, Product(sympy.QQ(1), {part: repeats * count}))
    return result
