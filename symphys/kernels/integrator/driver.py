"""Goes from row to row of each run. No step passes a row, so inputs may jump there."""

import numpy as np

from symphys.kernels.cache import kernel
from symphys.kernels.integrator.control import Sizes
from symphys.kernels.integrator.implicit import Newton
from symphys.kernels.integrator.stepping import DONE, PACE, Work, begin, cross
from symphys.kernels.integrator.system import STAGES, Stages, System, load, set_constants
from symphys.kernels.loops import copy, inlined, keep_small
from symphys.symbolic.atoms import Array


@inlined
def _set_drive(drive: Array, before: Array, after: Array, start: float, ramp: float) -> None:
    """``ramp`` is the time over which the inputs go from one row's to the next's, or zero."""
    keep_small()
    drive[0, 0], drive[1, 0] = start, 1.0
    for i in range(len(after)):
        drive[0, i + 1] = before[i] if ramp else after[i]
        drive[1, i + 1] = (after[i] - before[i]) / ramp if ramp else 0.0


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
    stopped: Array,
) -> tuple[int, int, int, float]:
    """Fill ``states`` and ``tangents``, which start each run as ``initial`` and ``seeds``.

    Returns the reason for stopping, the steps tried, and the run and time that it stopped at. The
    states there go into ``stopped``: Numba turns Ctrl-C into a SystemError if a tuple holds arrays.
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
    vectors, paces, total = np.zeros((2, count)), np.zeros(len(starts), PACE), 0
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
        work, start = Work(system, stages, newton, sizes, vectors), starts[run]
        begin(paces[run], start, times[last - 1], tolerance, max_steps)
        for row in range(first, last):
            before, interval = inputs[max(row - 1, first)], times[row] - start
            _set_drive(system.drive, before, inputs[row], start, interval * ramp)
            reason = cross(work, paces[run], interval)
            if reason:
                total += paces[run].tried
                copy(stopped, stages.states[0])
                return reason, total, run, start + stages.times[0]
            copy(states[row], stages.states[0])
            copy(tangents[row], stages.tangents[0])
            start = times[row]
        total += paces[run].tried
    return DONE, total, 0, 0.0
