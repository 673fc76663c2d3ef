"""Plots of fitted runs."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from symphys.display import label, new_figure
from symphys.errors import FitError
from symphys.model.dynamics.runs import Schedule
from symphys.model.dynamics.simulation import Simulator

_MOST_RUNS, _MOST_COLUMNS, _MOST_POINTS, _ROWS_A_RUN = 12, 3, 5000, 300
_LEVEL = 0.9


def plot_runs(fit: Any) -> Figure:
    """Draw each target against time: the rows, the fitted runs, and bands for their true values."""
    rows, model, timing = fit.observations, fit.model, fit.model.timing
    schedule = Schedule.of(timing, rows.columns, rows.groups)
    count, runs = len(schedule.starts), schedule.runs[schedule.places]
    shown = np.unique(np.linspace(0, count - 1, min(count, _MOST_RUNS)).round().astype(int))
    panels, faint = len(rows.targets) + 1, 0.25 / math.sqrt(len(shown))
    figure, axes = new_figure(math.ceil(panels / _MOST_COLUMNS), min(panels, _MOST_COLUMNS))
    for number, run in enumerate(shown):
        own = rows.take(runs == run)
        fine, time = Simulator(model).filled(own.table(), _ROWS_A_RUN), own.columns[timing.time]
        colour = f"C{number}" if number < 10 else str(0.5 * (number - 10))
        # Before the first row a target may have no value, as the logarithm of an empty vessel.
        fine = {
            name: values[fine[timing.time] > schedule.starts[run]] for name, values in fine.items()
        }
        few, name = (
            slice(None, None, 1 + len(own) // _MOST_POINTS),
            label(str(schedule.labels[run])),
        )
        for axis, target, measured in zip(axes, rows.targets, own.measured, strict=False):
            axis.plot(time[few], measured[few], "o", color=colour, markersize=3, alpha=0.6)
            axis.plot(
                fine[timing.time], model.evaluate(target.expression, fine), color=colour, label=name
            )
            with suppress(FitError):
                band = fit.interval(fine, _LEVEL, of=target.expression, noise=False)
                axis.fill_between(fine[timing.time], *band, color=colour, alpha=faint, linewidth=0)
        residuals = fit.residuals[runs == run]
        axes[panels - 1].plot(
            time[few], residuals[few], ".-", color=colour, linewidth=0.5, markersize=4
        )
    names = [target.text.replace("`", "") for target in rows.targets]
    for axis, name in zip(axes, [*names, f"observed − fitted {names[0]}"], strict=False):
        axis.set(xlabel=label(timing.time), ylabel=label(name))
    for axis in axes[: panels - 1]:
        # One undetermined run has a band so wide that it would flatten all the others.
        drawn = np.concatenate([line.get_ydata() for line in axis.lines])
        low, high, (bottom, top) = np.nanmin(drawn), np.nanmax(drawn), axis.get_ylim()
        if room := (high - low) / 4:
            axis.set_ylim(max(bottom, low - room), min(top, high + room))
    axes[panels - 1].axhline(0, color="0.5", linewidth=1)
    for axis in axes[panels:]:
        axis.remove()
    some = f", {len(shown)} of {count} runs" * (len(shown) < count)
    axes[0].set_title(f"{_LEVEL:.0%} bands{some}", fontsize="medium")
    if count > 1:
        lines, labels = axes[0].get_legend_handles_labels()
        figure.legend(
            lines, labels, title=label(timing.by), loc="outside right upper", fontsize="small"
        )
    return figure
