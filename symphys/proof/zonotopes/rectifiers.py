"""The compiled kernel for the values of a ReLU network, one box at a time.

Most neurons of a small box are off, and are dropped, or on, and stay exact. Only the rest, the
switches, get unknowns. A layer is an array with a column for each neuron, and a row for the
centre (term 0) and each unknown. Its last two rows are the slack and the radius.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from symphys.kernels.cache import compiled, helper
from symphys.kernels.lanes import WIDTH, load, muladd, repeated, size, store
from symphys.proof.zonotopes.relaxations import NEAR, TINY
from symphys.proof.zonotopes.substitution import (
    ASKED,
    BEST,
    DOUBT,
    RADIUS,
    SCALE,
    SLOPE,
    TERMS,
    lower_lines,
)
from symphys.symbolic.atoms import Array


@helper
def _measure(layer: Array, count: int, width: int, rounding: float) -> None:
    """Note each neuron's radius, with room for the rounding of ``centre ± radius``."""
    stride, last = layer.shape[1], len(layer) - 1
    for start in range(0, width, WIDTH):
        total = load(layer, (last - 1) * stride + start)
        for term in range(1, count):
            total += size(load(layer, term * stride + start))
        total += muladd(total + size(load(layer, start)), rounding, TINY)
        store(layer, last * stride + start, total)


@helper
def _weigh(
    source: Array,
    live: np.ndarray,
    weights: Array,
    bias: Array,
    target: Array,
    shape: tuple[int, int],
    rounding: float,
) -> None:
    """Multiply the ``live`` neurons' terms by a layer's weights, two terms at a time."""
    (count, width), stride, slack = shape, target.shape[1], len(target) - 2
    for start in range(0, width, WIDTH):
        for one in range(0, count, 2):
            two = min(one + 1, count - 1)
            first = second = repeated(0.0)
            for unit in live:
                row = load(weights, unit * stride + start)
                first = muladd(row, source[one, unit], first)
                second = muladd(row, source[two, unit], second)
            store(target, one * stride + start, first)
            store(target, two * stride + start, second)
        store(target, start, load(target, start) + load(bias, start))
        total = muladd(size(load(bias, start)), rounding, TINY)
        for unit in live:
            total = muladd(size(load(weights, unit * stride + start)), source[slack, unit], total)
        store(target, slack * stride + start, muladd(total, rounding, total))


@helper
def _ask(lanes: Array, layer: Array, aims: np.ndarray, count: int) -> None:
    """Put a neuron in each lane: aim 2k is the neuron k, and aim 2k + 1 its negative."""
    for lane, aim in enumerate(aims):
        unit, sign = aim // 2, 1.0 - 2.0 * (aim % 2)
        for term in range(count):
            lanes[ASKED, term, lane] = sign * layer[term, unit]
        lanes[ASKED, 0, lane] -= layer[-2, unit]


@helper
def _relax(
    layer: Array, unit: int, ends: Array, switches: Array, notes: Array, old: int, own: int
) -> None:
    """Replace a switch by its chord and the unknown ``own``, or by slack if there is no room."""
    low, high = ends[2 * unit], -ends[2 * unit + 1]
    slope = high / (high - low)
    gap = 0.5 * (1 + NEAR) * max(-low * slope, high * (1 - slope)) + TINY
    if own < len(switches):
        notes[own, SLOPE], notes[own, SCALE], notes[own, TERMS] = slope, (1 - NEAR) / gap, old
        notes[own, DOUBT], notes[own, RADIUS] = layer[-2, unit], layer[-1, unit]
        for term in range(old):
            switches[own, term] = layer[term, unit]
        for other in range(layer.shape[1]):
            layer[own, other] = 0.0
        layer[own, unit] = gap
    for term in range(old):
        layer[term, unit] *= slope
    layer[0, unit] += gap
    layer[-2, unit] += 0.0 if own < len(switches) else gap


