"""Expressions of a model at some points, as functions of a fit's coordinates."""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import sympy
from autograd import make_vjp
from autograd.tracer import getval

from symphys.model.program.dense import stack
from symphys.model.program.program import fitted_layers
from symphys.model.program.steps import Dense, dense_in, needed
from symphys.model.rule_parts import Part
from symphys.symbolic.atoms import Array
from symphys.training.networks.network import NetworkKey
from symphys.training.optimisers.interface import Grouped, Jacobian
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.losses import Misfit
from symphys.training.problem.primitives import Run, downstream, rows_of
from symphys.training.problem.taped import MOST_SUMMED_WEIGHTS, Evaluated, Misfits, Taped
from symphys.training.rows.points import Points

_BLOCK_VALUES = 2**22
"""A Jacobian is never held in pieces larger than this."""
_CACHED_ROWS = 8192
_MOST_PHYSICAL = 200


class Evaluation(Protocol):
    """The expressions' ``values`` at one vector, and the ``margins`` of the requirements."""

    values: Array
    margins: Sequence[Any]

    def slopes(self, seeds: Array) -> Sequence[Array]:
        """Return the derivative of ``(seeds * values).sum(axis=0)`` at each row.

        There is an array of rows for each free parameter, in the user's units. Then for each
        network there is a matrix of weights by rows, or its sum over the rows if that was asked.
        """


