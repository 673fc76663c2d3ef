"""Algebra that knows the laws of roots, exponentials, logarithms and angles.

Each rewriting keeps the value at every point where the expression has one. So whatever is concluded
from a product holds only there, and that the expression has a value is shown apart.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Any

import sympy
from sympy import QQ
from sympy.polys.rings import PolyElement

from symphys.proof.algebra.polynomials import (
    ONE,
    Algebra,
    Product,
    TooLarge,
    expanded,
    factored,
    raised,
    times,
    total,
)
from symphys.proof.enclosures.intervals import Interval
from symphys.symbolic.operators import apply

_MAX_ROOT = 16
_MAX_MULTIPLE = 12
_SMALL_PRIMES = (2, 3, 5, 7, 11, 13)
_KNOWN_ANGLES = (1, 2, 3, 4, 6)


def scaled(product: Product, by: Any) -> Product:
    return times(product, Product(QQ(by), {}))


class Elementary(Algebra):
    """Writes related calls in the same few variables: exp(x) and exp(-x/2) in exp(x/2).

    The finest unit that is needed shows only on the way. ``is_refined`` then says that a second
    conversion would cancel more.
    """

    def __init__(
        self,
        constants: Mapping[sympy.Expr, float],
        definitions: Mapping[sympy.Expr, sympy.Expr],
        ranges: Callable[[sympy.Expr], Interval],
        size: int,
    ) -> None:
        super().__init__(constants, definitions, ranges, size)
        self.is_refined = False
        self.relations: dict[PolyElement, tuple[int, PolyElement]] = {}
        """For some variables, a power of each and the polynomial that it equals."""
        self._degrees: dict[PolyElement, int] = {}
        self._units: dict[Any, list[Any]] = {}
        self._roots: dict[PolyElement, tuple[int, PolyElement]] = {}
        self._exponents: dict[PolyElement, Product] = {}
        self._logarithms: dict[PolyElement, PolyElement] = {}

    def sign(self, polynomial: PolyElement) -> Interval:
        """Return an interval that has the polynomial's sign."""
        return self._ranges(self.expression(polynomial))

    def parts(self, product: Product, side: int) -> Product:
        """Return the numerator, or for a ``side`` of -1 the denominator."""
        factors = {f: side * k for f, k in product.factors.items() if side * k > 0}
        return Product(product.scale if side > 0 else QQ(1), factors)

    def reduced(self, product: Product) -> Product:
        """Use the relations between variables, such as that of a root with its base."""
        factors = (raised(factored(self._rewritten(f)), k) for f, k in product.factors.items())
        return reduce(times, factors, Product(product.scale, {}))

    def _rewritten(self, polynomial: PolyElement) -> PolyElement:
        for variable, (degree, base) in reversed(self.relations.items()):
            if len(polynomial) > 1 and (most := polynomial.degree(variable)) >= degree:
                powers = (
                    polynomial.coeff_wrt(variable, k)
                    * variable ** (k % degree)
                    * expanded(Product(QQ(1), {base: k // degree}), self.ring)
                    for k in range(most + 1)
                )
                polynomial = sum(powers, self.ring.zero)
        for root, (degree, base) in self._roots.items():
            if root not in self.relations and self._degrees[base] == degree:
                polynomial = polynomial.compose(base.monic(), base.LC * root**degree)
        return polynomial

    def _sizes(self, product: Product, is_positive: bool) -> Iterator[tuple[PolyElement, int]]:
        """Yield polynomials that are never negative, whose powers multiply to a product's size.

        ``is_positive`` says that the product is not negative, which may give one factor's sign.
        """
        for number, side in ((abs(product.scale.numerator), 1), (product.scale.denominator, -1)):
            for prime in _SMALL_PRIMES:
                if count := sympy.multiplicity(prime, number):
                    number //= prime**count
                    yield self.ring(prime), side * count
            for degree in (2, 2, 3):
                if (found := sympy.integer_nthroot(number, degree))[1]:
                    number, side = int(found[0]), side * degree
            if number > 1:
                yield self.ring(number), side
        signs = {factor: self.sign(factor) for factor in product.factors}
        sides = {f: 1 if s.low >= 0 else -1 if s.high <= 0 else 0 for f, s in signs.items()}
        for factor, count in product.factors.items():
            side, others = sides[factor], [f for f in signs if f != factor]
            if not side and is_positive and count % 2 and all(signs[f].signed for f in others):
                side = math.prod(sides[f] for f in others if product.factors[f] % 2)
                side *= 1 if product.scale > 0 else -1
            if side:
                yield side * factor, count
            else:
                size = self._generator(apply("abs", self.expression(factor)))
                self.relations[size] = (2, expanded(Product(QQ(1), {factor: 2}), self.ring))
                yield size, count

    def _abs(self, product: Product) -> Product:
        sizes = self._sizes(product, False) if product.scale else [(self.ring.zero, 1)]
        return reduce(times, (raised(factored(size), count) for size, count in sizes), ONE)

    def _root(self, product: Product, exponent: Any) -> Product:
        """Raise a product that is not negative to a fraction."""
        if not product.scale:
            return raised(product, 1 if exponent > 0 else -1)
        sizes = self._sizes(product, True)
        return reduce(times, (self._radical(size, count * exponent) for size, count in sizes), ONE)

    def _radical(self, base: PolyElement, exponent: Any, is_nonzero: bool = False) -> Product:
        if exponent.denominator == 1:
            return raised(factored(base), exponent.numerator)
        if base in self._exponents:
            return self._exp(scaled(self._exponents[base], exponent))
        if base in self._roots:
            degree, inner = self._roots[base]
            return self._radical(inner, exponent / degree, is_nonzero)
        known = self._degrees.get(base)
        if (degree := math.lcm(known or 1, exponent.denominator)) > _MAX_ROOT:
            if not (is_nonzero or exponent < 0 or self.sign(base).signed):
                raise TooLarge
            whole = (2 * exponent.numerator + exponent.denominator) // (2 * exponent.denominator)
            rest = self._exponential(self._logarithm(base), exponent - whole)
            return times(raised(factored(base), whole), rest)
        power = sympy.Pow(self.expression(base), sympy.Rational(1, degree), evaluate=False)
        root, is_variable = self._generator(power), base.monic() in self.ring.gens
        self.is_refined |= known != degree and (is_variable or known is not None)
        self._degrees[base], self._roots[root] = degree, (degree, base)
        # A single variable is written as a power of its root. For a sum it is the other way round.
        if not is_variable:
            self.relations[root] = (degree, base)
        return raised(factored(root), (exponent * degree).numerator)

    def _log(self, product: Product) -> Product:
        if not product.scale:
            raise TooLarge
        sizes = self._sizes(product, True)
        return total([scaled(self._logarithm(size), count) for size, count in sizes], self.ring)

    def _logarithm(self, size: PolyElement) -> Product:
        if size in self._exponents:
            return self._exponents[size]
        if size in self._roots:
            degree, base = self._roots[size]
            return scaled(self._logarithm(base), QQ(1, degree))
        variable = self._generator(apply("log", self.expression(size)))
        self._logarithms[variable] = size
        return factored(variable)

    def _terms(self, product: Product) -> Iterator[tuple[Product, Any]]:
        """Yield the terms of a sum, and the coefficient of each."""
        above, below = (self.parts(product, side) for side in (1, -1))
        whole, rest = expanded(above, self.ring).div(expanded(below, self.ring))
        for polynomial, over in ((whole, ONE), (rest, raised(below, -1))):
            for powers, coefficient in polynomial.terms():
                yield times(factored(self.ring({powers: 1})), over), coefficient

    def _multiple(self, kind: str, term: Product, coefficient: Any) -> tuple[Product, int]:
        """Write a term as a whole multiple of a unit, which it shares with others if it can."""
        units = self._units.setdefault((kind, frozenset(term.factors.items())), [])
        for place, unit in enumerate(units):
            ratio = coefficient / unit
            if max(abs(ratio.numerator), ratio.denominator) <= _MAX_MULTIPLE:
                units[place] = unit / ratio.denominator
                self.is_refined |= ratio.denominator > 1
                return scaled(term, units[place]), ratio.numerator
        units.append(abs(coefficient))
        return scaled(term, units[-1]), 1 if coefficient > 0 else -1

    def _exp(self, product: Product) -> Product:
        result = ONE
        for term, coefficient in self._terms(product):
            only = next(iter(term.factors)) if list(term.factors.values()) == [1] else None
            if only in self._logarithms:
                result = times(result, self._radical(self._logarithms[only], coefficient, True))
            else:
                result = times(result, self._exponential(term, coefficient))
        return result

    def _exponential(self, term: Product, coefficient: Any) -> Product:
        unit, count = self._multiple("exp", term, coefficient)
        variable = self._generator(apply("exp", self.formula(unit)))
        self._exponents[variable] = unit
        return raised(factored(variable), count)

    def _turned(self, angle: Product) -> tuple[Product, Product]:
        """Return a cosine and a sine, by the rules for sums of angles."""
        cos, sin = self.ring.one, self.ring.zero
        for term, coefficient in self._terms(angle):
            if self.formula(term) == sympy.pi and coefficient.denominator in _KNOWN_ANGLES:
                turn, count = sympy.pi * QQ.to_sympy(coefficient), 1
                x, y = (expanded(self(f(turn)), self.ring) for f in (sympy.cos, sympy.sin))
            else:
                unit, count = self._multiple("angle", term, coefficient)
                y, x = (self._generator(apply(name, self.formula(unit))) for name in ("sin", "cos"))
                self.relations[x] = (2, 1 - y**2)
            for _ in range(abs(count)):
                rise = y if count > 0 else -y
                cos, sin = cos * x - sin * rise, sin * x + cos * rise
                if len(cos) + len(sin) > 4 * self.ring.ngens:
                    raise TooLarge
        return factored(cos), factored(sin)
