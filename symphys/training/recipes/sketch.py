"""Finds a hybrid's peaks and waves by the search for laws, with a polynomial for each network.

No descent leads to a centre or a frequency from afar. The search for laws finds them in the data,
and solves for a polynomial's coefficients at each of its starts.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from symphys.errors import FitError, LimitError, ModelError
from symphys.model.model import Model
from symphys.model.net import Net
from symphys.model.param import Param
from symphys.symbolic.atoms import Array
from symphys.symbolic.printing import quote
from symphys.training.networks import scaling
from symphys.training.networks.network import NetworkKey
from symphys.training.optimisers.marquardt import marquardt
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.posing import pose
from symphys.training.problem.problem import Problem
from symphys.training.recipes.laws.anatomy import Anatomy
from symphys.training.recipes.laws.descent import minimise
from symphys.training.recipes.laws.linear import linear_coordinates, project
from symphys.training.recipes.laws.multistart import fit_law
from symphys.training.recipes.solved import Options
from symphys.training.rows.observations import Observations

_HIGHEST_DEGREE, _MOST_TERMS, _ROWS_A_TERM = 5, 20, 4
_NEAR = 0.25
"""A start that moves by less than this share of each value was the user's knowledge."""


def is_rugged(problem: Problem) -> bool:
    """Whether free parameters set a wave or place a feature, beside networks with no weights."""
    response, coordinates = problem.data.response, problem.coordinates
    model = coordinates.model
    if model.states or any(model.nets[name].stacks for name, _ in coordinates.networks):
        return False
    law = Anatomy(response.program.steps, list(coordinates.free), model.inputs)
    return bool(law.waves or law.centres)


def sketch(
    model: Model, inputs: Mapping[NetworkKey, Array], rows: Observations, options: Options
) -> dict[str, Param] | None:
    """Return the parameters of the best law. ``inputs`` enter each network's first layer."""
    equations: dict[tuple[str, ...], object] = {}
    constants: dict[str, Param] = {}
    learned = {names for names in model.nodes if (names[0], 0) in inputs}
    room = min(_MOST_TERMS, rows.count // _ROWS_A_TERM) // max(sum(map(len, learned)), 1)
    for names, node in model.nodes.items():
        if names in learned and isinstance(node, Net):
            for name in names:
                equations[name,] = _polynomial(name, node, inputs[names[0], 0], room, constants)
        else:
            equations[names] = node
    # A polynomial's passing dips should not rule out a start, so what it computes may be anything.
    requires = [rule for rule in model.requires if set(model.quantities).isdisjoint(rule.names)]
    # The networks may still fit where the polynomials make no law, or one with no value.
    with suppress(FitError, LimitError, ModelError):
        # The first parameters are the first to be solved for, if not all are jointly linear.
        law = Model(equations, constants | model.params, requires)
        problem = pose(coordinates := Coordinates(law, rows.points), rows, options.loss)
        found = minimise(problem, coordinates.start, Options(), briefly=True)
        moves = np.abs(found.vector - coordinates.start) / coordinates.space.units
        own = [slot.name not in constants for slot in coordinates.slots]
        if not (found.converged and found.cost < rows.count / 2 and moves[own].max() < _NEAR):
            found = fit_law(problem, Options(options.seed, loss=options.loss), rows)
        fitted = coordinates.model_at(_with_signs(problem, found.vector)).params
        return {name: fitted[name] for name in model.params}
    return None


def _with_signs(problem: Problem, vector: Array) -> Array:
    """Give back each sign of the start that the polynomials can make up for."""
    coordinates, linear = problem.coordinates, linear_coordinates(problem)
    cost = problem.cost(vector) * (1 + 1e-6) + 1e4 * problem.floor
    for place in np.flatnonzero((vector * coordinates.start < 0) & ~coordinates.logs):
        (turned := vector.copy())[place] *= -1
        turned, new_cost = project(problem, problem.space.clip(turned), linear[linear != place])
        vector = turned if new_cost <= cost else vector
    return vector


def _polynomial(name: str, net: Net, seen: Array, room: int, params: dict[str, Param]) -> str:
    """Return a polynomial with about ``room`` terms, and add its constants to ``params``."""

    def constant(value: float, fixed: bool = False) -> str:
        params[own := f"{name} #{len(params)}"] = Param(float(value), fixed=fixed)
        return quote(own)

    axes, logs = [], net.log or {}
    for own, values, centre, size in zip(net.inputs, seen, *scaling.scale_of(seen), strict=True):
        if (levels := len(np.unique(values))) < 2:
            continue
        axis = f"log({quote(own)} + {constant(logs[own], True)})" if own in logs else quote(own)
        axis = f"(({axis} - {constant(centre, True)})/{constant(size, True)})"
        axes.append((axis, levels))
    terms = [constant(scaling.inside(net))]
    for degree in range(1, _HIGHEST_DEGREE + 1):
        # Products of many inputs are too many, and their powers alone may still fit.
        mixed = math.comb(len(axes) + degree, degree) <= room
        if not mixed and degree > 1 and len(terms) + len(axes) > room:
            break
        alone = [(axis,) * degree for axis in axes]
        for factors in combinations_with_replacement(axes, degree) if mixed else alone:
            if all(factors.count(axis) < axis[1] for axis in factors):
                terms.append("*".join([constant(0.0), *(text for text, _ in factors)]))
    return " + ".join(terms)


def around(problem: Problem, params: Mapping[str, Param]) -> Array | None:
    """Return the vector with these parameters and the best weights for them, if it has a cost."""
    pinned, points = copy(problem.coordinates), problem.data.response.points
    vector, space = pinned.start.copy(), pinned.space
    vector[: pinned.physical] = Coordinates(pinned.model.updated(params), points).start
    physical = np.arange(pinned.size) < pinned.physical
    low, high = (np.where(physical, vector, ends) for ends in (space.low, space.high))
    pinned.space = space._replace(low=low, high=high)
    found = marquardt(replace(problem, coordinates=pinned), vector, 50, 1e-6)
    return found.vector if found.cost < math.inf else None
