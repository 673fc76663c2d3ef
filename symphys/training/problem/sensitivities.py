"""Derivatives along runs: with the integrator as a primitive of autograd, and compiled."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from autograd import make_vjp
from autograd.tracer import getval

from symphys.model.dynamics.system import Limits, System, names_read
from symphys.model.program.compiled import Evaluator
from symphys.model.program.integration import MAX_STEPS, Runs, Trajectories
from symphys.model.program.program import Program, Stacks
from symphys.symbolic.atoms import Array
from symphys.training.networks.network import Network, NetworkKey
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.primitives import Run, rows_of, traced

_FEW_SOURCES = 10


class Formulas:
    """A program's outputs, and their slopes by some states, the free parameters and the weights.

    If the outputs are just some of the states, ``picked`` says which.
    """

    def __init__(
        self, program: Program, coordinates: Coordinates, states: Sequence[str] = ()
    ) -> None:
        self.program, self.coordinates, self.states = program, coordinates, states
        plain = set(program.outputs) <= set(states)
        self.picked = [states.index(name) for name in program.outputs if plain]

    @cached_property
    def _evaluator(self) -> tuple[list[str], Evaluator]:
        program, coordinates = self.program, self.coordinates
        wrt, read = [*self.states, *coordinates.free], names_read(program)
        names = [k for k in (*program.inputs, *program.constants) if k in read or k in wrt]
        return names, Evaluator(
            program.steps, program.outputs, names, (), wrt, [*coordinates.networks]
        )

    def __call__(self, values: Mapping[str, Any], stacks: Stacks, rows: int) -> Array:
        """Return an array of shape (outputs, 1 + slopes, rows)."""
        names, evaluator = self._evaluator
        columns = np.empty((len(names), rows))
        for column, name in zip(columns, names, strict=True):
            column[:] = values[name]
        return evaluator(list(columns), (), stacks)


class Along(Protocol):
    """What an evaluation needs of a response along runs."""

    coordinates: Coordinates
    program: Program
    known: dict[str, Any]
    system: System
    runs: Runs
    limits: Limits
    places: np.ndarray
    run_of_row: np.ndarray
    outputs: Formulas
    initial: Formulas

    @property
    def expressions(self) -> Sequence[Any]: ...
    @property
    def most_steps(self) -> int: ...
    @property
    def fixed_initial(self) -> Array | None: ...
    def parameters(self, vector: Array) -> list[Any]: ...
    def opening(self, vector: Array) -> dict[str, Array]: ...


class Followed:
    """An `Evaluation` on the compiled evaluator. A run that fails has NaN for its values.

    Many sensitivities are integrated only when asked for, as some points are only ever rejected.
    """

    def __init__(self, response: Along, vector: Array, summed: bool) -> None:
        self.response, self.vector, self.summed = response, vector, summed
        coordinates, count, system = (
            response.coordinates,
            len(response.expressions),
            response.system,
        )
        networks = coordinates.networks.items()
        self.stacks = {key: own.layers(vector[coordinates.spans[key]]) for key, own in networks}
        self.opening, self.limits = response.opening(vector), response.limits
        initial, runs = response.fixed_initial, len(response.runs.starts)
        self.initial = (
            response.initial(self.opening, self.stacks, runs) if initial is None else initial
        )
        eager = not (summed or system.networks) and len(system.sources) <= _FEW_SOURCES
        self.found = self.integrate(eager)
        cut_short = self.found.failure and self.found.failure.reason == "limit"
        if cut_short and self.limits.steps < MAX_STEPS and self.limits.steps < response.most_steps:
            self.limits = self.limits._replace(steps=response.most_steps)
            self.found = self.integrate(eager)
        states = self.found.states.T[:, response.places]
        self.margins: Sequence[Any]
        if picked := response.outputs.picked:
            self.values, self.margins = states[picked[:count]], list(states[picked[count:]])
        else:
            given = dict(zip(system.states, states, strict=True)) | response.known
            given |= zip(coordinates.free, response.parameters(vector), strict=True)
            self.outputs = response.outputs(given, self.stacks, len(response.places))
            self.values, self.margins = self.outputs[:count, 0], list(self.outputs[count:, 0])
        if self.found.failure:
            self.values[:] = np.nan

    def integrate(self, sensitivities: bool) -> Trajectories:
        response, options = self.response, (self.limits, self.stacks, sensitivities)
        initial = self.initial[:, 0].T
        return response.system.integrate(response.runs, initial, self.opening, *options)

    def sensitivities(self) -> Array:
        """Return the integrator's, in shape (rows, states, columns)."""
        found = self.found.sensitivities
        found = self.integrate(True).sensitivities if found is None else found
        assert found is not None
        return found[self.response.places]

    @cached_property
    def totals(self) -> Array:
        """Each expression's derivative by the free parameters and the weights, at each row."""
        response, system = self.response, self.response.system
        coordinates, count = response.coordinates, len(system.states)
        if picked := response.outputs.picked[: len(response.expressions)]:
            through = self.sensitivities().transpose(1, 2, 0)[picked]
            width = len(coordinates.free) + coordinates.size - coordinates.physical
            totals = np.zeros((len(picked), width, through.shape[2]))
        else:
            outputs = self.outputs[: len(response.expressions)]
            by_states, totals = outputs[:, 1 : 1 + count], outputs[:, 1 + count :].copy()
            through = (by_states.transpose(2, 0, 1) @ self.sensitivities()).transpose(1, 2, 0)
        named, moving = len(system.sources), len(system.moving)
        totals[:, [list(coordinates.free).index(k) for k in system.sources]] += through[:, :named]
        if moving:
            initial = self.initial[:, 1:, response.run_of_row]
            totals += np.einsum("esr,scr->ecr", through[:, named : named + moving], initial)
        rest = through[:, named + moving :]
        for key, span in _spans(coordinates).items():
            if key in system.networks:
                own, rest = np.split(rest, [span.stop - span.start], axis=1)
                totals[:, span] += own
            for slopes in totals:
                to_standard(coordinates.networks[key], slopes[span])
        return totals

    @cached_property
    def by_coordinates(self) -> Array | None:
        """The `totals` by the coordinates themselves, if no group or 0 × ∞ needs more care."""
        coordinates = self.response.coordinates
        if coordinates.physical != len(coordinates.free) or not math.isfinite(self.totals.sum()):
            return None
        factors = np.ones(coordinates.size)
        np.copyto(
            factors[: coordinates.physical], coordinates.values(self.vector), where=coordinates.logs
        )
        return self.totals * factors[:, None]

    def slopes(self, seeds: Array) -> Sequence[Array]:
        coordinates, slopes = self.response.coordinates, np.einsum("er,ecr->cr", seeds, self.totals)
        weights = [slopes[span] for span in _spans(coordinates).values()]
        physical = slopes[: len(coordinates.free)]
        return [*physical, *(own.sum(axis=1) if self.summed else own for own in weights)]