@helper
def _pass_blame(lanes: Array, switches: Array, notes: Array, given: int, count: int) -> None:
    """Share what each switch costs a line among the sides, by how much each widens the switch."""
    for term in range(count):
        store(
            lanes,
            (ASKED, term),
            size(load(lanes, (BEST, term))) if term >= given else repeated(0.0),
        )
    for own in range(count - 1, given - 1, -1):
        weight = load(lanes, (ASKED, own)) * (1 / notes[own, RADIUS])
        for term in range(1, int(notes[own, TERMS])):
            blame = muladd(weight, abs(switches[own, term]), load(lanes, (ASKED, term)))
            store(lanes, (ASKED, term), blame)


_SIGNATURE = (
    "void(f8[:,:,::1], f8[:,::1], i8[::1], i8[::1], f8, i8[::1], i8[::1], f8[:,:,::1], "
    "f8[:,:,::1], f8[:,:,::1], f8[:,:,::1], f8[:,:,::1], f8[:,::1], f8[:,::1], f8[::1], i8[::1], "
    "i8[::1])"
)


@cache
def rectifier_kernel() -> Callable[..., None]:
    """Return the kernel, compiled or read from disk."""
    return compiled(_SIGNATURE, _nrt=False)(_bound_rectifiers)


def _bound_rectifiers(
    weights: Array,
    biases: Array,
    widths: np.ndarray,
    rectified: np.ndarray,
    rounding: float,
    aims: np.ndarray,
    rounds: np.ndarray,
    inputs: Array,
    lines: Array,
    causes: Array,
    layers: Array,
    lanes: Array,
    switches: Array,
    notes: Array,
    ends: Array,
    live: np.ndarray,
    doubtful: np.ndarray,
) -> None:
    """Fill ``lines`` with a line below each of the ``aims``, and ``causes`` with each side's blame.

    ``rectified`` counts the ReLUs of each layer, which come last. ``rounds`` says
    how often to improve the bounds of a hidden neuron, and then of each aim.
    """
    given, room = inputs.shape[1] - 1, len(switches)
    for box in range(inputs.shape[2]):
        layer, count, alive = layers[1], given, widths[0]
        for unit in range(alive):
            live[unit], layer[-2, unit] = unit, inputs[unit, given, box]
            for term in range(given):
                layer[term, unit] = inputs[unit, term, box]
        for depth in range(len(rectified) + 1):
            width = widths[depth]
            if depth:
                source, layer, shape = layer, layers[(depth + 1) % 2], (count, width)
                matrix, bias = weights[depth - 1], biases[depth - 1]
                _weigh(source, live[:alive], matrix, bias, layer, shape, rounding)
            _measure(layer, count, width, rounding)
            plain, asked = width - (rectified[depth - 1] if depth else 0), 0
            for unit in range(width):
                centre, radius = layer[0, unit], layer[-1, unit]
                # The slack now covers the rounding of whatever is done with this neuron next.
                layer[-2, unit] += 4 * rounding * (abs(centre) + radius)
                ends[2 * unit], ends[2 * unit + 1] = centre - radius, -centre - radius
                if unit >= plain and given < count < room and abs(centre) < radius:
                    doubtful[asked], doubtful[asked + 1] = 2 * unit, 2 * unit + 1
                    asked += 2
            for start in range(0, asked, WIDTH):
                some = doubtful[start : min(start + WIDTH, asked)]
                _ask(lanes, layer, some, count)
                lower_lines(lanes, switches, notes, given, count, rounding, rounds[0])
                for lane, aim in enumerate(some):
                    ends[aim] = max(ends[aim], lanes[BEST, count, lane])
            old, alive = count, 0
            for unit in range(width):
                if unit < plain or not ends[2 * unit + 1] >= 0:
                    live[alive], alive = unit, alive + 1
                    if unit >= plain and not ends[2 * unit] >= 0:
                        _relax(layer, unit, ends, switches, notes, old, count)
                        count = min(count + 1, room)

        for start in range(0, len(aims), WIDTH):
            some = aims[start : start + WIDTH]
            _ask(lanes, layer, some, count)
            lower_lines(lanes, switches, notes, given, count, rounding, rounds[1 + start])
            _pass_blame(lanes, switches, notes, given, count)
            for lane, aim in enumerate(some):
                found = math.isfinite(lanes[BEST, count, lane])
                for term in range(given):
                    lines[aim, term, box] = lanes[BEST, term, lane] if found else math.nan
                    causes[aim, term, box] = lanes[ASKED, term, lane]
