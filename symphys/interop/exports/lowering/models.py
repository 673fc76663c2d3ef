"""Lowers a model to statements: its equations, networks, roots, groups and requirements."""

from collections.abc import Mapping, Sequence

import numpy as np
import sympy

from symphys.data.columns import Label
from symphys.errors import ModelError
from symphys.interop.exports.lowering.building import Builder
from symphys.interop.exports.lowering.networks import Networks
from symphys.interop.exports.lowering.statements import (
    Check,
    Entry,
    FindRoot,
    Listing,
    Routine,
    element,
)
from symphys.model.model import Model
from symphys.model.program.program import fitted_layers
from symphys.model.program.steps import Assign, Dense, Solve, Step, needed, readable
from symphys.symbolic.atoms import Slope, number, symbol
from symphys.symbolic.operators import apply
from symphys.symbolic.printing import quote
from symphys.symbolic.trees import differentiate

BAD_INPUT = "An input is NaN or infinite"
NO_VALUE = "The result is not finite, or an implicit equation has no root in its bracket"


class Lowering:
    """Turns one model into routines of a listing, and numbers the ways in which they can fail."""

    def __init__(self, model: Model, listing: Listing) -> None:
        self.model, self.listing = model, listing
        self.groups = {column: _numbered(model, column) for column in model.groups}
        self._problems = {BAD_INPUT: 1}
        self._networks = Networks(listing)
        self._residuals: dict[Solve, Routine] = {}

    def builder(self) -> Builder:
        return Builder(self.listing, len(self.model.inputs) + len(self.groups))

    def check(self, builder: Builder, margin: sympy.Expr, strict: bool, problem: str) -> None:
        status = self._problems.setdefault(problem, len(self._problems) + 1)
        builder.add(Check(margin, strict, status))

    def routine(self, gradient: bool, checked: bool = True) -> Routine:
        """Return the routine for the output and, on request, its slopes."""
        builder, output = self.builder(), symbol(self.model.output)
        slopes = [Slope(output, symbol(name)) for name in self.model.inputs if gradient]
        results = self.compute(builder, [output, *slopes], checked)
        purpose = "The model and its gradient." if gradient else "The model."
        return builder.finish("model", purpose, results)

    def entry(
        self, name: str, value: Routine, gradient: Routine | None, notes: Sequence[str] = ()
    ) -> Entry:
        problems = [*self._problems, NO_VALUE]
        model = self.model
        return Entry(
            name, model.inputs, self.groups, model.output, notes, problems, value, gradient
        )

    def compute(
        self, builder: Builder, expressions: Sequence[sympy.Expr], checked: bool = True
    ) -> list[sympy.Expr]:
        """Add the steps of some expressions, each requirement being checked as early as it can."""
        parts = [(rule, part) for rule in self.model.requires for part in rule.parts if checked]
        program = self.model.draft(*(part.margin for _, part in parts), *expressions)
        known = {
            symbol(name): builder.let(element("x", k), name)
            for k, name in enumerate(program.inputs)
        }
        for name, param in self.model.params.items():
            if not param.per:
                known[symbol(name)] = builder.let(number(param.value), name)
        for position, column in enumerate(self.groups, len(program.inputs)):
            known |= self._look_up(builder, column, element("x", position))

        def reach(outputs: Sequence[str]) -> list[sympy.Expr]:
            for step in needed(program.steps, outputs):
                if symbol(step.outputs[0]) not in known:
                    known.update(self._step(builder, step, program.steps, known))
            return [known[symbol(name)] for name in outputs]

        for (rule, part), margin in zip(parts, program.outputs, strict=False):
            self.check(builder, reach([margin])[0], part.strict, f"{rule} does not hold")
        return reach(program.outputs[len(parts) :])

    def _step(
        self,
        builder: Builder,
        step: Step,
        steps: Sequence[Step],
        known: Mapping[sympy.Symbol, sympy.Expr],
    ) -> dict[sympy.Symbol, sympy.Expr]:
        if isinstance(step, Assign):
            value = renamed(step.expression, known)
            return {symbol(step.name): builder.let(value, readable(step.name))}
        arguments = [known[symbol(name)] for name in step.inputs]
        if isinstance(step, Solve):
            ends = [builder.let(renamed(end, known)) for end in (step.low, step.high)]
            source = builder.pack([sympy.S.Zero, *ends, *arguments])
            root = builder.variable(name=step.name)
            builder.add(FindRoot(root, self._residual(step), source))
            return {symbol(step.name): symbol(root)}
        fitted_layers(step)
        family = [s for s in steps if isinstance(s, Dense) and s.network == step.network]
        results = builder.invoke(self._networks.routine(family), builder.pack(arguments))
        names = [name for member in family for name in member.outputs]
        return {
            symbol(name): result if "`" in name else builder.let(result, name)
            for name, result in zip(names, results, strict=True)
        }

    def _residual(self, step: Solve) -> Routine:
        if step not in self._residuals:
            builder = Builder(self.listing, 3 + len(step.inputs))
            places = {step.name: 0} | {name: k for k, name in enumerate(step.inputs, 3)}
            known = {symbol(n): builder.let(element("x", k), n) for n, k in places.items()}
            slope = differentiate(step.residual, symbol(step.name))
            results = [renamed(part, known) for part in (step.residual, slope)]
            purpose = f"The residual that defines {step.name!r}, and its slope."
            self._residuals[step] = builder.finish("residual", purpose, results)
        return self._residuals[step]

    def _look_up(
        self, builder: Builder, column: str, label: sympy.Expr
    ) -> dict[sympy.Symbol, sympy.Expr]:
        """Multiply a table of values by a vector that is one for the label, and zero elsewhere."""
        codes, table = self.groups[column], self.listing.table
        params = {name: p for name, p in self.model.params.items() if p.per == column}
        values = np.array(
            [[1.0] * len(codes), *([*map(p.value_for, codes)] for p in params.values())]
        )
        ones, offsets = np.ones((1, len(codes))), -np.array(list(codes.values()))
        gaps = builder.affine(builder.pack([label]), table("ones", ones), table("labels", offsets))
        chosen = builder.let(2 * apply("step", -apply("abs", symbol(gaps))), size=len(codes))
        row = builder.affine(chosen.name, table("values", values))
        self.check(builder, element(row, 0), True, f"No value was fitted for this {column!r}")
        return {
            symbol(name): builder.let(element(row, k), name) for k, name in enumerate(params, 1)
        }