def _spans(coordinates: Coordinates) -> dict[NetworkKey, slice]:
    """Return where each network's weights are, after one place for each free parameter."""
    shift = len(coordinates.free) - coordinates.physical
    return {key: slice(s.start + shift, s.stop + shift) for key, s in coordinates.spans.items()}


def to_standard(network: Network, slopes: Array) -> Array:
    """Turn slopes by the weights of `Network.layers` into slopes by its own weights, in place."""
    shapes, cuts = network.stack.shapes, network.stack.cuts
    first, last = (slopes[slice(*cuts[k])].reshape(*shapes[k], -1) for k in (0, -1))
    first[:-1] -= network.inputs.centre[:, None, None] * first[-1]
    first[:-1] /= network.inputs.size[:, None, None]
    last *= network.outputs.size[:, None]
    return slopes


class TracedRuns:
    """The `Evaluation` by autograd, which defines what `Followed` must give.

    Each row has its own copy of the parameters and weights, and so of its run's initial values.
    """

    def __init__(self, response: Along, vector: Array) -> None:
        self.response, self.followed = response, Followed(response, vector, False)
        coordinates, self.rows = response.coordinates, len(response.places)
        copies = [value + np.zeros(self.rows) for value in response.parameters(vector)]
        copies += [np.tile(vector[own, None], self.rows) for own in coordinates.spans.values()]
        self.pullback, self.values = make_vjp(self._evaluate)(tuple(copies))

    def slopes(self, seeds: Array) -> Sequence[Array]:
        return self.pullback(seeds)

    def features(self) -> Mapping[NetworkKey, list[Array]]:
        """Return the inputs that each trained network sees at the rows, in the rates too."""
        self.run(self.response.system.rates.steps, self.given)
        return self.run.features

    def _evaluate(self, copies: Any) -> Any:
        response, coordinates, system = (
            self.response,
            self.response.coordinates,
            self.response.system,
        )
        free = {name: copies[place] for place, name in enumerate(coordinates.free)}
        weights = {key: copies[len(free) + place] for place, key in enumerate(coordinates.networks)}
        self.run = Run(self.rows, coordinates.networks, weights)
        opening = {name: v[response.run_of_row] for name, v in self.followed.opening.items()}
        initial = self.run(system.initial.steps, opening | free)
        sources = [free[name] for name in system.sources]
        sources += [initial[name] for name in system.initial.outputs if system.moving]
        states = self._states(sources, [weights[key] for key in system.networks])
        given = response.known | free | dict(zip(system.states, states, strict=True))
        self.given = {name: getval(values) for name, values in given.items()}
        found = self.run(response.program.steps, given)
        names = response.program.outputs[: len(response.expressions)]
        return rows_of([found[name] for name in names], self.rows)

    def _states(self, sources: list[Any], weights: list[Any]) -> list[Any]:
        """The integrator is one primitive, whose sensitivities carry the seeds back."""
        response = self.response
        networks = [response.coordinates.networks[key] for key in response.system.networks]

        def pull(places: tuple[int, ...], seed: Array) -> list[Array]:
            slopes = np.einsum("sr,rsc->cr", seed, self.followed.sensitivities(), order="C")
            named, *rest = np.split(slopes, np.cumsum([len(sources), *(n.size for n in networks)]))
            seeds = [*named, *map(to_standard, networks, rest)]
            return [seeds[place] for place in places]

        states = self.followed.found.states[response.places].T
        matrix = traced(states, lambda places: lambda seed: pull(places, seed), *sources, *weights)
        return [matrix[place] for place in range(len(states))]
