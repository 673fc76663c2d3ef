"""A box cut in two again and again, so that its cells tile it by construction."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from symphys.errors import StorageError
from symphys.expansion.series import loops
from symphys.symbolic.atoms import Array


@dataclass(frozen=True, eq=False)
class Partition:
    """A binary tree of boxes, one row a node, with the whole box first.

    A leaf has ``axis`` -1. From any other node, a point goes to node ``child`` if it is below
    ``cut`` along ``axis``, and otherwise to ``child + 1``.
    """

    low: Array
    high: Array
    axis: np.ndarray
    cut: Array
    child: np.ndarray

    @classmethod
    def whole(cls, low: Array, high: Array) -> Partition:
        return cls(low[None], high[None], np.full(1, -1), np.zeros(1), np.full(1, -1))

    def __len__(self) -> int:
        return len(self.axis)

    @cached_property
    def leaves(self) -> np.ndarray:
        """The node of each cell."""
        return np.flatnonzero(self.axis < 0)

    @cached_property
    def cell(self) -> np.ndarray:
        """The cell of each node that is a leaf."""
        return np.cumsum(self.axis < 0) - 1

    def locate(self, points: Array) -> np.ndarray:
        """Return the leaf that holds each column of ``points``."""
        return loops.locate(*map(loops.frozen, (points, self.axis, self.cut, self.child)))

    def split(self, nodes: np.ndarray, axes: np.ndarray, cuts: Array) -> Partition:
        """Cut some leaves. Their halves become the last nodes, in order, the lower one first."""
        lower = 2 * np.arange(len(nodes))
        low, high = self.low[nodes].repeat(2, axis=0), self.high[nodes].repeat(2, axis=0)
        high[lower, axes] = low[lower + 1, axes] = cuts
        axis, child = (np.r_[array, np.full(len(low), -1)] for array in (self.axis, self.child))
        cut = np.r_[self.cut, np.zeros(len(low))]
        axis[nodes], cut[nodes], child[nodes] = axes, cuts, len(self) + lower
        return Partition(np.vstack([self.low, low]), np.vstack([self.high, high]), axis, cut, child)

    def history(self) -> list[list[float]]:
        """Return each split's [node, axis, cut], in the order made."""
        nodes = np.argsort(self.child)[len(self.leaves) :]
        return [[node, int(self.axis[node]), float(self.cut[node])] for node in nodes.tolist()]

    def replayed(self, history: Array) -> Partition:
        """Make the splits of a `history`, checking that each cuts a leaf inside its box."""
        partition = self
        while len(history):
            count = int(np.logical_and.accumulate(history[:, 0] < len(partition)).sum())
            batch, history = history[:count], history[count:]
            if not partition._can_split(*batch.T):
                raise StorageError("The cover's cells do not tile its domain. Save it again.")
            partition = partition.split(*batch.T[:2].astype(np.intp), batch[:, 2])  # type: ignore[call-arg]
        return partition

    def _can_split(self, nodes: Array, axes: Array, cuts: Array) -> bool:
        known = np.isin(nodes, self.leaves).all() and np.isin(axes, range(self.low.shape[1])).all()
        if not (known and 0 < len(nodes) == len(np.unique(nodes))):
            return False
        sides = nodes.astype(np.intp), axes.astype(np.intp)
        return bool(((self.low[sides] < cuts) & (cuts < self.high[sides])).all())
