"""The first study's figures: the paper's Figures 4 to 8, the sweep and the harder trials."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from symphys.display import new_figure
from symphys.errors import RequirementError
from symphys.model.model import Model
from symphys.studies import penn_tables
from symphys.studies.cells import Outputs
from symphys.studies.penn_data import Columns, Sample
from symphys.studies.penn_methods import (
    ALL_INPUTS,
    CORRECTED,
    PAPERS_NETWORKS,
    PAPERS_PENN,
    PENN,
    Method,
    log_viscosity,
)
from symphys.symbolic.atoms import Array

_SHOWN = (*PAPERS_NETWORKS, PENN, PAPERS_PENN, penn_tables.BEST, ALL_INPUTS, CORRECTED)
_STYLES = {
    name: {"color": f"C{number}", "marker": marker, "linestyle": "", "markersize": 6}
    for number, (name, marker) in enumerate(zip(_SHOWN, "oo^^x+v", strict=True))
}
_FLOOR = 1e-12
"""Smaller errors are drawn here, since they differ only by rounding or by when training stopped."""
_LOG_ETA = "log10 viscosity (Pa s)"


def example(sample: Sample, method: Method, result: Mapping[str, Any]) -> Figure:
    """Figures 4 to 7: one model's loss, its predictions, and flow curves at seen and unseen phi."""
    model, sets = Model.from_dict(result["model"]), sample.sets()
    figure, (loss, seen, unseen, curves) = new_figure(2, 2)
    figure.suptitle(f"{method.name}, case {sample.case}, n = {sample.n}, N = {sample.N}")
    epochs, *errors = result["loss"]
    for name, values in zip(("training", "validation"), errors, strict=True):
        loss.loglog(epochs, values, label=name, linewidth=1)
    loss.set(xlabel="epoch", ylabel="MSE")
    for axes, name in ((seen, "training"), (seen, "hold-out"), (unseen, "test")):
        label = f"{name}: MSE {result['mse'][name]:.1e}, R² {result['r2'][name]:.4f}"
        axes.plot(sets[name]["log_eta"], _predicted(model, sets[name]), ".", ms=3, label=label)
        axes.axline((-3, -3), slope=1, color="0.3", linewidth=0.7)
        axes.set(xlabel=f"true {_LOG_ETA}", ylabel="predicted")
    trained = sample.fractions
    for number, phi in enumerate(sorted([*trained, *map(np.mean, pairwise(trained))])):
        inputs = {"log_rate": np.linspace(-5, 3, 33), "phi": np.full(33, phi)}
        data = sample.measure(inputs | {p: sets["test"][p].max() for p in sample.formulation})
        marker, role = ("o", "seen") if phi in trained else ("s", "unseen")
        style = {"color": f"C{number}", "label": f"phi = {phi:.3f}, {role}"}
        curves.plot(data["log_rate"], data["log_eta"], marker, fillstyle="none", **style)
        curves.plot(data["log_rate"], _predicted(model, data), color=style["color"])
    curves.set(xlabel="log10 shear rate (1/s)", ylabel=f"{_LOG_ETA}; lines are predicted")
    for axes in figure.axes:
        axes.legend(fontsize="small")
    return figure


def summaries(scores: pd.DataFrame) -> Outputs:
    return {"figure_8": _grid(scores), "sweep_errors": _sweep(scores), "harder": _harder(scores)}


def _grid(scores: pd.DataFrame) -> Figure:
    figure, panels = new_figure(2, 1)
    figure.set_figwidth(9.6)
    cases = penn_tables.errors(scores, "grid").groupby("case")
    for axes, (case, cells) in zip(panels, cases, strict=True):
        sizes = cells.index.to_frame()
        _dots(axes, cells, [f"{n}\n{N}" for n, N in zip(sizes["n"], sizes["N"], strict=True)])
        axes.set(title=f"Case {case}", xlabel="volume fractions n, over shear rates N")
    return _with_legend(figure)


def _harder(scores: pd.DataFrame) -> Figure:
    figure, panels = new_figure(2, 2)
    titles = (
        "Relative noise in the measurements",
        "Tested beyond the largest trained phi",
        "Unseen p1 and p2, after this many values of each",
        "The true exponent, where the PeNN assumes 1",
    )
    for axes, experiment, title in zip(panels, penn_tables.HARDER, titles, strict=True):
        cells = penn_tables.harder(scores, experiment)
        _dots(axes, cells, [f"{value:g}\ncase {case}" for case, value in cells.index])
        axes.set_title(title, fontsize="medium")
    return _with_legend(figure)


def _sweep(scores: pd.DataFrame) -> Figure:
    rows = penn_tables.sweep(scores)
    reference, rows = rows["mse"][rows["method"] == PENN].item(), rows[rows["method"] != PENN]
    activations = [name for name in rows["activation"].unique() if name]
    figure, panels = new_figure(1, len(activations))
    figure.set_figheight(5)
    for axes, activation in zip(panels, activations, strict=True):
        axes.sharey(panels[0])
        own = rows[rows["activation"].isin([activation, ""])]
        cells = own.pivot(index=["optimiser", "rate"], columns="method", values="mse")
        _dots(axes, cells.assign(**{PENN: reference}), [f"{o} {r:g}" for o, r in cells.index])
        axes.set_title(f"Networks with {activation}")
        axes.tick_params("x", rotation=90)
    return _with_legend(figure)


def _dots(axes: Any, cells: pd.DataFrame, ticks: list[str]) -> None:
    names = list(cells.dropna(axis=1, how="all").filter(_SHOWN))
    for name, shift in zip(names, np.linspace(-0.2, 0.2, len(names)), strict=True):
        errors = cells[name].clip(lower=_FLOOR)
        axes.semilogy(np.arange(len(cells)) + shift, errors, label=name, **_STYLES[name])
    axes.set_xticks(range(len(ticks)), ticks)
    axes.set_xlim(-0.5, len(ticks) - 0.5)
    axes.set_ylabel("MSE of log10 viscosity")
    axes.grid(axis="y", color="0.9")
    if (cells[names] < _FLOOR).any(axis=None):
        axes.axhline(_FLOOR, color="0.5", linestyle=":", label=f"{_FLOOR:g} or less")


def _with_legend(figure: Figure) -> Figure:
    lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    figure.legend(handles=lines.values(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def _predicted(model: Model, data: Columns) -> Array:
    try:
        return log_viscosity(model, data)
    except RequirementError:
        return np.full(len(data["eta"]), np.nan)
