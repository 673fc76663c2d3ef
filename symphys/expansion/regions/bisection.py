"""The paper's search for the box round a point: limits along each axis, then one common scale."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from symphys.expansion.series.error_search import Gauge, Patches, batches, reach
from symphys.symbolic.atoms import Array

_REFINEMENTS = 5
_FINER = np.linspace(0, 1, 9)[1:]


class Trial(NamedTuple):
    """One test of each search's box, and the scales known to pass and to fail after it."""

    scale: Array
    error: Array
    passing: Array
    failing: Array


def bisect(measure: Callable[[Array], Array], searches: int, steps: int) -> list[Trial]:
    """Test the scale 1, then halve the gap between passing and failing scales ``steps`` times.

    ``measure`` gives each search's error at its scale, and an error of at most 1 passes. The last
    trial's ``passing`` is the answer, and is 0 if nothing passed.

    Examples
    --------
    >>> [float(trial.scale[0]) for trial in bisect(lambda scale: scale / 0.3, 1, 3)]
    [1.0, 0.5, 0.25, 0.375]
    """
    passing, failing = np.zeros(searches), np.ones(searches)
    scale = failing
    trials = []
    for _ in range(steps + 1):
        error = measure(scale)
        passing = np.where(error <= 1, scale, passing)
        failing = np.where(error <= 1, failing, scale)
        trials.append(Trial(scale, error, passing, failing))
        if (passing == 1).all():
            break
        scale = (passing + failing) / 2
    return trials


def within(patches: Patches, half_widths: Array) -> Patches:
    """Shrink each patch's box to at most these half-widths about its centre."""
    low = np.maximum(patches.low, patches.centres - half_widths)
    return replace(patches, low=low, high=np.minimum(patches.high, patches.centres + half_widths))


def axis_limits(gauge: Gauge, patches: Patches, rungs: int, allowed: float = 1.0) -> Array:
    """Return the longest step, both ways along each axis alone, that keeps within tolerance.

    The step ends at the first failure met on the way out, on a ladder of about ``2 * rungs``
    distances that are both evenly and geometrically spaced.
    """
    ladder = np.union1d(np.linspace(0, 1, rungs + 1)[1:], np.geomspace(1e-12, 1, rungs))
    limits = np.zeros_like(patches.centres)
    for rows in batches(len(patches), 2 * len(ladder)):
        for axis in patches.table.axes:
            limits[rows, axis] = _axis_limit(gauge, patches[rows], axis, ladder, allowed)
    return limits


def _axis_limit(gauge: Gauge, patches: Patches, axis: int, ladder: Array, allowed: float) -> Array:
    passing, failing = np.zeros(len(patches)), reach(patches)[:, axis]
    rows = np.arange(len(patches))
    for shares in (ladder, *[_FINER] * _REFINEMENTS):
        steps = passing[:, None] + (failing - passing)[:, None] * shares
        points = np.repeat(patches.centres.T[:, :, None], 2 * len(shares), axis=2)
        points[axis] += np.hstack([steps, -steps])
        points[axis] = points[axis].clip(patches.low[:, [axis]], patches.high[:, [axis]])
        errors = gauge.errors(patches, points).reshape(len(patches), 2, -1).max(axis=1)
        passed = np.logical_and.accumulate(errors <= allowed, axis=1).sum(axis=1)
        ends = np.column_stack([passing, steps, failing])
        passing, failing = ends[rows, passed], ends[rows, passed + 1]
    return passing


def draw_trials(axes: Any, trials: Sequence[tuple[float, float, bool]]) -> None:
    """Draw the (scale, error, passed) of each step of a bisection."""
    scales, _, passed = np.array(trials).T
    steps = np.arange(len(scales))
    passing = np.maximum.accumulate(scales * passed)
    failing = np.minimum.accumulate(np.where(passed, 1, scales))
    axes.fill_between(steps, passing, failing, step="post", color="0.9", label="undecided")
    for kept, marker, colour, name in (
        (1, "o", "#2a9d8f", "passed"),
        (0, "X", "#d62728", "failed"),
    ):
        axes.plot(steps[passed == kept], scales[passed == kept], marker, color=colour, label=name)
    for step, (scale, error, _) in enumerate(trials):
        axes.annotate(
            f"{error:.2g}", (step, scale), (0, 7), textcoords="offset points", ha="center", size=8
        )
    axes.set(xlabel="step, with its worst error", ylabel="scale of the axis limits")
    axes.set(xticks=steps, xlim=(-0.5, len(steps) - 0.5), ylim=(0, 1.1))
    axes.legend(fontsize="small")
