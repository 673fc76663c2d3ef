"""The rates over which each formulation was measured, and caution beyond them."""

from typing import NamedTuple

import numpy as np

from symphys.rheology.families.axes import distances
from symphys.symbolic.atoms import Array


class Windows(NamedTuple):
    """The lowest and highest log10 rate of each measured formulation, at its scaled place."""

    t: Array
    ends: Array

    @classmethod
    def of(cls, t: Array, owner: np.ndarray, x: Array) -> "Windows":
        ends = np.array([np.full(len(t), np.inf), np.full(len(t), -np.inf)])
        np.minimum.at(ends[0], owner, x)
        np.maximum.at(ends[1], owner, x)
        spans = ends[1] > ends[0]
        if not spans.any():
            return cls(t[:1], np.array([[x.min(), x.max()]]))
        return cls(t[spans], ends.T[spans])

    def __call__(self, t: Array) -> Array:
        """Return the two ends at each formulation. Along one column they are linear in between."""
        middle = self.ends.mean(axis=0)
        known = np.exp(-distances(self.t, self.t) / 50) + 1e-11 * np.eye(len(self.t))
        pull = np.linalg.solve(known, self.ends - middle)
        ends = middle + np.exp(-distances(t, self.t) / 50) @ pull
        return np.sort(np.clip(ends, self.ends.min(axis=0), self.ends.max(axis=0)), axis=1)


def beyond(x: Array, ends: Array) -> Array:
    """Return how many decades each rate lies outside each window, one window a row."""
    return np.abs(x - np.clip(x, ends[:, :1], ends[:, 1:]))


def flow_indices(x: Array, curves: Array, ends: Array) -> tuple[float, float]:
    """Return the least and the greatest slope of some curves within their windows."""
    inside = beyond((x[1:] + x[:-1]) / 2, ends) <= x[1] - x[0]
    slopes = (np.diff(curves) / np.diff(x))[inside]
    return float(slopes.min()), float(slopes.max())


def tamed(x: Array, curves: Array, ends: Array, seen: tuple[float, float]) -> Array:
    """Return curves of log10 stress that invent no thickening and no fall of stress.

    Outside its window a curve's flow index stays between 0 and 1, so that at lower rates its
    viscosity is never less than at its lowest one. Only a thickening that is under way at the
    highest rate goes on. Inside, the index may also be any that was ``seen``.
    """
    slopes, middles = np.diff(curves) / np.diff(x), (x[1:] + x[:-1]) / 2
    slopes = np.clip(slopes, min(seen[0], 0), max(seen[1], 1))
    rows = np.arange(len(curves))
    last = slopes[rows, np.searchsorted(middles, ends[:, 1]) - 1, None]
    slopes = np.where(middles < ends[:, :1], np.clip(slopes, 0, 1), slopes)
    slopes = np.where(middles > ends[:, 1:], np.clip(slopes, 0, np.maximum(last, 1)), slopes)
    rebuilt = np.cumsum(np.column_stack([np.zeros(len(curves)), slopes * np.diff(x)]), axis=1)
    inside = beyond(x, ends) <= (x[1] - x[0]) / 2
    return rebuilt + np.average(curves - rebuilt, axis=1, weights=inside)[:, None]
