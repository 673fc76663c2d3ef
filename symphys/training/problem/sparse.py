"""The Jacobian of a fit with many groups, in which each row touches only its own group's values."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from symphys.symbolic.atoms import Array


class Entries(NamedTuple):
    """For each parameter and row, the coordinate that the row uses and the slope along it."""

    places: np.ndarray
    values: Array
    size: int

    def times(self, seeds: Array) -> Array:
        """Return ``J' seeds``."""
        sums = np.bincount(self.places.ravel(), (self.values * seeds).ravel(), self.size)
        return np.asarray(sums, float)

    def gram(self) -> Array:
        """Return ``J' J``."""
        upper = np.zeros((self.size, self.size))
        for a, b in combinations_with_replacement(range(len(self.places)), 2):
            cells = self.places[a] * self.size + self.places[b]
            np.add.at(upper.reshape(-1), cells, self.values[a] * self.values[b])
        return upper + np.triu(upper, 1).T

    def root(self) -> Array:
        """Return a short matrix with the same Gram matrix, from one small QR for each group."""
        order = np.lexsort(self.places)
        starts = np.flatnonzero(np.diff(self.places[:, order]).any(axis=0)) + 1
        blocks = []
        for rows in np.split(order, starts):
            factor = np.linalg.qr(self.values[:, rows].T, "r")
            blocks.append(np.zeros((len(factor), self.size)))
            blocks[-1][:, self.places[:, rows[0]]] = factor
        return np.vstack(blocks)
