"""The rates and their Jacobian inside a Numba kernel, and the arrays that a step works in.

Each lane of a tape holds one stage of a step, so one pass gives the Jacobian at all stages.
"""

import math
from typing import NamedTuple

import numpy as np

from symphys.kernels.cache import kernel
from symphys.kernels.evaluator.machine import HEADER_BYTES, VECTOR_BYTES, Header
from symphys.kernels.evaluator.vectors import LANES
from symphys.kernels.loops import add_scaled, address, call, inlined, keep_small
from symphys.symbolic.atoms import Array

STAGES = 7
_BODY, _SCALARS, _INPUTS, _OUTPUTS, _, _FIRST_INPUT, _FIRST_OUTPUT, _SIZE, _ = range(
    len(Header._fields)
)
_POWER_ITERATIONS = 6


class Loaded(NamedTuple):
    """A tape with a block of one vector, and its memory. Each array has a column for each lane."""

    run: int
    setup: int
    body: int
    address: int
    scalars: Array
    inputs: Array
    outputs: Array


class System(NamedTuple):
    """Both tapes take the states, the time and the inputs.

    ``rates`` gives the rates and then the kinks. ``slopes`` gives the Jacobian's entries that are
    not always zero; ``entries`` holds the row and column of each, with the parameters' columns
    after the states'. ``drive`` holds the time and inputs where the interval starts, and their
    slopes.
    """

    rates: Loaded
    slopes: Loaded
    entries: np.ndarray
    drive: Array


class Stages(NamedTuple):
    """One step. Row 0 is its start, and the last row its end.

    A row of ``tangents`` holds the sensitivities of the states, flattened, and one of
    ``tangent_rates`` those of the rates. ``times`` count from the interval's start.
    """

    times: Array
    states: Array
    rates: Array
    kinks: Array
    tangents: Array
    tangent_rates: Array
    error: Array
    tangent_error: Array


@kernel
def load(run: int, code: np.ndarray, scalars: Array) -> Loaded:
    keep_small()
    memory = np.zeros(code[_SIZE])
    skipped = -address(memory) % VECTOR_BYTES
    vectors = memory[skipped // 8 : skipped // 8 + code[_SIZE] - LANES].reshape(-1, LANES)
    inputs, outputs = code[_FIRST_INPUT] // VECTOR_BYTES, code[_FIRST_OUTPUT] // VECTOR_BYTES
    for index in range(code[_SCALARS]):
        for lane in range(LANES):
            vectors[index, lane] = scalars[index]
    start = address(code)
    return Loaded(
        run,
        start + HEADER_BYTES,
        start + code[_BODY],
        address(memory) + skipped,
        vectors[: code[_SCALARS]],
        vectors[inputs : inputs + code[_INPUTS]],
        vectors[outputs : outputs + code[_OUTPUTS]],
    )


@inlined
def set_constants(tape: Loaded, constants: Array) -> None:
    """Replace the first scalars, and compute all that depends on scalars alone."""
    keep_small()
    for index in range(len(constants)):
        for lane in range(LANES):
            tape.scalars[index, lane] = constants[index]
    call(tape.run, (tape.setup, tape.address, np.int64(LANES)))


@inlined
def run_at(tape: Loaded, drive: Array, times: Array, states: Array, first: int, last: int) -> None:
    """Run a tape with the stages from ``first`` up to ``last`` in its lanes."""
    keep_small()
    count, inputs = states.shape[1], tape.inputs
    # Whole vectors are written, because reading one that was written in part stalls the processor.
    for i in range(count):
        for lane in range(LANES):
            inputs[i, lane] = states[first, i]
    for i in range(drive.shape[1]):
        value = drive[0, i] + drive[1, i] * times[first]
        for lane in range(LANES):
            inputs[count + i, lane] = value
    for stage in range(first + 1, last):
        for i in range(count):
            inputs[i, stage - first] = states[stage, i]
        for i in range(drive.shape[1]):
            inputs[count + i, stage - first] = drive[0, i] + drive[1, i] * times[stage]
    call(tape.run, (tape.body, tape.address, last - first))


@inlined
def find_rates(system: System, stages: Stages, first: int, last: int) -> None:
    """Fill in the rates and kinks of some stages."""
    keep_small()
    run_at(system.rates, system.drive, stages.times, stages.states, first, last)
    count, outputs = stages.states.shape[1], system.rates.outputs
    for stage in range(first, last):
        for i in range(count):
            stages.rates[stage, i] = outputs[i, stage - first]
        for i in range(stages.kinks.shape[1]):
            stages.kinks[stage, i] = outputs[count + i, stage - first]


@inlined
def find_slopes(system: System, stages: Stages, last: int) -> None:
    """Leave the Jacobian at each stage before ``last`` in that lane of the tape's outputs."""
    keep_small()
    run_at(system.slopes, system.drive, stages.times, stages.states, np.int64(0), last)
    slopes = system.slopes.outputs
    for entry in range(len(slopes)):
        if system.entries[entry, 1] < stages.states.shape[1]:
            for stage in range(last):
                # An infinite slope, as of a square root at zero, lasts no time and adds nothing.
                if not math.isfinite(slopes[entry, stage]):
                    slopes[entry, stage] = 0.0


@inlined
def find_tangent_rates(system: System, stages: Stages, stage: int, source: int) -> None:
    """Apply the Jacobian at one stage to the tangents of another."""
    keep_small()
    count = stages.states.shape[1]
    width = stages.tangents.shape[1] // count
    tangents, rates = stages.tangents[source], stages.tangent_rates[stage]
    for k in range(len(rates)):
        rates[k] = 0.0
    for entry in range(len(system.entries)):
        row, column = system.entries[entry, 0], system.entries[entry, 1]
        slope = system.slopes.outputs[entry, stage]
        if column < count:
            add_scaled(rates, row * width, slope, tangents, column * width, width)
        else:
            rates[row * width + column - count] += slope


@inlined
def fastest_rate(system: System, stages: Stages, vectors: Array) -> float:
    """Estimate the Jacobian's spectral radius at the step's start, by the power method."""
    keep_small()
    find_slopes(system, stages, np.int64(1))
    count, growth = stages.states.shape[1], 1.0
    for i in range(count):
        vectors[0, i] = 1.0 / (i + 1.3)
    for iteration in range(2 * _POWER_ITERATIONS):
        for i in range(count):
            vectors[1, i] = 0.0
        for entry in range(len(system.entries)):
            row, column = system.entries[entry, 0], system.entries[entry, 1]
            if column < count:
                vectors[1, row] += system.slopes.outputs[entry, 0] * vectors[0, column]
        size = 1e-300
        for i in range(count):
            size = max(size, abs(vectors[1, i]))
        for i in range(count):
            vectors[0, i] = vectors[1, i] / size
        if iteration >= _POWER_ITERATIONS:
            growth *= size
    return growth ** (1 / _POWER_ITERATIONS)
