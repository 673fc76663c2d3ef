"""The least-squares problem of a chain of steps, in which each row remembers the earlier ones."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from symphys.model.model import Model
from symphys.model.program.calculus import Differentiator
from symphys.model.program.program import Program
from symphys.model.program.steps import Assign
from symphys.rheology.kinetics.history import Indices, Steps
from symphys.rheology.kinetics.simulation import carry
from symphys.symbolic.atoms import Array, Slope, symbol
from symphys.training.optimisers.interface import Linearised
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.observations import Observations

# At a rate of exactly zero the slope with respect to the exponent would be 0 × ∞.
_LEAST_RATE = 1e-200


class ChainProblem:
    """Compares log10 viscosity at the ends of some steps with what was observed there."""

    noise, residuals = None, ()

    def __init__(self, model: Model, steps: Steps, rows: Indices, observed: Observations) -> None:
        self.coordinates, self.observations = Coordinates(model, observed.points), observed
        self.space, self.prior = self.coordinates.space, self.coordinates.decay(0.0)
        self.ends = steps.ends[rows]
        self.floor = len(rows) * (4 * np.finfo(float).eps) ** 2
        rate = np.maximum(np.abs(steps.columns["shear_rate"]), _LEAST_RATE)
        fixed = {name: np.float64(p.value) for name, p in model.params.items() if p.fixed}
        self.known: dict[str, Any] = steps.columns | {"shear_rate": rate} | fixed
        self.at_ends = [v[self.ends] if v.ndim else v for v in self.known.values()]

        free = ("S_before", *self.coordinates.free)

        def with_slopes(quantity: str) -> Callable[..., list[Any]]:
            builder, value = Differentiator(model.steps), model.expression(quantity)
            for place, part in enumerate([value, *(Slope(value, symbol(name)) for name in free)]):
                builder.add(Assign(f"`{place}", builder.expand(part)))
            outputs = tuple(f"`{place}" for place in range(1 + len(free)))
            return Program((*free, *self.known), {}, tuple(builder.steps), outputs).function

        self.structure, self.target = with_slopes("S"), with_slopes(observed.target.text)

    def at(self, vector: Array) -> ChainPoint:
        return ChainPoint(self, vector)


class ChainPoint(Linearised):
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
    def _jacobian(self) -> Array:
        """The derivative of each residual, in shape (coordinates, rows)."""
        problem = self.problem
        slopes = problem.structure(self.before, *self.values, *problem.known.values())
        added = np.array(np.broadcast_arrays(*slopes)[2:])
        # The slopes of the structure obey the same recurrence as the structure does.
        inherited = carry(self.memory, added.T).T[:, problem.ends - 1]
        through, *own = np.broadcast_arrays(*self.slopes)
        by_value = np.array(own) + through * inherited
        return by_value * np.where(problem.coordinates.logs, self.values, 1.0)[:, None]

    def jacobians(self) -> Iterator[tuple[Any, Array]]:
        yield slice(None), self._jacobian
