"""Runs a program's steps in Taylor models, beside the ranges that are already known."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import add, mul

import numpy as np
import sympy

from symphys.errors import ModelError
from symphys.expansion.series.monomials import Monomials
from symphys.model.program.steps import Assign, Dense, Solve, Step
from symphys.proof.enclosures.affine import Enclosure, centred
from symphys.proof.enclosures.expressions import Evaluator
from symphys.proof.enclosures.intervals import Interval, applied
from symphys.proof.enclosures.residuals import equations_of
from symphys.proof.enclosures.taylor_models import TaylorModel
from symphys.symbolic.atoms import symbol
from symphys.symbolic.operators import OPERATORS

_EVERYTHING = Interval(-np.inf, np.inf)


class Expander:
    """The Taylor models of some names, and of every expression of them that has been asked for."""

    def __init__(
        self,
        table: Monomials,
        given: Mapping[sympy.Expr, TaylorModel],
        ranges: Evaluator,
        count: int,
    ) -> None:
        self.table, self.ranges, self.count = table, ranges, count
        self.models = dict(given)

    def run(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if isinstance(step, Dense):
                results = self._network(step)
            else:
                results = [self(step.expression) if isinstance(step, Assign) else self._root(step)]
            self.models.update(zip(map(symbol, step.outputs), results, strict=True))

    def __call__(self, expression: sympy.Expr) -> TaylorModel:
        if expression not in self.models:
            self.models[expression] = self._compute(expression)
        return self.models[expression]

    def _constant(self, value: Interval) -> TaylorModel:
        return TaylorModel.constant(self.table, value, (self.count,))

    def _moves(self, expression: sympy.Expr) -> bool:
        return any(name in self.models for name in expression.free_symbols)

    def _compute(self, expression: sympy.Expr) -> TaylorModel:
        if not self._moves(expression):
            return self._constant(self.ranges(expression).range)
        if expression.is_Add or expression.is_Mul:
            return reduce(add if expression.is_Add else mul, map(self, expression.args))
        first, last = expression.args[0], expression.args[-1]
        known, other = self.ranges(first).range, self.ranges(last).range
        if expression.is_Pow:
            if not self._moves(last):
                return self(first).composed(other, known)
            logarithm = self(first).composed(OPERATORS["log"], known) * self(last)
            return logarithm.composed(OPERATORS["exp"], applied(OPERATORS["log"], known) * other)
        if expression.operator.arity == 1:
            return self(first).composed(expression.operator, known)
        if not expression.operator.kink:
            return self._constant(self.ranges(expression).range)
        excess = (self(first) - self(last)).composed(OPERATORS["relu"], known - other)
        return self(last) + excess if expression.operator.name == "max" else self(first) - excess

    def _network(self, step: Dense) -> list[TaylorModel]:
        if step.wrt:
            raise ModelError(
                f"A certified cover does not take a network's derivative, as that of "
                f"{step.network[0]} in an equation is. Leave out certify=True."
            )
        inputs = [self(symbol(name)) for name in step.inputs]
        value = TaylorModel(
            self.table,
            np.stack([each.coefficients for each in inputs], axis=1),
            np.stack([each.error for each in inputs]),
        )
        for weights, bias, activation in step.layers:
            value = value.weighted(weights, bias)
            if activation != "identity":
                value = value.composed(OPERATORS[activation], _EVERYTHING)
        units = zip(value.coefficients.swapaxes(0, 1), value.error, strict=True)
        return [TaylorModel(self.table, *unit) for unit in units]

    def _root(self, step: Solve) -> TaylorModel:
        """Find a polynomial near the root, then bound its distance by the mean value theorem."""
        equation, known = equations_of(step), self.ranges.named(step.name).range
        unknown, residual = equation.trials[0], equation.residuals[0]
        given = {name: model for name, model in self.models.items() if name.is_Symbol}
        inputs = {symbol(name): self.ranges.named(name) for name in step.inputs}
        guess = self._constant(Interval.point(centred(known)[0]))
        for turn in range(self.table.degree + 2, -1, -1):
            ends = guess.range
            hull = Interval(np.minimum(ends.low, known.low), np.maximum(ends.high, known.high))
            # The guess may leave the bracket, beyond which reasoning has established nothing.
            between = Evaluator(inputs | {unknown: Enclosure(hull)})
            trial = Expander(self.table, given | {unknown: guess}, between, self.count)
            miss = trial(residual)
            if turn:
                step_back = miss.coefficients / trial(equation.slope).coefficients[0]
                guess = TaylorModel(self.table, guess.coefficients - step_back, guess.error)
        slope = between(equation.slope).range.only(between(residual).range.defined)
        error = (miss.range * slope.reciprocal()).magnitude
        return TaylorModel(self.table, guess.coefficients, error)
