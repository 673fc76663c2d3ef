"""The result of `fit_family`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from symphys.data.columns import Data, columns
from symphys.display import Table, describe_point
from symphys.errors import LimitError, ModelError, StorageError
from symphys.model.model import Model
from symphys.model.values import one_of
from symphys.proof import audit_or_abort
from symphys.rheology.families.axes import Space, codes_of
from symphys.rheology.families.doubt import Doubt, open_error
from symphys.rheology.families.superposition import Superposition, superposed
from symphys.rheology.families.trend import SCALINGS
from symphys.rheology.families.updating import Known, updated
from symphys.rheology.families.validation import cross_validate_family
from symphys.rheology.families.windows import Windows
from symphys.rheology.families.yielding import bounds, plateaus
from symphys.rheology.instruments.measurements import By, Measurements
from symphys.rheology.instruments.sweeps import flow_curves
from symphys.rheology.laws.catalogue import CURVE_LAWS, law_name
from symphys.rheology.laws.fits import determined, fit_plain, other_inputs
from symphys.rheology.result import FlowFit
from symphys.symbolic.atoms import Array, names_in
from symphys.training.result import Fit
from symphys.training.uncertainty.bands import Calibrated
from symphys.training.uncertainty.spread import Spread, Uncertainty
from symphys.training.validation import CrossValidation

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

RISING = "d(stress, shear_rate) > 0"
QUANTITIES = ("viscosity", "stress", "yield_stress", "log_stress", "log_rate")
_SHOWN = 0.1
_SAME_RATE = 0.05
"""Decades by which a rate may pass a curve's own, as two sweeps never quite end alike."""
_MOST_GIVEN, _MOST_READINGS = 20, 2000


def audited(model: Model, rules: Sequence[Any]) -> Any:
    return audit_or_abort(model, list(dict.fromkeys(map(str, rules)))) if rules else ()


