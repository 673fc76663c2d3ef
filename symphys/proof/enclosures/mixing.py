"""Moves sums of one network's outputs into the network, where their errors can cancel.

Enclosed apart, two outputs that move together have a difference as uncertain as their sum.
"""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np
import sympy

from symphys.model.program.steps import Assign, Dense, Layer, Step
from symphys.symbolic.atoms import Literal, symbol

Terms = dict[sympy.Expr, Fraction]


def mixed(steps: Sequence[Step]) -> tuple[Step, ...]:
    """Return steps that give every name the same value, with such sums as further outputs."""
    owners = {
        symbol(name): step
        for step in steps
        if isinstance(step, Dense) and len(step.outputs) > 1
        for name in step.outputs
    }
    linear: dict[sympy.Expr, Terms] = {}
    mixtures: dict[Dense, dict[str, list[float]]] = {step: {} for step in owners.values()}
    result: list[Step] = []
    for step in steps:
        # A term that cancels must still have a value, so such a sum stays as it is.
        if (
            owners
            and isinstance(step, Assign)
            and all((terms := _terms(step.expression, linear)).values())
        ):
            if any(term in owners for term in terms):
                linear[symbol(step.name)] = dict(terms)
            for network, own in mixtures.items():
                weights = [terms.get(symbol(name), Fraction(0)) for name in network.outputs]
                if sum(map(bool, weights)) > 1 and all(
                    abs(w) < 1e99 and float(w) == w for w in weights
                ):
                    own[name := f"`mixture {len(own)} of {network.outputs[0]}"] = list(
                        map(float, weights)
                    )
                    terms = {t: w for t, w in terms.items() if owners.get(t) is not network}
                    terms[symbol(name)] = Fraction(1)
                    step = Assign(
                        step.name, sympy.Add(*(sympy.Rational(w) * t for t, w in terms.items()))
                    )
        result.append(step)
    return tuple(
        _extended(s, mixtures[s]) if isinstance(s, Dense) and mixtures.get(s) else s for s in result
    )


def _terms(expression: sympy.Expr, linear: dict[sympy.Expr, Terms]) -> Terms:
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
        for each, weight in linear.get(rest, {rest: Fraction(1)}).items():
            terms[each] = terms.get(each, 0) + scale * weight
    return terms


def _extended(step: Dense, mixtures: dict[str, list[float]]) -> Dense:
    weights = np.hstack([np.eye(len(step.outputs)), np.transpose(list(mixtures.values()))])
    last = Layer(weights, np.zeros(weights.shape[1]), "identity")
    return replace(step, outputs=(*step.outputs, *mixtures), layers=(*step.layers, last))
