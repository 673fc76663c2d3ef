"""The arrays of a finished cover, which its zones, explanation and figure read."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from symphys.expansion.covers.partition import Partition
from symphys.expansion.covers.tiling import Status, middle
from symphys.expansion.regions.region import named_box
from symphys.expansion.series.error_search import Patches
from symphys.expansion.series.monomials import Monomials
from symphys.model.model import Model
from symphys.model.values import Box
from symphys.symbolic.atoms import Array


@dataclass(frozen=True, eq=False, repr=False)
class CoverLayout:
    """The cells of a `Cover`, with one row of each array a cell."""

    model: Model
    tol: float
    relative: bool
    certified: bool
    partition: Partition
    table: Monomials
    status: np.ndarray
    degrees: np.ndarray
    errors: Array
    coefficients: Array
    blamed: np.ndarray

    def __post_init__(self) -> None:
        for array in (self.status, self.degrees, self.errors, self.coefficients, self.blamed):
            array.flags.writeable = False

    def __len__(self) -> int:
        return len(self.status)

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.model.inputs

    @property
    def output(self) -> str:
        return self.model.output

    @property
    def domain(self) -> Box:
        return named_box(self.inputs, self.partition.low[0], self.partition.high[0])

    @property
    def exponents(self) -> np.ndarray:
        return self.table.exponents

    @cached_property
    def low(self) -> Array:
        return self.partition.low[self.partition.leaves]

    @cached_property
    def high(self) -> Array:
        return self.partition.high[self.partition.leaves]

    @cached_property
    def centres(self) -> Array:
        return middle(self.low, self.high)

    @cached_property
    def covered(self) -> np.ndarray:
        return self.status == Status.COVERED

    @cached_property
    def volumes(self) -> Array:
        """Each cell's share of the domain."""
        axes, sides = self.table.axes, self.partition.high[0] - self.partition.low[0]
        return ((self.high - self.low)[:, axes] / sides[axes]).prod(axis=1)

    @property
    def patches(self) -> Patches:
        """The cells that have a polynomial, as arrays."""
        cells = Patches(self.low, self.high, self.centres, self.coefficients, self.table)
        return cells[self.covered]

    def locate(self, points: Array) -> np.ndarray:
        """Return the cell of each point, given one row an input."""
        return self.partition.cell[self.partition.locate(points)]
