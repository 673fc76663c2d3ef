"""The usable rows of flow curves, and the formulation that each belongs to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from symphys.data.cell_values import is_number
from symphys.data.columns import Data, Label, columns, find_column, labels, numbers, raw_column
from symphys.errors import DataError, ModelError
from symphys.model.values import as_name
from symphys.rheology.instruments.reading import flow_table
from symphys.rheology.instruments.stated_units import lacks_scale
from symphys.symbolic.atoms import Array

TARGET = "log10(viscosity)"
By = str | Sequence[str]

_READINGS = ("shear_rate", "stress", "viscosity")
_DRIFT = 0.05
"""A column that moves less than this share of its range along each curve is a set point."""


@dataclass(frozen=True, eq=False)
class Measurements:
    """Rows with a positive ``shear_rate`` and ``viscosity``.

    ``usable`` marks them in ``source``, and ``curves`` numbers their curves, if named. So do
    ``sweeps`` and ``batches``, where known. A category's column holds places in its ``levels``.
    """

    table: Mapping[str, Array]
    by: tuple[str, ...]
    curves: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    source: Any = None
    usable: Any = None
    bare_temperature: bool = False
    levels: Mapping[str, list[Label]] = field(default_factory=dict)
    sweeps: np.ndarray | None = None
    batches: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.table["shear_rate"])

    def take(self, rows: Any) -> Measurements:
        table = {name: values[rows] for name, values in self.table.items()}
        numbered = {name: getattr(self, name) for name in ("curves", "sweeps", "batches")}
        kept = {name: codes[rows] for name, codes in numbered.items() if codes is not None}
        levels = {}
        for name, own in self.levels.items():
            present, codes = np.unique(table[name], return_inverse=True)
            table[name], levels[name] = codes.astype(float), [own[int(k)] for k in present]
        blank: dict[str, Any] = {"notes": (), "source": None, "usable": None}
        return replace(self, table=table, levels=levels, **blank, **kept)

    def in_batches(self, column: str | None) -> Measurements:
        """Number the batches that a column of the source names."""
        if column is None:
            return self
        codes = labels(rows_of(self.source, self.usable), as_name(column))[1]
        return replace(self, batches=np.full(len(self), codes))

    @property
    def named(self) -> dict[str, np.ndarray]:
        """The table, with its categories as labels."""
        return dict(self.table) | {
            name: np.array(levels, object)[self.table[name].astype(int)]
            for name, levels in self.levels.items()
        }

    def require_kelvin(self) -> None:
        if self.bare_temperature:
            values = self.table["temperature"]
            raise DataError(
                f"The temperature, from {values.min():g} to {values.max():g}, has no unit, and a "
                "shift needs one. Name the column 'temperature (°C)' or 'temperature (K)', or "
                "use rheology.read(..., units={'temperature': '°C'})."
            )

    @property
    def with_stress(self) -> dict[str, Array]:
        return {**self.table, "stress": self.table["shear_rate"] * self.table["viscosity"]}

    def labelled(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        """Return the table with some more of the source's columns, as labels."""
        rows = rows_of(self.source, self.usable)
        extra = {name: labels(rows, name) for name in names}
        taken = {k: np.array(own, object)[np.full(len(self), at)] for k, (own, at) in extra.items()}
        return taken | self.named

    @cached_property
    def formulations(self) -> tuple[Array, np.ndarray]:
        """The distinct formulations, one a row, and each measurement's place among them."""
        settings = np.zeros((len(self), len(self.by)))
        for index, name in enumerate(self.by):
            settings[:, index] = (
                self.table[name] if name in self.levels else self._set_points(self.table[name])
            )
        return np.unique(settings, axis=0, return_inverse=True)

    def _set_points(self, values: Array) -> Array:
        """A measured temperature wanders along a curve, which is still one curve."""
        if self.curves is None:
            return values
        _, first, owner = np.unique(self.curves, return_index=True, return_inverse=True)
        drift = values - values[first][owner]
        centres = (values[first] + np.bincount(owner, drift) / np.bincount(owner))[owner]
        return centres if np.abs(values - centres).max() <= _DRIFT * np.ptp(values) else values


