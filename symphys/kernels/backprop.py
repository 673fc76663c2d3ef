"""One network's squared error and its gradient, compiled, in the precision of its weights.

A vector of lanes holds one unit at several rows. Such a group of rows has its units side by side,
and a block of groups stays in cache.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from symphys.kernels.activations import RELU, SILU, SOFTPLUS, TANH, decay, log_one_plus
from symphys.kernels.cache import helper, kernel
from symphys.kernels.lanes import (
    WIDTH,
    across,
    if_less,
    least,
    load,
    most,
    muladd,
    repeated,
    size,
    store,
)
from symphys.kernels.memory import aligned
from symphys.symbolic.atoms import Array

_GROUPS = 8
_SATURATED = 40.0
"""A smaller tail would lead to subnormal singles, on which processors crawl."""


class Rows(NamedTuple):
    """A network's shape, and rows whose residuals are ``factors * (output - wanted)``.

    With a ``bend``, the output first becomes ``(exp(bend * output) - 1) / bend``.
    """

    widths: np.ndarray
    activation: int
    features: Array
    wanted: Array
    factors: Array
    bend: float


def workspace(widths: np.ndarray, precision: Any) -> Array:
    """Return room for each layer's values and slopes. Its last unit is always 1, for the bias."""
    room = aligned(2 * len(widths) + 1, _GROUPS * WIDTH * (widths.max() + 1), number=precision)
    room[:] = 1
    return room


@helper
def _activate(kind: int, values: Array, slopes: Array, first: int, units: int) -> None:
    for at in range(first, first + units * WIDTH, WIDTH):
        z = load(values, at)
        if kind == RELU:
            value, slope = most(0.0, z), if_less(0.0, z, 1.0, 0.0)
        else:
            tail = decay(least(_SATURATED, size(z) * (2.0 if kind == TANH else 1.0)))
            large = 1.0 / (1.0 + tail)
            value, slope = if_less(z, 0.0, tail, 1.0) * large, tail * large * large
            if kind == TANH:
                value, slope = 2.0 * value - 1.0, 4.0 * slope
            elif kind == SOFTPLUS:
                value, slope = most(0.0, z) + log_one_plus(tail), value
            elif kind == SILU:
                value, slope = z * value, value + z * slope
        store(values, at, value)
        store(slopes, at, slope)


@helper
def _mix(matrix: Array, steps: Any, source: Array, target: Array, first: int, units: Any) -> None:
    """Weigh a group's ``units[0]`` sources for each of its ``units[1]`` targets."""
    # The registers hold four sums of singles, and three of doubles.
    last, single = units[1] - 1, isinstance(matrix[0], np.float32)
    for a in range(0, units[1], 3 + single):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        sa = sb = sc = sd = repeated(0.0)
        for unit in range(units[0]):
            value, row = load(source, first + unit * WIDTH), unit * steps[0]
            sa = muladd(value, matrix[np.uintp(row + a * steps[1])], sa)
            sb = muladd(value, matrix[np.uintp(row + b * steps[1])], sb)
            sc = muladd(value, matrix[np.uintp(row + c * steps[1])], sc)
            sd = muladd(value, matrix[np.uintp(row + d * steps[1])], sd)
        store(target, first + a * WIDTH, sa)
        store(target, first + b * WIDTH, sb)
        store(target, first + c * WIDTH, sc)
        if single:
            store(target, first + d * WIDTH, sd)


@helper
def _add_products(entry: Array, pulled: Array, span: int, end: int, units: Any, out: Array) -> None:
    """Add to a layer's gradient the sums over rows, for one or two units by two."""
    (before, after), single = units, isinstance(out[0], np.float32)
    for a in range(0, before, 1 + single):
        b = min(a + single, before - 1)
        for c in range(0, after, 2):
            d = min(c + 1, after - 1)
            ac = ad = bc = bd = repeated(0.0)
            for first in range(0, end, span):
                ea, eb = load(entry, first + a * WIDTH), load(entry, first + b * WIDTH)
                pc, pd = load(pulled, first + c * WIDTH), load(pulled, first + d * WIDTH)
                ac, ad = muladd(ea, pc, ac), muladd(ea, pd, ad)
                bc, bd = (muladd(eb, pc, bc), muladd(eb, pd, bd)) if single else (ac, ad)
            # At an odd edge two of these are one entry, which must be read before it is written.
            i, j, k, m = a * after + c, a * after + d, b * after + c, b * after + d
            out[i], out[j], out[k], out[m] = (
                out[i] + across(ac),
                out[j] + across(ad),
                out[k] + across(bc),
                out[m] + across(bd),
            )


@helper
def _seed(rows: Rows, chosen: np.ndarray, outputs: Array, seeds: Array, limit: float) -> float:
    """Return a group's sum of squares, and write its slopes by the outputs."""
    total = 0.0
    store(seeds, 0, 0.0)
    for lane in range(len(chosen)):
        factor, output = rows.factors[chosen[lane]], float(outputs[lane])
        rise = math.expm1(rows.bend * output) if rows.bend else 0.0
        residual = factor * (
            (rise / rows.bend if rows.bend else output) - rows.wanted[chosen[lane]]
        )
        total += residual * residual
        seeds[lane] = min(max(2 * factor * residual * (1 + rise), -limit), limit)
    return total


@kernel
def squared_error(
    rows: Rows, chosen: np.ndarray, weights: Array, gradient: Array, work: Array, limit: float
) -> float:
    """Return the sum of the chosen rows' squared residuals. Fill ``gradient`` unless it is empty.

    The weights are laid out as in `Stack`. No row's slope by the output counts for over ``limit``.
    """
    widths, last, span, total = rows.widths, len(rows.widths) - 1, work.shape[1] // _GROUPS, 0.0
    gradient[:] = 0
    for block in range(0, len(chosen), _GROUPS * WIDTH):
        end = start = 0
        for group in range(block, min(block + _GROUPS * WIDTH, len(chosen)), WIDTH):
            own, first, end, start = chosen[group : group + WIDTH], end, end + span, 0
            for lane in range(WIDTH):
                row = own[min(lane, len(own) - 1)]
                for unit in range(widths[0]):
                    work[0, first + unit * WIDTH + lane] = rows.features[row, unit]
            for layer in range(last):
                before, after, sums = widths[layer] + 1, widths[layer + 1], work[2 * layer + 2]
                _mix(weights[start:], (after, 1), work[2 * layer], sums, first, (before, after))
                if layer + 1 < last:
                    _activate(rows.activation, sums, work[2 * layer + 3], first, after)
                start += before * after
            total += _seed(rows, own, work[2 * last, first:], work[2 * last + 1, first:], limit)
        for layer in range(last - 1, -1 if len(gradient) else last - 1, -1):
            before, after = widths[layer], widths[layer + 1]
            start -= (before + 1) * after
            pulled, slopes, spare = work[2 * layer + 3], work[2 * layer + 1], work[2 * last + 2]
            _add_products(work[2 * layer], pulled, span, end, (before + 1, after), gradient[start:])
            for first in range(0, end if layer else 0, span):
                _mix(weights[start:], (1, after), pulled, spare, first, (after, before))
                for at in range(first, first + before * WIDTH, WIDTH):
                    store(slopes, at, load(slopes, at) * load(spare, at))
    return total


@kernel
def gradients(rows: Rows, chosen: np.ndarray, weights: Array, work: Array, limit: float) -> Array:
    """Return the gradient of each of several networks, at rows of its own."""
    found = np.empty_like(weights)
    for member in range(len(weights)):
        squared_error(rows, chosen[member], weights[member], found[member], work, limit)
    return found
