"""A fit of flow curves, which takes a table in the units that the table states."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from symphys.data.columns import Data, as_table, find_column, numbers
from symphys.data.names import fold
from symphys.errors import DataError
from symphys.rheology.instruments.measurements import By, rows_of
from symphys.rheology.instruments.quantities import QUANTITIES
from symphys.rheology.instruments.stated_units import lacks_scale, si_table
from symphys.rheology.instruments.sweeps import flow_curves
from symphys.training.result import Fit
from symphys.training.validation import CrossValidation, cross_validate

_OTHER_SCALE = 150.0
"""Temperatures this far from all the fitted ones are on another scale."""


@dataclass(frozen=True, eq=False, repr=False)
class FlowFit(Fit):
    """A `Fit` in SI units. A file, or a table from `read_table`, is converted as the data were."""

    @classmethod
    def of(cls, result: Fit, **changes: Any) -> Self:
        return cls(**{field.name: getattr(result, field.name) for field in fields(Fit)} | changes)

    def in_si(self, data: Data) -> Any:
        """Return a table whose columns are in the units of the model."""
        table = as_table(data)
        if "any_case" not in getattr(table, "attrs", ()):
            return table
        table = si_table(table, tuple(name for name in QUANTITIES if name in self.model.inputs))
        self._check_scales(table)
        return table

    def cross_validate(self, data: Data, by: By | None = None, **options: Any) -> CrossValidation:
        """Do as `symphys.cross_validate` does, on the rows and in the units that a fit takes."""
        rows = flow_curves(data, [name for name in self.model.inputs if name != "shear_rate"])
        table = {**rows_of(rows.source, rows.usable), **rows.with_stress}
        plain = Fit(**{field.name: getattr(self, field.name) for field in fields(Fit)})
        return cross_validate(plain, table, by, **options)

    def _check_scales(self, table: Any) -> None:
        for name in self.model.inputs if "any_case" in getattr(table, "attrs", ()) else ():
            if fold(name) == "temperature" and find_column(table, name) is not None:
                self._check_scale(table, name)

    def _check_scale(self, table: Any, name: str) -> None:
        given, fitted = numbers(table, name), self.observations.columns[name]
        gap = np.abs(given - np.clip(given, fitted.min(), fitted.max()))
        bare = lacks_scale(table, given)
        doubtful = bare or name != "temperature" or fitted.min() < _OTHER_SCALE
        if doubtful and given.size and gap.min() > _OTHER_SCALE:
            raise DataError(
                f"The table's temperature, near {given.mean():.4g}, is on another scale than the "
                f"fitted {fitted.min():.4g} to {fitted.max():.4g}. State its unit both here and in "
                "the fitted data, as in 'temperature (°C)'."
            )

    def _table(self, data: Data) -> Any:
        return self.in_si(data)