def as_columns(by: By) -> tuple[str, ...]:
    """Return the names of formulation columns."""
    names = tuple(
        map(as_name, by if isinstance(by, Sequence) and not isinstance(by, str) else [by])
    )
    if len(set(names)) < len(names) or set(names) & set(_READINGS):
        raise ModelError(f"by names formulation columns such as phi, each once, not {list(names)}.")
    return names


def measurements(data: Data, by: By = (), categories: bool = False) -> Measurements:
    """Check a table, or read an instrument's files, and leave out the rows that are not usable."""
    by = as_columns(by)
    source = flow_table(data)
    rate, viscosity = _rate_and_viscosity(source)
    usable = (rate > 0) & (viscosity > 0) & np.isfinite(rate * viscosity)
    if "usable" in source:
        usable &= np.asarray(source["usable"]) == 1
    kept, notes = np.flatnonzero(usable), []
    if not len(kept):
        raise DataError("No row has a positive shear rate and a positive stress or viscosity.")
    rows = source
    if left := len(usable) - len(kept):
        notes.append(
            f"Left out {left} of {len(usable)} rows, which are flagged as not usable "
            "or have a reading that is missing or not positive."
        )
        rows = rows_of(source, usable)
    table = {"shear_rate": rate[kept], "viscosity": viscosity[kept]}
    named = {name: labels(rows, name) for name in by if categories and _is_category(rows, name, by)}
    settings = {name: named[name][1] if name in named else numbers(rows, name, by) for name in by}
    table = columns(table | settings, [*table, *by])
    curves = np.full(len(kept), labels(rows, "curve")[1]) if "curve" in source else None
    bare = "temperature" in by and lacks_scale(source, table["temperature"])
    levels = {name: own for name, (own, _) in named.items()}
    return Measurements(table, by, curves, tuple(notes), source, usable, bare, levels)


def _is_category(table: Any, name: str, by: Sequence[str]) -> bool:
    """Text among numbers is a slip, and so is a number with its unit, such as 2%."""
    column = raw_column(table, name, by)
    if str(getattr(column, "dtype", "")) == "category":
        return True
    if name == "curve" or np.asarray(column).dtype.kind not in "OUS":
        return False
    cells = set(np.ravel(np.asarray(column, object)).tolist())
    texts = [cell for cell in cells if isinstance(cell, str) and not is_number(cell.rstrip(" %"))]
    return 2 * len(texts) > len(cells)


def rows_of(source: Any, mask: np.ndarray) -> Any:
    """Return some rows of a DataFrame or of a dict of columns."""
    if hasattr(source, "iloc"):
        return source.iloc[mask]
    return {k: np.asarray(v)[mask] if np.shape(v) == mask.shape else v for k, v in source.items()}


def _rate_and_viscosity(source: Any) -> tuple[Array, Array]:
    keys = {name: key for name in _READINGS if (key := find_column(source, name)) is not None}
    if len(keys) < 2:
        raise DataError(
            "Flow curves need two of the columns shear_rate, stress and viscosity, but the data "
            f"have {', '.join(map(str, list(source.keys())[:30])) or 'none'}. Rename them, or "
            "use symphys.rheology.read, which knows other names and units."
        )
    found = {}
    for name, key in keys.items():
        try:
            found[name] = np.array(source[key], float, ndmin=1)
        except (TypeError, ValueError):
            found[name] = columns(source, [name])[name]
    if len({values.shape for values in found.values()}) > 1 or found[name].ndim > 1:
        raise DataError(f"The columns {', '.join(found)} must be flat and of one length.")
    with np.errstate(all="ignore"):
        rate = (
            found["shear_rate"] if "shear_rate" in found else found["stress"] / found["viscosity"]
        )
        viscosity = found["viscosity"] if "viscosity" in found else found["stress"] / rate
    return np.where(np.isfinite(rate), rate, np.nan), viscosity
