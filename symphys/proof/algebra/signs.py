"""Reasons about signs over a whole domain at once.

Intervals carry signs through products, powers, rising functions and networks whose weights have
one sign. Only a sum of terms of both signs stops them, and there exact algebra takes over: it
writes out the equations behind the sum, cancels, takes out common factors, and reads the sign of
what is left. What it learns is kept for the boxes that splitting may need later.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import numpy as np
import sympy
from sympy.polys.rings import PolyElement

from symphys.model.program.steps import Assign, Solve, Step, needed
from symphys.proof.algebra.bernstein import Span, polynomial_sign
from symphys.proof.algebra.polynomials import (
    Algebra,
    Product,
    TooLarge,
    expanded,
    without_squares,
    written,
)
from symphys.proof.clocks import Clock
from symphys.proof.enclosures import implicit
from symphys.proof.enclosures.affine import Enclosure
from symphys.proof.enclosures.expressions import Evaluator
from symphys.proof.enclosures.intervals import Interval
from symphys.proof.enclosures.programs import run
from symphys.proof.enclosures.residuals import bracket_of, equations_of
from symphys.symbolic.atoms import names_in, symbol
from symphys.symbolic.operators import OPERATORS, Applied
from symphys.symbolic.trees import size

_DEPTHS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 40)
_MAX_KEPT_TERMS = 16
_SHORT = 40
_NODE_SECONDS = 2e-4
_TERM_SECONDS = 3e-4
_BELOW_ONE = ("sigmoid", "tanh", "erf")
_AT_ZERO = {"exp": 1.0, "cosh": 1.0, "sigmoid": 0.5}
"""Values that a function takes only at zero."""
_LOGARITHMS = (OPERATORS["log"].function, OPERATORS["log10"].function)
_SIGNS = {1: (0.0, math.inf), -1: (-math.inf, 0.0), 0: (0.0, 0.0)}

Fact = tuple[sympy.Expr, bool]
"""An expression that the domain's conditions keep from being negative, and whether strictly."""


