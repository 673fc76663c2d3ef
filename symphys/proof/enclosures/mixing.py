"""Moves sums of one network's outputs into the network, where their errors can cancel.

Enclosed apart, two outputs that move together have a difference as uncertain as their sum. A ReLU
network takes in their maxima and minima too, as ``max(a, b)`` is ``a + relu(b - a)``.
"""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np
import sympy

from symphys.model.program.steps import Assign, Dense, Layer, Step
from symphys.proof.enclosures.network_sizes import HINGE, is_piecewise_linear
from symphys.symbolic.atoms import Literal, symbol
from symphys.symbolic.operators import OPERATORS

Terms = dict[sympy.Expr, Fraction]
_SIDES = {OPERATORS["max"].function: 1, OPERATORS["min"].function: -1}
_MOST_HINGES = 16


class _Extension:
    """The further outputs of one network: first hinges, each a layer, and then sums."""

    def __init__(self, step: Dense) -> None:
        self._step = step
        self.units = list(map(symbol, step.outputs))
        self._hinges: list[Layer] = []
        self._sums: dict[sympy.Symbol, list[float]] = {}

    def _weights(self, terms: Terms, units: Sequence[sympy.Expr]) -> list[float]:
        """Return the coefficients of some units, or nothing unless each is exactly a double."""
        weights = [terms.get(unit, Fraction(0)) for unit in units]
        is_exact = all(abs(w) < 1e99 and float(w) == w for w in weights)
        return list(map(float, weights)) if is_exact else []

    def hinge(self, terms: Terms) -> sympy.Symbol | None:
        """Return a new output that is the positive part of a sum, if this network can give it."""
        step, size, known = self._step, len(self.units), [*self.units, sympy.S.One]
        # Only intervals keep the exact zeros of a last ReLU, and they would not survive a hinge.
        fits = is_piecewise_linear(step) and step.layers[-1].activation == "identity"
        fits &= len(self._hinges) < _MOST_HINGES and set(terms) <= set(known)
        if not (fits and (weights := self._weights(terms, known))):
            return None
        matrix = np.column_stack([np.eye(size), weights[:-1]])
        self._hinges.append(Layer(matrix, np.append(np.zeros(size), weights[-1]), HINGE))
        self.units.append(symbol(f"`hinge {size} of {step.outputs[0]}"))
        return self.units[-1]

    def gathered(self, terms: Terms) -> Terms:
        """Return a sum with one new output in the place of several."""
        if np.count_nonzero(weights := self._weights(terms, self.units)) < 2:
            return terms
        name = symbol(f"`mixture {len(self._sums)} of {self._step.outputs[0]}")
        self._sums[name] = weights
        return {t: w for t, w in terms.items() if t not in self.units} | {name: Fraction(1)}

    def extended(self) -> Dense:
        if not (self._sums or self._hinges):
            return self._step
        size = len(self.units)
        sums = [np.pad(weights, (0, size - len(weights))) for weights in self._sums.values()]
        last = Layer(np.column_stack([np.eye(size), *sums]), np.zeros(size + len(sums)), "identity")
        outputs = tuple(each.name for each in (*self.units, *self._sums))
        return replace(
            self._step, outputs=outputs, layers=(*self._step.layers, *self._hinges, last)
        )


def mixed(steps: Sequence[Step]) -> tuple[Step, ...]:
    """Return steps that give every name the same value, with such sums as further outputs."""
    networks = {s: _Extension(s) for s in steps if isinstance(s, Dense) and len(s.outputs) > 1}
    extensions = list(networks.values())
    linear: dict[sympy.Expr, Terms] = {}
    result: list[Step] = []
    for step in steps:
        if networks and isinstance(step, Assign):
            terms = gathered = _terms(step.expression, linear, extensions)
            # A term that cancels must still have a value, so such a sum stays as it is.
            if all(terms.values()) and _holds_outputs(terms, extensions):
                linear[symbol(step.name)] = terms
                for extension in extensions:
                    gathered = extension.gathered(gathered)
                if gathered is not terms:
                    parts = (sympy.Rational(w) * t for t, w in gathered.items())
                    step = Assign(step.name, sympy.Add(*parts))
        result.append(step)
    return tuple(
        networks[s].extended() if isinstance(s, Dense) and s in networks else s for s in result
    )


def _holds_outputs(terms: Terms, extensions: Sequence[_Extension]) -> bool:
    return any(unit in terms for extension in extensions for unit in extension.units)


def _terms(
    expression: sympy.Expr, linear: dict[sympy.Expr, Terms], extensions: Sequence[_Extension]
) -> Terms:
    """Write an expression as a sum with exact coefficients."""
    terms: Terms = {}
    for term in sympy.Add.make_args(expression):
        scale, others = Fraction(1), []
        for factor in sympy.Mul.make_args(term):
            if factor.is_Rational or isinstance(factor, Literal):
                scale *= (
                    Fraction(factor.p, factor.q) if factor.is_Rational else Fraction(factor.value)
                )
            else:
                others.append(factor)
        rest = sympy.Mul(*others, evaluate=False)
        if rest.func in _SIDES and rest not in linear:
            linear[rest] = _extreme(rest, linear, extensions)
        for each, weight in linear.get(rest, {rest: Fraction(1)}).items():
            terms[each] = terms.get(each, 0) + scale * weight
    return terms


def _extreme(
    call: sympy.Expr, linear: dict[sympy.Expr, Terms], extensions: Sequence[_Extension]
) -> Terms:
    """Write a maximum or minimum as a sum with a hinge, or else as it stands."""
    side, (first, second) = _SIDES[call.func], (_terms(a, linear, extensions) for a in call.args)
    excess = {t: side * (second.get(t, 0) - first.get(t, 0)) + Fraction(0) for t in first | second}
    for own in extensions:
        both = _holds_outputs(first, [own]) and _holds_outputs(second, [own])
        if both and (hinge := own.hinge(excess)) is not None:
            return first | {hinge: Fraction(side)}
    return {call: Fraction(1)}
