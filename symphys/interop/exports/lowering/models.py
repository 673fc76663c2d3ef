"""Lowers a model to statements: its equations, networks, roots, groups and requirements."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy

from symphys.data.columns import Label
from symphys.errors import ModelError
from symphys.interop.exports.lowering.building import Builder
from symphys.interop.exports.lowering.gradients import Gradients
from symphys.interop.exports.lowering.networks import Networks
from symphys.interop.exports.lowering.statements import (
    Check,
    Entry,
    FindRoot,
    FindRoots,
    Listing,
    Motion,
    Routine,
    element,
)
from symphys.model.model import Model
from symphys.model.program.roots import residual_program
from symphys.model.program.steps import (
    Assign,
    Dense,
    Solve,
    Step,
    fitted_layers,
    needed,
    outline,
    readable,
)
from symphys.symbolic.atoms import Slope, number, symbol
from symphys.symbolic.operators import apply
from symphys.symbolic.printing import quote

BAD_INPUT = "An input is NaN or infinite"
NO_VALUE = "The result is not finite, or an implicit equation has no root in its bracket"
MOST_STEPS = 100_000
BAD_STEP = "A step must not go back in time, and needs rtol >= 1e-13 and atol > 0"
STALLED = f"The solution blows up, has no value or needs more than {MOST_STEPS:,} steps"

Known = dict[sympy.Symbol, sympy.Expr]


class Lowering:
    """Turns one model into routines of a listing, and numbers the ways in which they can fail."""

    def __init__(self, model: Model, listing: Listing) -> None:
        self.model, self.listing = model, listing
        self.inputs = (*model.inputs, *model.states)
        self.groups = {column: _numbered(model, column) for column in model.groups}
        self._problems = {BAD_INPUT: 1}
        self._networks = Networks(listing)
        self._residuals: dict[Hashable, Routine] = {}

    def builder(self) -> Builder:
        return Builder(self.listing, len(self.inputs) + len(self.groups))

    def _status(self, problem: str) -> int:
        return self._problems.setdefault(problem, len(self._problems) + 1)

    def check(self, builder: Builder, margin: sympy.Expr, strict: bool, problem: str) -> None:
        builder.add(Check(margin, strict, self._status(problem)))

    def routine(self, gradient: bool, checked: bool = True) -> Routine:
        """Return the routine for the output and, on request, its slopes."""
        builder, output = self.builder(), symbol(self.model.output)
        results = self.compute(builder, [output], checked, self.inputs * gradient)
        purpose = "The model and its gradient." if gradient else "The model."
        return builder.finish("model", purpose, results)

    def motion(self) -> Motion | None:
        """Return the routines that follow the model's states, if it has any."""
        if not (timing := self.model.timing):
            return None
        states = self.model.states
        rates = [Slope(symbol(name), symbol(timing.time)) for name in states]
        initial = [self.model.expression(state.initial) for state in states.values()]

        def routine(purpose: str, *wanted: Any) -> Routine:
            builder = self.builder()
            return builder.finish("model", purpose, self.compute(builder, *wanted))

        routines = {
            "initial": routine("The initial values.", initial, False),
            "rates": routine("The rates.", rates),
            "jacobian": routine("The rates and their Jacobian.", rates, False, list(states)),
        }
        routines["free_rates"] = (
            routine("The rates, unchecked.", rates, False)
            if self.model.requires
            else routines["rates"]
        )
        places = {
            "time": self.inputs.index(timing.time),
            "first": len(self.model.inputs),
            "states": len(states),
            "ramp": int(timing.between == "ramp"),
            "most_steps": MOST_STEPS,
            "bad_step": self._status(BAD_STEP),
            "stalled": self._status(STALLED),
        }
        return Motion(routines, places)

    def entry(
        self, name: str, value: Routine, gradient: Routine | None, notes: Sequence[str] = ()
    ) -> Entry:
        motion, output = self.motion(), self.model.output
        problems = [*self._problems, NO_VALUE]
        return Entry(
            name, self.inputs, self.groups, output, notes, problems, value, gradient, motion
        )

    def compute(
        self,
        builder: Builder,
        expressions: Sequence[sympy.Expr],
        checked: bool = True,
        along: Sequence[str] = (),
    ) -> list[sympy.Expr]:
        """Add the steps of some expressions, and then of each one's slopes ``along`` some inputs.

        Each requirement is checked as early as it can be.
        """
        parts = [(rule, part) for rule in self.model.requires for part in rule.parts if checked]
        program = self.model.draft(*(part.margin for _, part in parts), *expressions)
        margins, outputs = program.outputs[: len(parts)], program.outputs[len(parts) :]
        gradients = Gradients(program.steps, along)
        slopes = [name for output in outputs for name in gradients.of(output)]
        steps = needed(gradients.steps, [*program.outputs, *slopes])
        known: Known = {
            symbol(name): builder.let(element("x", k), name) for k, name in enumerate(self.inputs)
        }
        for name, param in self.model.params.items():
            if not param.per:
                known[symbol(name)] = builder.let(number(param.value), name)
        for position, column in enumerate(self.groups, len(self.inputs)):
            known |= self._look_up(builder, column, element("x", position))
        for (rule, part), name in zip(parts, margins, strict=True):
            (margin,) = self._reach(builder, steps, [name], known)
            self.check(builder, margin, part.strict, f"{rule} does not hold")
        return self._reach(builder, steps, [*outputs, *slopes], known)

    def _reach(
        self, builder: Builder, steps: Sequence[Step], outputs: Sequence[str], known: Known
    ) -> list[sympy.Expr]:
        """Add those steps towards some names that are not yet known."""
        for step in needed(steps, outputs):
            if symbol(step.outputs[0]) in known:
                continue
            if isinstance(step, Assign):
                value = renamed(step.expression, known)
                known[symbol(step.name)] = builder.let(value, readable(step.name))
            elif isinstance(step, Solve):
                known |= self._root(builder, step, known)
            else:
                known |= self._network(builder, step, steps, known)
        return [known[symbol(name)] for name in outputs]

    def _network(self, builder: Builder, step: Dense, steps: Sequence[Step], known: Known) -> Known:
        """One call gives all that is wanted of a network at one point."""
        fitted_layers(step)
        place = step.network, step.inputs
        family = [s for s in steps if isinstance(s, Dense) and (s.network, s.inputs) == place]
        source = builder.pack([known[symbol(name)] for name in step.inputs])
        results = builder.invoke(self._networks.routine(family), source)
        names = [name for member in family for name in member.outputs]
        return {
            symbol(name): result if "`" in name else builder.let(result, name)
            for name, result in zip(names, results, strict=True)
        }

    def _root(self, builder: Builder, step: Solve, known: Known) -> Known:
        count, sides = len(step.unknowns), zip(*step.brackets, strict=True)
        ends = [builder.let(renamed(end, known)) for side in sides for end in side]
        arguments = [known[symbol(name)] for name in step.inputs]
        source = builder.pack([*[sympy.S.Zero] * count, *ends, *arguments])
        if count == 1:
            root = builder.variable(name=step.unknowns[0])
            builder.add(FindRoot(root, self._residual(step), source))
            return {symbol(step.unknowns[0]): symbol(root)}
        root = builder.variable(count)
        builder.add(FindRoots(root, self._residual(step), source, count))
        return {symbol(n): builder.let(element(root, k), n) for k, n in enumerate(step.unknowns)}

    def _residual(self, step: Solve) -> Routine:
        if (key := outline(step)) not in self._residuals:
            steps, names, jacobian = residual_program(step)
            builder = Builder(self.listing, 3 * len(names) + len(step.inputs))
            places = [*enumerate(step.unknowns), *enumerate(step.inputs, 3 * len(names))]
            known: Known = {symbol(n): builder.let(element("x", k), n) for k, n in places}
            results = self._reach(builder, steps, sum(jacobian, names), known)
            unknowns = ", ".join(repr(readable(name)) for name in step.unknowns)
            purpose = f"What is zero at the root {unknowns}, and its slopes."
            self._residuals[key] = builder.finish("residual", purpose, results)
        return self._residuals[key]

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
