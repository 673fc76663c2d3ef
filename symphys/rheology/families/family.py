"""The public `fit_family`, and its result."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from symphys.data.columns import Data, columns
from symphys.display import Table
from symphys.errors import ModelError
from symphys.model.model import Model
from symphys.model.values import as_count, one_of
from symphys.proof import audit_or_abort
from symphys.rheology.families.forecast import forecast
from symphys.rheology.families.trend import SCALINGS
from symphys.rheology.instruments.measurements import TARGET, By
from symphys.rheology.instruments.sweeps import flow_curves
from symphys.rheology.laws.catalogue import CURVE_LAWS, law_name
from symphys.rheology.laws.fits import determined, fit_plain, other_inputs
from symphys.rheology.result import FlowFit
from symphys.symbolic.atoms import Array
from symphys.training.problem.observations import observe
from symphys.training.result import Fit

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

RISING = "d(stress, shear_rate) > 0"
_PLATEAU_DECADES, _PLATEAU_INDEX, _PLATEAU_SHARE = 3, 0.35, 0.3
_SHOWN = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class FamilyFit(FlowFit):
    """A `Fit` of viscosity to shear rate and formulation.

    Attributes
    ----------
    laws
        The weight of each flow law in the master curve.
    scalings
        For each formulation column, the probability of each way in which stress may scale with it.
    """

    laws: Mapping[str, float] = field(default_factory=dict)
    scalings: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    @property
    def by(self) -> list[str]:
        """The formulation columns."""
        return other_inputs(self.model)

    def outside(self, data: Data) -> np.ndarray:
        """Return whether each row's rate or formulation lies beyond those that were measured.

        With several columns, a formulation is inside if it is a mixture of measured ones.
        """
        from scipy.optimize import nnls

        table = self.in_si(data)
        flags = super().outside(table)
        if len(self.by) > 1:
            known = self._places(self.observations.columns)[0]
            wanted, owner = self._places(columns(table, self.model.inputs))
            low, span = known.min(axis=0), np.ptp(known, axis=0)
            corners = np.vstack([((known - low) / span).T, np.ones(len(known))])
            gaps = np.array([nnls(corners, np.r_[(p - low) / span, 1])[1] for p in wanted])
            flags |= gaps[owner] > 1e-3
        return flags

    def _places(self, table: Mapping[str, Array]) -> tuple[Array, np.ndarray]:
        settings = np.column_stack([table[name] for name in self.by])
        return np.unique(settings, axis=0, return_inverse=True)

    def _rates(self, count: int) -> Array:
        return np.geomspace(*self.model.domain["shear_rate"], count)

    def flow_curve(self, formulation: Data, level: float = 0.9) -> pd.DataFrame:
        """Return predictions as a table, with their bands and the flag ``outside``.

        Without a ``shear_rate`` column, each formulation gets 50 rates over the measured range.
        """
        import pandas as pd

        given = self.in_si(formulation)
        if "shear_rate" in given:
            table = columns(given, self.model.inputs)
        else:
            rates, settings = self._rates(50), columns(given, self.by)
            table = {name: np.repeat(values, len(rates)) for name, values in settings.items()}
            table["shear_rate"] = np.resize(rates, len(table[self.by[0]]))
        viscosity, (low, high) = self.predict(table), self.interval(table, level)
        found = {"viscosity": viscosity, "viscosity_low": low, "viscosity_high": high}
        found |= {
            k.replace("viscosity", "stress"): v * table["shear_rate"] for k, v in found.items()
        }
        return pd.DataFrame(table | found | {"outside": self.outside(table)})

    def _each_curve(self, formulation: Data, rates: Array) -> tuple[list[Array], np.ndarray]:
        places, owner = self._places(columns(self.in_si(formulation), self.by))
        points = (dict(zip(self.by, place, strict=True)) for place in places)
        return [self.predict(point | {"shear_rate": rates}) for point in points], owner

    def yield_stress(self, formulation: Data) -> Array:
        """Return the yield stress at each row, or NaN where the curve shows none.

        It is that of a Herschel-Bulkley law through the lowest three measured decades of the
        predicted curve. A curve shows one if it has begun to level off there.
        """
        low, high = self.model.domain["shear_rate"]
        rates = np.geomspace(low, min(high, low * 10**_PLATEAU_DECADES), 19)
        curves, owner = self._each_curve(formulation, rates)
        return np.array([_yield_stress(rates, viscosity) for viscosity in curves])[owner]

    def law_parameters(self, formulation: Data, law: str | None = None) -> pd.DataFrame:
        """Return a law's parameters, and its RMSE, on the predicted curve at each row.

        By default the law is the one with the most weight. An undetermined parameter is NaN.
        """
        import pandas as pd

        name = one_of(law_name(law or self.leading_law), CURVE_LAWS, "a law of one curve")
        rates, settings = self._rates(30), columns(self.in_si(formulation), self.by)
        curves, owner = self._each_curve(settings, rates)
        found = pd.DataFrame([determined(fit_plain(name, rates, curve)) for curve in curves])
        return pd.concat([pd.DataFrame(settings), found.iloc[owner].reset_index(drop=True)], axis=1)

    @property
    def leading_law(self) -> str:
        return max(self.laws, key=lambda law: self.laws[law])

    def plot(self, new: Data = None, y: str = "stress") -> Figure:
        """Draw the curves with their 90% bands, and the residuals. ``new`` adds formulations."""
        from symphys.rheology.figures import plot_family

        return plot_family(self, new, one_of(y, ("stress", "viscosity"), "a quantity to draw"))

    def plot_parameters(self, law: str | None = None, along: str | None = None) -> Figure:
        """Draw a law's parameters against one column, for measured and for predicted curves."""
        from symphys.rheology.figures import plot_parameters

        along = one_of(along or self.by[0], self.by, "a formulation column")
        return plot_parameters(self, law_name(law or self.leading_law), along)

    def blocks(self) -> list[str | Table]:
        def listed(weights: Mapping[str, float]) -> str:
            ranked = sorted(weights.items(), key=lambda item: -item[1])
            return ", ".join(f"{name} {weight:.0%}" for name, weight in ranked if weight >= _SHOWN)

        ranges = [(name, *ends) for name, ends in self.model.domain.items()]
        return [
            super().blocks()[0],
            Table(("measured", "from", "to"), ranges),
            f"Master curve: {listed(self.laws)}.",
            *(f"Stress follows {name} as {listed(odds)}." for name, odds in self.scalings.items()),
            *self.notes,
            *(self.audit.blocks() if len(self.audit) else ()),
        ]

    def to_dict(self) -> dict[str, Any]:
        scalings = {name: dict(odds) for name, odds in self.scalings.items()}
        return super().to_dict() | {"laws": dict(self.laws), "scalings": scalings}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> FamilyFit:
        def weights(entries: Mapping[str, Any]) -> dict[str, float]:
            return {str(name): float(weight) for name, weight in entries.items()}

        scalings = {name: weights(odds) for name, odds in saved["scalings"].items()}
        return cls(**vars(Fit.from_dict(saved)), laws=weights(saved["laws"]), scalings=scalings)


