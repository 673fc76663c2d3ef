"""Steps from row to row of each run, choosing the step and the method as it goes.

No step passes a row, so inputs may jump there, or a kink. Steps are explicit until stability
holds them short, and implicit for as long as it would.
"""

import math
import sys

import numpy as np

from symphys.kernels.cache import helper, kernel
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
from symphys.kernels.integrator.system import (
    STAGES,
    Stages,
    System,
    fastest_rate,
    find_rates,
    load,
    set_constants,
)
from symphys.kernels.loops import copy, inlined, keep_small
from symphys.symbolic.atoms import Array

REASONS = ("", "blow-up", "undefined", "collapse", "limit")
_DONE, _BLOW_UP, _UNDEFINED, _COLLAPSE, _LIMIT = range(len(REASONS))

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


@inlined
def _set_drive(drive: Array, before: Array, after: Array, start: float, ramp: float) -> None:
    """``ramp`` is the time over which the inputs go from one row's to the next's, or zero."""
    keep_small()
    drive[0, 0], drive[1, 0] = start, 1.0
    for i in range(len(after)):
        drive[0, i + 1] = before[i] if ramp else after[i]
        drive[1, i + 1] = (after[i] - before[i]) / ramp if ramp else 0.0


@inlined
def _accept(stages: Stages) -> None:
    stages.times[0] = stages.times[-1]
    copy(stages.states[0], stages.states[-1])
    copy(stages.rates[0], stages.rates[-1])
    copy(stages.kinks[0], stages.kinks[-1])
    copy(stages.tangents[0], stages.tangents[-1])


@helper
def _follow(
    system: System,
    stages: Stages,
    newton: Newton,
    sizes: Sizes,
    vectors: Array,
    times: Array,
    inputs: Array,
    start: float,
    ramp: bool,
    tolerance: float,
    max_steps: int,
    states: Array,
    tangents: Array,
) -> tuple[int, int]:
    """Integrate one run from the first stage. Return how it ended, and the steps tried."""
    keep_small()
    count, end = states.shape[1], times[-1]
    natural = longest = (end - start) / _FEWEST_STEPS
    stiff, previous, tried, accepted, extra = False, 0.0, 0, 0, 0
    credit, aimed, reach, short = _CREDIT, 0, tolerance, _SHORT
    # The implicit method's error estimate is of order 3 only, and far above its error.
    implicit_tolerance, newton_tolerance = tolerance**0.8, max(tolerance, 100 * _EPSILON)
    for row in range(len(times)):
        interval, cap, steps, error = times[row] - start, math.inf, 0, 0.0
        _set_drive(system.drive, inputs[max(row - 1, 0)], inputs[row], start, interval * ramp)
        stages.times[0], credit = 0.0, credit + _ROW_CREDIT
        if interval > 0:
            find_rates(system, stages, np.int64(0), np.int64(1))
        while stages.times[0] < interval:
            now, left = stages.times[0], interval - stages.times[0]
            set_floors(sizes, stages.states[0], steps)
            if not natural > max(4 * _EPSILON * now, 1e-100 * interval):
                reason = _UNDEFINED if math.isnan(error) else _COLLAPSE
                return _BLOW_UP if is_blowing_up(stages, sizes) else reason, tried
            if tried - extra >= max_steps + 2 * row:
                return _LIMIT, tried
            step = left if left <= 1.05 * natural else min(natural, left / 2)
            instant = max(reach * min(natural, interval), 8 * _EPSILON * (abs(start) + now))
            capped, step, cap = cap < step, min(step, cap), math.inf
            tried, steps, extra, credit = tried + 1, steps + 1, extra + capped, credit - capped
            if stiff:
                ratio = step / previous
                implicit_step(system, stages, newton, step, ratio, sizes.floors, newton_tolerance)
            else:
                explicit_step(system, stages, step)
            allowed = implicit_tolerance if stiff else tolerance
            error = state_error(stages, sizes, interval) / allowed

            kink = first_kink(stages) if credit > 0 and error < math.inf else math.inf
            if kink < math.inf:
                if step > 2 * instant:
                    # Stop just short of the kink. Once it is an instant away, step across.
                    short = min(4 * short, 0.5) if aimed == tried else _SHORT
                    cap = max((1 - short) * min(kink, step), 2 * instant)
                    aimed, extra = tried + 1, extra + (not capped)
                    continue
                error = 0.0 if capped else error
            if error <= 1 and tangents.shape[1]:
                if stiff:
                    implicit_tangents(system, stages, newton, step)
                else:
                    explicit_tangents(system, stages, step)
                other = tangent_error(stages, sizes, step, interval) / (_TANGENT_SLACK * allowed)
                if credit > 0 and kink == math.inf and other > max(error, 0.5):
                    error, credit = other, credit - _STEP_CREDIT - 1

            factor = _SAFETY * (error + 1e-30) ** (-0.25 if stiff else -0.2)
            if not error <= 1:
                natural = step * (factor if factor > _MOST_SHRINKING else _MOST_SHRINKING)
                previous = previous if error < math.inf else 0.0
                continue
            _accept(stages)
            if step == left:
                stages.times[0] = interval
            if stiff:
                copy(newton.previous, newton.changes)
                previous = step
            if capped:
                near = aimed == tried and kink == math.inf
                # Rounding can swallow all that a state changes in an instant.
                reach = 4 * reach if near and step <= 2 * instant else reach
                cap = max(0.05 * step, 2 * instant) if near else math.inf
                continue
            reach = tolerance
            grown = step * factor if factor < _MOST_GROWTH else max(step * _MOST_GROWTH, natural)
            natural, accepted, credit = min(grown, longest), accepted + 1, credit + _STEP_CREDIT
            if accepted % _STIFFNESS_PERIOD == 0 and (stiff or natural < interval):
                product = min(natural, interval) * fastest_rate(system, stages, vectors)
                # An implicit step costs as much as several explicit ones, the more the more states.
                worthwhile = end - start - now > natural * (20 + count * count / 4)
                stiff = product > _MILD if stiff else product > _STIFF and worthwhile
                previous *= stiff
        copy(states[row], stages.states[0])
        copy(tangents[row], stages.tangents[0])
        start = times[row]
    return _DONE, tried


