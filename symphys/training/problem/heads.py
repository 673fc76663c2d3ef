"""A target as a function of one network's output, when all else at each row is known."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import sympy
from autograd import make_vjp

from symphys.model.model import Model
from symphys.model.program.program import Program
from symphys.model.program.steps import Assign, Dense, dense_in
from symphys.symbolic.atoms import Array, symbol
from symphys.symbolic.compiler import compile_expressions
from symphys.symbolic.trees import differentiate
from symphys.training.problem.primitives import Run, downstream
from symphys.training.rows.points import Points

_MOST_INLINED = 8
_MOST_NEWTON_STEPS = 200


def only_network(program: Program, model: Model) -> Dense | None:
    """Return the one trainable stack, if it has one output and is run once, on the data alone."""
    trained = [s for s in dense_in(program.steps) if not model.nets[s.network[0]].frozen]
    free = [name for name, param in model.params.items() if not param.fixed]
    if len(trained) != 1 or trained[0] not in program.steps:
        return None
    step = trained[0]
    return (
        None
        if step.wrt or len(step.outputs) > 1 or step in downstream(program.steps, free)
        else step
    )


class Head:
    """The steps from the quantity ``name`` to a program's first output.

    ``known`` has the value of everything that does not depend on that quantity or make it.
    """

    def __init__(self, program: Program, model: Model, points: Points, name: str) -> None:
        self.name, self.output = name, program.outputs[0]
        self.steps = downstream(program.steps, [name])
        unfitted = [step.network for step in dense_in(program.steps) if not step.layers]
        unknown = {*self.steps, *downstream(program.steps, [], unfitted)}
        before = [step for step in program.steps if step not in unknown]
        self.known = Run(points.rows)(before, points.values(model))
        read = {other for step in self.steps for other in step.inputs} - {name}
        self.read = sorted(read.intersection(self.known))

    def __call__(self, values: Array, rows: Any) -> tuple[Array, ...]:
        """Return the output and its slope, given the quantity at some rows in any shape."""
        if self.name == self.output:
            return values, np.ones(())
        known = {name: self.known[name] for name in self.read}
        known = {name: v[rows].ravel() if v.ndim else v for name, v in known.items()}
        if self._closed_form:
            # Several times quicker than tracing, at each of an ensemble's many steps.
            found = self._compiled(values.ravel(), *known.values())
            return tuple(np.broadcast_to(own, values.size).reshape(values.shape) for own in found)

        def output(given: Any) -> Any:
            return Run(values.size)(self.steps, known | {self.name: given})[self.output]

        pullback, found = make_vjp(output)(values.ravel())
        return found.reshape(values.shape), pullback(np.ones(values.size)).reshape(values.shape)

    @cached_property
    def _closed_form(self) -> tuple[sympy.Expr, ...]:
        """The output and its slope as two expressions, if the steps are a few equations."""
        equations = [step for step in self.steps if isinstance(step, Assign)]
        if not len(self.steps) == len(equations) <= _MOST_INLINED:
            return ()
        inlined: dict[sympy.Expr, sympy.Expr] = {}
        for step in equations:
            inlined[symbol(step.name)] = step.expression.xreplace(inlined)
        output = symbol(self.output).xreplace(inlined)
        return output, differentiate(output, symbol(self.name))

    @property
    def _compiled(self) -> Callable[..., list[Any]]:
        return compile_expressions((self.name, *self.read), self._closed_form)

    @property
    def rate(self) -> float | None:
        """The k for which the slope goes as ``exp(k * quantity)``, if any: 0 for an affine head."""
        if not self._closed_form:
            return None
        slope = self._closed_form[1]
        ratio = differentiate(slope, symbol(self.name)) / slope
        return float(ratio) if ratio.is_Number and ratio.is_finite else None

    def inverse(self, wanted: Array, start: float) -> Array:
        """Return the values that give these outputs, by Newton's method; NaN where it fails."""
        every = slice(None)
        values, reach = np.full(len(wanted), start), np.ones(len(wanted))
        found, slopes = self(values, every)
        for _ in range(_MOST_NEWTON_STEPS):
            misses = np.abs(found - wanted)
            if (close := misses <= 1e-12 * (np.abs(wanted) + np.ptp(wanted))).all():
                break
            trial = values - reach * (found - wanted) / slopes
            moved, turned = self(trial, every)
            better = np.abs(moved - wanted) < misses
            values, found = np.where(better, trial, values), np.where(better, moved, found)
            slopes = np.where(better, turned, slopes)
            reach = np.where(better, np.minimum(4 * reach, 1), reach / 2)
        return np.where(close, values, np.nan)
