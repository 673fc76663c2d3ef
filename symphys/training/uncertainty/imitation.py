"""Finds the parameters whose effect some function of a network's inputs could take over.

The question is put at made-up rows. Close around one point every smooth function is a polynomial,
which a few hundred units can match in any number of inputs. Inputs that no network sees range
widely, since a parameter may show only in how the output bends along them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy

from symphys.model.dynamics.system import names_read
from symphys.model.model import Model
from symphys.model.net import Net
from symphys.model.program.steps import Step, dense_in, needed
from symphys.symbolic.atoms import Array, symbol
from symphys.training.networks.scaling import scale_of
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.design import invert, norms_of
from symphys.training.rows.points import Points
from symphys.training.uncertainty.covariance import linked
from symphys.training.uncertainty.doubts import Doubted, Units, values_at

_NEAR, _MATCHED_NEAR, _MATCHED_FAR = 3e-3, 1e-6, 1e-4
_MOST_UNITS, _MOST_LABELS, _PLACES = 300, 4, 4


def imitable(
    model: Model, names: Sequence[str], expressions: Sequence[sympy.Expr], points: Points
) -> list[set[str]]:
    """Return the sets of parameters that the networks can make up for."""
    if model.states:
        return _in_rates(model, names, expressions, points)
    random, inputs = np.random.default_rng(0), [len(model.nets[name].inputs) for name in names]
    counts = {size: min(2 * math.comb(size + 4, 4), _MOST_UNITS) for size in inputs}
    steps = dense_in(model.draft(*expressions).steps)
    # A network that is used in several places ties them together, so no one place can answer.
    far = any(len({s.inputs for s in steps if s.network[0] == name}) > 1 for name in names)
    counts = dict.fromkeys(counts, _MOST_UNITS // 2) if far else counts
    rows = 3 * sum(counts[size] for size in inputs) + 100

    def units(net: Net, seen: Array) -> Units:
        count = counts[len(seen)]
        sizes = np.geomspace(0.1, 2, count) if far else np.geomspace(0.01, 0.3, count)
        weights = random.standard_normal((len(seen) + 1, count)) / len(seen) ** 0.5
        weights[:-1] *= sizes
        return Units(scale_of(seen), weights)

    fed = _feeding(model.draft(*expressions).steps, names)
    reaches = {name: _NEAR if name in fed and not far else 1.0 for name in model.inputs}
    model, left, whole = model if far else _groups_alike(model), [], []
    for centre in random.choice(points.rows, 1 if far else _PLACES):
        near = _around(points, centre, reaches, rows, random)
        valid = np.isfinite(values_at(Coordinates(model, near), expressions, near)).all(axis=0)
        if valid.sum() < rows / 2:
            continue
        doubted = Doubted(model, names, expressions, near := near.take(valid), units)
        slopes = np.vstack([_evened(doubted.design(own, near).shared) for own in expressions])
        physical, others = np.hsplit(slopes, [len(doubted.flat[0])])
        basis = invert(others, norms_of(others), 1e-12).basis
        whole.append(physical)
        left.append(physical - basis @ (basis.T @ physical))
    if not left:
        return []
    # A parameter with no effect at these rows is for the data to judge.
    seen, slots = np.flatnonzero(np.vstack(whole).any(axis=0)), doubted.coordinates.slots
    norms, matched = norms_of(np.vstack(whole))[seen], _MATCHED_FAR if far else _MATCHED_NEAR
    null = invert(np.vstack(left)[:, seen], norms, matched).null
    return [{slots[place].name for place in seen[own]} for own in linked(null, 0.03)]


def _in_rates(
    model: Model, names: Sequence[str], expressions: Sequence[sympy.Expr], points: Points
) -> list[set[str]]:
    """Ask of the rates, at the states that the runs pass through."""
    rates, states = model.rates(), list(map(symbol, model.states))
    values = values_at(Coordinates(model, points), states, points)
    columns = {**points.columns, **dict(zip(model.states, values, strict=True))}
    flows = [symbol(name) for name in rates.flow.rates.values()] if rates.flow else []
    found = imitable(rates, names, [*flows, *expressions], points._replace(columns=columns))
    initial = model.draft(*(state.initial for state in model.states.values()))
    return [own for own in found if not own & names_read(initial)]


def _feeding(steps: Sequence[Step], names: Sequence[str]) -> set[str]:
    """Return all that the inputs of some networks depend on."""
    read = set[str]()
    for step in steps:
        for dense in (own for own in dense_in([step]) if own.network[0] in names):
            # A network inside a root may see the root itself.
            read.update(dense.inputs if set(dense.inputs) <= set(step.inputs) else step.inputs)
    return read.union(*(step.inputs for step in needed(steps, read)))


def _groups_alike(model: Model) -> Model:
    """Draw the groups' values close to the first one's, so that all feed a network alike."""
    params = {}
    for name, param in model.params.items():
        if param.values:
            first = next(iter(param.values.values()))
            values = {k: first + _NEAR * (value - first) for k, value in param.values.items()}
            params[name] = replace(param, values=values)
    return model.updated(params) if params else model


def _evened(slopes: Array) -> Array:
    """Give each target a like say."""
    return slopes / (np.abs(slopes).max() or 1.0)


def _around(
    points: Points, centre: int, reaches: dict[str, float], rows: int, random: np.random.Generator
) -> Points:
    """Return rows on the way from one row to mixtures of the others, in a few of the groups."""
    columns = {}
    for name, reach in reaches.items():
        values = points.columns[name]
        towards = np.quantile(values, random.uniform(size=(2, rows))).mean(axis=0)
        columns[name] = values[centre] + reach * (towards - values[centre])
    groups = {
        column: (few := labels[:_MOST_LABELS], random.integers(len(few), size=rows))
        for column, (labels, _) in points.groups.items()
    }
    return Points(rows, columns, groups)
