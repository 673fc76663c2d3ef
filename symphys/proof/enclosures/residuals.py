"""The residuals of a root or a system at trial values, which may be anywhere in the brackets."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy

from symphys.model.program.roots import residual_program, solver
from symphys.model.program.step_list import renamed, renamed_step
from symphys.model.program.steps import Assign, Dense, Solve, Step, dense_in, needed
from symphys.proof.enclosures import affine
from symphys.proof.enclosures.affine import Enclosure
from symphys.proof.enclosures.expressions import Evaluator, constant
from symphys.proof.enclosures.intervals import Interval
from symphys.proof.enclosures.network_sizes import has_kinks
from symphys.proof.enclosures.networks import enclose_network
from symphys.symbolic.atoms import Array, names_in, symbol
from symphys.symbolic.operators import OPERATORS
from symphys.symbolic.trees import differentiate

_JUMPS = (OPERATORS["step"].function, OPERATORS["spike"].function)


class Equations(NamedTuple):
    """Residuals and their slopes, as expressions of the trial values and of some steps.

    They ``may_jump`` if they hold the slope of a kink. A change of sign is then no sign of a root.
    """

    trials: tuple[sympy.Symbol, ...]
    steps: tuple[Step, ...]
    residuals: tuple[sympy.Expr, ...]
    jacobian: tuple[tuple[sympy.Expr, ...], ...]
    may_jump: bool

    @property
    def slope(self) -> sympy.Expr:
        return self.jacobian[0][0]

    def at(self, values: Evaluator, trials: Sequence[Enclosure], slopes: bool = True) -> Evaluator:
        """Bind the trial values in an evaluator, and run the steps."""
        for name, value in zip(self.trials, trials, strict=True):
            values.bind(name, value)
        for step in self.steps if slopes else needed(self.steps, names_in(*self.residuals)):
            assert not isinstance(step, Solve)
            for name, result in zip(step.outputs, enclose_explicit(step, values), strict=True):
                values.bind(symbol(name), result)
        return values

    def over(
        self, values: Evaluator, rows: Any, trials: Sequence[Interval], slopes: bool = True
    ) -> Evaluator:
        """Evaluate ranges alone, for some of the boxes."""
        return self.at(values.ranges_at(rows), list(map(Enclosure, trials)), slopes)

    def misses(self, values: Evaluator, guesses: Sequence[Array]) -> list[Enclosure]:
        """Return the residuals, with their forms, at one trial point for each box."""
        near = Evaluator({name: values.values[name] for name in values.given}, values.knowledge)
        return list(map(self.at(near, list(map(constant, guesses)), False), self.residuals))


def enclose_explicit(step: Assign | Dense, values: Evaluator) -> list[Enclosure]:
    if isinstance(step, Assign):
        return [values(step.expression)]
    return enclose_network(step, list(map(values.named, step.inputs)), values.knowledge)


@lru_cache(maxsize=256)
def equations_of(step: Solve) -> Equations:
    names = {name: f"`trial {name}" for name in step.unknowns}
    trials = tuple(map(symbol, names.values()))
    formulas = [*step.residuals, *(s.expression for s in step.body if isinstance(s, Assign))]
    may_jump = any(formula.has(*_JUMPS) for formula in formulas)
    may_jump |= any(inner.wrt and has_kinks(inner) for inner in dense_in([step]))
    if not step.body:
        residuals = tuple(renamed(residual, names) for residual in step.residuals)
        jacobian = tuple(tuple(differentiate(r, trial) for trial in trials) for r in residuals)
        return Equations(trials, (), residuals, jacobian, may_jump)
    steps, misses, slopes = residual_program(step)
    names |= {name: f"`for {step.unknowns[0]}` {name}" for inner in steps for name in inner.outputs}
    first, *rows = (tuple(symbol(names.get(n, n)) for n in row) for row in (misses, *slopes))
    inside = tuple(renamed_step(inner, names) for inner in steps)
    return Equations(trials, inside, first, tuple(rows), may_jump)


def bracket_of(step: Solve, values: Evaluator, place: int = 0) -> Interval:
    """Return an interval that holds one unknown's bracket at every point of each box."""
    low, high = (values(end).range for end in step.brackets[place])
    hull = Interval(low.low, high.high, low.positive | high.negative)
    hull = hull.within(values.knowledge.ranges.get(equations_of(step).trials[place], hull))
    return hull.only(low.defined & high.defined)


def guesses_of(step: Solve, values: Evaluator, count: int) -> list[Array]:
    """Return each unknown in floats for the middle of each box, or NaN."""
    ranges = (values.named(name).range for name in step.inputs)
    centres = [affine.centred(ends)[0] + np.zeros(count) for ends in ranges]
    return [guess + np.zeros(count) for guess in solver(step)(*centres)]
