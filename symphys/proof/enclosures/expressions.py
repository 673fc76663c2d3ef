"""Encloses expressions over a batch of boxes, by one walk of the tree."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import sympy

from symphys.proof.enclosures import affine
from symphys.proof.enclosures.affine import Enclosure
from symphys.proof.enclosures.intervals import Interval, applied
from symphys.symbolic.atoms import Literal, symbol
from symphys.symbolic.operators import OPERATORS, Operator
from symphys.symbolic.pacing import check_time
from symphys.symbolic.trees import differentiate

_ARGUMENT, _EXPONENT = symbol("`argument"), symbol("`exponent")
_PI = Interval(np.float64(math.pi), np.nextafter(math.pi, 4))


@dataclass
class Knowledge:
    """What reasoning has established for a whole domain, and so for every box inside it.

    ``rewrites`` holds, for some sums, an equal expression in which less cancels. ``roots`` names
    the implicit nodes that have exactly one root, with the sign of the residual's slope there.
    ``leans`` is 1 or -1 for names whose lower or upper bound matters most; it is only a hint.
    So is ``singles``, which says that the margins can spare the rounding of single precision.
    """

    ranges: dict[sympy.Expr, Interval] = field(default_factory=dict)
    rewrites: dict[sympy.Expr, sympy.Expr] = field(default_factory=dict)
    roots: dict[str, float] = field(default_factory=dict)
    leans: dict[str, float] = field(default_factory=dict)
    singles: bool = False


def constant(value: Any) -> Enclosure:
    return Enclosure(Interval.point(value))


class Evaluator:
    """The enclosures of some names, and of every expression of them that has been asked for."""

    def __init__(
        self, values: Mapping[sympy.Expr, Enclosure], knowledge: Knowledge | None = None
    ) -> None:
        self.knowledge = knowledge or Knowledge()
        self.values: dict[sympy.Expr, Enclosure] = {}
        self.given: list[sympy.Expr] = []
        for name, value in values.items():
            self.bind(name, value)

    def bind(self, name: sympy.Expr, value: Enclosure) -> None:
        self.given.append(name)
        self.keep(name, value)

    def keep(self, expression: sympy.Expr, value: Enclosure) -> None:
        """Store an enclosure, improved by what is known of the whole domain."""
        if known := self.knowledge.ranges.get(expression):
            value = Enclosure(value.range.within(known), value.form)
        self.values[expression] = value
        if (rewritten := self.knowledge.rewrites.get(expression)) is not None:
            self.values[expression] = affine.narrowed(value, self(rewritten))

    def ranges_at(self, rows: Any) -> Evaluator:
        """Return an evaluator of ranges alone, for some of the boxes."""
        values = {name: Enclosure(self.values[name].range[rows]) for name in self.given}
        return Evaluator(values, self.knowledge)

    def named(self, name: str) -> Enclosure:
        return self.values[symbol(name)]

    def __call__(self, expression: sympy.Expr) -> Enclosure:
        if expression not in self.values:
            check_time()
            self.keep(expression, self._compute(expression))
        return self.values[expression]

    def _compute(self, expression: sympy.Expr) -> Enclosure:
        if expression.is_Atom:
            return _number(expression)
        arguments = [self(argument) for argument in expression.args]
        if expression.is_Add:
            return affine.total(arguments)
        if expression.is_Mul:
            return reduce(affine.product, sorted(arguments, key=lambda value: bool(value.form)))
        if expression.is_Pow:
            return power(*arguments)
        return call(expression.operator, *arguments)


@lru_cache(maxsize=1024)
def _number(atom: sympy.Expr) -> Enclosure:
    if isinstance(atom, Literal):
        return constant(atom.value)
    if not (atom is sympy.pi or atom.is_Rational):
        # Algebra has found that a divisor is always zero, or that a root is not real.
        return Enclosure(Interval(np.float64(np.nan), np.float64(np.nan)))
    return Enclosure(_PI if atom is sympy.pi else Interval.around(Fraction(atom.p, atom.q)))


def power(base: Enclosure, exponent: Enclosure) -> Enclosure:
    interval = base.range**exponent.range
    if exponent.form:
        logarithm = affine.product(exponent, call(OPERATORS["log"], base))
        return _with_form(interval, call(OPERATORS["exp"], logarithm))
    if not base.form:
        return Enclosure(interval)
    return _curve(_ARGUMENT**_EXPONENT, base, interval, False, {_EXPONENT: exponent})


def call(operator: Operator, *arguments: Enclosure) -> Enclosure:
    interval = applied(operator, *(argument.range for argument in arguments))
    if not any(argument.form for argument in arguments):
        return Enclosure(interval)
    if operator.arity == 1:
        return _curve(operator(_ARGUMENT), arguments[0], interval, bool(operator.kink), {})
    if not operator.kink:
        return Enclosure(interval)
    first, second = arguments
    excess = call(OPERATORS["relu"], affine.total([first, negated(second)]))
    terms = [second, excess] if operator.name == "max" else [first, negated(excess)]
    return _with_form(interval, affine.total(terms))


def negated(value: Enclosure) -> Enclosure:
    return affine.product(constant(-1), value)


def _with_form(interval: Interval, other: Enclosure) -> Enclosure:
    assert other.form
    return affine.settled(interval.within(other.range), other.form, [other.form])


def _curve(
    function: sympy.Expr,
    argument: Enclosure,
    interval: Interval,
    kinked: bool,
    constants: Mapping[sympy.Expr, Enclosure],
) -> Enclosure:
    places = constant(np.broadcast_arrays(argument.range.low, argument.range.high))
    ends = Evaluator({_ARGUMENT: places, **constants})(function).range
    over = Evaluator({_ARGUMENT: Enclosure(argument.range), **constants})
    slope = differentiate(function, _ARGUMENT)
    bend = over(differentiate(slope, _ARGUMENT)).range
    return affine.curved(argument, interval, ends, bend, over(slope).range if kinked else None)


def derivatives(function: Operator | Interval, argument: Interval, order: int) -> list[Interval]:
    """Return the ranges of a function and of its derivatives up to ``order``.

    The function is a row of the table, or the power with this exponent.
    """
    over = Evaluator({_ARGUMENT: Enclosure(argument)})
    if isinstance(function, Interval):
        over.bind(_EXPONENT, Enclosure(function))
    expressions = [function(_ARGUMENT) if callable(function) else _ARGUMENT**_EXPONENT]
    for _ in range(order):
        expressions.append(differentiate(expressions[-1], _ARGUMENT))
    return [over(expression).range for expression in expressions]
