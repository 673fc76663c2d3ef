"""The kernel that pushes series through a stack of layers.

A block of `LANES` points goes through the whole network while it is in cache. For few points or
huge tables the block is one point, and the lanes run over neurons. Either way a layer's series
have one row a unit, and along a row run the monomials, one vector each.

The terms of the top degree, which are most of all, need not be carried through the weights. They
enter every later layer linearly, so one pass backwards tells what each adds to a single output.
"""

from typing import Any

import numpy as np

from symphys.expansion.series.activations import (
    ADJOINT,
    OWN,
    SLOPE,
    VALUE,
    bent,
    compose,
    own_series,
)
from symphys.expansion.series.loops import LANES, ChainRule, gather, scatter
from symphys.kernels.activations import IDENTITY, RELU, SIGMOID
from symphys.kernels.cache import helper, kernel
from symphys.kernels.lanes import Lanes, load, muladd, repeated, store
from symphys.kernels.loops import address, inlined, keep_small

KIND, WIDTH, UNITS, FIRST, FORWARD, BACKWARD, BIAS = range(7)
"""The columns of a table with a row for the inputs, and then one a layer. `FIRST` counts the units
before it, and the last three are places among the network's numbers."""
_CACHED_TERMS = 64
"""Units take turns, to hide each other's waits, in groups that have about this many terms."""


@helper
def _product(scalars: Any, rows: Any, vectors: Any, count: int, target: Any) -> None:
    """Multiply a matrix of numbers by a column of `count` vectors, two rows at a time.

    Each operand is an array, a start and a stride. `rows` has their number, and how many
    numbers of a row lie side by side before a jump of what length.
    BLAS is slower on matrices this small, and its own threads stall when two of ours call it.
    """
    keep_small()
    (numbers, first, down), (column, start, step), (found, to, apart) = scalars, vectors, target
    height, run, jump = rows
    for row in range(0, height - 1, 2):
        a = b = repeated(0.0)
        at, source, left = first + row * down, start, count
        while left > 0:
            for i in range(at, at + min(run, left)):
                value = load(column, source)
                a = muladd(numbers[np.uintp(i)], value, a)
                b = muladd(numbers[np.uintp(i + down)], value, b)
                source += step
            at, left = at + jump, left - run
        store(found, to + row * apart, a)
        store(found, to + (row + 1) * apart, b)
    for row in range(height - height % 2, height):
        a = repeated(0.0)
        at, source, left = first + row * down, start, count
        while left > 0:
            for i in range(at, at + min(run, left)):
                a = muladd(numbers[np.uintp(i)], load(column, source), a)
                source += step
            at, left = at + jump, left - run
        store(found, to + row * apart, a)


