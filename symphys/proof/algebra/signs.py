"""Reasons about signs over a whole domain at once.

Intervals carry signs through products, powers, rising functions and networks whose weights have
one sign. Only a sum of terms of both signs stops them, and there exact algebra takes over: it
writes out the equations behind the sum, cancels, takes out common factors, and reads the sign of
what is left. What it learns is kept for the boxes that splitting may need later.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
import sympy
from sympy.polys.rings import PolyElement

from symphys.model.program.steps import Assign, Solve, Step, needed
from symphys.proof.algebra.polynomials import (
    Algebra,
    Product,
    Span,
    TooLarge,
    expanded,
    polynomial_sign,
    without_squares,
    written,
)
from symphys.proof.clocks import Clock
from symphys.proof.enclosures import implicit
from symphys.proof.enclosures.affine import Enclosure
from symphys.proof.enclosures.expressions import Evaluator
from symphys.proof.enclosures.intervals import Interval
from symphys.proof.enclosures.programs import run
from symphys.symbolic.atoms import names_in, symbol
from symphys.symbolic.operators import Applied

_DEPTHS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 40)
_MAX_KEPT_TERMS = 16
_SHORT = 40
_NODE_SECONDS = 2e-4
_TERM_SECONDS = 3e-4
_BELOW_ONE = ("sigmoid", "tanh", "erf")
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
        self._constants = {symbol(name): value for name, value in constants.items()}
        self._facts = facts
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
            if isinstance(step, Solve):
                self._study(step)
            run([step], self, 1)
            if isinstance(step, Assign):
                self._equations.append(step)
            else:
                ranges = {symbol(name): self.named(name).range for name in step.outputs}
                self.knowledge.ranges.update({k: scalar(ends) for k, ends in ranges.items()})

    def _study(self, step: Solve) -> None:
        equation = implicit.equation_of(step)
        bracket = scalar(implicit.bracket_of(step, self))
        self.knowledge.ranges[equation.trial] = bracket
        self.values[equation.trial] = Enclosure(bracket)
        self(equation.slope)
        direction = implicit.direction_of(step, self, 1)[0]
        if not math.isnan(direction):
            self.knowledge.roots[step.name] = direction

    def keep(self, expression: sympy.Expr, value: Enclosure) -> None:
        super().keep(expression, value)
        self._clock.charge(_NODE_SECONDS)
        worthwhile = expression.is_Add or (self._facts and expression.is_Symbol)
        if worthwhile and not self._busy and not np.all(self.values[expression].range.signed):
            self._busy = True
            if self._clock.now() < self._deadline:
                self._factor(expression)
            self._busy = False

    def _factor(self, expression: sympy.Expr) -> None:
        """Write out the equations behind a sum and, if that does not settle it, the short ones."""
        used = names_in(expression, *(fact for fact, _ in self._facts))
        behind = [step for step in needed(self._equations, used) if isinstance(step, Assign)]
        short = [step for step in behind if _size(step.expression) <= _SHORT]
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
            algebra = Algebra(self._constants, definitions, self._is_positive)
            try:
                product = without_squares(algebra(expression))
            finally:
                self._clock.charge(_TERM_SECONDS * algebra.terms)
            factors = {factor: algebra.expression(factor) for factor in product.factors}
            doubtful = sum(
                len(factor)
                for factor, formula in factors.items()
                if not self._settle(factor, formula, algebra)
            )
            rewritten = written(product.scale, {factors[f]: k for f, k in product.factors.items()})
            found = scalar(self(rewritten).range)
            if found.low >= 0 or found.high <= 0:
                self._learn(expression, found)
                self.factored.add(expression)
            if doubtful < fewest and _is_simpler(product, expression):
                fewest = doubtful
                self.knowledge.rewrites[expression] = rewritten
            if found.signed or found.magnitude == 0:
                return

    def _settle(self, factor: PolyElement, formula: sympy.Expr, algebra: Algebra) -> bool:
        """Try to learn a factor's sign, and say whether it is now known."""
        if np.all(self(formula).range.signed):
            return True
        attempts = [(factor, 0, False)]
        for fact, strict in self._facts:
            with suppress(TooLarge):
                known = expanded(algebra(fact))
                # The factor is a multiple of the condition, plus a rest that may have its sign.
                for powers in [powers for powers in known if any(powers) and powers in factor][:3]:
                    ratio = factor[powers] / known[powers]
                    attempts.append((factor - known * ratio, 1 if ratio > 0 else -1, strict))
        spans = [self._span(variable) for variable in algebra.variables]
        for rest, lean, strict in attempts:
            if (found := polynomial_sign(rest, spans)) and found[0] * lean >= 0:
                low, high = map(np.float64, _SIGNS[found[0] or lean])
                self._learn(formula, Interval(low, high, strict or found[1]))
        result = self(formula).range
        return bool(np.all((result.low >= 0) | (result.high <= 0)))

    def _learn(self, expression: sympy.Expr, interval: Interval) -> None:
        ranges = self.knowledge.ranges
        ranges[expression] = interval.within(ranges.get(expression, interval))
        self.values[expression] = Enclosure(self(expression).range.within(interval))

    def _range(self, expression: sympy.Expr) -> Interval:
        if not all(name in self.values for name in expression.free_symbols):
            return Interval.point(math.nan)
        return scalar(self(expression).range)

    def _is_positive(self, expression: sympy.Expr) -> bool:
        return bool(self._range(expression).positive)

    def _span(self, variable: sympy.Expr) -> Span:
        ends = self._range(variable)
        below_one = isinstance(variable, Applied) and variable.operator.name in _BELOW_ONE

        def is_open(end: float) -> bool:
            return math.isinf(end) or (ends.nonzero if end == 0 else below_one and abs(end) == 1)

        return Span(float(ends.low), float(ends.high), is_open(ends.low), is_open(ends.high))


def scalar(interval: Interval) -> Interval:
    parts = (interval.low, interval.high, interval.nonzero)
    return Interval(*(np.ravel(part)[0] for part in parts))


@lru_cache(maxsize=4096)
def _size(expression: sympy.Expr) -> int:
    return 1 + sum(map(_size, expression.args))


def _is_simpler(product: Product, expression: sympy.Expr) -> bool:
    """Whether a product says more than the sum that it came from."""
    if sum(map(abs, product.factors.values())) > 1:
        return True
    return expression.is_Add and sum(map(len, product.factors)) < len(expression.args)
