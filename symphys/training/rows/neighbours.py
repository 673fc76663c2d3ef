"""Whether residuals are noise: those of neighbouring rows then say nothing of each other."""

from __future__ import annotations

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.rows.observations import Observations

_MOST_ROWS = 2000


def neighbours(rows: Observations, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair some of the rows with the nearest in their group, by the ranks of their inputs."""
    used = used[:: 1 + len(used) // _MOST_ROWS]
    ranks = [np.unique(rows.columns[name][used], return_inverse=True)[1] for name in rows.inputs]
    places = [own / own.max() for own in ranks if own.any()]
    places += [1e3 * codes[used] for _, codes in rows.groups.values()]
    if len(places) < 2:
        order = used[np.argsort(places[0], kind="stable")] if places else used
        return order[:-1], order[1:]
    from scipy.spatial import KDTree

    matrix, every = np.column_stack(places), np.arange(len(used))
    first, second = KDTree(matrix).query(matrix, 2)[1].T
    pairs = np.unique(np.sort([every, np.where(second == every, first, second)], axis=0), axis=1)
    return used[pairs[0]], used[pairs[1]]


def pattern(rows: Observations, errors: Array) -> float:
    """Return by how many standard errors neighbours' errors agree, for the target where most."""
    found = [0.0]
    for own, precisions in zip(errors * rows.precisions, rows.precisions, strict=True):
        if len(used := np.flatnonzero(precisions)) > 2:
            found.append(agreement(*(own[side] for side in neighbours(rows, used))))
    return float(np.nanmax(found))


def agreement(first: Array, second: Array) -> float:
    """Return by how many standard errors pairs of errors lean the same way."""
    products = first * second
    # Roots of the sizes keep a few large errors from deciding alone.
    roots = np.sqrt(np.abs(products))
    return float(np.sign(products) @ roots / (np.sqrt(roots @ roots) or 1.0))
