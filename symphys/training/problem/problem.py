"""A least-squares problem: residuals at a vector of coordinates, and their derivatives.

Callers silence NumPy's floating-point warnings; a point with no value has infinite cost.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import sympy

from symphys.model.program.program import Program, fitted_layers
from symphys.model.rules import Inequality
from symphys.symbolic.atoms import Array
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.networks import Network
from symphys.training.problem.observations import Observations
from symphys.training.problem.sparse import Entries
from symphys.training.problem.sweep import compile_sweep

_BLOCK_VALUES = 2**22
"""A Jacobian is never held in pieces larger than this."""
_CACHED_ROWS = 8192
_CHEAP_JACOBIAN = 16


class Linearised(Protocol):
    """Residuals at one point, as solvers use them."""

    cost: float
    residuals: Array

    def pull(self, seeds: Array) -> Array:
        """Return ``J' seeds``."""

    def normal(self) -> tuple[Array, Array]:
        """Return ``J' residuals`` and ``J' J``."""

    def jacobians(self) -> Iterator[Array]:
        """Yield ``J'``, in blocks of rows."""


class Problem:
    """Compares an expression of the model with observed values, row by row.

    Residuals are divided by ``scale``, by default the spread of the observed values, so that a
    solver's tolerances mean the same in any units. A point outside ``requires`` has no cost.
    """

    def __init__(
        self,
        coordinates: Coordinates,
        observations: Observations,
        expression: sympy.Expr | None = None,
        requires: Sequence[Inequality] | None = None,
    ) -> None:
        self.coordinates, self.observations = coordinates, observations
        model = coordinates.model
        if requires is None:
            requires = [part for rule in model.requires for part in rule.parts]
        self.requires = requires
        self.expression = observations.target.expression if expression is None else expression
        program = model.draft(self.expression, *(part.margin for part in requires))
        for step in program.dense_steps:
            if step.network not in coordinates.networks:
                fitted_layers(step)
        self.steps, self.output = program.steps, program.outputs[0]
        self.fixed = {name: param for name, param in model.params.items() if param.fixed}
        self.sweep = compile_sweep(
            program.steps,
            (*coordinates.free, *self.fixed, *model.inputs),
            program.outputs,
            tuple(coordinates.free),
            tuple(coordinates.networks),
        )
        width = max(
            [
                coordinates.size,
                1,
                *(layer.bias.size for s in program.dense_steps for layer in s.layers),
            ]
        )
        self.block_rows = min(max(256, _BLOCK_VALUES // width), _CACHED_ROWS)
        self.known: list[Any] = []
        for param in self.fixed.values():
            if param.per:
                names, codes = observations.groups[param.per]
                self.known.append(np.array([param.value_for(name) for name in names])[codes])
            else:
                self.known.append(np.float64(param.start))
        self.known += [observations.columns[name] for name in model.inputs]
        self.places = [
            coordinates.first[name] + (observations.groups[param.per][1] if param.per else 0)
            for name, param in coordinates.free.items()
        ]
        self.sparse = not coordinates.networks and coordinates.size > 12 * len(self.places)
        self.observed = observations.observed
        self.scale = _spread(self.observed)
        weights = observations.weights
        self.factors: Any = 1 / self.scale
        if weights is not None:
            self.factors = np.sqrt(weights / weights[weights > 0].mean()) / self.scale
        rounding = np.finfo(float).eps * self.observed * self.factors
        self.floor = float(rounding @ rounding)
        """A cost that rounding alone could cause."""

    def take(self, rows: Any) -> Problem:
        """Return the problem on some of its rows, with the same scale."""
        part = object.__new__(Problem)
        vars(part).update(vars(self))
        part.known = [value[rows] if value.ndim else value for value in self.known]
        part.places = [place if isinstance(place, int) else place[rows] for place in self.places]
        part.observed = self.observed[rows]
        if not isinstance(self.factors, float):
            part.factors = self.factors[rows]
        return part

    def traced(self, program: Program, vector: Any) -> list[Any]:
        """Return a program's outputs at the rows, from a vector that autograd may be tracing."""
        import autograd.numpy as anp

        coordinates = self.coordinates
        constants = dict(zip(self.fixed, self.known, strict=False))
        for (name, param), place in zip(coordinates.free.items(), self.places, strict=True):
            constants[name] = anp.exp(vector[place]) if param.log else vector[place]
        stacks = {
            key: network.traced_layers(vector[coordinates.spans[key]])
            for key, network in coordinates.networks.items()
            if isinstance(network, Network)
        }
        return program.bind(constants, stacks, traced=True)(*self.known[len(self.fixed) :])

    def blocks(self) -> Iterator[Problem]:
        size = self.block_rows
        return (self.take(slice(at, at + size)) for at in range(0, len(self.observed), size))

    def at(self, vector: Array) -> Point | Blocked:
        if len(self.observed) > self.block_rows and not self.sparse:
            return Blocked(self, vector)
        return Point(self, vector)


class Point:
    """A problem evaluated at one vector."""

    def __init__(self, problem: Problem, vector: Array) -> None:
        self.problem, self.vector = problem, vector
        coordinates = problem.coordinates
        self.values = values = coordinates.values(vector)
        passed: list[Any] = []
        for key in problem.sweep.networks:
            network = coordinates.networks[key]
            passed += [network.forward, network.backward, vector[coordinates.spans[key]]]
        self.predicted, *rest = problem.sweep.function(
            *passed, problem.observed, *[values[place] for place in problem.places], *problem.known
        )
        self.slopes = rest[len(problem.requires) :]
        self.residuals = (self.predicted - problem.observed) * problem.factors
        self.inside = True
        for part, margin in zip(problem.requires, rest, strict=False):
            least = margin.min()
            self.inside = self.inside and (least > 0 if part.strict else least >= 0)
        cost = float(self.residuals @ self.residuals)
        self.cost = cost if self.inside and cost < math.inf else math.inf

    def networks(self) -> Iterator[tuple[Any, Any, list[Any]]]:
        """Yield each network's key, its trace, and the slopes with respect to its outputs."""
        rest = self.slopes[len(self.problem.places) :]
        for key in self.problem.sweep.networks:
            count = self.problem.coordinates.networks[key].width
            yield key, rest[0], rest[1 : 1 + count]
            rest = rest[1 + count :]

    def jacobian(self) -> Array:
        """Return the derivative of each residual, in shape (coordinates, rows)."""
        problem, coordinates = self.problem, self.problem.coordinates
        jacobian = np.zeros((coordinates.size, len(problem.observed)))
        for place, slope in zip(problem.places, self.slopes, strict=False):
            if isinstance(place, int):
                jacobian[place] = slope
            else:
                jacobian[place, np.arange(len(place))] = slope
        physical = jacobian[: coordinates.physical]
        physical *= np.where(coordinates.logs, self.values, 1.0)[:, None]
        for key, trace, slopes in self.networks():
            jacobian[coordinates.spans[key]] = coordinates.networks[key].jacobian(trace, slopes).T
        jacobian *= problem.factors
        if not math.isfinite(jacobian.sum()):
            self._mend(jacobian)
        return jacobian

    def _mend(self, jacobian: Array) -> None:
        """Difference the entries that the chain rule leaves as 0 × ∞, as in (k*x)**p at x = 0."""
        coordinates = self.problem.coordinates
        broken = ~np.isfinite(jacobian)
        for index in np.flatnonzero(broken.any(axis=1) & ~coordinates.is_weight):
            moved = self.vector.copy()
            step = 1e-7 * (abs(moved[index]) or 1.0)
            moved[index] += step if moved[index] + step <= coordinates.high[index] else -step
            change = Point(self.problem, moved).residuals - self.residuals
            jacobian[index, broken[index]] = change[broken[index]] / (moved - self.vector)[index]
        np.nan_to_num(jacobian, copy=False, posinf=0, neginf=0)

    def jacobians(self) -> Iterator[Array]:
        if len(self.residuals) <= self.problem.block_rows:
            yield self.jacobian()
        else:
            yield from (Point(block, self.vector).jacobian() for block in self.problem.blocks())

    def entries(self) -> Entries | None:
        """Return the Jacobian's few entries in each row, if many groups leave it mostly zero."""
        problem, coordinates = self.problem, self.problem.coordinates
        if not problem.sparse:
            return None
        rows, scales = len(problem.observed), np.where(coordinates.logs, self.values, 1.0)
        places = np.empty((len(problem.places), rows), int)
        values = np.empty(places.shape)
        for index, place in enumerate(problem.places):
            places[index], values[index] = place, self.slopes[index] * scales[place]
        values *= problem.factors
        if not math.isfinite(values.sum()):
            parts = np.split(places, range(problem.block_rows, rows, problem.block_rows), axis=1)
            mended = zip(self.jacobians(), parts, strict=True)
            values = np.hstack([np.take_along_axis(block, own, 0) for block, own in mended])
        return Entries(places, values, coordinates.size)

    def normal(self) -> tuple[Array, Array]:
        if entries := self.entries():
            return entries.times(self.residuals), entries.gram()
        jacobian = self.jacobian()
        return jacobian @ self.residuals, jacobian @ jacobian.T

    def pull(self, seeds: Array) -> Array:
        problem, coordinates = self.problem, self.problem.coordinates
        pulled, scaled = np.zeros(coordinates.size), seeds * problem.factors
        for place, slope in zip(problem.places, self.slopes, strict=False):
            if isinstance(place, int):
                pulled[place] = (slope * scaled).sum()
            else:
                pulled += np.bincount(place, slope * scaled, coordinates.size)
        if coordinates.physical:
            pulled[: coordinates.physical] *= np.where(coordinates.logs, self.values, 1.0)
        for key, trace, slopes in self.networks():
            network = coordinates.networks[key]
            pulled[coordinates.spans[key]] = network.gradient(trace, [s * scaled for s in slopes])
        if math.isfinite(pulled.sum()):
            return pulled
        return entries.times(seeds) if (entries := self.entries()) else self.jacobian() @ seeds


class Blocked:
    """A point of a problem so large that its rows are visited a block at a time."""

    def __init__(self, problem: Problem, vector: Array) -> None:
        self.problem, self.vector = problem, vector
        self.cost, self.inside, parts = 0.0, True, []
        self._normals: list[tuple[Array, Array]] = []
        for point in self._points():
            parts.append(point.residuals)
            self.cost, self.inside = self.cost + point.cost, self.inside and point.inside
            # Most points are accepted, and this saves them a second visit to the rows.
            if len(vector) <= _CHEAP_JACOBIAN and self.cost < math.inf:
                self._normals.append(point.normal())
        self.residuals = np.concatenate(parts)

    def _points(self) -> Iterator[Point]:
        return (Point(block, self.vector) for block in self.problem.blocks())

    def jacobians(self) -> Iterator[Array]:
        return (point.jacobian() for point in self._points())

    def normal(self) -> tuple[Array, Array]:
        size = len(self.vector)
        gradient, gram = np.zeros(size), np.zeros((size, size))
        for own_gradient, own_gram in self._normals or map(Point.normal, self._points()):
            gradient += own_gradient
            gram += own_gram
        return gradient, gram

    def pull(self, seeds: Array) -> Array:
        pulled = np.zeros(len(self.vector))
        for point in self._points():
            own, seeds = np.split(seeds, [len(point.residuals)])
            pulled += point.pull(own)
        return pulled


def jacobian_root(point: Linearised) -> Array:
    """Return a matrix with the same Gram matrix as the Jacobian, which is never held whole."""
    if isinstance(point, Point) and (entries := point.entries()):
        return entries.root()
    blocks = point.jacobians()
    root: Any = next(blocks).T
    for block in blocks:
        root = np.linalg.qr(np.vstack([root, block.T]), "r")
    return root


def _spread(values: Array) -> float:
    size = float(np.abs(values).max())
    if not size:
        return 1.0
    centred = values / size
    centred -= centred.sum() / len(values)
    spread = math.sqrt(centred @ centred / len(values))
    return size * (spread if spread > 1e-12 else 1.0)
