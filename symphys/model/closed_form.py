"""Writes a program as one ordinary SymPy expression."""

import mpmath
import sympy

from symphys.model.program.program import Program
from symphys.model.program.steps import Assign, Solve
from symphys.symbolic.atoms import symbol
from symphys.symbolic.operators import OPERATORS
from symphys.symbolic.trees import standard, standard_number


class BracketedRoot(sympy.Function):
    """``BracketedRoot(Lambda(x, residual), low, high)``, which differentiates and evaluates."""

    def _eval_derivative(self, variable: sympy.Symbol) -> sympy.Expr:
        (unknown,), residual = self.args[0].args
        return (-residual.diff(variable) / residual.diff(unknown)).xreplace({unknown: self})

    def _eval_evalf(self, precision: int) -> sympy.Expr | None:
        if self.free_symbols:
            return None
        digits = mpmath.libmp.prec_to_dps(precision) + 5
        residual, low, high = self.args[0], self.args[1].evalf(digits), self.args[2].evalf(digits)
        at_low, at_high = (sympy.sign(residual(end).evalf(digits)) for end in (low, high))
        if at_low == at_high:
            return sympy.nan
        for _ in range(precision + 1100):
            middle = (low + high) / 2
            if high - low <= abs(middle) / 2**precision:
                break
            on_low_side = sympy.sign(residual(middle).evalf(digits)) == at_low
            low, high = (middle, high) if on_low_side else (low, middle)
        return middle


def closed_form(program: Program, values: bool = True) -> sympy.Expr:
    """Return a program's first output, with every step written into it."""
    known = {name: standard_number(v) for name, v in program.constants.items() if values}
    for step in program.steps:
        if isinstance(step, Assign):
            known[step.name] = standard(step.expression, known)
        elif isinstance(step, Solve):
            unknown = sympy.Dummy(step.name, real=True)
            residual = sympy.Lambda(unknown, standard(step.residual, known | {step.name: unknown}))
            ends = standard(step.low, known), standard(step.high, known)
            known[step.name] = BracketedRoot(residual, *ends, evaluate=False)
        else:
            units = [known.get(name, symbol(name)) for name in step.inputs]
            for weights, bias, activation in step.layers:
                units = [
                    sympy.Add(
                        standard_number(offset),
                        *(standard_number(w) * u for w, u in zip(column, units, strict=True)),
                    )
                    for column, offset in zip(weights.T, bias, strict=True)
                ]
                if activation != "identity":
                    # Left to itself, SymPy searches each sum for simplifications, very slowly.
                    with sympy.evaluate(False):
                        units = list(map(OPERATORS[activation].standard, units))
            known.update(zip(step.outputs, units, strict=True))
    return known.get(program.outputs[0], symbol(program.outputs[0]))
