"""Slides curves at several temperatures along the rate axis, on to one master curve."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from symphys.display import Displayed, Table, describe_point, label, new_figure
from symphys.errors import DataError, ModelError
from symphys.model.values import as_number
from symphys.rheology.families.axes import Space
from symphys.rheology.families.baselines import extended
from symphys.rheology.instruments.measurements import Measurements
from symphys.symbolic.atoms import Array

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_POOR = 0.03
_SLIDES = np.linspace(-4, 4, 161)

Curve = tuple[Array, Array]


@dataclass(frozen=True, eq=False, repr=False)
class Superposition(Displayed):
    """Shift factors, by which ``stress(rate, T) = master(a_T*rate)``, and that master curve.

    Attributes
    ----------
    factors
        Each formulation's ``a_T``, and its ``rmse`` in log10 stress from the other shifted curves.
    master
        Every reading, with its ``reduced_rate`` and ``reduced_viscosity``.
    """

    column: str
    factors: pd.DataFrame
    master: pd.DataFrame

    def blocks(self) -> list[str | Table]:
        table = Table(list(self.factors), list(self.factors.itertuples(index=False)))
        poor = (
            "The curves do not fall on one master curve, so their shape changes with temperature."
        )
        return ["Shift factors", table, *[poor] * bool(self.factors["rmse"].max() > _POOR)]

    def plot(self) -> Figure:
        """Draw the master curve, and the factors against temperature."""
        figure, (curve, factors) = new_figure(1, 2)
        by = list(self.factors)[:-2]
        for place, rows in self.master.groupby(by):
            name = label(describe_point(dict(zip(by, place, strict=True))))
            curve.loglog(rows["reduced_rate"], rows["reduced_viscosity"], ".", label=name)
        curve.set(xlabel="$a_T$ × shear rate (1/s)", ylabel="viscosity / $a_T$ (Pa s)")
        if len(self.factors) <= 12:
            curve.legend(fontsize="small")
        factors.semilogy(self.factors[self.column], self.factors["a_T"], "ko")
        factors.set(xlabel=label(self.column), ylabel="$a_T$")
        return figure


def superposed(rows: Measurements, space: Space, reference: float | None) -> Superposition:
    """Shift each series of curves that differ only in temperature."""
    import pandas as pd

    column = next((axis.name for axis in space.axes if axis.kind == "temperature"), None)
    if column is None:
        raise ModelError(f"None of {', '.join(rows.by)} is named as a temperature. Rename it.")
    (places, owner), along = rows.formulations, rows.by.index(column)
    x, y = np.log10(rows.table["shear_rate"]), np.log10(rows.with_stress["stress"])
    levels = np.unique(places[:, along])
    middle = levels[(len(levels) - 1) // 2]
    reference = middle if reference is None else as_number(reference, "reference")
    if not levels[0] - 1 <= reference <= levels[-1] + 1:
        raise DataError(
            f"The reference {reference:g} is outside the measured {column}, {levels[0]:g} to "
            f"{levels[-1]:g}. Choose one within them."
        )
    series = np.unique(np.delete(places, along, axis=1), axis=0, return_inverse=True)[1]
    shifts, errors = np.zeros((2, len(places)))
    for own in (np.flatnonzero(series == one) for one in np.unique(series)):
        own = own[np.argsort(places[own, along])]
        curves = [(x[owner == k], y[owner == k]) for k in own]
        slid = np.cumsum([0, *map(_slide, curves, curves[1:])])
        shifts[own] = slid - np.interp(reference, places[own, along], slid)
        errors[own] = _misfits([(a + shift, b) for (a, b), shift in zip(curves, slid, strict=True)])
    named = space.table(places)
    master = {name: values[owner] for name, values in named.items()} | {
        "reduced_rate": 10 ** (x + shifts[owner]),
        "stress": 10**y,
        "reduced_viscosity": 10 ** (y - x - shifts[owner]),
    }
    factors = pd.DataFrame(named | {"a_T": 10**shifts, "rmse": errors})
    return Superposition(column, factors, pd.DataFrame(master))


def _gaps(fixed: Curve, moved: Curve) -> Array:
    """Return how far one curve lies above another, at its rates that both cover."""
    shared = (moved[0] >= fixed[0].min()) & (moved[0] <= fixed[0].max())
    return moved[1][shared] - extended(*fixed, moved[0][shared])


def _slide(fixed: Curve, moved: Curve) -> float:
    from scipy.optimize import minimize_scalar

    def misfit(shift: float) -> float:
        gaps = _gaps(fixed, (moved[0] + shift, moved[1]))
        # Two plateaus would agree at any shift that left only them overlapping.
        enough = len(gaps) >= max(2, len(moved[0]) / 4)
        return float(np.mean(gaps**2)) / len(gaps) if enough else 1e9

    start, step = min(_SLIDES, key=misfit), _SLIDES[1] - _SLIDES[0]
    return float(minimize_scalar(misfit, bounds=(start - step, start + step)).x)


def _misfits(curves: list[Curve]) -> list[float]:
    found = []
    for curve in curves:
        gaps = np.concatenate(
            [[], *(_gaps(other, curve) for other in curves if other is not curve)]
        )
        found.append(float(np.sqrt(np.mean(gaps**2))) if len(gaps) else np.nan)
    return found
