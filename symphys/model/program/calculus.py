"""Expands ``d(...)`` into further steps, by the chain rule and the implicit function theorem."""

from collections.abc import Sequence
from dataclasses import replace

import sympy

from symphys.errors import ModelError, suggestion
from symphys.model.program.steps import Assign, Dense, Solve, Step, readable
from symphys.symbolic.atoms import Slope, names_in, symbol
from symphys.symbolic.printing import to_text
from symphys.symbolic.trees import adopt, check_numbers, differentiate


def local_slope(step: Assign | Solve, name: str) -> sympy.Expr:
    """Return the partial derivative of a step's value with respect to one of its inputs."""
    if isinstance(step, Assign):
        return differentiate(step.expression, symbol(name))
    return -differentiate(step.residual, symbol(name)) / differentiate(
        step.residual, symbol(step.name)
    )


class Differentiator:
    """A growing list of steps, to which each derivative is added the first time it is needed."""

    def __init__(self, inputs: Sequence[str], steps: Sequence[Step]) -> None:
        self.inputs = inputs
        self.steps: list[Step] = []
        self._source: dict[str, Step] = {}
        self._slopes: dict[tuple[str, str], sympy.Expr] = {}
        self._partials: dict[tuple[tuple[str, int], tuple[int, ...]], Dense] = {}
        for step in steps:
            self.add(step)

    def add(self, step: Step) -> None:
        self.steps.append(step)
        self._source.update(dict.fromkeys(step.outputs, step))

    def expand(self, expression: sympy.Expr) -> sympy.Expr:
        """Return the expression with every ``d(...)`` written in terms of steps."""
        if not expression.has(Slope):
            return expression
        inner, *rest = (self.expand(argument) for argument in expression.args)
        if not isinstance(expression, Slope):
            if (value := expression.func(inner, *rest)).has(sympy.zoo, sympy.nan):
                raise ModelError(
                    f"{to_text(expression)} has no value: it divides by a slope that is always 0."
                )
            return check_numbers(adopt(value))
        for variable in rest:
            if variable.name not in self.inputs:
                raise ModelError(
                    f"Cannot differentiate with respect to {variable.name!r}: it is not an input."
                    f"{suggestion(variable.name, self.inputs)} "
                    f"The inputs are {', '.join(self.inputs)}."
                )
            inner = self._total(inner, variable.name)
        return inner

    def _total(self, expression: sympy.Expr, variable: str) -> sympy.Expr:
        names = names_in(expression)
        # Going forward, not recursing, lets a chain of equations be of any length.
        wanted, pending = set(names), []
        for step in reversed(self.steps):
            for name in step.outputs:
                if name in wanted and (name, variable) not in self._slopes:
                    wanted.update(step.inputs)
                    pending.append(name)
        for name in reversed(pending):
            self._slopes[name, variable] = self._differentiate_step(name, variable)
        return sympy.Add(
            *(differentiate(expression, symbol(n)) * self._slope(n, variable) for n in names)
        )

    def _slope(self, name: str, variable: str) -> sympy.Expr:
        return self._slopes.get((name, variable), sympy.Integer(name == variable))

    def _differentiate_step(self, name: str, variable: str) -> sympy.Expr:
        step = self._source[name]
        terms = []
        for position, source in enumerate(step.inputs):
            if (slope := self._slope(source, variable)) != 0:
                if isinstance(step, Dense):
                    partial = self._partial(step, position).outputs[step.outputs.index(name)]
                    terms.append(symbol(partial) * slope)
                else:
                    terms.append(local_slope(step, source) * slope)
        total = sympy.Add(*terms)
        if total.is_Atom:
            return total
        derivative = self._fresh(f"d({readable(name)}, {variable})`")
        self.add(Assign(derivative, total))
        return symbol(derivative)

    def _partial(self, step: Dense, position: int) -> Dense:
        wrt = tuple(sorted((*step.wrt, position)))
        if (step.network, wrt) not in self._partials:
            by = readable(step.inputs[position])
            outputs = tuple(self._fresh(f"∂({readable(name)}, {by})`") for name in step.outputs)
            self._partials[step.network, wrt] = replace(step, outputs=outputs, wrt=wrt)
            self.add(self._partials[step.network, wrt])
        return self._partials[step.network, wrt]

    def _fresh(self, name: str) -> str:
        while name in self._source:
            name += "`"
        return name
