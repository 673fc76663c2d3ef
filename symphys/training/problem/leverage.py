"""The errors that rows would have had if the linearised fit had not seen them."""

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.problem.problem import Point


def left_out(point: Point, ridge: Array, clusters: np.ndarray) -> Array:
    """Return the data's residuals, in shape (targets, rows), each without its own cluster."""
    jacobian, places = point.jacobian(), point.places
    strengths = (jacobian * jacobian).sum(axis=1)
    jacobian /= np.sqrt(ridge + 1e-10 * strengths + 1e-300)[:, None]
    # The hat matrix is basis @ basis.T.
    if jacobian.shape[0] < jacobian.shape[1]:
        values, vectors = np.linalg.eigh(jacobian @ jacobian.T)
        basis = jacobian.T @ (vectors / np.sqrt(np.maximum(values, 0) + 1))
    else:
        values, vectors = np.linalg.eigh(jacobian.T @ jacobian)
        basis = vectors * np.sqrt(np.maximum(values, 0) / (np.abs(values) + 1))
    basis = basis[:, values > 1e-3]
    order, sizes = np.argsort(clusters, kind="stable"), np.bincount(clusters)
    found, firsts = np.empty(places.shape), np.cumsum(sizes) - sizes
    for size in np.unique(sizes[sizes > 0]):
        rows = order[firsts[sizes == size, None] + np.arange(size)]
        own = places[:, rows].swapaxes(0, 1).reshape(len(rows), -1)
        part, residuals = basis[own], point.residuals[own][..., None]
        across = part.swapaxes(1, 2)
        if own.shape[1] <= basis.shape[1]:
            errors = _undo(part @ across, residuals)
        else:
            errors = residuals + part @ _undo(across @ part, across @ residuals)
        found[:, rows] = errors.reshape(len(rows), len(places), size).swapaxes(0, 1)
    return found


def _undo(leverage: Array, sides: Array) -> Array:
    return np.linalg.solve((1 + 1e-6) * np.eye(leverage.shape[-1]) - leverage, sides)