class Response:
    """``requires`` must hold at every point, or the response has no value."""

    resolution = float(np.finfo(float).eps)
    """The relative error of a value."""

    def __init__(
        self,
        coordinates: Coordinates,
        expressions: Sequence[sympy.Expr],
        points: Points,
        requires: Sequence[Part] = (),
    ) -> None:
        self.coordinates, self.expressions = coordinates, tuple(expressions)
        self.points, self.requires = points, tuple(requires)
        self.program = coordinates.model.draft(*expressions, *(part.margin for part in requires))
        widths = [1, coordinates.size - coordinates.space.per_group * coordinates.space.groups]
        for step in dense_in(self.program.steps):
            if step.network not in coordinates.networks:
                widths += [layer.bias.size for layer in fitted_layers(step)]
        self.width = max(widths)
        self.known = points.values(coordinates.model, coordinates.free)

    @property
    def rows(self) -> int:
        return self.points.rows

    @cached_property
    def taped(self) -> Taped | None:
        strict = [part.strict for part in self.requires]
        return Taped.of(self.coordinates, self.program, strict, self.known)

    def misfits(self, losses: Sequence[Any]) -> Misfits | None:
        """Return the quickest way to the residuals, if they are plain errors of this class's."""
        plain = type(self) is Response and all(isinstance(loss, Misfit) for loss in losses)
        if (
            not plain
            or self.coordinates.physical > _MOST_PHYSICAL
            or self.coordinates.grouped_by
            or not self.taped
        ):
            return None
        return Misfits(self.taped, self.known, self.points, losses)

    def of(self, expressions: Sequence[sympy.Expr]) -> Response:
        """Return other expressions at the same points, with no requirements."""
        return type(self)(self.coordinates, expressions, self.points)

    def take(self, rows: Any) -> Response:
        """Return the response at some of its rows."""
        part = copy(self)
        if type(self) is Response:
            part.taped = self.taped
        part.points = self.points.take(rows)
        part.known = {name: v[rows] if v.ndim else v for name, v in self.known.items()}
        return part

    def blocks(self) -> list[slice]:
        """Return pieces of the rows that are small enough to evaluate at once."""
        size = min(max(256, _BLOCK_VALUES // self.width), _CACHED_ROWS)
        return [slice(start, start + size) for start in range(0, self.rows, size)]

    def parameters(self, vector: Array) -> list[Any]:
        """Return each free parameter's value: one number, or one for each row."""
        coordinates, groups = self.coordinates, self.points.groups
        values = coordinates.values(vector)
        return [
            values[coordinates.places[name]][groups[param.per][1] if param.per else 0]
            for name, param in coordinates.free.items()
        ]

    def at(self, vector: Array, summed: bool = False) -> Evaluation:
        """Evaluate. With ``summed``, the slopes by the weights are summed over the rows."""
        if not self.taped or (summed and self.width > MOST_SUMMED_WEIGHTS):
            return Traced(self, vector, summed)
        return Evaluated(self.taped, self.known, self.rows, self.parameters(vector), vector, summed)

    def features(self, vector: Array) -> dict[NetworkKey, Array]:
        """Return the inputs that each trained network sees, side by side if it is run again."""
        # After a root, its body can run again at the solution.
        steps = [own for step in self.program.steps for own in (step, *getattr(step, "body", ()))]
        sites = [
            step
            for step in steps
            if isinstance(step, Dense) and step.network in self.coordinates.networks
        ]
        names = tuple(dict.fromkeys(name for step in sites for name in step.inputs))
        program, known = (
            replace(self.program, steps=needed(steps, names), outputs=names),
            self.known,
        )
        if not known.keys() >= set(names):
            if not (taped := Taped.of(self.coordinates, program, (), known)):
                seen = Traced(self, vector, True).run.features
                return {key: np.hstack(own) for key, own in seen.items() if own}
            found = Evaluated(taped, known, self.rows, self.parameters(vector), vector, True)
            known = dict(zip(names, found.values, strict=True))
        matrices: dict[NetworkKey, list[Array]] = {key: [] for key in self.coordinates.networks}
        for step in sites:
            matrices[step.network].append(stack([known[name] for name in step.inputs], self.rows))
        return {key: np.hstack(own) for key, own in matrices.items() if own}

    def holds(self, evaluation: Evaluation) -> bool:
        """Whether the requirements hold at every row."""
        return all(
            margin.min() > 0 if part.strict else margin.min() >= 0
            for part, margin in zip(self.requires, evaluation.margins, strict=True)
        )

    def jacobian(self, evaluation: Evaluation, vector: Array, seeds: Array) -> Jacobian:
        """Return the derivative of ``(seeds * values).sum(axis=0)`` by the coordinates."""
        coordinates, space = self.coordinates, self.coordinates.space
        physical, weights = self._slopes(evaluation, vector, seeds)
        skipped = space.per_group * space.groups
        shared = np.zeros((coordinates.size - skipped, self.rows))
        for (name, param), slope in list(zip(coordinates.free.items(), physical, strict=True))[
            space.per_group :
        ]:
            first = coordinates.places[name].start - skipped
            if param.per:
                shared[first + self.points.groups[param.per][1], np.arange(self.rows)] = slope
            else:
                shared[first] = slope
        if weights:
            np.concatenate(weights, out=shared[coordinates.physical - skipped :])
        if not skipped:
            return shared
        codes = self.points.groups[coordinates.grouped_by][1]
        return Grouped(np.array(physical[: space.per_group]), codes, space.groups, shared)

    def jacobians(self, evaluation: Evaluation, seeds: Array) -> Array | None:
        """Return each expression's `jacobian` side by side, if that is quicker than one by one."""
        return None

    def gradient(self, evaluation: Evaluation, vector: Array, seeds: Array) -> Array:
        """Return the sum of `jacobian` over the rows, from an evaluation that is summed."""
        physical, weights = self._slopes(evaluation, vector, seeds)
        sums = [
            np.bincount(self.points.groups[p.per][1], slope, len(self.coordinates.labels[p.per]))
            if p.per
            else slope.sum(keepdims=True)
            for p, slope in zip(self.coordinates.free.values(), physical, strict=True)
        ]
        return np.concatenate([*sums, *weights])

    def _slopes(
        self, evaluation: Evaluation, vector: Array, seeds: Array
    ) -> tuple[list[Array], list[Array]]:
        """Return the slopes by each parameter's coordinate, and those by each network's weights."""
        slopes, physical = evaluation.slopes(seeds), []
        for (name, param), value, slope in zip(
            self.coordinates.free.items(), self.parameters(vector), slopes, strict=False
        ):
            slope = slope * value if param.log else slope
            if not math.isfinite(slope.sum()):
                slope = np.where(np.isfinite(slope), slope, self._limit(name, vector, seeds))
            physical.append(slope)
        weights = slopes[len(physical) :]
        return physical, [w if math.isfinite(w.sum()) else _finite(w) for w in weights]

    def _limit(self, name: str, vector: Array, seeds: Array) -> Array:
        """Difference the slopes that the chain rule leaves as 0 × ∞, as in (k*x)**p at x = 0."""
        place, moved = self.coordinates.places[name], vector.copy()
        step = 1e-7 * (np.abs(vector[place]).max() or 1.0)
        step *= 1 if (vector[place] + step <= self.coordinates.space.high[place]).all() else -1
        moved[place] += step
        change = self.at(moved).values - self.at(vector).values
        return _finite((seeds * change).sum(axis=0) / step)


def _finite(values: Array) -> Array:
    return np.nan_to_num(values, posinf=0, neginf=0)


class Traced:
    """An `Evaluation` by autograd."""

    margins: Sequence[Any]

    def __init__(self, response: Response, vector: Array, summed: bool) -> None:
        coordinates, program, rows = response.coordinates, response.program, response.rows
        count, keys = len(response.expressions), list(coordinates.networks)
        copies = [value + np.zeros(rows) for value in response.parameters(vector)]
        for span in coordinates.spans.values():
            weights = vector[span]
            copies.append(
                weights if summed else np.broadcast_to(weights[:, None], (len(weights), rows))
            )

        def evaluate(given: Any) -> Any:
            given = [given[place] for place in range(len(copies))]
            free = dict(zip(coordinates.free, given, strict=False))
            weights = dict(zip(keys, given[len(free) :], strict=True))
            self.run = Run(rows, coordinates.networks, weights)
            found = self.run(program.steps, response.known | free)
            self.margins = [np.asarray(getval(found[name])) for name in program.outputs[count:]]
            return rows_of([found[name] for name in program.outputs[:count]], rows)

        self.copies, self.pullback = tuple(copies), None
        moving = downstream(program.steps, list(coordinates.free), keys)
        names = {name for step in moving for name in step.outputs} | set(coordinates.free)
        if names.intersection(program.outputs[:count]):
            self.pullback, self.values = make_vjp(evaluate)(self.copies)
        else:
            self.values = evaluate(self.copies)

    def slopes(self, seeds: Array) -> Sequence[Array]:
        if self.pullback is None:
            return [np.zeros(values.shape) for values in self.copies]
        return self.pullback(seeds)
