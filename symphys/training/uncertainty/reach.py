"""Which rows lie where nothing was measured."""

from __future__ import annotations

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.networks.scaling import scale_of

_MOST_POINTS, _BLOCK, _STEPS = 2000, 1024, 40


def in_empty_corner(known: Array, wanted: Array) -> np.ndarray:
    """Return whether each point is beyond the convex hull of the known ones, by their spacing.

    Both have a row for each input. Distances follow the known points' covariance, so a step across
    two inputs that always moved together is a long one.
    """
    known, wanted = known[varying := np.ptp(known, axis=1) > 0], wanted[varying]
    if len(known) < 2:
        return np.zeros(wanted.shape[1], bool)
    from scipy.spatial import KDTree

    scale = scale_of(known)
    known, wanted = np.unique(scale.standard(known).T, axis=0), scale.standard(wanted).T
    variances, axes = np.linalg.eigh(np.cov(known.T))
    axes /= np.sqrt(np.maximum(variances, 1e-10))
    known, wanted = known @ axes, wanted @ axes
    sample, tree = known[:: 1 + len(known) // _MOST_POINTS], KDTree(known)
    # In many dimensions a typical new point is itself about one spacing beyond the hull.
    spacing = np.quantile(KDTree(sample).query(sample, [2])[0], 0.9) * min(1, len(axes) / 6)
    gaps, nearest = tree.query(wanted)
    found, far = np.zeros(len(wanted), bool), np.flatnonzero(gaps > spacing)
    for start in range(0, len(far), _BLOCK):
        rows = far[start : start + _BLOCK]
        found[rows] = _beyond(sample, wanted[rows], known[nearest[rows]]) > spacing
    return found


def _beyond(corners: Array, points: Array, inside: Array) -> Array:
    """Return a lower bound on each point's distance from the hull, by Gilbert's algorithm."""
    distances = np.zeros(len(points))
    for _ in range(_STEPS):
        outward = points - inside
        outward /= np.linalg.norm(outward, axis=1, keepdims=True) + 1e-300
        farthest = corners[(outward @ corners.T).argmax(axis=1)]
        distances = np.maximum(distances, ((points - farthest) * outward).sum(axis=1))
        step = farthest - inside
        share = ((points - inside) * step).sum(axis=1) / ((step**2).sum(axis=1) + 1e-300)
        inside = inside + np.clip(share, 0, 1)[:, None] * step
    return distances
