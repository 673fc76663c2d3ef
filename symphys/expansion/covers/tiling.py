"""The state of a cover while it is built, which both strategies share."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from symphys.expansion.covers.partition import Partition
from symphys.expansion.series.arithmetic import expand, output_program
from symphys.expansion.series.error_search import Gauge, Patches
from symphys.expansion.series.monomials import Monomials
from symphys.model.model import Model
from symphys.symbolic.atoms import Array

Certifier = Callable[[Patches, float], np.ndarray]
"""Marks the patches that it proves within the tolerance, before a `time.monotonic` deadline."""


class Status(IntEnum):
    """What became of a cell."""

    COVERED = 0
    SINGULAR = 1
    UNDEFINED = 2
    UNRESOLVED = 3


@dataclass(eq=False)
class Tiling:
    """A partition that is being refined. A leaf is unresolved until it is settled otherwise."""

    model: Model
    gauge: Gauge
    table: Monomials
    degrees: range
    partition: Partition
    least_widths: Array
    max_cells: int
    certifier: Certifier | None = None
    deadline: float = math.inf

    def __post_init__(self) -> None:
        self.sides = self.partition.high[0] - self.partition.low[0]
        # Cuts need floats between a cell's ends.
        spacing = np.spacing(np.maximum(-self.partition.low[0], self.partition.high[0]))
        self.least_widths = np.maximum(self.least_widths, 16 * spacing)
        self.covered: list[tuple[np.ndarray, Patches, Array]] = []
        self.gaps: list[tuple[np.ndarray, Status, np.ndarray]] = []

    @property
    def room(self) -> int:
        """How many more cells the budget allows."""
        return 0 if self.late else self.max_cells - len(self.partition.leaves)

    @property
    def late(self) -> bool:
        return time.monotonic() > self.deadline

    def widths(self, nodes: np.ndarray) -> Array:
        return self.partition.high[nodes] - self.partition.low[nodes]

    def shares(self, widths: Array) -> Array:
        """Return widths as shares of the domain's sides, which is 0 for a fixed input."""
        return widths / np.where(self.sides > 0, self.sides, 1)

    def expanded(self, nodes: np.ndarray, degree: int) -> Patches:
        """Return the Taylor polynomials at the centres of some nodes."""
        low, high = self.partition.low[nodes], self.partition.high[nodes]
        return self.about(middle(low, high), low, high, degree)

    def about(self, centres: Array, low: Array, high: Array, degree: int) -> Patches:
        table = self.table.truncated(degree)
        coefficients = expand(output_program(self.model), centres.T.copy(), table)[0]
        return Patches(low, high, centres, np.ascontiguousarray(coefficients.T), table)

    def accept(self, nodes: np.ndarray, patches: Patches, errors: Array) -> np.ndarray:
        """Cover these cells, if the certifier agrees. Return which were covered."""
        agreed = np.ones(len(nodes), bool)
        if self.certifier and len(nodes):
            agreed = self.certifier(patches, self.deadline)
        self.covered.append((nodes[agreed], patches[agreed], errors[agreed] * self.gauge.tol))
        return agreed

    def give_up(self, nodes: np.ndarray, status: Status, axes: np.ndarray) -> None:
        """Leave these cells with no polynomial, and mark the axes responsible."""
        self.gaps.append((nodes, status, axes))

    def split(self, nodes: np.ndarray, axes: np.ndarray, shares: Array) -> np.ndarray:
        """Cut each node at a share of one side. Return the new nodes."""
        first = len(self.partition)
        low, high = self.partition.low[nodes, axes], self.partition.high[nodes, axes]
        self.partition = self.partition.split(nodes, axes, low + (high - low) * shares)
        return np.arange(first, len(self.partition))


def middle(low: Array, high: Array) -> Array:
    return low + (high - low) / 2
