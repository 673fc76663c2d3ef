"""A finished cover: its cells, its gaps, and prediction from it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from symphys.data.columns import Data
from symphys.display import Displayed, Table
from symphys.errors import LimitError, StorageError
from symphys.expansion.covers import zones
from symphys.expansion.covers.explanation import explain_cover
from symphys.expansion.covers.layout import CoverLayout
from symphys.expansion.covers.partition import Partition
from symphys.expansion.covers.tiling import Status
from symphys.expansion.covers.zones import Zone
from symphys.expansion.regions.region import (
    Region,
    describe_error,
    marked,
    named_box,
    points_inside,
)
from symphys.expansion.series.error_search import Gauge, Sampler, corners, place
from symphys.expansion.series.explanation import Explanation
from symphys.expansion.series.monomials import evaluate
from symphys.expansion.series.polynomial import Polynomial, saved_array, table_for
from symphys.model.model import Model
from symphys.model.prediction import Predictor
from symphys.model.rules import Rules
from symphys.model.values import Domain
from symphys.symbolic.atoms import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ZONES_SHOWN = 8
_MOST_SAVED = 12_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Cover(CoverLayout, Displayed):
    """Cells that tile a domain: `regions` with a polynomial, and `singular` or `unresolved` ones.

    The arrays have one row a cell: ``low``, ``high``, ``centres``, ``covered`` (whether it has a
    polynomial), ``degrees``, ``errors``, and ``coefficients``, whose columns are the rows of
    ``exponents``. ``partition`` is the tree that finds a point's cell. With ``certified``, every
    region's error is proved.
    """

    @cached_property
    def regions(self) -> tuple[Region, ...]:
        """The cells that have a polynomial."""
        return tuple(map(self._region, np.flatnonzero(self.covered).tolist()))

    @cached_property
    def singular(self) -> tuple[Zone, ...]:
        """The cells that failed at the least width, or in which the model has no value."""
        return self._gaps(~self.covered & (self.status != Status.UNRESOLVED))

    @cached_property
    def unresolved(self) -> tuple[Zone, ...]:
        """The cells that were left at the budget, or could not be certified."""
        return self._gaps(self.status == Status.UNRESOLVED)

    @cached_property
    def zones(self) -> tuple[Zone, ...]:
        """The singular cells again, with those that touch merged into one zone."""
        return zones.merged(self)

    @cached_property
    def sharpest(self) -> Zone | None:
        """Where Taylor polynomials reach least far, and along which axes; None if one will do."""
        return zones.sharpest(self)

    def _region(self, cell: int) -> Region:
        table = self.table.truncated(int(self.degrees[cell]))
        centre, coefficients = self.centres[cell], self.coefficients[cell, : len(table)]
        polynomial = Polynomial(self.inputs, self.output, centre, coefficients, table, self.model)
        box = named_box(self.inputs, self.low[cell], self.high[cell])
        error = float(self.errors[cell])
        return Region(polynomial, box, error, self.tol, self.relative, self.certified)

    def _gaps(self, chosen: np.ndarray) -> tuple[Zone, ...]:
        return tuple(
            Zone(
                named_box(self.inputs, self.low[cell], self.high[cell]),
                marked(self.inputs, self.blamed[cell]),
                Status(self.status[cell]).name.lower(),
            )
            for cell in np.flatnonzero(chosen)
        )

    def predict(self, data: Data) -> Array:
        """Return the output within the tolerance at each row.

        In a cell with no polynomial the model itself answers. Outside the domain, or where the
        model has no value, this raises `RequirementError`.
        """
        points = points_inside(data, self.domain, "cover's domain")
        named = dict(zip(self.inputs, points, strict=True))
        if self.model.requires:
            self._check_requires(named)
        cells = self.locate(points)
        values = evaluate(points, cells, self.centres, self.coefficients, self.table)
        if not (covered := self.covered[cells]).all():
            values[~covered] = self._exact(points[:, ~covered])[0]
            if np.isnan(values).any():
                self.model.predict(named)
        return values

    @cached_property
    def _check_requires(self) -> Predictor:
        return Predictor(self.model, ())

    @cached_property
    def _exact(self) -> Sampler:
        return Sampler(self.model)

    def explain(self, rules: Rules = ()) -> Explanation:
        """Rank the effects over the whole cover, and check rules region by region."""
        return explain_cover(self, rules)

    def plot(self, *inputs: str, at: Domain | None = None, rules: Rules = ()) -> Figure:
        """Draw a slice along one or two inputs, with its singular zones and violated rules.

        The other inputs are held at their values in ``at``, or else in the middle.
        """
        from symphys.expansion.covers.slice_figure import cover_slice

        return cover_slice(self, inputs, at, rules, None if self.zones else self.sharpest)

    def blocks(self) -> list[str | Table]:
        kinds = [
            Status(status).name.lower() if status else f"degree {degree}"
            for status, degree in zip(self.status.tolist(), self.degrees.tolist(), strict=True)
        ]
        rows = [
            (kind, count, f"{100 * self.volumes[np.equal(kinds, kind)].sum():.3g}%")
            for kind, count in sorted(Counter(kinds).items())
        ]
        error = describe_error(self.errors.max(), self.tol, self.relative, self.certified)
        title = f"Cover of {self.output}: {error if self.covered.any() else 'no cell passed'}"
        notes = [zone.describe(self.domain) for zone in self.zones[:_ZONES_SHOWN]]
        if len(self.zones) > _ZONES_SHOWN:
            notes.append(f"and {len(self.zones) - _ZONES_SHOWN} more zones")
        if (self.status == Status.UNRESOLVED).any():
            notes.append(
                "The model itself answers in unresolved cells. For fewer of them, raise the "
                "budget, the degree or the tolerance."
            )
        elif not notes and self.sharpest:
            notes.append(self.sharpest.describe(self.domain))
        return [title, Table(("cells", "count", "share of the domain"), rows), *notes]

    def to_dict(self) -> dict[str, Any]:
        if self.coefficients.size > _MOST_SAVED:
            raise LimitError(
                f"The cover has {self.coefficients.size:,} coefficients, and a file holds at most "
                f"{_MOST_SAVED:,}. Raise the tolerance, or cover the domain in parts."
            )
        arrays = ("status", "degrees", "errors", "coefficients", "blamed")
        return {
            "model": self.model.to_dict(),
            "tol": self.tol,
            "relative": self.relative,
            "certified": self.certified,
            "domain": {name: list(ends) for name, ends in self.domain.items()},
            "degree": self.table.degree,
            "splits": self.partition.history(),
            **{name: getattr(self, name).tolist() for name in arrays},
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Cover:
        model = Model.from_dict(saved["model"])
        box, gauge = model.box(saved["domain"]), Gauge(model, saved["tol"], saved["relative"])
        table = table_for(model.inputs, [k for k, (a, b) in box.items() if a < b], saved["degree"])
        count = len(saved["splits"]) + 1
        whole = Partition.whole(*np.array(list(box.values())).T)
        partition = whole.replayed(saved_array(saved, "splits", (count - 1, 3)))
        status, degrees, errors = (
            saved_array(saved, name, (count,)) for name in ("status", "degrees", "errors")
        )
        coefficients = saved_array(saved, "coefficients", (count, len(table)))
        known = np.isin(status, list(Status)) & np.isin(degrees, range(table.degree + 1))
        if not known.all() or coefficients[table.orders > degrees[:, None]].any():
            raise StorageError("A cell of the cover has an impossible state. Save it again.")
        settings = (model, gauge.tol, gauge.relative, saved["certified"] is True, partition, table)
        blamed = saved_array(saved, "blamed", (count, len(box))) > 0
        cover = cls(
            *settings, status.astype(int), degrees.astype(int), errors, coefficients, blamed
        )
        cover._check_corners(gauge)
        return cover

    def _check_corners(self, gauge: Gauge) -> None:
        """Repeat each cell's test at two corners, where every term is at its largest."""
        patches = self.patches
        points = place(patches.low, patches.high, corners(self.table.moving)[:, :, [0, -1]])
        values = gauge.values(points)
        sizes = np.abs(values)
        # Another processor rounds differently.
        allowed = 1.05 * self.tol * (sizes if self.relative else 1) + 1e-9 * sizes
        if (~(np.abs(patches.at(points) - values) <= allowed) & np.isfinite(values)).any():
            raise StorageError("The cover's polynomials do not match its model. Save it again.")

    def __reduce__(self) -> tuple[Any, ...]:
        return Cover, tuple(getattr(self, field.name) for field in fields(self))
