"""Crosses the interval between two rows, choosing each step and the method as it goes.

No step passes a kink. Steps are explicit until stability holds them short, and implicit for as
long as it would.
"""

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from symphys.kernels.cache import helper
from symphys.kernels.integrator.control import (
    Sizes,
    first_kink,
    is_blowing_up,
    set_floors,
    state_error,
    tangent_error,
)
from symphys.kernels.integrator.explicit import explicit_step, explicit_tangents
from symphys.kernels.integrator.implicit import Newton, implicit_step, implicit_tangents
from symphys.kernels.integrator.system import Stages, System, fastest_rate, find_rates
from symphys.kernels.loops import copy, inlined, keep_small
from symphys.symbolic.atoms import Array

REASONS = ("", "blow-up", "undefined", "collapse", "limit")
DONE, _BLOW_UP, _UNDEFINED, _COLLAPSE, _LIMIT = range(len(REASONS))

_EPSILON = sys.float_info.epsilon
_FEWEST_STEPS = 16
"""A system at rest takes this many steps over a run, so that it cannot stride over a pulse."""
_MOST_GROWTH, _MOST_SHRINKING, _SAFETY = 6.0, 0.1, 0.9
_STIFFNESS_PERIOD, _STIFF, _MILD = 8, 1.2, 0.6
"""How often the step is compared with the fastest rate, and the products that change the method."""
_TANGENT_SLACK = 30.0
"""Sensitivities get a wider tolerance, so that they seldom change the steps."""
_SHORT = 1e-3
"""A step aims this share short of a kink, and shorter each time that it still passes it."""
_CREDIT, _ROW_CREDIT, _STEP_CREDIT = 2000, 50, 2
"""Finding kinks and serving sensitivities take extra steps, on a budget: either may be noise."""

Pace = Any
PACE = np.dtype(
    [
        ("tolerance", float),
        ("loose_tolerance", float),  # For the implicit method.
        ("end", float),
        ("longest", float),
        ("natural", float),  # The step that the error allows.
        ("previous", float),  # The last implicit step, or zero if it is no guide to the next.
        ("cap", float),  # Holds the next step short of a kink.
        ("short", float),
        ("reach", float),  # An instant, as a share of the natural step.
        ("aimed", np.int64),  # The number of the last step that was aimed at a kink.
        ("tried", np.int64),
        ("accepted", np.int64),
        ("steps_left", np.int64),
        ("credit", np.int64),
        ("stiff", np.int64),
    ]
)
"""What a run carries from step to step."""


class Work(NamedTuple):
    system: System
    stages: Stages
    newton: Newton
    sizes: Sizes
    vectors: Array


@inlined
def begin(pace: Pace, start: float, end: float, tolerance: float, max_steps: int) -> None:
    pace.natural = pace.longest = (end - start) / _FEWEST_STEPS
    pace.tolerance = pace.reach = tolerance
    # The implicit method's error estimate is of order 3 only, and far above its error.
    pace.loose_tolerance = tolerance**0.8
    pace.end, pace.steps_left, pace.credit = end, max_steps, _CREDIT


@inlined
def _attempt(work: Work, pace: Pace, step: float, interval: float) -> float:
    """Take a step, and return its error over the tolerance."""
    system, stages, newton, sizes, _ = work
    pace.tried += 1
    if pace.stiff:
        tolerance = max(pace.tolerance, 100 * _EPSILON)
        implicit_step(system, stages, newton, step, step / pace.previous, sizes.floors, tolerance)
    else:
        explicit_step(system, stages, step)
    return state_error(stages, sizes, interval) / _allowed(pace)


@inlined
def _allowed(pace: Pace) -> float:
    return pace.loose_tolerance if pace.stiff else pace.tolerance


@inlined
def _carry_tangents(work: Work, pace: Pace, step: float, interval: float) -> float:
    """Follow the step with the sensitivities, and return their error over their tolerance."""
    if pace.stiff:
        implicit_tangents(work.system, work.stages, work.newton, step)
    else:
        explicit_tangents(work.system, work.stages, step)
    error = tangent_error(work.stages, work.sizes, step, interval)
    return error / (_TANGENT_SLACK * _allowed(pace))


