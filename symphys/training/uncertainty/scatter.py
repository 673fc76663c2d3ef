"""How a new measurement scatters about the truth."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from symphys.data.columns import columns, find_column, row_name
from symphys.errors import DataError, StorageError
from symphys.symbolic.atoms import Array
from symphys.training.networks.scaling import scale_of
from symphys.training.rows.noise import Growth, error_growth
from symphys.training.rows.observations import Observations, option_values
from symphys.training.rows.sizes import length_of

_MOST_ERRORS = 2000
_NEIGHBOURS = 5


class Noise(NamedTuple):
    """One target's noise at unit precision: its ``size``, known with so much ``freedom``.

    It is even if ``weighted`` is false. ``errors`` has the sizes of errors over their standard
    deviations, where those are not taken to be normal.
    """

    size: float
    freedom: float
    growth: Growth | None = None
    errors: Array | None = None
    weighted: bool = True

    @classmethod
    def of(cls, errors: Array, predicted: Array, size: float, freedom: float) -> Noise:
        """Let noise of this mean size change with the prediction, if the errors clearly do."""
        if growth := error_growth(errors, predicted):
            size *= length_of(errors / growth(predicted)) / length_of(errors)
        return cls(size, freedom, growth)

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"errors": None if self.errors is None else self.errors.tolist()}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Noise:
        size, freedom, growth = float(saved["size"]), float(saved["freedom"]), saved["growth"]
        if size < 0:
            raise StorageError(f"its noise is {size}.")
        errors = None if saved["errors"] is None else checked_sizes(saved["errors"])
        growth = growth and Growth(*map(float, growth))
        return cls(size, freedom, growth, errors, bool(saved["weighted"]))


class Scatter(NamedTuple):
    """For each target: the size of its noise, and at each row its value, growth and deviation."""

    sizes: Array
    predicted: Array
    growth: Array
    deviations: Array

    @classmethod
    def of(cls, noises: Sequence[Noise], predicted: Array, imprecisions: Any, loss: str) -> Scatter:
        sizes = np.array([noise.size for noise in noises])
        growth = growth_of(noises, predicted)
        spread = np.sqrt(np.maximum(predicted, 1e-12)) if loss == "poisson" else 1.0
        return cls(sizes, predicted, growth, sizes[:, None] * growth * spread * imprecisions)


def growth_of(noises: Sequence[Noise], predicted: Array) -> Array:
    """Return the factor on each target's noise, where it has these values."""
    growth = np.ones(predicted.shape)
    for place, noise in enumerate(noises):
        if noise.growth:
            growth[place] = np.nan_to_num(noise.growth(predicted[place]), nan=1.0)
    return growth


def checked_sizes(saved: Any) -> Array:
    sizes = np.array(saved, float)
    if sizes.ndim != 1 or not np.all(sizes >= 0):
        raise StorageError("its held-out errors are not a list of sizes.")
    return sizes


def sizes_of(errors: Array) -> Array:
    """Return the sizes of the finite errors in order, thinned to quantiles if there are many."""
    sizes = np.sort(np.abs(errors[np.isfinite(errors)]))
    many = len(sizes) > _MOST_ERRORS
    return np.quantile(sizes, np.linspace(0, 1, _MOST_ERRORS)) if many else sizes


def quantile(sizes: Array, level: float) -> float:
    """Return the size that one more such error stays under with this probability."""
    from scipy.special import ndtri

    reach = len(sizes) / (len(sizes) + 1)
    size = float(np.quantile(sizes, min(level / reach, 1.0), method="inverted_cdf"))
    # If too few errors were seen for this level, a normal tail extends the largest.
    return size * max(1.0, ndtri(0.5 + level / 2) / ndtri(0.5 + reach / 2))


def student(freedom: float, level: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 0.5 + level / 2))


def imprecision(rows: Observations, place: int, table: Any) -> Any:
    """Return one over the precision that a target's value would have at new rows."""
    key, used = rows.targets[place].text, rows.precisions[place] > 0
    if rows.weights is None:
        return carried_over(rows, key, rows.sigmas[key], used, table) if key in rows.sigmas else 1.0
    if (weights := _given(rows, "", table)) is not None:
        return np.sqrt(rows.weights[rows.weights > 0].mean() / weights)
    return carried_over(rows, "", 1 / rows.precisions[place], used, table)


def carried_over(rows: Observations, key: str, sigmas: Array, used: Any, table: Any) -> Any:
    """Return a sigma at new rows: from its column if they have it, or from the nearest rows."""
    if (given := _given(rows, key, table)) is not None:
        return given
    if not np.ptp(sigmas := sigmas[used]) or not rows.inputs:
        return length_of(sigmas) / math.sqrt(len(sigmas))
    from scipy.spatial import KDTree

    known = np.array([rows.columns[name][used] for name in rows.inputs])
    scale, wanted = scale_of(known), np.array(list(columns(table, rows.inputs).values()))
    ranks = range(1, 1 + min(_NEIGHBOURS, len(sigmas)))
    gaps, near = KDTree(scale.standard(known).T).query(scale.standard(wanted).T, ranks)
    votes = 1 / (gaps**2 + 1e-24)
    return np.sqrt((votes * sigmas[near] ** 2).sum(axis=1) / votes.sum(axis=1))


def _given(rows: Observations, key: str, table: Any) -> Array | None:
    """Return the column of weights or of a sigma, if the fit named one that the table has."""
    name = rows.option_columns.get(key)
    if name is None or find_column(table, name) is None:
        return None
    values = option_values(table, name, name, gaps=True)
    if (bad := np.atleast_1d(values < 0)).any():
        raise DataError(
            f"Column {name!r} is negative at {row_name(table, int(bad.argmax()))}, "
            f"so cannot be a {'sigma' if key else 'weight'}. Correct it, or leave the column out."
        )
    # With gaps, as for a target that some rows lack, the fitted rows speak for all.
    return values if np.isfinite(values).all() else None
