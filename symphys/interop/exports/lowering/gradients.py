"""Adds the steps of a gradient at a cost that follows the model's: for many inputs, backwards."""

from collections import defaultdict
from collections.abc import Sequence

import sympy

from symphys.model.program.calculus import Differentiator
from symphys.model.program.steps import Assign, Step, dependents, needed
from symphys.symbolic.atoms import Slope, names_in, symbol
from symphys.symbolic.trees import differentiate

# Each name of an expression that is differentiated whole costs one more copy of it.
_MOST_NAMES = 8
# A pass forwards for each input rounds and overflows as `Model.evaluate` does.
_MOST_FORWARD_PASSES = 3


class Gradients(Differentiator):
    """Steps, and the partial derivatives of their results along some inputs."""

    def __init__(self, steps: Sequence[Step], inputs: Sequence[str]) -> None:
        super().__init__(steps)
        self._inputs = inputs
        self._moving_steps = dependents(steps, inputs)
        self._moving = {*inputs, *(name for step in self._moving_steps for name in step.outputs)}
        self._terms: dict[str, list[sympy.Expr]] = defaultdict(list)

    def of(self, output: str) -> list[str]:
        """Return the name of the slope along each input."""
        if len(self._inputs) <= _MOST_FORWARD_PASSES:
            slopes = (self.expand(Slope(symbol(output), symbol(x))) for x in self._inputs)
            return [self.name_of(slope, "slope") for slope in slopes]
        self._terms = defaultdict(list, {output: [sympy.S.One]})
        for step in reversed(needed(self._moving_steps, [output])):
            weights = {name: self._sum(output, name) for name in step.outputs}
            if isinstance(step, Assign):
                self._pull(step.expression, weights[step.name])
                continue
            for name in filter(self._moving.__contains__, step.inputs):
                local = self.push([step], {name: sympy.S.One}, name)
                self._terms[name] += [weight * local[k] for k, weight in weights.items()]
        return [self.name_of(self._sum(output, x), f"d({output}, {x})") for x in self._inputs]

    def _sum(self, output: str, name: str) -> sympy.Expr:
        return self.named(sympy.Add(*self._terms[name]), f"d({output}, {name})")

    def _pull(self, expression: sympy.Expr, weight: sympy.Expr) -> None:
        """Share out the slope of the output along an expression among the names in it."""
        moving = [name for name in names_in(expression) if name in self._moving]
        if len(moving) <= _MOST_NAMES:
            for name in moving:
                self._terms[name].append(weight * differentiate(expression, symbol(name)))
        elif expression.is_Add:
            for term in expression.args:
                self._pull(term, weight)
        else:
            parts, half = expression.args, len(expression.args) // 2
            if expression.is_Mul:
                parts = sympy.Mul(*parts[:half]), sympy.Mul(*parts[half:])
            held = [self.named(part, "part") for part in parts]
            for name, part in dict(zip(held, parts, strict=True)).items():
                if name.is_Symbol:
                    slope = differentiate(expression.func(*held), name)
                    self._pull(part, self.named(weight * slope, "slope"))
