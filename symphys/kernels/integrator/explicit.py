"""One step of Dormand and Prince's explicit pair of orders 5 and 4, and its exact derivative."""

import numpy as np

from symphys.kernels.integrator.system import (
    STAGES,
    Stages,
    System,
    find_rates,
    find_slopes,
    find_tangent_rates,
)
from symphys.kernels.loops import add_scaled, copy, inlined, keep_small
from symphys.symbolic.atoms import Array

_NODES = np.array([0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1])
# A row for each stage, and then the difference between the two orders.
_WEIGHTS = np.array(
    [
        [0, 0, 0, 0, 0, 0, 0],
        [1 / 5, 0, 0, 0, 0, 0, 0],
        [3 / 40, 9 / 40, 0, 0, 0, 0, 0],
        [44 / 45, -56 / 15, 32 / 9, 0, 0, 0, 0],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0, 0],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0, 0],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84, 0],
        [71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40],
    ]
)


@inlined
def _combine(target: Array, start: Array, rates: Array, stage: int, step: float) -> None:
    keep_small()
    for i in range(len(target)):
        total = 0.0
        for earlier in range(stage):
            total += _WEIGHTS[stage, earlier] * rates[earlier, i]
        target[i] = step * total + (start[i] if stage < STAGES else 0.0)


@inlined
def explicit_step(system: System, stages: Stages, step: float) -> None:
    """Fill in the later stages and the error, from the states and rates at the start."""
    keep_small()
    states = stages.states
    for stage in range(1, STAGES):
        stages.times[stage] = stages.times[0] + _NODES[stage] * step
        _combine(states[stage], states[0], stages.rates, stage, step)
        find_rates(system, stages, stage, stage + 1)
    _combine(stages.error, states[0], stages.rates, np.int64(STAGES), step)


@inlined
def explicit_tangents(system: System, stages: Stages, step: float) -> None:
    """Carry the sensitivities through the step that was just taken."""
    keep_small()
    find_slopes(system, stages, np.int64(STAGES))
    tangents, error, zero = stages.tangents, stages.tangent_error, np.int64(0)
    for k in range(len(error)):
        error[k] = 0.0
    for stage in range(STAGES):
        copy(tangents[stage], tangents[0])
        for earlier in range(stage):
            factor = step * _WEIGHTS[stage, earlier]
            add_scaled(
                tangents[stage], zero, factor, stages.tangent_rates[earlier], zero, len(error)
            )
        find_tangent_rates(system, stages, stage, stage)
        factor = step * _WEIGHTS[STAGES, stage]
        add_scaled(error, zero, factor, stages.tangent_rates[stage], zero, len(error))
