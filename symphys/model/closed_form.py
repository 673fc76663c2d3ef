"""Writes a program as one ordinary SymPy expression."""

from collections.abc import Sequence
from dataclasses import replace

import mpmath
import sympy

from symphys.errors import ModelError
from symphys.model.program.program import Program
from symphys.model.program.steps import Assign, Dense, Solve, Step, readable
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
    _write(program.steps, known)
    return known.get(program.outputs[0], symbol(program.outputs[0]))


def _write(steps: Sequence[Step], known: dict[str, sympy.Expr]) -> dict[str, sympy.Expr]:
    for step in steps:
        if isinstance(step, Assign):
            known[step.name] = standard(step.expression, known)
        elif isinstance(step, Solve):
            known[step.unknowns[0]] = _root(step, known)
        else:
            inputs = [known.get(name, symbol(name)) for name in step.inputs]
            known.update(zip(step.outputs, _network(step, inputs), strict=True))
    return known


def _root(step: Solve, known: dict[str, sympy.Expr]) -> sympy.Expr:
    if len(step.unknowns) > 1:
        raise ModelError(
            f"to_sympy cannot write the system for {', '.join(map(readable, step.unknowns))} as "
            "one expression. Its residuals are in model.nodes, and taylor gives a polynomial."
        )
    unknown = sympy.Dummy(readable(step.unknowns[0]), real=True)
    inner = _write(step.body, known | {step.unknowns[0]: unknown})
    residual = sympy.Lambda(unknown, standard(step.residuals[0], inner))
    ends = (standard(end, known) for end in step.brackets[0])
    return BracketedRoot(residual, *ends, evaluate=False)


def _network(step: Dense, inputs: list[sympy.Expr]) -> list[sympy.Expr]:
    if step.wrt:
        loose = [sympy.Dummy(real=True) for _ in inputs]
        outputs = _network(replace(step, wrt=()), loose)
        for position in step.wrt:
            outputs = [output.diff(loose[position]) for output in outputs]
        return [output.xreplace(dict(zip(loose, inputs, strict=True))) for output in outputs]
    units = inputs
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
    return units