def _numbered(model: Model, column: str) -> dict[Label, float]:
    """Labels that are all numbers stand for themselves. Others are numbered from one."""
    labels = model.groups[column]
    if not labels:
        raise ModelError(
            f"The model has no values for each {column!r} yet. Export the model that fit returns."
        )
    if any(isinstance(label, str) for label in labels):
        return {label: k for k, label in enumerate(labels, 1)}
    return {label: float(label) for label in labels}


def renamed(expression: sympy.Expr, known: Mapping[sympy.Symbol, sympy.Expr]) -> sympy.Expr:
    """Swap symbols without reordering terms, so that sums round as they do in `predict`."""
    if not expression.args:
        return known.get(expression, expression)
    return expression.func(*(renamed(part, known) for part in expression.args), evaluate=False)


def shell(inputs: Sequence[str], output: str) -> Model:
    """Return a model that has these names and no requirements."""
    return Model({(output,): " + ".join(["0", *map(quote, inputs)])})


def add_model(
    listing: Listing, name: str, model: Model, gradient: bool, notes: Sequence[str] = ()
) -> None:
    """Add a model's function to a listing."""
    lowering = Lowering(model, listing)
    value = lowering.routine(False)
    slopes = lowering.routine(True) if gradient else None
    listing.entries.append(lowering.entry(name, value, slopes, notes))
