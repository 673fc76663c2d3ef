"""Plots of fitted runs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from symphys.display import label, new_figure
from symphys.errors import FitError
from symphys.model.dynamics.runs import Schedule
from symphys.model.dynamics.simulation import Simulator
from symphys.symbolic.atoms import symbol

_MOST_RUNS, _MOST_TERMS, _MOST_COLUMNS, _MOST_POINTS, _ROWS_A_RUN = 12, 6, 3, 5000, 300
_LEVEL = 0.9


class _Run(NamedTuple):
    """A run as it is drawn: the places of its rows, and a table with many more times."""

    name: str
    colour: str
    rows: np.ndarray
    fine: dict[str, np.ndarray]


def plot_runs(fit: Any) -> Figure:
    """Draw each target against time, each learned term along the runs, and the residuals."""
    (runs, count), targets = _runs(fit), range(len(fit.observations.targets))
    learned, nodes = getattr(fit.spread, "learned", ()), fit.model.nodes
    terms = [(k, by) for key in nodes if key[0] in learned for k in key for by in nodes[key].inputs]
    panels: list[tuple[Any, Any]] = [(_course, place) for place in targets]
    # A network that is only ever evaluated at other inputs has no value along a run.
    valued = {*fit.model.inputs, *fit.model.trace(runs[0].fine)} if terms else set()
    panels += [(_term, term) for term in terms if valued.issuperset(term)][:_MOST_TERMS]
    panels += [(_residuals, place) for place in targets]
    columns = 2 if len(panels) == 4 else min(len(panels), _MOST_COLUMNS)
    figure, axes = new_figure(math.ceil(len(panels) / columns), columns)
    for axis, (draw, subject) in zip(axes, panels, strict=False):
        draw(fit, runs, subject, axis)
    for axis in axes[len(panels) :]:
        axis.remove()
    some = f", {len(runs)} of {count} runs" * (len(runs) < count)
    axes[0].set_title(f"{_LEVEL:.0%} bands for the true values{some}", fontsize="medium")
    if count > 1:
        lines, labels = axes[0].get_legend_handles_labels()
        title = label(fit.model.timing.by)
        figure.legend(lines, labels, title=title, loc="outside right upper", fontsize="small")
    figure.suptitle(label(fill(". ".join(fit.warnings), 45 * columns)), color="C3")
    return figure


def _runs(fit: Any) -> tuple[list[_Run], int]:
    """Return the runs to draw, and how many there are in all."""
    rows, timing = fit.observations, fit.model.timing
    schedule, runs = Schedule.of(timing, rows.columns, rows.groups), []
    count, owners = len(schedule.starts), schedule.runs[schedule.places]
    shown = np.unique(np.linspace(0, count - 1, min(count, _MOST_RUNS)).round().astype(int))
    for number, run in enumerate(shown):
        own = np.flatnonzero(owners == run)
        fine = Simulator(fit.model).filled(rows.take(own).table(), _ROWS_A_RUN)
        # Before the first row a target may have no value, as the logarithm of an empty vessel.
        begun = fine[timing.time] > schedule.starts[run]
        runs.append(
            _Run(
                label(str(schedule.labels[run])),
                f"C{number}" if number < 10 else str(0.5 * (number - 10)),
                own[:: 1 + len(own) // _MOST_POINTS],
                {name: values[begun] for name, values in fine.items()},
            )
        )
    return runs, count


def _course(fit: Any, runs: Sequence[_Run], place: int, axis: Any) -> None:
    rows, time = fit.observations, fit.model.timing.time
    target = rows.targets[place]
    for run in runs:
        measured = rows.columns[time][run.rows], rows.measured[place, run.rows]
        axis.plot(*measured, "o", color=run.colour, markersize=3, alpha=0.6)
    _curves(fit, runs, symbol(time), target.expression, axis)
    axis.set(xlabel=label(time), ylabel=label(target.text.replace("`", "")))


def _term(fit: Any, runs: Sequence[_Run], term: tuple[str, str], axis: Any) -> None:
    name, by = term
    _curves(fit, runs, symbol(by), symbol(name), axis)
    axis.set(xlabel=label(by), ylabel=label(name))
    axis.set_title(f"learned term along the runs, {_LEVEL:.0%} band", fontsize="medium")


def _curves(fit: Any, runs: Sequence[_Run], across: Any, expression: Any, axis: Any) -> None:
    """Draw an expression and its band against another, along each run."""
    faint = 0.25 / math.sqrt(len(runs))
    for run in runs:
        x, y = (fit.model.evaluate(own, run.fine) for own in (across, expression))
        axis.plot(x, y, color=run.colour, label=run.name)
        with suppress(FitError):
            band = fit.interval(run.fine, _LEVEL, of=expression, noise=False)
            axis.fill_between(x, *band, color=run.colour, alpha=faint, linewidth=0)
    # One undetermined run has a band so wide that it would flatten all the others.
    drawn = np.concatenate([line.get_ydata() for line in axis.lines])
    low, high, (bottom, top) = np.nanmin(drawn), np.nanmax(drawn), axis.get_ylim()
    if room := (high - low) / 4:
        axis.set_ylim(max(bottom, low - room), min(top, high + room))


def _residuals(fit: Any, runs: Sequence[_Run], place: int, axis: Any) -> None:
    time, target = fit.model.timing.time, fit.observations.targets[place].text
    times, residuals = fit.observations.columns[time], fit.errors[target].residuals
    for run in runs:
        own = run.rows[np.isfinite(residuals[run.rows])]
        axis.plot(times[own], residuals[own], ".-", color=run.colour, linewidth=0.5, markersize=4)
    axis.axhline(0, color="0.5", linewidth=1)
    axis.set(xlabel=label(time), ylabel=label(f"observed − fitted {target.replace('`', '')}"))
