"""Finds a margin's sign from its normal form, or else a simpler expression with that sign."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress

import sympy
from sympy import QQ
from sympy.polys.rings import PolyElement

from symphys.model.program.steps import Assign, Step, needed
from symphys.proof.algebra.normal_forms import NormalForm
from symphys.proof.algebra.polynomials import (
    Algebra,
    Product,
    TooLarge,
    expanded,
    factored,
    without_squares,
)
from symphys.proof.algebra.signs import Reasoner, signed
from symphys.proof.enclosures.intervals import Interval
from symphys.symbolic.atoms import names_in, symbol

_MAX_PASSES = 5
_MAX_DEPTH = 24
_MAX_CONJUGATES = 3


class Restater(NormalForm):
    """The normal form of one name, with the signs that a reasoner can give its factors."""

    def __init__(self, reasoner: Reasoner, steps: Sequence[Step], name: str) -> None:
        used = [name, *names_in(*(fact for fact, _ in reasoner.facts))]
        super().__init__(reasoner.constants, needed(steps, used), reasoner.range_of, reasoner.work)
        self._reasoner, self._name = reasoner, symbol(name)
        self._facts: list[tuple[PolyElement, bool]] = []

    def product(self) -> Product:
        """Return the name's normal form, with its squares showing."""
        for _ in range(_MAX_PASSES):
            self.start_again()
            self._facts = [(self._rewritten(p), k) for p, k in self._reasoner.facts_in(self)]
            product = self.reduced(self(self._name))
            if not self.is_refined:
                break
        return Product(QQ(0), {}) if self.is_zero(product) else without_squares(product)

    def sign(self, polynomial: PolyElement, depth: int = 0) -> Interval:
        self._reasoner.work(len(polynomial))
        if not self._reasoner.settle(polynomial, self, self._facts) and depth < _MAX_CONJUGATES:
            with suppress(TooLarge):
                if found := self._by_conjugate(polynomial, depth):
                    self._reasoner.learn(self.expression(polynomial), found)
        return super().sign(polynomial)

    def _by_conjugate(self, polynomial: PolyElement, depth: int) -> Interval | None:
        """Where a and b*r differ in sign, the one with the greater square gives its sign."""
        for root, (degree, base) in reversed(self.relations.items()):
            if degree != 2 or polynomial.degree(root) != 1 or not super().sign(root).low >= 0:
                continue
            a, b = (polynomial.coeff_wrt(root, power) for power in (0, 1))
            if not a or not super().sign(polynomial).defined:
                continue
            first, second = (_side(self._sign_of(factored(p), depth + 1)) for p in (a, b))
            if second:
                squares = [expanded(Product(QQ(1), {p: 2}), self.ring) for p in (a, b)]
                gap = self.reduced(factored(squares[0] - squares[1] * base))
                ends = self._sign_of(without_squares(gap), depth + 1)
                if ends.high <= 0:
                    return signed(second, bool(ends.signed))
                if ends.low >= 0 and first:
                    return signed(first, bool(ends.signed))
        return None

    def _sign_of(self, product: Product, depth: int) -> Interval:
        result = signed((product.scale > 0) - (product.scale < 0), bool(product.scale))
        for factor, count in product.factors.items():
            result *= self.sign(factor, depth).whole_power(2 - count % 2)
        return result

    def restated(self, strict: bool) -> sympy.Expr | None:
        """Learn the sign if it shows. Otherwise return an expression that implies the margin."""
        product = self.product()
        rest = _doubtful(self._reasoner, self._name, product, self.sign, strict)
        return None if rest.factors in ({}, product.factors) else self.formula(rest)


def _doubtful(
    reasoner: Reasoner,
    name: sympy.Expr,
    product: Product,
    sign: Callable[[PolyElement], Interval],
    strict: bool,
) -> Product:
    """Leave out the factors whose signs are known. Where the rest is met, so is the product."""
    side, is_nonzero = (product.scale > 0) - (product.scale < 0), bool(product.scale)
    doubtful, vanishing = {}, {}
    for factor, count in product.factors.items():
        ends = sign(factor)
        if count % 2 and not _side(ends):
            doubtful[factor] = 1
            continue
        side *= _side(ends) if count % 2 else 1
        # A divisor is not zero wherever the margin has a value.
        if count > 0 and not ends.signed:
            vanishing[factor], is_nonzero = 2, False
    if not doubtful:
        reasoner.learn(name, signed(side, is_nonzero))
    return Product(QQ(side), doubtful | (vanishing if strict else {}))


def shortened(
    reasoner: Reasoner, steps: Sequence[Step], name: str, strict: bool
) -> sympy.Expr | None:
    """Return the shortest expression that implies a margin, among those that its equations give.

    Writing out only the last few keeps the rest in the form in which they are best enclosed.
    """
    behind = [step for step in needed(steps, [name]) if isinstance(step, Assign)]
    best, fewest = None, math.inf
    with reasoner.plainly(), suppress(TooLarge):
        for depth in range(1, min(len(behind), _MAX_DEPTH) + 1):
            definitions = {symbol(step.name): step.expression for step in behind[-depth:]}
            algebra = Algebra(reasoner.constants, definitions, reasoner.range_of)
            product = algebra(symbol(name))
            reasoner.work(algebra.terms)
            signs = {f: reasoner.range_of(algebra.expression(f)) for f in product.factors}
            rest = _doubtful(reasoner, symbol(name), product, signs.__getitem__, strict)
            terms = sum(map(len, rest.factors))
            if rest.factors != product.factors and terms <= fewest:
                best, fewest = algebra.formula(rest), terms
    return best


def _side(ends: Interval) -> int:
    return 1 if ends.low >= 0 else -1 if ends.high <= 0 else 0


def restated(
    reasoner: Reasoner, steps: Sequence[Step], name: str, strict: bool
) -> sympy.Expr | None:
    """Return `Restater.restated`, unless the algebra grows too large."""
    with reasoner.plainly(), suppress(TooLarge, RecursionError):
        return Restater(reasoner, steps, name).restated(strict)
    return None
