"""How good a step was: its error beside the tolerance, and the first kink that it passed.

Errors are relative, so that no result depends on the units of the states.
"""

import math
from typing import NamedTuple

from symphys.kernels.integrator.system import STAGES, Stages
from symphys.kernels.loops import inlined, keep_small
from symphys.symbolic.atoms import Array

_DEPTH = 1e-9
"""A state keeps its relative accuracy down to this share of its largest size."""
_HEADING = 1e-6
"""What grows from zero is measured by this share of where its rate would take it."""
_PATIENCE = 100
"""A state that is only rounding error is measured by the largest state, ten times more loosely for
each this many steps between two rows."""


class Sizes(NamedTuple):
    """The largest sizes so far of each state and each column of sensitivities.

    The columns from ``named`` on are weights, and share one size.
    """

    peaks: Array
    floors: Array
    from_zero: Array
    columns: Array
    named: int


@inlined
def set_floors(sizes: Sizes, states: Array, steps: int) -> None:
    """Find the size below which each state's error is absolute."""
    keep_small()
    largest = 0.0
    for i in range(len(states)):
        sizes.peaks[i] = max(sizes.peaks[i], abs(states[i]))
        largest = max(largest, sizes.peaks[i])
    share = 1e-20 * 10.0 ** min(steps // _PATIENCE, 14)
    for i in range(len(states)):
        sizes.floors[i] = max(_DEPTH * sizes.peaks[i], share * largest, 1e-290)


@inlined
def state_error(stages: Stages, sizes: Sizes, interval: float) -> float:
    """Return the largest relative error, or NaN if the step left the rates' domain."""
    keep_small()
    worst = 0.0
    for i in range(len(stages.error)):
        end, rate = abs(stages.states[-1, i]), abs(stages.rates[-1, i])
        if math.isnan(stages.error[i]) or not math.isfinite(end + rate):
            return math.nan
        size = max(abs(stages.states[0, i]), end, sizes.floors[i])
        if sizes.from_zero[i] and end >= sizes.peaks[i]:
            size = max(size, _HEADING * interval * rate)
        worst = max(worst, abs(stages.error[i]) / size)
    return worst


@inlined
def tangent_error(stages: Stages, sizes: Sizes, step: float, interval: float) -> float:
    """Return the largest error of a sensitivity, relative to its column's size.

    States at rest would allow any step, while their sensitivities move.
    """
    keep_small()
    count, worst = len(stages.error), 0.0
    width = len(stages.tangent_error) // count
    error = size = end = 0.0
    for column in range(width):
        for k in range(column, count * width, width):
            error = max(error, abs(stages.tangent_error[k]))
            size, end = max(size, abs(stages.tangents[0, k])), max(end, abs(stages.tangents[-1, k]))
        if column < sizes.named or column == width - 1:
            sizes.columns[column] = size = max(sizes.columns[column], size)
            worst = max(worst, error / max(size, end, _HEADING * interval * end / step, 1e-290))
            error = size = end = 0.0
    return worst


@inlined
def first_kink(stages: Stages) -> float:
    """Return how long after the step's start a kink changes sign, by linear interpolation."""
    keep_small()
    soonest = math.inf
    for k in range(stages.kinks.shape[1]):
        start = stages.kinks[0, k]
        for stage in range(1, STAGES):
            later = stages.kinks[stage, k]
            if (later > 0) != (start > 0) or (later < 0) != (start < 0):
                elapsed = stages.times[stage] - stages.times[0]
                soonest = min(soonest, elapsed * start / (start - later))
                # Later stages have felt the rates beyond the kink, which may be wild.
                break
    return soonest


@inlined
def is_blowing_up(stages: Stages, sizes: Sizes) -> bool:
    keep_small()
    for i in range(len(sizes.peaks)):
        state, rate = stages.states[0, i], stages.rates[0, i]
        racing = abs(rate) * stages.times[0] > 1e6 * abs(state) or abs(state) + abs(rate) > 1e280
        if racing and abs(state) >= sizes.peaks[i] and (state > 0) == (rate > 0):
            return True
    return False
