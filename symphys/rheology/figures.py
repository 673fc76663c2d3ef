"""Plots of flow laws beside their data, and the axes that all plots of flow curves share."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from symphys.display import label, new_figure
from symphys.rheology.laws.fits import other_inputs
from symphys.training.result import Fit

_LABELS = {"stress": "stress (Pa)", "viscosity": "viscosity (Pa s)"}
_RATE = "shear rate (1/s)"
_MOST_CURVES, _MOST_LAWS = 50, 3


def _curves(result: Fit) -> list[np.ndarray]:
    """Return the rows of each formulation."""
    table, by = result.observations.columns, other_inputs(result.model)
    settings = np.column_stack([np.zeros(len(result.residuals)), *(table[name] for name in by)])
    owner = np.unique(settings, axis=0, return_inverse=True)[1]
    return [np.flatnonzero(owner == k) for k in spaced(owner.max() + 1, _MOST_CURVES)]


def spaced(count: int, most: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, most).round().astype(int))


def finish(curves: Any, residuals: Any, y: str) -> None:
    curves.set(xscale="log", yscale="log", xlabel=_RATE, ylabel=_LABELS[y])
    residuals.axhline(0, color="0.5", linewidth=1)
    residuals.set(xscale="log", xlabel=_RATE, ylabel=f"log10 (measured / fitted {y})")


def plot_laws(fits: Mapping[str, Fit]) -> Figure:
    figure, (axis, residuals) = new_figure(1, 2)
    for index, (name, result) in enumerate(islice(fits.items(), _MOST_LAWS)):
        rate, viscosity = (result.observations.columns[k] for k in ("shear_rate", "viscosity"))
        if not index:
            axis.plot(rate, rate * viscosity, "ko", markersize=3, label="measured")
        fitted = rate * viscosity / 10**result.residuals
        for number, rows in enumerate(_curves(result)):
            rows = rows[np.argsort(rate[rows])]
            axis.plot(rate[rows], fitted[rows], f"C{index}-", label=None if number else label(name))
        residuals.plot(rate, result.residuals, f"C{index}o", markersize=3)
    finish(axis, residuals, "stress")
    axis.legend(fontsize="small")
    return figure
