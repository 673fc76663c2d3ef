"""Plots of fits and of cross-validation."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from symphys.display import label, new_figure
from symphys.errors import SymphysError
from symphys.symbolic.atoms import Array, symbol
from symphys.training.networks.scaling import spans_decades
from symphys.training.problem.coordinates import Coordinates
from symphys.training.rows.observations import Observations
from symphys.training.rows.points import Points, equal_rows
from symphys.training.uncertainty.doubts import values_at

_MOST_POINTS, _MOST_CURVES, _MOST_PANELS, _COLUMNS, _STEPS = 3000, 8, 14, 3, 200
_LEVEL = 0.9


def plot_fit(fit: Any) -> Figure:
    """Draw each target against each input, each learned term, and the residuals."""
    rows = fit.observations
    shown = np.flatnonzero(rows.precisions.any(axis=0))
    shown = shown[:: 1 + len(shown) // _MOST_POINTS]
    panels = [*_responses(fit, shown), *_terms(fit, rows.take(shown))][:_MOST_PANELS]
    panels += [partial(_residuals, fit, shown, place) for place in range(len(rows.targets))]
    panels += [partial(_history, fit)] * bool(fit.history)
    columns = 2 if len(panels) == 4 else min(len(panels), _COLUMNS)
    figure, axes = new_figure(math.ceil(len(panels) / columns), columns)
    for axis, draw in zip(axes, panels, strict=False):
        with np.errstate(all="ignore"):
            draw(axis)
    for axis in axes[len(panels) :]:
        axis.remove()
    figure.suptitle(label(fill(". ".join(fit.warnings), 45 * columns)), color="C3")
    return figure


def _responses(fit: Any, shown: np.ndarray) -> Iterator[Callable[[Any], None]]:
    """Yield a panel for each target along each input, the most varied first."""
    rows = fit.observations.take(shown)
    levels = {name: len(np.unique(rows.columns[name])) for name in fit.model.inputs}
    varying = sorted((name for name in levels if levels[name] > 1), key=lambda k: -levels[k])
    for place, target in enumerate(rows.targets):
        residuals = fit.errors[target.text].residuals[shown]
        for name in varying:
            others = [rows.columns[other] for other in varying if other != name]
            curves = equal_rows([*others, *(codes for _, codes in rows.groups.values())], len(rows))
            yield partial(_response, fit, rows, place, residuals, name, curves)


def _response(
    fit: Any,
    rows: Observations,
    place: int,
    residuals: Array,
    name: str,
    curves: np.ndarray,
    axis: Any,
) -> None:
    """Draw the measured curves if they are few, or else one through a typical row."""
    target, x = rows.targets[place], rows.columns[name]
    axis.set(xlabel=label(name), ylabel=_axis_name(target.text), xscale=_scale(x))
    if curves.max() < _MOST_CURVES:
        for curve in range(curves.max() + 1):
            own = np.flatnonzero(curves == curve)
            text = _setting(rows, own[0], name)
            _line(
                fit, axis, target.expression, _sweep(rows, own[0], name, x[own]), name, f"C{curve}"
            )
            axis.plot(x[own], rows.measured[place, own], f"C{curve}o", markersize=3, label=text)
        axis.set_title(f"with {_LEVEL:.0%} bands for a new measurement", fontsize="medium")
        if curves.any():
            axis.legend(fontsize="small")
        return
    row = _typical(rows, name)
    moved = rows.points.take(np.full(len(rows), row))
    moved = moved._replace(columns={**moved.columns, name: x})
    axis.plot(x, _values(fit, target.expression, moved) + residuals, "C0o", markersize=2, alpha=0.5)
    _line(fit, axis, target.expression, _sweep(rows, row, name, x), name, "C0")
    axis.set_title(f"rows moved to one setting, and {_LEVEL:.0%} band", fontsize="medium")


def _terms(fit: Any, rows: Observations) -> Iterator[Callable[[Any], None]]:
    """Yield a panel for each learned term along each of its inputs, unless it is a target."""
    measured = {name for target in rows.targets for name in target.measured}
    for names, node in fit.model.nodes.items():
        if names[0] in getattr(fit.spread, "learned", ()):
            for name in names:
                seen = name in measured and set(node.inputs) <= set(fit.model.inputs)
                yield from (partial(_term, fit, rows, name, by) for by in node.inputs if not seen)


def _term(fit: Any, rows: Observations, name: str, by: str, axis: Any) -> None:
    """Draw a term along a sweep if its input is a column, or else at the rows that were fitted."""
    axis.set(xlabel=label(by), ylabel=label(name))
    axis.set_title(f"learned term, with its {_LEVEL:.0%} band", fontsize="medium")
    with suppress(SymphysError):
        x, points = _values(fit, symbol(by), rows.points), rows.points
        if by in fit.model.inputs:
            points = _sweep(rows, _typical(rows, by), by, x)
        elif len(fit.model.nodes[next(k for k in fit.model.nodes if name in k)].inputs) > 1:
            values = _values(fit, symbol(name), points)
            low, high = fit.interval(points.table(), _LEVEL, name, False)
            axis.vlines(x, low, high, "C1", alpha=0.3)
            axis.plot(x, values, "C1.")
            return
        _line(fit, axis, symbol(name), points, by, "C1", noise=False)
        axis.plot(x, np.full(len(x), 0.02), "k|", alpha=0.4, transform=axis.get_xaxis_transform())
        axis.set_xscale(_scale(x))


def _line(
    fit: Any, axis: Any, expression: Any, points: Points, by: str, colour: str, noise: bool = True
) -> None:
    """Draw an expression and its band, where the model applies."""
    x, values = (_values(fit, own, points) for own in (symbol(by), expression))
    valid = np.isfinite(values)
    for part in (part for rule in fit.model.requires for part in rule.parts):
        valid &= _values(fit, part.margin, points) > 0
    order = np.argsort(x)
    axis.plot(x[order], np.where(valid, values, np.nan)[order], color=colour)
    with suppress(SymphysError):
        band = np.full((2, len(x)), np.nan)
        band[:, valid] = fit.interval(points.take(valid).table(), _LEVEL, expression, noise)
        axis.fill_between(x[order], *band[:, order], color=colour, alpha=0.2, linewidth=0)


def _values(fit: Any, expression: Any, points: Points) -> Array:
    return values_at(Coordinates(fit.model, points), [expression], points)[0]


def _sweep(rows: Observations, row: int, name: str, x: Array) -> Points:
    """Return copies of one row, in which an input runs over the range of some values."""
    points = rows.points.take(np.full(_STEPS, row))
    space = np.geomspace if _scale(rows.columns[name]) == "log" else np.linspace
    return points._replace(columns={**points.columns, name: space(x.min(), x.max(), _STEPS)})


def _typical(rows: Observations, but: str) -> int:
    """Return the row whose other inputs are nearest to their medians."""
    others = [rows.columns[name] for name in rows.inputs if name != but]
    gaps = [np.abs(own - np.median(own)) / (own.std() or 1.0) for own in others]
    return int(np.argmin(np.sum(np.square(gaps), axis=0))) if gaps else 0


def _setting(rows: Observations, row: int, but: str) -> str:
    """Name what sets a row's curve apart from the others."""
    inputs = [name for name in rows.inputs if name != but and np.ptp(rows.columns[name])]
    values = {name: f"{rows.columns[name][row]:g}" for name in inputs}
    values |= {name: str(labels[codes[row]]) for name, (labels, codes) in rows.groups.items()}
    return label(", ".join(f"{name} = {value}" for name, value in values.items()))


def _scale(values: Array) -> str:
    return "log" if spans_decades(values) else "linear"


def _residuals(fit: Any, shown: np.ndarray, place: int, axis: Any) -> None:
    target, measured = fit.observations.targets[place].text, fit.observations.measured[place, shown]
    residuals = fit.errors[target].residuals[shown]
    axis.axhline(0, color="0.5", linewidth=1)
    axis.plot(measured - residuals, residuals, "o", markersize=3, alpha=0.7)
    axis.set(xlabel=f"fitted {_axis_name(target)}", ylabel="observed − fitted")


def _history(fit: Any, axis: Any) -> None:
    for name, errors in zip(("training", "validation"), fit.history, strict=True):
        axis.semilogy(np.arange(len(errors)) + 1, errors, label=name)
    axis.set(xlabel="epoch", ylabel="mean squared error")
    axis.legend()


def _axis_name(target: str) -> str:
    return label(fill(target.replace("`", ""), 32))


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
