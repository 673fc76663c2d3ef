"""The fast path of a response: the compiled evaluator in place of autograd.

It gives what `Traced` gives, several times sooner for laws and small networks.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from symphys.kernels.evaluator.columns import Columns
from symphys.kernels.evaluator.tape import Tape
from symphys.model.program.lowering import Shape, Structure, flat_weights, products_in, shape_of
from symphys.model.program.program import Program, fitted_layers
from symphys.model.program.steps import Solve, dense_in
from symphys.symbolic.atoms import Array
from symphys.training.optimisers.interface import Tapes
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.losses import Misfit
from symphys.training.problem.tapes import Free, Kind, Plan, tape_of
from symphys.training.rows.points import Points

_MOST_PRODUCTS = 3000
"""Past this many products with weights in a row, matrix products are as fast."""
MOST_SUMMED_WEIGHTS = 400
"""A tape finds each row's own slopes, which is wasteful if only their sum is wanted."""
_structures: WeakKeyDictionary[Program, Structure] = WeakKeyDictionary()


class Taped:
    """A response's plan, and the scalars that do not change during a fit."""

    def __init__(self, plan: Plan, fixed: Array, coordinates: Coordinates) -> None:
        self.plan, self.fixed, self.coordinates = plan, fixed, coordinates
        self._tapes: dict[Kind, Tape] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_tapes": {}}

    @classmethod
    def of(
        cls,
        coordinates: Coordinates,
        program: Program,
        strict: Sequence[bool],
        known: Mapping[str, Any],
    ) -> Taped | None:
        """Return None where autograd is about as fast."""
        networks, steps = coordinates.networks, dense_in(program.steps)
        frozen = {s.network: fitted_layers(s) for s in steps if s.network not in networks}
        shapes: dict[Any, Shape] = {key: shape_of(layers) for key, layers in frozen.items()}
        for key, network in networks.items():
            sizes = [(inputs - 1, units) for inputs, units in network.stack.shapes]
            shapes[key] = tuple(zip(sizes, network.stack.activations, strict=True))
        if products_in(program.steps, shapes) > _MOST_PRODUCTS:
            return None
        scalars = {name: value for name, value in known.items() if not value.ndim}
        plan = Plan(
            _structure_of(program),
            tuple(strict),
            tuple(name for name in known if name not in scalars),
            tuple(scalars),
            tuple(
                Free(k, p.log, len(coordinates.labels.get(p.per or "", ())))
                for k, p in coordinates.free.items()
            ),
            tuple((key, shapes[key]) for key in networks),
            tuple((key, shapes[key]) for key in frozen),
        )
        scales = [part for net in networks.values() for part in (*net.inputs, *net.outputs)]
        fixed = np.concatenate([[*scalars.values()], *scales, *flat_weights(frozen.values())])
        return cls(plan, fixed, coordinates)

    def run(self, kind: Kind, columns: Columns, moving: Array, width: int = 1) -> Array:
        """Return a tape's outputs as a matrix, with ``width`` of them side by side in each row."""
        tape = self.tape(kind)
        results = np.empty((tape.outputs // width, width * columns.rows))
        tape.run(columns, self.scalars(moving), results)
        return results

    def tape(self, kind: Kind) -> Tape:
        if (tape := self._tapes.get(kind)) is None:
            tape = self._tapes[kind] = tape_of(self.plan, kind)
        return tape

    def scalars(self, moving: Array) -> Array:
        return np.concatenate((moving, self.fixed)) if self.fixed.size else moving


def _structure_of(program: Program) -> Structure:
    if (known := _structures.get(program)) is None:
        known = _structures[program] = Structure.of(program.steps, program.outputs)
    return known


class Evaluated:
    """An `Evaluation` by the compiled evaluator."""

    def __init__(
        self,
        taped: Taped,
        known: Mapping[str, Any],
        rows: int,
        parameters: Sequence[Any],
        vector: Array,
        summed: bool,
    ) -> None:
        plan, self.taped, self.rows, self.summed = taped.plan, taped, rows, summed
        pairs = list(zip(plan.free, parameters, strict=True))
        self.columns = [known[name] for name in plan.columns] + [v for f, v in pairs if f.groups]
        shared = [value for free, value in pairs if not free.groups]
        self.moving = np.concatenate([shared, vector[taped.coordinates.physical :]])
        found = taped.run("values", Columns(self.columns, rows), self.moving)
        count = len(found) - len(plan.strict)
        self.values: Array = found[:count]
        self.margins: Sequence[Any] = list(found[count:])

    def slopes(self, seeds: Array) -> Sequence[Array]:
        coordinates, count = self.taped.coordinates, len(self.taped.plan.free)
        found = self.taped.run("slopes", Columns([*self.columns, *seeds], self.rows), self.moving)
        weights = found[count:].sum(axis=1) if self.summed else found[count:]
        first, spans = coordinates.physical, coordinates.spans.values()
        return [*found[:count], *(weights[s.start - first : s.stop - first] for s in spans)]


class Misfits:
    """Squared errors and their Jacobian, straight from a vector in one pass of the evaluator."""

    def __init__(
        self, taped: Taped, known: Mapping[str, Any], points: Points, losses: Sequence[Misfit]
    ) -> None:
        given = [known[name] for name in taped.plan.columns]
        given += [points.groups[p.per][1] for p in taped.coordinates.free.values() if p.per]
        given += [loss.observed for loss in losses] + [loss.factors for loss in losses]
        self.taped, self.columns, self.targets = taped, Columns(given, points.rows), len(losses)
        # With weights the Jacobian is most of the work, unless a root would be sought again.
        steps = taped.plan.structure.steps
        self.eager = not taped.plan.trained or any(isinstance(step, Solve) for step in steps)

    def at(self, vector: Array, linearised: bool) -> Array:
        """Return the residuals as a matrix's first row, and if asked the Jacobian as the others."""
        kind: Kind = "linearised" if linearised else "residuals"
        return self.taped.run(kind, self.columns, vector, self.targets)

    def tapes(self) -> Tapes:
        sloped = self.taped.tape("linearised")
        plain = sloped if self.eager else self.taped.tape("residuals")
        return Tapes(plain, sloped, self.columns, self.targets, self.taped.fixed)

    def products(self, vector: Array) -> Array:
        """Return the Gram matrix of that matrix, which is never made."""
        tape = self.taped.tape("products")
        triangle = np.empty(tape.header.totals)
        tape.run(self.columns, self.taped.scalars(vector), triangle)
        return triangle.take(_places_in_triangle(len(vector) + 1))


@cache
def _places_in_triangle(size: int) -> np.ndarray:
    places, (rows, columns) = np.zeros((size, size), int), np.triu_indices(size)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return places