@kernel
def integrate(
    machine: int,
    rate_code: np.ndarray,
    rate_scalars: Array,
    slope_code: np.ndarray,
    slope_scalars: Array,
    entries: np.ndarray,
    kinks: int,
    seeds: Array,
    named: int,
    times: Array,
    offsets: np.ndarray,
    starts: Array,
    inputs: Array,
    ramp: bool,
    initial: Array,
    constants: Array,
    tolerance: float,
    max_steps: int,
    states: Array,
    tangents: Array,
) -> tuple[int, int, int, float, Array]:
    """Fill ``states`` and ``tangents``, which start each run as ``initial`` and ``seeds``.

    Returns the reason for stopping, the steps tried, and the run, time and states it stopped at.
    """
    keep_small()
    count, size = states.shape[1], tangents.shape[1]
    rates, slopes = load(machine, rate_code, rate_scalars), load(machine, slope_code, slope_scalars)
    system = System(rates, slopes, entries, np.zeros((2, 1 + inputs.shape[1])))
    stages = Stages(
        np.zeros(STAGES),
        np.zeros((STAGES, count)),
        np.zeros((STAGES, count)),
        np.zeros((STAGES, kinks)),
        np.zeros((STAGES, size)),
        np.zeros((STAGES, size)),
        np.zeros(count),
        np.zeros(size),
    )
    newton = Newton(
        np.zeros(9 * count * count),
        np.zeros(3 * count, np.int64),
        np.zeros(count * count),
        np.zeros(count, np.int64),
        np.zeros(3 * count),
        np.zeros(3 * count),
        np.zeros(3 * max(count, size)),
    )
    vectors, total = np.zeros((2, count)), 0
    for run in range(len(starts)):
        first, last = offsets[run], offsets[run + 1]
        if first == last:
            continue
        set_constants(rates, constants[run])
        set_constants(slopes, constants[run])
        copy(stages.states[0], initial[run])
        copy(stages.tangents[0], seeds)
        sizes = Sizes(np.zeros(count), np.zeros(count), np.zeros(count), np.zeros(size), named)
        for i in range(count):
            sizes.from_zero[i] = initial[run, i] == 0
        # fmt: off
        reason, tried = _follow(
            system, stages, newton, sizes, vectors, times[first:last], inputs[first:last],
            starts[run], ramp, tolerance, max_steps, states[first:last], tangents[first:last],
        )
        # fmt: on
        total += tried
        if reason:
            return reason, total, run, system.drive[0, 0] + stages.times[0], stages.states[0]
    return _DONE, total, 0, 0.0, stages.states[0]
