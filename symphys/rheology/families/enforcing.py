"""Moves a family's curves as little as will make them obey rules.

Only the last layer of the network moves. The curves are linear in it, so each round is one
least-squares problem under the linearised rules, at the points where they have failed so far.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import sympy

from symphys.model.model import Model
from symphys.model.rules import Rule
from symphys.symbolic.atoms import Array
from symphys.symbolic.printing import quote

_POINTS, _ADDED, _MOST_ROUNDS = 4096, 128, 15
_ROOM = 0.01
"""A proof needs room, so the rules must survive about this error in a level or a flow index."""
_FURTHEST = 0.3
"""Decades of stress. Rules that would move the curves further are at odds with the data."""
_NUDGE = 1e-6

Features = Callable[[Array], Array]
"""Gives the hidden layer at each row of numeric settings."""


class Tangents(NamedTuple):
    """The hidden layer, and a margin's slope by each output, at some points.

    The first axis of both runs over the value itself, and its slope along each numeric column.
    """

    hidden: Array
    slopes: Array

    @property
    def sizes(self) -> Array:
        return np.abs(self.slopes).max(axis=(0, 1))

    @property
    def by_last_layer(self) -> Array:
        return np.einsum("kph,kjp->phj", self.hidden, self.slopes)


def enforced(
    build: Callable[[Array], Model],
    last: Array,
    features: Features,
    metrics: tuple[Array, Array],
    rules: Sequence[Rule],
    seed: int,
) -> Array:
    """Return the last layer nearest to ``last`` whose model obeys the rules at many points.

    A change D costs ``trace(D.T @ metrics[0] @ D @ metrics[1])``. If no small change will do,
    there is none, and the audit shows where the rules fail.
    """
    model = build(last)
    names = [name for name in model.inputs if name != "shear_rate"]
    points, probe = _points(model, names, seed), _probe(model, names)
    spans = np.array([np.ptp(model.domain[name]) for name in names])
    margins = [part.margin for rule in rules for part in rule.parts]
    inverses = [np.linalg.inv(metric) for metric in metrics]
    table = dict(zip([*names, "shear_rate"], points.T, strict=True))

    def tangents(margin: sympy.Expr, rows: np.ndarray, layer: Array) -> Tangents:
        return _tangents(probe, margin, names, points[rows], spans, features, layer)

    parts = np.array_split(np.arange(len(points)), len(points) // _ADDED)
    rooms = [
        _ROOM * np.concatenate([tangents(margin, rows, last).sizes for rows in parts])
        for margin in margins
    ]
    chosen, current = [np.zeros(0, int) for _ in margins], last
    for _ in range(_MOST_ROUNDS):
        lacks = [room - model.evaluate(m, table) for m, room in zip(margins, rooms, strict=True)]
        failing = [np.flatnonzero(lack > room / 2) for lack, room in zip(lacks, rooms, strict=True)]
        if not any(map(len, failing)):
            return current
        slopes, wanted = [], []
        for k, margin in enumerate(margins):
            chosen[k] = np.union1d(chosen[k], failing[k][:_ADDED])
            if len(chosen[k]):
                slopes.append(tangents(margin, chosen[k], current).by_last_layer)
                wanted.append(np.tensordot(slopes[-1], current - last, 2) + lacks[k][chosen[k]])
        change = _least_change(np.concatenate(slopes), np.concatenate(wanted), inverses)
        if change is None:
            break
        model = build(current := last + change)
    return last


def _points(model: Model, names: Sequence[str], seed: int) -> Array:
    """Spread points over the domain, with a share of them on its faces."""
    from scipy.stats.qmc import Sobol

    cube = np.clip(1.1 * Sobol(len(names) + 1, seed=seed).random(_POINTS) - 0.05, 0, 1)
    logged = {"shear_rate": 0.0} | dict(next(iter(model.nets.values())).log or {})
    found = []
    for name, share in zip([*names, "shear_rate"], cube.T, strict=True):
        low, high = np.add(model.domain[name], offset := logged.get(name, 0.0))
        along = low * (high / low) ** share if name in logged else low + (high - low) * share
        found.append(along - offset)
    return np.column_stack(found)


def _probe(model: Model, names: Sequence[str]) -> Model:
    """Return the model with each of the network's outputs as a tangent plane, given as inputs."""
    nodes = model.nodes
    outputs = next(key for key in nodes if key[0] in model.nets)
    del nodes[outputs]
    planes = {
        output: " + ".join(
            [f"`{j} 0`"]
            + [f"`{j} {k}`*({quote(name)} - `at {k}`)" for k, name in enumerate(names, 1)]
        )
        for j, output in enumerate(outputs)
    }
    return Model(planes | nodes)


def _tangents(
    probe: Model,
    margin: sympy.Expr,
    names: Sequence[str],
    points: Array,
    spans: Array,
    features: Features,
    last: Array,
) -> Tangents:
    settings, steps = points[:, :-1], np.diag(1e-5 * spans)
    hidden = [features(settings)]
    hidden += [(features(settings + h) - features(settings - h)) / (2 * h.sum()) for h in steps]
    planes, sizes = np.array(hidden) @ last, _NUDGE / np.r_[1, spans]
    cases = 1 + len(hidden) * last.shape[1]
    table = {
        name: np.tile(v, cases) for name, v in zip([*names, "shear_rate"], points.T, strict=True)
    }
    table |= {f"at {k}": table[name] for k, name in enumerate(names, 1)}
    for case, (k, j) in enumerate(np.ndindex(len(hidden), last.shape[1]), 1):
        table[f"{j} {k}"] = np.tile(planes[k, :, j], cases)
        table[f"{j} {k}"][case * len(points) : (case + 1) * len(points)] += sizes[k]
    values = probe.evaluate(margin, table).reshape(cases, -1)
    slopes = (values[1:] - values[0]).reshape(len(hidden), -1, len(points)) / sizes[:, None, None]
    units = np.r_[1, spans][:, None, None]
    return Tangents(np.array(hidden) * units, slopes / units)


def _least_change(slopes: Array, wanted: Array, inverses: Sequence[np.ndarray]) -> Array | None:
    """Solve the dual problem. There is no change if the rules contradict each other."""
    from scipy.optimize import nnls

    moves = inverses[0] @ slopes @ inverses[1]
    gram = np.tensordot(slopes, moves, ((1, 2), (1, 2)))
    sizes = np.sqrt(gram.diagonal())
    if not sizes.all():
        return None
    root = np.linalg.cholesky(gram / np.outer(sizes, sizes) + 1e-8 * np.eye(len(sizes)))
    gaps = wanted / sizes
    pulls = nnls(root.T, np.linalg.solve(root, gaps), maxiter=50 * len(gaps))[0]
    # The cost is the mean square of the change, in decades.
    return np.tensordot(pulls / sizes, moves, 1) if pulls @ gaps < _FURTHEST**2 else None
