"""Plots of fits and of cross-validation."""

from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from symphys.display import label, new_figure
from symphys.symbolic.atoms import Array

_MOST_POINTS = 5000


def plot_fit(
    target: str,
    observed: Array,
    residuals: Array,
    inputs: Mapping[str, Array],
    history: Sequence[Array] | None = None,
) -> Figure:
    """Draw the data and the fit along the most varied input, and the residuals."""
    figure, axes = new_figure(1, 3 if history else 2)
    shown = slice(None, None, 1 + len(observed) // _MOST_POINTS)
    observed, residuals, target = observed[shown], residuals[shown], _axis_name(target)
    fitted = observed - residuals
    varying = {name: values[shown] for name, values in inputs.items() if np.ptp(values)}
    if 1 <= len(varying) <= 2:
        _curves(axes[0], varying, observed, fitted)
        axes[0].set_ylabel(target)
    else:
        parity(axes[0], observed, fitted, target, "fitted")
    axes[1].axhline(0, color="0.5", linewidth=1)
    axes[1].plot(fitted, residuals, "o", markersize=3, alpha=0.7)
    axes[1].set(xlabel=f"fitted {target}", ylabel="observed − fitted")
    if history:
        for name, errors in zip(("training", "validation"), history, strict=True):
            axes[2].semilogy(np.arange(len(errors)) + 1, errors, label=name)
        axes[2].set(xlabel="epoch", ylabel="mean squared error")
        axes[2].legend()
    return figure


def _axis_name(target: str) -> str:
    return label(fill(target.replace("`", ""), 32))


def _curves(axis: Any, inputs: Mapping[str, Array], observed: Array, fitted: Array) -> None:
    *others, along = sorted(inputs, key=lambda name: len(np.unique(inputs[name])))
    x, levels = inputs[along], inputs[others[0]] if others else np.zeros(len(observed))
    if len(distinct := np.unique(levels)) > 10:
        points = axis.scatter(x, observed, c=levels, s=12, label="observed")
        axis.plot(x, fitted, "k+", markersize=4, alpha=0.6, label="fitted")
        axis.figure.colorbar(points, ax=axis, label=label(others[0]))
    else:
        for index, level in enumerate(distinct):
            rows = np.flatnonzero(levels == level)[np.argsort(x[levels == level])]
            name = f"{label(others[0])} = {level:g}" if others else "observed"
            axis.plot(x[rows], observed[rows], f"C{index}o", markersize=3, label=name)
            axis.plot(x[rows], fitted[rows], f"C{index}-", label=None if others else "fitted")
    if x.min() > 0 and x.max() > 100 * x.min():
        axis.set_xscale("log")
    axis.set_xlabel(label(along))
    axis.legend(fontsize="small")


def parity(axis: Any, observed: Array, predicted: Array, target: str, kind: str) -> None:
    axis.axline((observed[0], observed[0]), slope=1, color="0.5", linewidth=1)
    axis.plot(observed, predicted, "o", markersize=3, alpha=0.7)
    axis.set(xlabel=f"observed {target}", ylabel=f"{kind} {target}")


def plot_held_out(target: str, observed: Array, predictions: Mapping[str, Array]) -> Figure:
    """Draw each method's held-out predictions against the observations."""
    figure, axes = new_figure(1, len(predictions))
    for axis, (name, predicted) in zip(axes, predictions.items(), strict=True):
        parity(axis, observed, predicted, _axis_name(target), "held-out")
        axis.set_title(label(name))
    return figure