@dataclass(frozen=True, eq=False, repr=False)
class FamilyFit(FlowFit):
    """A `Fit` of viscosity to shear rate and formulation.

    Its model also has the quantities ``stress`` and ``yield_stress``.

    Attributes
    ----------
    laws
        The weight of each flow law in the master curve.
    scalings
        For each numeric column, the probability of each way in which stress may scale with it.
    sweeps
        The number of each fitted row's sweep, which tells replicates apart.
    batch
        The column that named the batches.
    shape_rmse
        What is left of ``held_out_rmse`` once the new curve's level is known.
    """

    laws: Mapping[str, float] = field(default_factory=dict)
    scalings: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    sweeps: np.ndarray | None = None
    batch: str | None = None
    shape_rmse: float | None = None

    @property
    def by(self) -> list[str]:
        """The formulation columns, the categories first."""
        return [*self.model.groups, *other_inputs(self.model)]

    @property
    def unseen(self) -> str:
        return "batches" if self.batch else "formulations"

    @cached_property
    def known(self) -> Known:
        """The measured curves, their axes and windows, and the scatter along one."""
        table, levels = self.observations.table(), self.model.groups
        table |= {name: codes_of(table, name, own).astype(float) for name, own in levels.items()}
        rows = Measurements(table, tuple(self.by), self.sweeps, levels=levels, sweeps=self.sweeps)
        space, (places, owner) = Space.of(rows), rows.formulations
        windows = Windows.of(space.scaled(places), owner, np.log10(table["shear_rate"]))
        along = np.diff(self.residuals[np.lexsort((table["shear_rate"], owner))])
        noise = float(np.median(np.abs(along)))
        return Known(self.model, rows, space, windows, noise)

    @property
    def _rules(self) -> list[str]:
        return [str(finding.rule) for finding in self.audit]

    def _places(self, data: Data, rows: int | None = None) -> tuple[Array, np.ndarray]:
        places = self.known.space.places(self.in_si(data), rows)
        return np.unique(places, axis=0, return_inverse=True)

    def _ends(self, places: Array) -> Array:
        return self.known.windows(self.known.space.scaled(places))

    def outside(self, data: Data) -> np.ndarray:
        """Return whether each row lies beyond what was measured.

        A formulation is inside if it is a mixture of measured ones of its category, and a rate if
        the curves round that formulation reach it.
        """
        from scipy.optimize import nnls

        table = self.in_si(data)
        space, rows = self.known.space, len(self.predict(table))
        found, (places, owner) = columns(table, self.model.inputs), self._places(table, rows)
        x = np.log10(found["shear_rate"])
        flags = np.abs(x - np.clip(x, *self._ends(places)[owner].T)) > _SAME_RATE
        for name, (low, high) in self.observations.ranges(self.model).items():
            flags |= (found[name] < low) | (found[name] > high)
        if len(self.by) > 1:
            fitted = np.unique(space.places(self.observations.table()), axis=0)
            corners = np.vstack([space.scaled(fitted).T, np.ones(len(fitted))])
            gaps = np.array([nnls(corners, np.r_[t, 1])[1] for t in space.scaled(places)])
            flags |= gaps[owner] > 1e-3
        return flags

    def flow_curve(self, formulation: Data, level: float = 0.9) -> pd.DataFrame:
        """Return predictions as a table, with their bands and the flag ``outside``.

        Without a ``shear_rate`` column, each formulation gets 50 rates over the measured range.
        """
        import pandas as pd

        given, space = self.in_si(formulation), self.known.space
        if "shear_rate" in given:
            rates = np.full(len(self.predict(given)), columns(given, ["shear_rate"])["shear_rate"])
            places = space.places(given, len(rates))
        else:
            places = np.repeat(space.places(given), 50, axis=0)
            rates = np.resize(np.geomspace(*self.model.domain["shear_rate"], 50), len(places))
        table = space.table(places) | {"shear_rate": rates}
        viscosity, (low, high) = self.predict(table), self.interval(table, level)
        found = {"viscosity": viscosity, "viscosity_low": low, "viscosity_high": high}
        found |= {k.replace("viscosity", "stress"): v * rates for k, v in found.items()}
        return pd.DataFrame(table | found | {"outside": self.outside(table)})

    def yield_stress(self, formulation: Data) -> Array:
        """Return the yield stress at each row, which is zero for a liquid.

        It is that of a Herschel-Bulkley law through the lowest three decades that were measured
        round the formulation. ``interval(formulation, of="yield_stress")`` gives its bounds.
        """
        places, owner = self._places(formulation)
        table = self.known.space.table(places)
        if "yield_stress" in self.model.quantities:
            return self.model.evaluate("yield_stress", table | {"shear_rate": 1.0})[owner]
        x = np.log10(np.geomspace(*self.model.domain["shear_rate"], 200))
        points = (self.known.space.point(place) | {"shear_rate": 10**x} for place in places)
        curves = np.array([self.model.evaluate("log_stress", point) for point in points])
        lowest, share = plateaus(x, curves, self._ends(places))
        return (np.maximum(share, 0) * 10**lowest)[owner]

    def interval(
        self, data: Data, level: float = 0.9, of: Any = None, noise: bool = True
    ) -> tuple[Array, Array]:
        """Return bounds as `Fit.interval` does. With ``noise`` they are for a new batch."""
        if not (isinstance(of, str) and of == "yield_stress"):
            return super().interval(data, level, self._uncertain(of), noise)
        places, owner = self._places(data)
        table = self.known.space.table(places) | {"shear_rate": 10 ** self._ends(places)[:, 0]}
        band, lowest = self.interval(table, level, "stress", noise), self.predict(table, "stress")
        low, high = bounds(self.yield_stress(table), lowest, band, level)
        return low[owner], high[owner]

    def uncertainty(self, data: Data, of: Any = None) -> Uncertainty:
        """Return the joint errors at some rows. A batch's own error counts as noise."""
        found = super().uncertainty(data, self._uncertain(of))
        return found._replace(parameters=found.parameters[:0])

    def predict(self, data: Data, of: Any = None) -> Array:
        """Return the viscosity at each row in Pa s, or else ``of`` another quantity."""
        is_yield = isinstance(of, str) and of == "yield_stress"
        return self.yield_stress(data) if is_yield else super().predict(data, of)

    def _uncertain(self, of: Any) -> Any:
        """The errors are those of whole curves, and not of the pieces that they are written in."""
        expression = self._expression(of)
        if inner := sorted({*names_in(expression)} & {*self.model.quantities} - {*QUANTITIES}):
            raise ModelError(
                f"{inner[0]} is a step of the family's own, and has no error by itself. "
                f"Ask for a formula of {', '.join(QUANTITIES)}."
            )
        return expression

    def given(self, readings: Data) -> FamilyFit:
        """Return the family, updated by one or a few readings on a new batch.

        At the readings' formulation, the whole curve and its band are then those of that batch.
        The change carries over to other temperatures, and fades towards other formulations.

        Parameters
        ----------
        readings
            The formulation columns, and two of ``shear_rate``, ``stress`` and ``viscosity``.
        """
        known, rows = self.known, flow_curves(readings, self.by, categories=True)
        self._check_scales(rows.source)
        codes = {k: codes_of(rows.named, k, v).astype(float) for k, v in known.space.levels.items()}
        rows = replace(rows, table={**rows.table, **codes}, levels=known.space.levels)
        if (count := len(rows.formulations[0])) > _MOST_GIVEN or len(rows) > _MOST_READINGS:
            raise LimitError(
                f"{len(rows):,} readings of {count} formulations are past the limit of "
                f"{_MOST_READINGS:,} of {_MOST_GIVEN}. Add them to the data, and fit again."
            )
        doubt = Doubt.of(self.spread)
        model, doubt = updated(known, doubt, self.shape_rmse or 0.0, rows, RISING in self._rules)
        where = "; ".join(describe_point(known.space.point(p)) for p in rows.formulations[0])
        note = f"Updated by {len(rows)} reading{'s' * (len(rows) > 1)} on a new batch at {where}."
        return replace(
            self,
            model=model,
            spread=replace(self.spread, scale=doubt.whole)
            if isinstance(self.spread, Calibrated)
            else doubt.spread(model, self.observations),
            audit=audited(model, self._rules),
            notes=(*self.notes, *rows.notes, note),
        )

    @property
    def standard_error(self) -> Model | None:
        """The error of the true log10 viscosity as a model, which a proof can use."""
        return open_error(self.spread) if isinstance(self.spread, Spread) else None

    def middle_rate(self, formulation: Data) -> Array:
        """Return the rate in the middle of those that were measured round each formulation."""
        places, owner = self._places(formulation)
        return 10 ** self._ends(places).mean(axis=1)[owner]

    def superpose(self, reference: float | None = None) -> Superposition:
        """Return the measured curves' shift factors and master curve, at a reference temperature.

        By default that is the middle one of those measured.
        """
        return superposed(self.known.rows, self.known.space, reference)

    def cross_validate(self, data: Data, by: By | None = None, **options: Any) -> CrossValidation:
        """Fit the family afresh without each group of curves, as `symphys.cross_validate` does."""
        others = [rule for rule in self._rules if rule != RISING]
        own: dict[str, Any] = {
            "rising": RISING in self._rules,
            "rules": others,
            "batch": self.batch,
        }
        return cross_validate_family(data, self.by, by, **own | options)

    def law_parameters(self, formulation: Data, law: str | None = None) -> pd.DataFrame:
        """Return a law's parameters, and its RMSE, on the predicted curve at each row.

        By default the law is the one with the most weight. An undetermined parameter is NaN.
        """
        import pandas as pd

        name = one_of(law_name(law or self.leading_law), CURVE_LAWS, "a law of one curve")
        (places, owner), space, found = self._places(formulation), self.known.space, []
        for place, ends in zip(places, self._ends(places), strict=True):
            rates = np.logspace(ends[0], ends[1], 30)
            curve = self.predict(space.point(place) | {"shear_rate": rates})
            found.append(determined(fit_plain(name, rates, curve)))
        table = pd.concat([pd.DataFrame(space.table(places)), pd.DataFrame(found)], axis=1)
        return table.iloc[owner].reset_index(drop=True)

    @property
    def leading_law(self) -> str:
        return max(self.laws, key=lambda law: self.laws[law])

    def plot(self, new: Data = None, y: str = "stress") -> Figure:
        """Draw the curves with their 90% bands, and the residuals. ``new`` adds formulations."""
        from symphys.rheology.families.figures import plot_family

        places = () if new is None else self._places(new)[0]
        return plot_family(self, places, one_of(y, ("stress", "viscosity"), "a quantity to draw"))

    def plot_parameters(self, law: str | None = None, along: str | None = None) -> Figure:
        """Draw a law's parameters against one column, for measured and for predicted curves."""
        from symphys.rheology.families.figures import plot_parameters

        if not (numeric := other_inputs(self.model)):
            raise ModelError("No column is a number to draw along. Use law_parameters for a table.")
        along = one_of(along or numeric[0], numeric, "a numeric formulation column")
        return plot_parameters(self, law_name(law or self.leading_law), along)

    def blocks(self) -> list[str | Table]:
        def listed(weights: Mapping[str, float]) -> str:
            ranked = sorted(weights.items(), key=lambda item: -item[1])
            return ", ".join(f"{name} {weight:.0%}" for name, weight in ranked if weight >= _SHOWN)

        ranges = [(name, *ends) for name, ends in self.model.domain.items()]
        return [
            super().blocks()[0],
            Table(("measured", "from", "to"), ranges),
            *(f"{name}: {', '.join(map(str, own))}." for name, own in self.model.groups.items()),
            f"Master curve: {listed(self.laws)}.",
            *(f"Stress follows {k} as {listed(self._of_stress(k))}." for k in self.scalings),
            *self.notes,
            *(self.audit.blocks() if len(self.audit) else ()),
        ]

    def _of_stress(self, name: str) -> dict[str, float]:
        """The straight line of ``scalings`` is in log stress, on the column's own axis."""
        odds = dict(self.scalings[name])
        logged = any(name in (net.log or ()) for net in self.model.nets.values())
        law = "a power law" if logged else "an exponential"
        odds[law] = odds.pop(SCALINGS[0], 0.0) + odds.get(law, 0.0)
        return odds

    def to_dict(self) -> dict[str, Any]:
        scalings = {name: dict(odds) for name, odds in self.scalings.items()}
        saved = super().to_dict() | {"laws": dict(self.laws), "scalings": scalings}
        if self.sweeps is not None:
            saved |= {"sweeps": self.sweeps.tolist(), "batch": self.batch}
            saved["shape_rmse"] = self.shape_rmse
        return saved

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> FamilyFit:
        def weights(entries: Mapping[str, Any]) -> dict[str, float]:
            return {str(name): float(weight) for name, weight in entries.items()}

        fit, sweeps, batch = Fit.from_dict(saved), saved.get("sweeps"), saved.get("batch")
        if sweeps is not None and np.shape(sweeps) != (len(fit.observations),):
            raise StorageError("its sweeps do not match its rows.")
        return cls.of(
            fit,
            laws=weights(saved["laws"]),
            scalings={name: weights(odds) for name, odds in saved["scalings"].items()},
            sweeps=None if sweeps is None else np.array(sweeps, int),
            batch=None if batch is None else str(batch),
            shape_rmse=None if (shape := saved.get("shape_rmse")) is None else float(shape),
        )
