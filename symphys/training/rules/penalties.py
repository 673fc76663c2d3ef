"""The two penalties for breaking a rule: our hinge, and the paper's mean derivative."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import sympy

from symphys.display import progress
from symphys.errors import FitError, ModelError
from symphys.model.rules import Rule
from symphys.model.values import as_count, as_number
from symphys.symbolic.atoms import Array, Slope
from symphys.training.optimisers.descent import Adam
from symphys.training.optimisers.lbfgs import Penalty, lbfgs, objective
from symphys.training.optimisers.marquardt import marquardt
from symphys.training.problem.problem import Problem
from symphys.training.problem.scaling import spread
from symphys.training.recipes import ridge_path
from symphys.training.rules import margins


class Hinge(NamedTuple):
    """Costs ``(stiffness * (room - margin))²`` at each point whose margin is under its room."""

    margin: margins.Margin
    room: Array
    stiffness: float


class Anchor(NamedTuple):
    """Costs ``strength * |weights - vector|²``, which is weight decay if the vector is zero."""

    vector: Array
    strength: float


class _Penalised:
    """A problem's residuals at one vector, followed by the hinges' and the anchor's."""

    def __init__(
        self, problem: Problem, hinges: Sequence[Hinge], anchor: Anchor, vector: Array
    ) -> None:
        self.fit, self.terms = problem.at(vector), []
        self.tether = math.sqrt(anchor.strength) * problem.coordinates.is_weight
        self.parts = [self.fit.residuals, self.tether * (vector - anchor.vector)]
        for hinge in hinges:
            values, terms = hinge.margin(vector)
            # A point where the margin has no value is the audit's to report.
            short = np.where(np.isfinite(values), np.minimum(values - hinge.room, 0), 0)
            self.parts.append(hinge.stiffness * short)
            self.terms.append((terms, hinge.stiffness, np.flatnonzero(short)))
        self.residuals = np.concatenate(self.parts)
        cost = float(self.residuals @ self.residuals)
        self.cost = cost if self.fit.cost + cost < math.inf else math.inf

    def pull(self, seeds: Array) -> Array:
        own, anchored, *hinged = np.split(seeds, np.cumsum(list(map(len, self.parts[:-1]))))
        pulled = self.fit.pull(own) + self.tether * anchored
        for (terms, stiffness, active), part, seed in zip(
            self.terms, self.parts[2:], hinged, strict=True
        ):
            if active.size:
                pulled += margins.pull(terms, stiffness * seed * (part < 0))
        return pulled

    def jacobians(self) -> Iterator[Array]:
        yield from self.fit.jacobians()
        yield np.diag(self.tether)
        for (terms, stiffness, _), part in zip(self.terms, self.parts[2:], strict=True):
            yield np.where(part < 0, stiffness * margins.jacobian(terms, slice(None)), 0)

    def normal(self) -> tuple[Array, Array]:
        gradient, gram = self.fit.normal()
        gradient += self.tether * self.parts[1]
        gram.flat[:: len(gram) + 1] += self.tether**2
        for (terms, stiffness, active), part in zip(self.terms, self.parts[2:], strict=True):
            if active.size:
                jacobian = stiffness * margins.jacobian(terms, active)
                gradient += jacobian @ part[active]
                gram += jacobian @ jacobian.T
        return gradient, gram


def minimise_hinged(
    problem: Problem, hinges: Sequence[Hinge], anchor: Anchor, vector: Array
) -> Array:
    """Return a vector that trades the problem's cost against the hinges."""
    coordinates = problem.coordinates

    def at(vector: Array) -> _Penalised:
        return _Penalised(problem, hinges, anchor, vector)

    def loss(vector: Array) -> tuple[float, Array]:
        point = at(vector)
        return point.cost, 2 * point.pull(point.residuals)

    if not coordinates.networks:
        return marquardt(at, coordinates, vector, 300).vector
    if ridge_path.suits_marquardt(problem):
        steps = 60 if coordinates.size < 300 else 25
        return marquardt(at, coordinates, vector, steps, tolerance=1e-4).vector
    return lbfgs(loss, coordinates, vector, 300, 1e-3).vector


@dataclass(frozen=True)
class MeanDerivative:
    """The paper's physics loss, for comparison. Pass it to `fit` as ``enforce``.

    After an ordinary fit, Adam takes ``steps`` steps on the mean squared error minus ``weight``
    times each rule's mean margin at the data rows, in standardised units. That loss has no
    lower bound, and says nothing of other points, so expect a worse fit and no proof.
    """

    weight: float = 0.1
    steps: int = 1000

    def __post_init__(self) -> None:
        as_count(self.steps, "steps")
        if as_number(self.weight, "weight") < 0:
            raise ModelError(f"weight cannot be negative, as {self.weight} is.")

    def penalty(self, problem: Problem, rules: Sequence[Rule]) -> Penalty:
        """Return the term that is added to the squared residuals, for autograd to differentiate."""
        model, each_row = problem.coordinates.model, np.ones(len(problem.observed))
        expressions = [model.expression(part.margin) for rule in rules for part in rule.parts]
        factors = [-self.weight / _unit(problem, e) * each_row for e in expressions]
        program = model.draft(*expressions)

        def penalty(vector: Any) -> Any:
            values = problem.traced(program, vector)
            return sum((v * factor).sum() for v, factor in zip(values, factors, strict=True))

        return penalty

    def minimise(self, problem: Problem, rules: Sequence[Rule], vector: Array) -> Array:
        coordinates, rows, settings = problem.coordinates, problem.observations, Adam()
        loss, units = objective(problem, penalty=self.penalty(problem, rules)), coordinates.units()
        mean, square = np.zeros(len(vector)), np.zeros(len(vector))
        for step in progress(range(1, self.steps + 1), "Mean-derivative loss"):
            cost, gradient = loss(vector)
            if not (math.isfinite(cost) and np.isfinite(gradient).all()):
                raise FitError("The mean-derivative loss drove the model out of its valid range.")
            direction = settings.direction(gradient * units / len(rows), mean, square, step)
            vector = vector - settings.rate * units * direction
            vector = np.clip(vector, coordinates.low, coordinates.high)
        return vector


def _unit(problem: Problem, margin: sympy.Expr) -> float:
    """The target's spread, over the spread of each input that the margin differentiates by."""
    by = [variable.name for slope in margin.atoms(Slope) for variable in slope.args[1:]]
    return problem.scale / math.prod(
        float(spread(problem.observations.columns[name])[1]) for name in by
    )
