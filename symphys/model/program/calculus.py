"""Expands ``d(...)`` and ``g(u=a)`` into further steps.

Derivatives follow the chain rule and the implicit function theorem. What they add are steps like
any other, so they can be differentiated and evaluated again in turn.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache

import sympy

from symphys.errors import ModelError
from symphys.model.program.step_list import StepList, renamed
from symphys.model.program.steps import Assign, Dense, Solve, Step, dependents, needed, readable
from symphys.symbolic.atoms import At, Slope, names_in, symbol
from symphys.symbolic.printing import to_text
from symphys.symbolic.trees import adopt, check_numbers, differentiate

Slopes = dict[str, sympy.Expr]
"""How fast each name moves. A name that is left out is held."""
Matrix = list[list[sympy.Expr]]


def local_slope(step: Assign | Solve, name: str) -> sympy.Expr:
    """Return the partial derivative of an equation or a simple root by one of its inputs."""
    if isinstance(step, Assign):
        return differentiate(step.expression, symbol(name))
    if (by_root := differentiate(step.residual, symbol(step.name))) == 0:
        raise ModelError(
            f"The equation for {readable(step.name)} does not change with {readable(step.name)}, "
            "so its root has no slope. Check the equation."
        )
    return -differentiate(step.residual, symbol(name)) / by_root


def _moved(expression: sympy.Expr, slopes: Mapping[str, sympy.Expr]) -> sympy.Expr:
    moving = (name for name in names_in(expression) if slopes.get(name, 0) != 0)
    return sympy.Add(*(differentiate(expression, symbol(name)) * slopes[name] for name in moving))


def _check_outside_roots(steps: Sequence[Step], names: Collection[str], action: str) -> None:
    """A root has its own copy of the quantities in its equation, which nothing outside can move."""
    for root in (step for step in steps if isinstance(step, Solve)):
        if inside := [name for name in root.through if name in names]:
            unknown = readable(root.unknowns[0])
            raise ModelError(
                f"Cannot {action} {inside[0]!r} in what depends on the root {unknown}, as each is "
                f"computed from the other. Give {inside[0]!r} another definition with "
                "model.replaced, or add an input to its equation and vary that."
            )


class Differentiator(StepList):
    """Steps to which each derivative and each copy is added the first time that it is needed."""

    def __init__(self, steps: Sequence[Step] = (), parameters: Collection[str] = ()) -> None:
        super().__init__(steps)
        self._parameters = parameters
        self._slopes: dict[str, Slopes] = {}

    def expand(self, expression: sympy.Expr) -> sympy.Expr:
        """Return the expression with every ``d(...)`` and ``g(u=a)`` written in terms of steps."""
        if not expression.has(Slope, At):
            return expression
        inner, *rest = (self.expand(argument) for argument in expression.args)
        if isinstance(expression, At):
            return self._again(inner, dict(zip(expression.values, rest[1::2], strict=True)))
        if isinstance(expression, Slope):
            for variable in rest:
                inner = self._total(inner, variable.name)
            return inner
        if (value := expression.func(inner, *rest)).has(sympy.zoo, sympy.nan):
            raise ModelError(
                f"{to_text(expression)} has no value: it divides by something that is always 0."
            )
        return check_numbers(adopt(value))

    def upstream(self, expression: sympy.Expr, loose: Collection[str]) -> Sequence[Step]:
        """Return the steps that lead to an expression once some names are cut loose."""
        return needed(self.steps, names_in(expression), given=loose)

    def _again(self, expression: sympy.Expr, values: Mapping[str, sympy.Expr]) -> sympy.Expr:
        names = {key: self.name_of(value, key) for key, value in values.items()}
        shown = (f"{k}={v if v.is_Atom else '...'}" for k, v in values.items())
        changed = [key for key, name in names.items() if key != name]
        upstream = self.upstream(expression, names)
        _check_outside_roots(upstream, changed, "replace")
        self.copy(dependents(upstream, changed, given=names), names, f"({', '.join(shown)})")
        return renamed(expression, self.apart(names_in(expression), names, []))

    def _total(self, expression: sympy.Expr, variable: str) -> sympy.Expr:
        if variable in self._parameters:
            raise ModelError(
                f"Cannot differentiate with respect to the parameter {variable!r}: "
                "it is not an input or a quantity."
            )
        slopes = self._slopes.setdefault(variable, {variable: sympy.S.One})
        upstream = self.upstream(expression, [variable])
        if not expression.has(symbol(variable)) and all(variable not in s.inputs for s in upstream):
            _check_outside_roots(upstream, [variable], "differentiate by")
        self.push(upstream, slopes, variable)
        return _moved(expression, slopes)

    def push(self, steps: Sequence[Step], slopes: Slopes, by: str) -> Slopes:
        """Add to ``slopes`` those of some steps. Going forward lets a chain be of any length."""
        for step in steps:
            if all(name in slopes for name in step.outputs):
                continue
            moving = [name for name in step.inputs if slopes.get(name, 0) != 0]
            totals = [sympy.S.Zero] * len(step.outputs)
            if moving and isinstance(step, Dense):
                totals = self._network(step, slopes, moving)
            elif moving and isinstance(step, Solve) and not step.is_simple:
                totals = self._system(step, {name: slopes[name] for name in moving}, by)
            elif moving and not isinstance(step, Dense):
                totals = [sympy.Add(*(local_slope(step, n) * slopes[n] for n in moving))]
            for name, total in zip(step.outputs, totals, strict=True):
                if name not in slopes:
                    slopes[name] = self.named(total, f"d({name}, {by})")
        return slopes

    def _network(self, step: Dense, slopes: Slopes, moving: list[str]) -> list[sympy.Expr]:
        terms = []
        for by in moving:
            wrt = tuple(sorted((*step.wrt, step.inputs.index(by))))
            partial = self.include(replace(step, wrt=wrt), [f"∂({n}, {by})" for n in step.outputs])
            terms.append([symbol(name) * slopes[by] for name in partial.outputs])
        return [sympy.Add(*column) for column in zip(*terms, strict=True)]

    def jacobian(
        self, body: Sequence[Step], residuals: Sequence[sympy.Expr], unknowns: Sequence[str]
    ) -> Matrix:
        """Return each residual's derivative by each unknown, with all else held."""
        columns = {name: self.push(body, {name: sympy.S.One}, name) for name in unknowns}
        return [
            [self.named(_moved(each, s), f"d(residual, {name})") for name, s in columns.items()]
            for each in residuals
        ]

    def _system(self, step: Solve, slopes: Slopes, by: str) -> list[sympy.Expr]:
        """The root moves so that its residuals stay zero."""
        names: dict[str, str] = {}
        body = self.copy(step.body, names, "")
        residuals = [renamed(r, self.apart(names_in(r), names, body)) for r in step.residuals]
        self.push(body, slopes, by)
        drifts = [self.named(_moved(each, slopes), f"d(residual, {by})") for each in residuals]
        return self._solved(self.jacobian(body, residuals, step.unknowns), [-d for d in drifts])

    def _solved(self, matrix: Matrix, right: list[sympy.Expr]) -> list[sympy.Expr]:
        """Cramer's rule, which needs no pivots and so is the same steps at every point."""
        wide, count = [[*row, end] for row, end in zip(matrix, right, strict=True)], len(matrix)

        @cache
        def minor(columns: tuple[int, ...]) -> sympy.Expr:
            if not columns:
                return sympy.S.One
            row = wide[count - len(columns)]
            terms = (
                (-1) ** k * row[column] * minor(columns[:k] + columns[k + 1 :])
                for k, column in enumerate(columns)
                if row[column] != 0
            )
            return self.named(sympy.Add(*terms), "a determinant")

        if (whole := minor(tuple(range(count)))) == 0:
            raise ModelError("A system's equations are not independent, so its root has no slope.")
        others = (tuple(c for c in range(count + 1) if c != k) for k in range(count))
        return [(-1) ** (count - 1 - k) * minor(each) / whole for k, each in enumerate(others)]
