"""Whether residuals are noise: those of neighbouring rows then say nothing of each other."""

from __future__ import annotations

import math

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.rows.observations import Observations

_MOST_ROWS = 2000


def neighbours(rows: Observations, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair some of the rows with a near one in their group, by the ranks of their inputs."""
    used = used[:: 1 + len(used) // _MOST_ROWS]
    ranks = [ranks_of(rows.columns[name].take(used)) for name in rows.inputs]
    places = [own / own.max() for own in sorted(ranks, key=np.ndarray.max) if own.any()]
    places = [*(1e3 * codes[used] for _, codes in rows.groups.values()), *places]
    if len(places) < 3:
        # In a plane, narrow strips across the coarser side give pairs nearly as near as a tree's.
        *across, along = places or [np.zeros(len(used))]
        strips = np.floor(sum(across, 0 * along) * math.sqrt(len(used) / 3))
        order = np.argsort(2 * strips + along / (along.max() + 1), kind="stable")
        linked, order = np.diff(strips.take(order)) == 0, used.take(order)
        return order[:-1][linked], order[1:][linked]
    from scipy.spatial import cKDTree

    matrix, every = np.array(places).T.copy(), np.arange(len(used))
    found = cKDTree(matrix).query(matrix, 2)[1]
    nearest = np.where(found[:, 1] == every, found[:, 0], found[:, 1])
    once = (every < nearest) | (nearest[nearest] != every)
    return used[once], used[nearest[once]]


def ranks_of(values: Array) -> np.ndarray:
    """Return how many distinct values are less than each."""
    ordered, ranks = values.take(order := values.argsort()), np.zeros(len(values), int)
    ranks[order[1:]] = (ordered[1:] != ordered[:-1]).cumsum()
    return ranks


def pattern(rows: Observations, errors: Array) -> float:
    """Return by how many standard errors neighbours' errors agree, for the target where most."""
    return pattern_at(rows, np.arange(len(rows)), errors * rows.precisions)


def pattern_at(rows: Observations, kept: np.ndarray, residuals: Array) -> float:
    """Return the `pattern` at some rows, of errors that have been weighted."""
    found = 0.0
    for place in range(len(residuals)):
        if len(used := kept[rows.precisions[place].take(kept) > 0]) > 2:
            found = max(found, agreement(*map(residuals[place].take, neighbours(rows, used))))
    return found


def agreement(first: Array, second: Array) -> float:
    """Return by how many standard errors pairs of errors lean the same way."""
    products = first * second
    # Roots of the sizes keep a few large errors from deciding alone.
    roots = np.sqrt(np.abs(products))
    return float(np.sign(products).dot(roots)) / (math.sqrt(roots.dot(roots)) or 1.0)
