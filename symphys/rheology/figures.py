"""Plots of flow curves, of their residuals, and of parameters against formulation."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from symphys.data.columns import Data, columns
from symphys.display import describe_point, label, new_figure
from symphys.errors import DataError, FitError
from symphys.rheology.laws.fits import determined, fit_plain, other_inputs
from symphys.symbolic.atoms import Array
from symphys.training.result import Fit

if TYPE_CHECKING:
    from symphys.rheology.families.family import FamilyFit

_LABELS = {"stress": "stress (Pa)", "viscosity": "viscosity (Pa s)"}
_RATE = "shear rate (1/s)"
_MOST_CURVES, _MOST_LAWS = 12, 3


def _curves(result: Fit, most: int) -> tuple[list[tuple[dict[str, float], np.ndarray]], int]:
    """Return the formulation and the rows of some curves, and how many there are in all."""
    table, by = result.observations.columns, other_inputs(result.model)
    settings = np.column_stack([np.zeros(len(result.residuals)), *(table[name] for name in by)])
    places, owner = np.unique(settings, axis=0, return_inverse=True)
    shown = np.unique(np.linspace(0, len(places) - 1, most).round().astype(int))
    return [
        (dict(zip(by, places[k, 1:].tolist(), strict=True)), np.flatnonzero(owner == k))
        for k in shown
    ], len(places)


def _colours(count: int) -> Array:
    return colormaps["viridis"](np.linspace(0, 0.9, count))


def _finish(curves: Any, residuals: Any, y: str) -> None:
    curves.set(xscale="log", yscale="log", xlabel=_RATE, ylabel=_LABELS[y])
    residuals.axhline(0, color="0.5", linewidth=1)
    residuals.set(xscale="log", xlabel=_RATE, ylabel=f"log10 (measured / fitted {y})")


def plot_family(result: FamilyFit, new: Data, y: str) -> Figure:
    figure, (axis, residuals) = new_figure(1, 2)
    figure.set_figwidth(11)
    table, (curves, count) = result.observations.columns, _curves(result, _MOST_CURVES)
    measured = table["viscosity"] * (table["shear_rate"] if y == "stress" else 1)

    def draw(point: Mapping[str, float], colour: Any, style: str, name: str) -> None:
        curve = result.flow_curve(point)
        name += " (outside)" * bool(curve["outside"].all())
        axis.plot(curve["shear_rate"], curve[y], style, color=colour, label=label(name))
        band = curve["shear_rate"], curve[f"{y}_low"], curve[f"{y}_high"]
        axis.fill_between(*band, color=colour, alpha=0.15, linewidth=0)

    for (point, rows), colour in zip(curves, _colours(len(curves)), strict=True):
        draw(point, colour, "-", describe_point(point))
        for panel, values in ((axis, measured), (residuals, result.residuals)):
            panel.plot(table["shear_rate"][rows], values[rows], "o", color=colour, markersize=3)
    if new is not None:
        for place in np.unique(np.column_stack(list(columns(new, result.by).values())), axis=0):
            point = dict(zip(result.by, place.tolist(), strict=True))
            draw(point, "crimson", "--", f"new: {describe_point(point)}")
    _finish(axis, residuals, y)
    some = f", {len(curves)} of {count} shown" * (count > len(curves))
    axis.set_title(f"Flow curves with 90% bands{some}")
    residuals.set_title("Residuals")
    figure.legend(loc="outside right center", fontsize="small")
    return figure


def plot_laws(fits: Mapping[str, Fit]) -> Figure:
    figure, (axis, residuals) = new_figure(1, 2)
    for index, (name, result) in enumerate(islice(fits.items(), _MOST_LAWS)):
        rate, viscosity = (result.observations.columns[k] for k in ("shear_rate", "viscosity"))
        if not index:
            axis.plot(rate, rate * viscosity, "ko", markersize=3, label="measured")
        fitted = rate * viscosity / 10**result.residuals
        for number, (_, rows) in enumerate(_curves(result, 50)[0]):
            rows = rows[np.argsort(rate[rows])]
            axis.plot(rate[rows], fitted[rows], f"C{index}-", label=None if number else label(name))
        residuals.plot(rate, result.residuals, f"C{index}o", markersize=3)
    _finish(axis, residuals, "stress")
    axis.legend(fontsize="small")
    return figure


def plot_parameters(result: FamilyFit, law: str, along: str) -> Figure:
    table, measured = result.observations.columns, []
    others = {name: float(np.median(table[name])) for name in result.by if name != along}
    path = np.linspace(*result.model.domain[along], 30)
    predicted = result.law_parameters(others | {along: path}, law)
    for point, rows in _curves(result, 200)[0]:
        with suppress(DataError, FitError):
            found = fit_plain(law, table["shear_rate"][rows], table["viscosity"][rows])
            measured.append(point | determined(found))
    names = [name for name in predicted if name not in (*result.by, "rmse")]
    figure, axes = new_figure(1, len(names))
    figure.set_figwidth(max(3.4 * len(names), 6))
    for axis, name in zip(axes, names, strict=True):
        values = np.array([row[name] for row in measured])
        line = f"predicted at {describe_point(others)}" if others else "predicted curves"
        axis.plot(path, predicted[name], label=label(line))
        axis.plot([row[along] for row in measured], values, "ko", ms=4, label="measured curves")
        shown = np.r_[values, predicted[name]]
        if len(shown := shown[np.isfinite(shown)]) and 0 < 20 * shown.min() < shown.max():
            axis.set_yscale("log")
        axis.set(xlabel=label(along), ylabel=name)
    axes[0].legend(fontsize="small")
    figure.suptitle(law)
    return figure
