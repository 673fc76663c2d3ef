"""How each formulation column is scaled, and what physics expects of it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symphys.errors import DataError
from symphys.symbolic.atoms import Array

_TEMPERATURE = re.compile(r"(?i:temperat|(?<![a-z])temp(?![a-z]))|^T$|^T[\W_]+(?i:deg)?[CKF]\W*$")
_FRACTION = re.compile(r"(?i)^(phi|φ|ϕ)(?![a-z])|vol(ume)?[\W_]*frac")


class Axis(NamedTuple):
    """A column, on a scale at which its measured values run from 0 to 1.

    With an ``offset`` the scale is that of ``log(value + offset)``.
    """

    name: str
    kind: str
    low: float
    span: float
    offset: float | None = None

    @classmethod
    def of(cls, name: str, values: Array) -> "Axis":
        levels = np.unique(values)
        if len(levels) < 2:
            raise DataError(
                f"Every curve has {name} = {levels[0]:g}, so its effect cannot be learned. "
                "Measure at another value, or leave it out of by."
            )
        kind = "other"
        if _TEMPERATURE.search(name):
            kind = "temperature"
        elif _FRACTION.search(name) and levels[0] >= 0 and levels[-1] < 2:
            kind = "fraction"
        if kind != "temperature" and (offset := _dilution_offset(levels)) is not None:
            logs = np.log(levels + offset)
            return cls(name, "logarithmic", logs[0], np.ptp(logs), offset)
        return cls(name, kind, levels[0], np.ptp(levels))

    def scaled(self, values: Array) -> Array:
        values = values if self.offset is None else np.log(values + self.offset)
        return (values - self.low) / self.span


def _dilution_offset(levels: Array) -> float | None:
    """Recognise a series that spans a decade or more, and is nearer geometric than even."""
    positive = levels[levels > 0]
    if levels[0] < 0 or len(positive) < 3 or positive[-1] < 10 * positive[0]:
        return None
    if np.median(positive) > (np.sqrt(positive[0] * positive[-1]) + positive[[0, -1]].mean()) / 2:
        return None
    return 0.0 if levels[0] > 0 else float(positive[0])


def scaled(axes: Sequence[Axis], places: Array) -> Array:
    """Return formulations, one a row, on their axes."""
    return np.column_stack([axis.scaled(places[:, k]) for k, axis in enumerate(axes)])


def distances(a: Array, b: Array) -> Array:
    """Return the distance from each row of ``a`` to each row of ``b``, over any leading axes."""
    offsets = (a[..., :, None, k] - b[..., None, :, k] for k in range(a.shape[-1]))
    return np.sqrt(sum(offset**2 for offset in offsets))