@helper
def _weigh(
    numbers: Any, matrix: Any, blocked: bool, memory: Any, source: Any, target: Any, terms: int
) -> None:
    """Multiply some terms of each unit by a matrix, given by its place, inputs and outputs.

    `source` and `target` are each a place in the memory, and the length of a unit's row there.
    """
    (at, inputs, outputs), (start, step), (to, apart) = matrix, source, target
    if blocked:
        for k in range(0, terms * LANES, LANES):
            ends = (memory, start + k, step), (memory, to + k, apart)
            _product((numbers, at, inputs), (outputs, inputs, inputs), ends[0], inputs, ends[1])
    else:
        lanes = np.intp(LANES)
        for unit in range(-(-outputs // LANES)):
            weights = numbers, at + unit * inputs * LANES, lanes
            found = memory, to + unit * apart, lanes
            _product((memory, start, lanes), (terms, lanes, step), weights, inputs, found)


@inlined
def _of_unit(numbers: Any, at: int, unit: int, blocked: bool) -> Lanes:
    """Read a unit's entry from a list with one for each neuron."""
    return repeated(numbers[np.uintp(at + unit)]) if blocked else load(numbers, at + unit * LANES)


@helper
def _values(net: Any, closed: bool, degree: int, memory: Any, span: int) -> None:
    """Fill in every unit's record, but for its adjoint."""
    numbers, layers, blocked = net
    for layer in range(1, len(layers)):
        this, last = layers[layer], layers[layer - 1]
        at, matrix = this[FIRST] * span, (this[FORWARD], last[WIDTH], this[WIDTH])
        source = last[FIRST] * span + VALUE, span
        _weigh(numbers, matrix, blocked, memory, source, (at + VALUE, span), np.intp(1))
        for unit in range(this[UNITS]):
            place = at + unit * span + VALUE
            store(memory, place, load(memory, place) + _of_unit(numbers, this[BIAS], unit, blocked))
        whole = this[KIND] > SIGMOID or (closed and layer == 1)
        own_series(this[KIND], degree if whole else 1, memory, at, at + this[UNITS] * span, span)


@helper
def _adjoints(net: Any, memory: Any, span: int, spare: int) -> None:
    """Find the slope of the one output by each unit."""
    numbers, layers, blocked = net
    at = layers[-1, FIRST] * span + ADJOINT
    store(memory, at, 1.0 if blocked else 0.0)
    memory[at] = 1.0
    for layer in range(len(layers) - 1, 1, -1):
        this, last = layers[layer], layers[layer - 1]
        for unit in range(this[UNITS]):
            at = (this[FIRST] + unit) * span
            store(
                memory, spare + unit * LANES, load(memory, at + ADJOINT) * load(memory, at + SLOPE)
            )
        matrix, target = (this[BACKWARD], this[WIDTH], last[WIDTH]), last[FIRST] * span + ADJOINT
        _weigh(
            numbers, matrix, blocked, memory, (spare, np.intp(LANES)), (target, span), np.intp(1)
        )


@helper
def _first_layer(net: Any, table: Any, memory: Any, span: int, places: Any) -> None:
    """Multiply the powers of each neuron's linear form by the activation's own coefficients."""
    keep_small()
    (numbers, layers, blocked), (carried, sizes, _), (state, spare, top, row) = net, table, places
    units, first, kinked = layers[1, UNITS], layers[1, FIRST] * span, layers[1, KIND] == RELU
    listed = units if blocked else units * LANES
    for order in range(1, len(sizes)):
        own = first + OWN + order * LANES
        if sizes[order] <= carried:
            for unit in range(units):
                head = load(memory, own + unit * span)
                for k in range(sizes[order - 1], sizes[order]):
                    power = _of_unit(numbers, k * listed, unit, blocked)
                    term = bent(power, head) if kinked else power * head
                    store(memory, state + unit * row + k * LANES, term)
            continue
        for unit in range(units):
            head = load(memory, own + unit * span) * load(memory, first + unit * span + ADJOINT)
            store(memory, spare + unit * LANES, head)
        count, lanes = sizes[-1] - carried, np.intp(LANES)
        if blocked:
            powers, found = (numbers, carried * units, units), (memory, top, lanes)
            _product(powers, (count, units, units), (memory, spare, lanes), units, found)
            continue
        for k in range(count):
            total = repeated(0.0)
            for at in range(0, listed, LANES):
                power = load(numbers, (carried + k) * listed + at)
                total = muladd(power, load(memory, spare + at), total)
            store(memory, top + k * LANES, total)


@helper
def _later_layers(net: Any, table: Any, memory: Any, span: int, places: Any, first: int) -> int:
    """Carry the series on from a layer, and return the place of the outputs' rows."""
    (numbers, layers, blocked), carried = net, table[0]
    state, sums, slopes, top, row, group = places
    for layer in range(first, len(layers)):
        this, at = layers[layer], layers[layer, FIRST] * span
        matrix = this[FORWARD], layers[layer - 1, WIDTH], this[WIDTH]
        ends = (state + LANES, row), (sums + LANES, row)
        _weigh(numbers, matrix, blocked, memory, ends[0], ends[1], carried - 1)
        if this[KIND] == IDENTITY:
            state, sums = sums, state
        elif this[KIND] == RELU:
            for unit in range(this[UNITS]):
                slope = load(memory, at + unit * span + SLOPE)
                for k in range(unit * row + LANES, unit * row + carried * LANES, LANES):
                    store(memory, state + k, bent(load(memory, sums + k), slope))
        else:
            for unit in range(0, this[UNITS], group):
                series = memory[sums + unit * row :], memory[state + unit * row :], memory[slopes:]
                records, units = memory[at + unit * span :], min(group, this[UNITS] - unit)
                compose(this[KIND], records, span, units, series, row, table, memory[top:])
    return state


@kernel
def through(
    inputs: Any,
    numbers: Any,
    layers: Any,
    blocked: bool,
    closed: bool,
    carried: int,
    sizes: Any,
    chain_rule: Any,
    result: Any,
) -> bool:
    """Fill `result`, of shape (outputs, monomials, points), and say whether all of it is finite.

    `inputs` has a row for each monomial of each input. If the first layer is `closed` it has the
    values alone, and `numbers` starts with that layer's powers. If fewer than all the terms are
    `carried`, the rest are those of the top degree.
    """
    net, table = (numbers, layers, blocked), (carried, sizes, ChainRule(*chain_rule))
    outputs, terms, points = result.shape
    degree, given, one = len(sizes) - 1, 1 if closed else terms, np.intp(1)
    # An odd number of vectors keeps the rows from sharing cache sets.
    span, row = ((max(degree, 1) + 3) | 1) * LANES, (carried | 1) * LANES
    group, widest = max(_CACHED_TERMS // carried, 1), 0
    for layer in range(len(layers)):
        widest = max(widest, layers[layer, UNITS])
    state = (layers[-1, FIRST] + layers[-1, UNITS]) * span
    sums, slopes = state + widest * row, state + 2 * widest * row
    top = slopes + group * row
    memory = np.empty(top + (terms - carried + 1) * LANES)
    memory = memory[-address(memory) % 64 // 8 :]
    values, found = inputs.ravel(), result.ravel()
    for start in range(0, points, LANES if blocked else 1):
        count = min(LANES, points - start)
        for i in range(layers[0, WIDTH]):
            at = i * given * points + start
            if blocked:
                gather(values, at, points, one, count, memory, i * span + VALUE)
                gather(values, at, points, given * (not closed), count, memory, state + i * row)
            else:
                memory[i // LANES * span + VALUE + i % LANES] = values[at]
                for k in range(1, given):
                    memory[state + i // LANES * row + k * LANES + i % LANES] = values[
                        at + k * points
                    ]
        _values(net, closed, degree, memory, span)
        if carried < terms:
            _adjoints(net, memory, span, sums)
        if closed:
            _first_layer(net, table, memory, span, (state, sums, top, row))
        last = state
        if carried > 1:
            places = state, sums, slopes, top, row, group
            last = _later_layers(net, table, memory, span, places, 1 + closed)
        for i in range(outputs):
            at, record = i * terms * points + start, layers[-1, FIRST] * span + VALUE
            if blocked:
                store(memory, last + i * row, load(memory, record + i * span))
                scatter(memory, last + i * row, carried, count, found, at, points)
                scatter(memory, top, terms - carried, count, found, at + carried * points, points)
                continue
            found[at] = memory[record + i // LANES * span + i % LANES]
            for k in range(1, carried):
                found[at + k * points] = memory[last + i // LANES * row + k * LANES + i % LANES]
            for k in range(terms - carried):
                total = 0.0
                for lane in range(LANES):
                    total += memory[top + k * LANES + lane]
                found[at + (carried + k) * points] = total
    finite = True
    for k in range(len(found)):
        finite &= abs(found[k]) < np.inf
    return finite
