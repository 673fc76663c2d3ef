"""What a rheologist does without a model: interpolate between the nearest measured curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from symphys.data.columns import Data, columns, numbers
from symphys.errors import DataError
from symphys.model.model import Model
from symphys.model.net import Net
from symphys.rheology.families.axes import codes_of
from symphys.rheology.instruments.measurements import By, Measurements
from symphys.rheology.instruments.stated_units import si_table
from symphys.rheology.instruments.steps import SAME_RATE
from symphys.rheology.instruments.sweeps import flow_curves
from symphys.symbolic.atoms import Array


def interpolate_neighbours(train: Data, test: Data, by: By) -> Array:
    """Return the viscosity at each row of ``test``, from the curves of ``train`` on either side.

    Each curve is interpolated by itself in log-log. Replicates are averaged, and the results are
    joined by a straight line in the formulation.
    Past the last curve, that line runs through the last two. With several columns it
    is a plane through the nearest curves.

    Examples
    --------
    >>> train = {"c": [1, 1, 3, 3], "shear_rate": [1, 100, 1, 100], "viscosity": [4, 1, 16, 4]}
    >>> interpolate_neighbours(train, {"c": 2, "shear_rate": 10}, by="c").round(6)
    array([4.])
    """
    return neighbours(flow_curves(train, by, categories=True), si_table(test))


def neighbours(known: Measurements, test: Any) -> Array:
    """The same, for rows that are already checked. A category is taken from its own curves."""
    places, owner = known.formulations
    wanted = {name: codes_of(test, name, own) for name, own in known.levels.items()}
    names = [*known.by, "shear_rate"]
    wanted |= {name: numbers(test, name, names) for name in names if name not in wanted}
    wanted, named = columns(wanted, names), np.isin(known.by, list(known.levels))
    settings = np.column_stack([wanted[name] for name in known.by])
    asked, asker = np.unique(settings, axis=0, return_inverse=True)
    if wanted["shear_rate"].min() <= 0:
        raise DataError("Every shear rate to predict at must be positive.")
    x, y = np.log(known.table["shear_rate"]), np.log(known.table["viscosity"])
    sweeps = owner if known.sweeps is None else known.sweeps
    at, result = np.log(wanted["shear_rate"]), np.zeros(len(asker))
    for index, place in enumerate(asked):
        rows = asker == index
        alike = np.flatnonzero((places == place)[:, named].all(axis=1))
        alike = alike if len(alike) else np.arange(len(places))
        shares = _weights(places[alike][:, ~named], place[~named])
        for curve, weight in zip(alike, shares, strict=True):
            if weight:
                result[rows] += weight * _mean_curve(x, y, sweeps, owner == curve, at[rows])
    return np.exp(result)


def _mean_curve(x: Array, y: Array, sweeps: np.ndarray, rows: np.ndarray, at: Array) -> Array:
    """Average a formulation's replicates, each interpolated by itself."""
    parts = [rows & (sweeps == sweep) for sweep in np.unique(sweeps[rows])]
    parts = [part for part in parts if np.ptp(x[part]) > SAME_RATE] or [rows]
    return np.mean([extended(x[part], y[part], at) for part in parts], axis=0)


def extended(x: Array, y: Array, at: Array) -> Array:
    """Interpolate a curve, and continue it by a line through the three points at each end."""
    order = np.argsort(x)
    # A line through readings at nearly one rate could have any slope.
    group = np.cumsum(np.diff(x[order], prepend=-np.inf) > min(SAME_RATE, np.ptp(x) / len(x) / 2))
    x, y = (np.bincount(group - 1, v[order]) / np.bincount(group - 1) for v in (x, y))
    values = np.interp(at, x, y)
    if len(x) > 1:
        for beyond, end in ((at < x[0], slice(3)), (at > x[-1], slice(-3, None))):
            values[beyond] = np.polyval(np.polyfit(x[end], y[end], 1), at[beyond])
    return values


def _weights(places: Array, place: Array) -> Array:
    """Return each measured formulation's share in a new one."""
    from scipy.optimize import linprog

    span = np.ptp(places, axis=0)
    offsets = (places - place)[:, span > 0] / span[span > 0]
    squares = (offsets**2).sum(axis=1)
    terms = np.column_stack([np.ones(len(places)), offsets])
    # The mixture of the nearest formulations is the Delaunay cell round the new one.
    mixture = linprog(squares, A_eq=terms.T, b_eq=np.eye(terms.shape[1])[0])
    if mixture.success:
        return mixture.x
    order, rank = np.argsort(squares, kind="stable"), np.linalg.matrix_rank(terms)
    counts = range(2 * offsets.shape[1] or 1, len(places))
    near = order[
        : next((n for n in counts if np.linalg.matrix_rank(terms[order[:n]]) == rank), None)
    ]
    centre = offsets[near].mean(axis=0)
    weights = np.zeros(len(places))
    weights[near] = 1 / len(near) - np.linalg.lstsq((offsets[near] - centre).T, centre)[0]
    return weights


def plain_network(by: Sequence[str]) -> Model:
    """Return the baseline with no physics: one network of the formulation and the log rate."""
    return Model({"viscosity": Net([*by, "shear_rate"], log=["shear_rate"], members=1)})
