"""Finds the readings that are too small for the rheometer to measure."""

import numpy as np
from numpy.typing import NDArray

from symphys.data.cell_values import only_numbers
from symphys.data.tables import Grid
from symphys.rheology.instruments.quantities import meanings
from symphys.rheology.instruments.units import readings
from symphys.symbolic.atoms import Array

LEAST_TORQUE = 1e-7
"""In N m. Under this, the bearing and the sample's surface tension rival the sample."""
_LARGEST_OFFSET = 2e-6
_MARGIN = 4.0
_RANGE = 0.1
"""A floor lies under this share of a curve's top. A larger negative reading has another cause."""


def torque_of(found: Grid) -> Array | None:
    """Return a table's torques in N m, if it has them."""
    for position, meant in meanings(found).items():
        if meant.quantity == "torque" and len(units := readings("torque", meant.unit)) == 1:
            return only_numbers(found.column(position)) * units[0].factor
    return None


def under_floor(
    rate: Array, stress: Array, torque: Array, curves: np.ndarray, files: np.ndarray
) -> NDArray[np.bool_]:
    """Return which readings are lost in the instrument's offset.

    A reading against the direction of shear shows the size of that offset: in stress for its own
    curve, and in torque for all those of its file.
    """

    def largest(values: Array, groups: np.ndarray) -> Array:
        found = np.zeros(groups.max() + 1)
        np.fmax.at(found, groups, np.where(rate > 0, values, 0))
        return found[groups]

    own = _MARGIN * largest(-stress, curves)
    shared = _MARGIN * largest(np.where(-torque < _LARGEST_OFFSET, -torque, 0), files)
    shared *= shared < _RANGE * largest(torque, curves)
    low = (stress < own) & (own < _RANGE * largest(stress, curves))
    return low | (np.abs(torque) < np.maximum(shared, LEAST_TORQUE))
