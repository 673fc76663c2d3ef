"""The least-squares problem of a chain of steps, in which each row remembers the earlier ones."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from symphys.model.model import Model
from symphys.rheology.kinetics.history import Indices, Steps
from symphys.rheology.kinetics.simulation import carry
from symphys.symbolic.atoms import Array
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.observations import Observations
from symphys.training.problem.sweep import compile_sweep

# At a rate of exactly zero the slope with respect to the exponent would be 0 × ∞.
_LEAST_RATE = 1e-200


class ChainProblem:
    """Compares log10 viscosity at the ends of some steps with what was observed there."""

    scale = 1.0

    def __init__(self, model: Model, steps: Steps, rows: Indices, observed: Observations) -> None:
        self.coordinates, self.observations = Coordinates(model, observed), observed
        self.ends = steps.ends[rows]
        self.floor = len(rows) * (4 * np.finfo(float).eps) ** 2
        rate = np.maximum(np.abs(steps.columns["shear_rate"]), _LEAST_RATE)
        fixed = {name: np.float64(p.value) for name, p in model.params.items() if p.fixed}
        self.known: dict[str, Any] = steps.columns | {"shear_rate": rate} | fixed
        self.at_ends = [v[self.ends] if v.ndim else v for v in self.known.values()]

        free = ("S_before", *self.coordinates.free)

        def with_slopes(quantity: str) -> Callable[..., list[Any]]:
            program = model.program(quantity)
            sweep = compile_sweep(program.steps, (*free, *self.known), program.outputs, free, ())
            return partial(sweep.function, None)

        self.structure, self.target = with_slopes("S"), with_slopes(observed.target.text)

    def at(self, vector: Array) -> ChainPoint:
        return ChainPoint(self, vector)


class ChainPoint:
    """A chain evaluated at one vector of coordinates."""

    def __init__(self, problem: ChainProblem, vector: Array) -> None:
        self.problem, self.vector = problem, vector
        self.values = problem.coordinates.values(vector)
        added, self.memory, *_ = problem.structure(0.0, *self.values, *problem.known.values())
        self.before = np.roll(carry(self.memory, added), 1)
        predicted, *self.slopes = problem.target(
            self.before[problem.ends], *self.values, *problem.at_ends
        )
        self.residuals = predicted - problem.observations.observed
        cost = float(self.residuals @ self.residuals)
        self.cost = cost if cost < math.inf else math.inf

    @cached_property
    def jacobian(self) -> Array:
        """The derivative of each residual, in shape (coordinates, rows)."""
        problem = self.problem
        slopes = problem.structure(self.before, *self.values, *problem.known.values())
        added = np.array(np.broadcast_arrays(*slopes)[2:])
        # The slopes of the structure obey the same recurrence as the structure does.
        inherited = carry(self.memory, added.T).T[:, problem.ends - 1]
        through, *own = np.broadcast_arrays(*self.slopes)
        by_value = np.array(own) + through * inherited
        return by_value * np.where(problem.coordinates.logs, self.values, 1.0)[:, None]

    def jacobians(self) -> Iterator[Array]:
        yield self.jacobian

    def normal(self) -> tuple[Array, Array]:
        return self.jacobian @ self.residuals, self.jacobian @ self.jacobian.T

    def pull(self, seeds: Array) -> Array:
        return self.jacobian @ seeds