class Reasoner(Evaluator):
    """An evaluator of one box that turns to algebra when a sum's sign is in doubt."""

    def __init__(
        self,
        ranges: Mapping[str, Interval],
        constants: Mapping[str, float],
        facts: Sequence[Fact],
        deadline: float,
        clock: Clock,
    ) -> None:
        self.factored: set[sympy.Expr] = set()
        self.constants = {symbol(name): value for name, value in constants.items()}
        self.facts = facts
        self._deadline, self._clock = deadline, clock
        self._equations: list[Assign] = []
        self._busy = True
        given = {name: Interval.point(value) for name, value in constants.items()} | dict(ranges)
        super().__init__({symbol(name): Enclosure(ends) for name, ends in given.items()})
        self._busy = False
        for name in map(symbol, ranges):
            self.keep(name, self.values[name])

    def follow(self, steps: Sequence[Step]) -> None:
        """Reason through the steps, in order."""
        for step in steps:
            if isinstance(step, Solve) and len(step.unknowns) == 1:
                self._study(step)
            run([step], self, 1)
            if isinstance(step, Assign):
                self._equations.append(step)
            else:
                ranges = {symbol(name): self.named(name).range for name in step.outputs}
                self.knowledge.ranges.update({k: scalar(ends) for k, ends in ranges.items()})

    def work(self, terms: int) -> None:
        """Count some algebra, and end it if the time is up."""
        self._clock.charge(_TERM_SECONDS * terms)
        if self._clock.now() > self._deadline:
            raise TooLarge

    @contextmanager
    def plainly(self) -> Iterator[None]:
        """Evaluate by intervals alone, so that algebra can ask for ranges."""
        before, self._busy = self._busy, True
        try:
            yield
        finally:
            self._busy = before

    def _study(self, step: Solve) -> None:
        equations = equations_of(step)
        bracket = scalar(bracket_of(step, self))
        self.knowledge.ranges[equations.trials[0]] = bracket
        self.values[equations.trials[0]] = Enclosure(bracket)
        if not equations.steps:
            self(equations.slope)
        direction = implicit.direction_of(step, self, 1)[0]
        if not math.isnan(direction):
            self.knowledge.roots[step.unknowns[0]] = direction

    def keep(self, expression: sympy.Expr, value: Enclosure) -> None:
        super().keep(expression, value)
        self._clock.charge(_NODE_SECONDS)
        worthwhile = expression.is_Add or (self.facts and expression.is_Symbol)
        if worthwhile and not self._busy and not np.all(self.values[expression].range.signed):
            if self._clock.now() < self._deadline:
                with self.plainly():
                    self._factor(expression)
        elif self.facts and isinstance(expression, _LOGARITHMS) and not self._busy:
            self._learn_sign(expression, scalar(self(expression.args[0] - 1).range))

    def _learn_sign(self, expression: sympy.Expr, like: Interval) -> None:
        if like.low >= 0 or like.high <= 0:
            self.learn(expression, signed(1 if like.low >= 0 else -1, bool(like.signed)))

    def _factor(self, expression: sympy.Expr) -> None:
        """Write out the equations behind a sum and, if that does not settle it, the short ones."""
        used = names_in(expression, *(fact for fact, _ in self.facts))
        behind = [step for step in needed(self._equations, used) if isinstance(step, Assign)]
        short = [step for step in behind if size(step.expression) <= _SHORT]
        for equations in [behind] + [short] * (0 < len(short) < len(behind)):
            with suppress(TooLarge):
                self._write_out(expression, equations)
            if np.all(self(expression).range.signed):
                return

    def _write_out(self, expression: sympy.Expr, behind: Sequence[Assign]) -> None:
        """Write out more and more of some equations, latest first."""
        fewest = _MAX_KEPT_TERMS + 1
        for depth in sorted({min(depth, len(behind)) for depth in _DEPTHS}):
            if self._clock.now() > self._deadline:
                return
            definitions = {symbol(s.name): s.expression for s in behind[len(behind) - depth :]}
            algebra = Algebra(self.constants, definitions, self.range_of)
            try:
                product = without_squares(algebra(expression))
            finally:
                self._clock.charge(_TERM_SECONDS * algebra.terms)
            factors = {factor: algebra.expression(factor) for factor in product.factors}
            facts = self.facts_in(algebra)
            doubtful = sum(
                len(factor)
                for factor, formula in factors.items()
                if not self.settle(factor, algebra, facts)
            )
            rewritten = written(product.scale, {factors[f]: k for f, k in product.factors.items()})
            found = scalar(self(rewritten).range)
            if found.low >= 0 or found.high <= 0:
                self.learn(expression, found)
                self.factored.add(expression)
            if doubtful < fewest and _is_simpler(product, expression):
                fewest = doubtful
                self.knowledge.rewrites[expression] = rewritten
            if found.signed or found.magnitude == 0:
                return

    def facts_in(self, algebra: Algebra) -> list[tuple[PolyElement, bool]]:
        """Return polynomials that the conditions keep from being negative, and whether strictly."""
        known = []
        for fact, strict in self.facts:
            with suppress(TooLarge):
                scale, factors = algebra(fact)
                kept = {}
                for factor, count in factors.items():
                    ends = self.range_of(algebra.expression(factor))
                    if ends.signed and len(factors) > 1:
                        scale *= -1 if ends.negative and count % 2 else 1
                    else:
                        kept[factor] = abs(count)
                known.append((expanded(Product(scale, kept), algebra.ring), strict))
        return known

    def settle(
        self, factor: PolyElement, algebra: Algebra, facts: Sequence[tuple[PolyElement, bool]]
    ) -> bool:
        """Try to learn a factor's sign, and say whether it is now known."""
        formula = algebra.expression(factor)
        if not all(name in self.values for name in formula.free_symbols):
            return False
        if np.all(self(formula).range.signed):
            return True
        # The factor is a multiple of a condition, plus a rest that may have the same sign.
        attempts = [(factor, algebra.ring.zero, False)]
        for known, strict in facts:
            shared = [powers for powers in known if any(powers) and powers in factor][:3]
            multiples = [algebra.ring(factor[powers] / known[powers]) for powers in shared]
            multiples += [factor.quo(known)] if known else []
            attempts += [(factor - known * k, k, strict) for k in dict.fromkeys(multiples) if k]
        spans = [self._span(variable) for variable in algebra.variables]
        for rest, multiple, strict in attempts:
            lean = polynomial_sign(multiple, spans)
            if lean and (found := polynomial_sign(rest, spans)) and found[0] * lean[0] >= 0:
                self.learn(formula, signed(found[0] or lean[0], (strict and lean[1]) or found[1]))
        result = self(formula).range
        return bool(np.all((result.low >= 0) | (result.high <= 0)))

    def learn(self, expression: sympy.Expr, interval: Interval) -> None:
        ranges = self.knowledge.ranges
        ranges[expression] = interval.within(ranges.get(expression, interval))
        self.values[expression] = Enclosure(self(expression).range.within(interval))

    def range_of(self, expression: sympy.Expr) -> Interval:
        if not all(name in self.values for name in expression.free_symbols):
            return Interval.point(math.nan)
        return scalar(self(expression).range)

    def _span(self, variable: sympy.Expr) -> Span:
        ends = self.range_of(variable)
        name = variable.operator.name if isinstance(variable, Applied) else ""

        def is_open(end: float) -> bool:
            if end == _AT_ZERO.get(name) and self.range_of(variable.args[0]).signed:
                return True
            return math.isinf(end) or (
                ends.nonzero if end == 0 else name in _BELOW_ONE and abs(end) == 1
            )

        return Span(float(ends.low), float(ends.high), is_open(ends.low), is_open(ends.high))


def signed(side: int, strict: bool) -> Interval:
    """Return the interval that says only a sign."""
    low, high = map(np.float64, _SIGNS[side])
    return Interval(low, high, strict)


def scalar(interval: Interval) -> Interval:
    parts = (interval.low, interval.high, interval.nonzero)
    return Interval(*(np.ravel(part)[0] for part in parts))


def _is_simpler(product: Product, expression: sympy.Expr) -> bool:
    """Whether a product says more than the sum that it came from."""
    if sum(map(abs, product.factors.values())) > 1:
        return True
    return expression.is_Add and sum(map(len, product.factors)) < len(expression.args)
