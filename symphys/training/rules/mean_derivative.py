"""The Taylor paper's penalty for breaking a rule."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sympy

from symphys.display import progress
from symphys.errors import FitError, ModelError
from symphys.model.rules import Rule
from symphys.model.values import as_count, as_number
from symphys.symbolic.atoms import Array, Slope, symbol
from symphys.training.networks.scaling import spread
from symphys.training.optimisers.descent import Adam, Stepper
from symphys.training.problem.losses import Reward
from symphys.training.problem.problem import Problem, Residual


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

    def minimise(
        self, problem: Problem, rules: Sequence[Rule], vector: Array, scale: float
    ) -> Array:
        """``scale`` is the spread of the target."""
        model = problem.coordinates.model
        margins = [model.expression(part.margin) for rule in rules for part in rule.parts]
        rewards = [Reward(self.weight * _reach(problem, vector, m) / scale) for m in margins]
        rewarded = Problem(
            problem.coordinates,
            (Residual(problem.data.response.of(margins), tuple(rewards)),),
            problem.prior,
        )
        stepper = Stepper(settings := Adam(), problem.space, vector)
        for _ in progress(range(self.steps), "Mean-derivative loss"):
            costs, gradients = zip(
                *(p.gradient(stepper.vector) for p in (problem, rewarded)), strict=True
            )
            if not (math.isfinite(sum(costs)) and np.isfinite(gradient := sum(gradients)).all()):
                raise FitError("The mean-derivative loss drove the model out of its valid range.")
            stepper.step(gradient * problem.space.units / problem.rows, settings.rate)
        return stepper.vector


def _reach(problem: Problem, vector: Array, margin: sympy.Expr) -> float:
    """Return the product of the spreads of all that the margin differentiates by."""
    by = [symbol(variable.name) for slope in margin.atoms(Slope) for variable in slope.args[1:]]
    return float(spread(problem.data.response.of(by).at(vector).values.T)[1].prod()) if by else 1.0
