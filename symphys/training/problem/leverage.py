"""The errors that rows would have had if the linearised fit had not seen them."""

from typing import NamedTuple

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.problem.problem import Point

_ALONE = 1e-6
"""With a leverage this near to 1, nothing else in the data speaks for a row."""


class LeftOut(NamedTuple):
    """Residuals without their own cluster, and their variance over that of the noise."""

    errors: Array
    variances: Array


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
    return without_clusters(basis[:, values > 1e-3], point.residuals, places, clusters).errors


def without_clusters(
    basis: Array, residuals: Array, places: np.ndarray, clusters: np.ndarray
) -> LeftOut:
    """Leave out each cluster of the residuals at ``places``. The hat matrix is basis @ basis.T."""
    if len(places) == 1 and clusters.max() + 1 == len(clusters):
        return without_rows(np.einsum("ij,ij->i", basis, basis).take(places), residuals[places])
    order, sizes = np.argsort(clusters, kind="stable"), np.bincount(clusters)
    found, firsts = np.empty((2, *places.shape)), np.cumsum(sizes) - sizes
    for size in np.unique(sizes[sizes > 0]):
        rows = order[firsts[sizes == size, None] + np.arange(size)]
        own = places[:, rows].swapaxes(0, 1).reshape(len(rows), -1)
        part, sides = basis[own], residuals[own][..., None]
        if own.shape[1] <= basis.shape[1]:
            leverages, vectors = np.linalg.eigh(part @ part.swapaxes(1, 2))
            part = vectors * np.sqrt(np.maximum(leverages, 0))[:, None]
        else:
            leverages, vectors = np.linalg.eigh(part.swapaxes(1, 2) @ part)
            part = part @ vectors
        raised = part * _gain(leverages)[:, None]
        errors = (sides + raised @ (part.swapaxes(1, 2) @ sides))[..., 0]
        both = np.array([errors, 1 + (raised * part).sum(axis=2)])
        found[:, :, rows] = both.reshape(2, len(rows), len(places), size).swapaxes(1, 2)
    return LeftOut(*found)


def without_rows(leverages: Array, residuals: Array) -> LeftOut:
    """Leave out each residual alone."""
    return LeftOut(residuals * (variances := _gain(leverages)), variances)


def without_replicates(leverages: Array, residuals: Array, clusters: np.ndarray) -> LeftOut:
    """Leave out clusters whose rows differ in weight only, so that each pulls one way."""
    roots, gains = np.sqrt(leverages), _gain(np.asarray(np.bincount(clusters, leverages), float))
    pulls = np.bincount(clusters, roots * residuals) * gains
    return LeftOut(residuals + roots * pulls.take(clusters), 1 + leverages * gains.take(clusters))


def _gain(leverages: Array) -> Array:
    rest = 1 - leverages
    rest[rest < _ALONE] = _ALONE
    return np.divide(1, rest, out=rest)