def _yield_stress(rates: Array, viscosity: Array) -> float:
    stress = rates * viscosity
    if np.log(stress[3] / stress[0]) > _PLATEAU_INDEX * np.log(rates[3] / rates[0]):
        return np.nan
    if stress[-1] < 1.05 * stress[0]:
        return float(stress.min())
    found = fit_plain("herschel_bulkley", rates, viscosity).params["yield_stress"]
    return min(found, stress[0]) if found > _PLATEAU_SHARE * stress[0] else np.nan


def is_family(model: Model) -> bool:
    """Whether `fit_family` made this model."""
    return "level" in model.nets and {"index_0", "log_stress"} <= set(model.quantities)


def is_rising(model: Model) -> bool:
    """Whether a family's model was made with ``rising``."""
    return "relu" in str(model.nodes["log_stress",])


def fit_family(data: Data, by: By, *, rising: bool = True, seed: int = 0) -> FamilyFit:
    """Fit flow curves across formulations, to predict the curve of one not yet made.

    Parameters
    ----------
    data
        A table with two of ``shear_rate``, ``stress`` and ``viscosity``, or the path of files that
        `read` takes. Rows that are not positive are left out, and the result says how many.
    by
        One or several numeric columns, such as volume fraction, concentration, temperature or pH.
        Names such as ``phi`` and ``temperature`` bring in what physics expects of them.
    rising
        Stress rises with rate by construction, and the result carries the proof.
    seed
        Fixes every random choice.

    Examples
    --------
    >>> c, rate = (grid.ravel() for grid in np.meshgrid([1, 2, 3, 5], np.logspace(-2, 2, 9)))
    >>> data = {"c": c, "shear_rate": rate, "stress": c**2 * (10 + rate**0.5)}
    >>> result = fit_family(data, by="c")
    >>> result.audit.verdict
    'proved'
    >>> round(result.yield_stress({"c": 4})[0], -1).item()
    160.0
    """
    if not isinstance(rising, bool | np.bool_):
        raise ModelError(f"rising is True or False, not {rising!r}.")
    rows = flow_curves(data, by)
    found = forecast(rows, rising, as_count(seed, "seed", least=0))
    return FamilyFit(
        found.model,
        replace(observe(found.model, dict(rows.table), TARGET), source=None),
        found.spread,
        audit=audit_or_abort(found.model, RISING) if rising else (),
        notes=rows.notes + found.notes,
        laws=found.surface.master.weights,
        scalings={
            name: dict(zip(SCALINGS, odds.tolist(), strict=True))
            for name, odds in found.trend.scalings.items()
        },
    )
