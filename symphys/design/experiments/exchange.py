"""Chooses a batch from candidate experiments: one at a time, then by exchanging its members.

What is unknown is a vector of independent standard normal numbers. An experiment is a few linear
readings of it, each with unit noise.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symphys.symbolic.atoms import Array

_PASSES = 8


class Criterion(NamedTuple):
    """How uncertain a fit would be after some experiments.

    Attributes
    ----------
    readings
        In shape (experiments, readings, unknowns).
    wanted, jointly
        Combinations of the unknowns, with a row for each. What is to be small is the volume of
        their confidence region (D-optimality; the rows are then orthonormal), or else their
        summed variance (I-optimality).
    """

    readings: Array
    wanted: Array
    jointly: bool

    def _root(self, chosen: Sequence[int]) -> Array:
        """Return a factor of the unknowns' covariance after some experiments."""
        size = self.readings.shape[2]
        stacked = np.vstack([np.eye(size), *self.readings[list(chosen)]])
        return np.linalg.inv(np.linalg.qr(stacked, mode="r"))

    def left(self, chosen: Sequence[int]) -> float:
        """Return the typical standard deviation after some experiments, as a share of today's."""
        errors = self.wanted @ self._root(chosen)
        if self.jointly:
            return float(np.exp(np.log(np.linalg.svd(errors, compute_uv=False)).mean()))
        return float(np.linalg.norm(errors) / np.linalg.norm(self.wanted))

    def worth(self, chosen: Sequence[int]) -> Array:
        """Return what each experiment would add to those that are chosen."""
        root, (count, each, size) = self._root(chosen), self.readings.shape
        seen, errors = self.readings.reshape(-1, size) @ root, (self.wanted @ root).T

        def surprise(parts: Array) -> Array:
            parts = parts.reshape(count, each, size)
            return np.eye(each) + parts @ parts.transpose(0, 2, 1)

        if self.jointly:
            # What would still surprise with the wanted unknowns known teaches nothing about them.
            basis = np.linalg.qr(errors)[0]
            others = surprise(seen - seen @ basis @ basis.T)
            return np.linalg.slogdet(surprise(seen))[1] - np.linalg.slogdet(others)[1]
        shifts = (seen @ errors).reshape(count, each, -1)
        return (shifts * (np.linalg.inv(surprise(seen)) @ shifts)).sum(axis=(1, 2))

    def best(self, count: int, repeats: bool, start: Sequence[int] = ()) -> list[int]:
        """Return a batch that no single exchange improves, with its most useful members first."""

        def pick(others: list[int]) -> tuple[int, Array]:
            worth = self.worth(others)
            worth[[] if repeats else others] = -np.inf
            return int(worth.argmax()), worth

        chosen = list(start)
        while len(chosen) < count:
            chosen.append(pick(chosen)[0])
        for _ in range(_PASSES):
            before = list(chosen)
            for place in range(count):
                rival, worth = pick(chosen[:place] + chosen[place + 1 :])
                if worth[rival] > worth[chosen[place]] * (1 + 1e-9):
                    chosen[place] = rival
            if chosen == before:
                break
        batch = self._replace(readings=self.readings[chosen])
        order: list[int] = []
        for _ in range(count):
            worth = batch.worth(order)
            worth[order] = -np.inf
            order.append(int(worth.argmax()))
        return [chosen[place] for place in order]