@inlined
def _aim(pace: Pace, kink: float, instant: float) -> None:
    """Make the next step stop just short of a kink or, once that is an instant away, cross it."""
    pace.short = min(4 * pace.short, 0.5) if pace.aimed == pace.tried else _SHORT
    pace.cap, pace.aimed = max((1 - pace.short) * kink, 2 * instant), pace.tried + 1


@inlined
def _close_in(pace: Pace, step: float, instant: float) -> None:
    """After an aimed step the kink is near, and a short step will show where."""
    pace.cap = max(0.05 * step, 2 * instant)
    if step <= 2 * instant:
        # Rounding can swallow all that a state changes in an instant.
        pace.reach *= 4


@inlined
def _accept(work: Work, pace: Pace, step: float, time: float) -> None:
    stages = work.stages
    stages.times[0] = time
    copy(stages.states[0], stages.states[-1])
    copy(stages.rates[0], stages.rates[-1])
    copy(stages.kinks[0], stages.kinks[-1])
    copy(stages.tangents[0], stages.tangents[-1])
    if pace.stiff:
        copy(work.newton.previous, work.newton.changes)
    pace.previous = step * pace.stiff


@inlined
def _choose_method(work: Work, pace: Pace, interval: float) -> None:
    system, stages = work.system, work.stages
    product = min(pace.natural, interval) * fastest_rate(system, stages, work.vectors)
    remaining, count = pace.end - system.drive[0, 0] - stages.times[0], stages.states.shape[1]
    # An implicit step costs as much as several explicit ones, the more the more states.
    worthwhile = remaining > pace.natural * (20 + count * count / 4)
    pace.stiff = product > _MILD if pace.stiff else product > _STIFF and worthwhile


@helper
def cross(work: Work, pace: Pace, interval: float) -> int:
    """Take the first stage from the interval's start to its end, and return how that went."""
    keep_small()
    stages, first, error = work.stages, pace.tried, 0.0
    stages.times[0], pace.cap = 0.0, math.inf
    pace.credit += _ROW_CREDIT
    if interval > 0:
        find_rates(work.system, stages, np.int64(0), np.int64(1))
    while stages.times[0] < interval:
        now = stages.times[0]
        set_floors(work.sizes, stages.states[0], pace.tried - first)
        natural, left = pace.natural, interval - now
        if not natural > max(4 * _EPSILON * now, 1e-100 * interval):
            reason = _UNDEFINED if math.isnan(error) else _COLLAPSE
            return _BLOW_UP if is_blowing_up(stages, work.sizes) else reason
        if pace.steps_left <= 0:
            return _LIMIT
        step = left if left <= 1.05 * natural else min(natural, left / 2)
        capped, step, pace.cap = pace.cap < step, min(step, pace.cap), math.inf
        rounding = 8 * _EPSILON * (abs(work.system.drive[0, 0]) + now)
        instant = max(pace.reach * min(natural, interval), rounding)
        pace.credit -= capped
        error = _attempt(work, pace, step, interval)

        kink = first_kink(stages) if pace.credit > 0 and error < math.inf else math.inf
        if kink < math.inf and step > 2 * instant:
            _aim(pace, min(kink, step), instant)
            continue
        pace.steps_left -= not capped
        if kink < math.inf and capped:
            error = 0.0
        if error <= 1 and len(stages.tangent_error):
            other = _carry_tangents(work, pace, step, interval)
            if pace.credit > 0 and kink == math.inf and other > max(error, 0.5):
                error, pace.credit = other, pace.credit - _STEP_CREDIT - 1

        factor = _SAFETY * (error + 1e-30) ** (-0.25 if pace.stiff else -0.2)
        if not error <= 1:
            pace.natural = step * (factor if factor > _MOST_SHRINKING else _MOST_SHRINKING)
            pace.previous *= error < math.inf
            continue
        _accept(work, pace, step, interval if step == left else now + step)
        if capped:
            if pace.aimed == pace.tried and kink == math.inf:
                _close_in(pace, step, instant)
            continue
        grown = step * factor if factor < _MOST_GROWTH else max(step * _MOST_GROWTH, natural)
        pace.natural, pace.reach = min(grown, pace.longest), pace.tolerance
        pace.accepted, pace.credit = pace.accepted + 1, pace.credit + _STEP_CREDIT
        if pace.accepted % _STIFFNESS_PERIOD == 0 and (pace.stiff or pace.natural < interval):
            _choose_method(work, pace, interval)
    pace.steps_left += 2
    return DONE
