"""The compiled kernel: a network and its partial derivatives as zonotopes, many boxes at a time.

Each neuron carries up to four parts: its value, its derivatives along one or two inputs, and its
second derivative. A part is one row of ``forms``: a centre (term 0) and coefficients of unknowns
in [-1, 1]. The first unknowns are the box's sides. Each activation adds one for each of its
errors, so that errors which cancel in the network cancel in the bound too.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from symphys.kernels.cache import compiled
from symphys.kernels.lanes import load, muladd, repeated, size, store
from symphys.proof.zonotopes.relaxations import sample, tiny
from symphys.proof.zonotopes.rows import (
    ERROR,
    RADIUS,
    SLACK,
    activate,
    measure,
    multiply,
    pass_blame,
    pass_errors,
    second_derivative,
    weigh,
)
from symphys.symbolic.atoms import Array

_SIGNATURE = (
    "void(N[:,:,:,::1], N[:,::1], i8[::1], i8[::1], i8[::1], i8[:,::1], i8[::1], f8, f8[:,::1], "
    "N[:,:,:,::1], N[:,:,:,::1], N[:,:,::1], N[:,:,::1], N[:,:,::1], N[:,::1], N[:,:,::1])"
)


@cache
def kernel_in(singles: bool) -> Callable[..., None]:
    """Return the kernel for doubles or for singles, compiled or read from disk."""
    signature = _SIGNATURE.replace("N", "f4" if singles else "f8")
    return compiled(signature, _nrt=False)(_bound_network)


def _bound_network(
    weights: Array,
    biases: Array,
    widths: np.ndarray,
    kinds: np.ndarray,
    counts: np.ndarray,
    used: np.ndarray,
    seeds: np.ndarray,
    rounding: float,
    leans: Array,
    inputs: Array,
    outputs: Array,
    causes: Array,
    forms: Array,
    notes: Array,
    blame: Array,
    table: Array,
) -> None:
    """Fill ``outputs`` with the last part's affine form, and ``causes`` with each side's blame.

    ``counts`` is the number of terms before each layer's activation, whose errors get no
    unknowns if it does not grow. ``used`` lists the terms
    that each part can have, and ``seeds`` the input along which a part starts as one. ``leans``
    says for each neuron whether its lower bound (1) or its upper bound (-1) matters more.
    """
    layers, parts, stride, given = len(kinds), len(seeds), biases.shape[1], counts[0]
    last, active, start = parts - 1, len(kinds) * len(seeds) * stride, np.intp(1)
    for group in range(inputs.shape[2]):
        for unit in range(widths[0]):
            for part in range(parts):
                row = active + part * stride + unit
                for term in range(given):
                    store(forms, (row, term), 0.0)
                store(forms, (row, 0), 1.0 if unit == seeds[part] else 0.0)
                store(notes, (row, SLACK), 0.0)
                store(notes, (row, ERROR), 0.0)
            row = active + unit
            for term in range(given):
                store(forms, (row, term), load(inputs, (unit, term, group)))
            slack = load(inputs, (unit, given, group))
            store(notes, (row, SLACK), slack)
            measure(forms, notes, row, used[0], start, given, rounding)
            extent = load(notes, (row, RADIUS)) + size(load(forms, (row, 0)))
            store(notes, (row, SLACK), muladd(extent, rounding, slack))

        for layer in range(layers):
            before, after = widths[layer], widths[layer + 1]
            old, count, matrix = counts[max(layer - 1, 0)], counts[layer], weights[layer]
            final = layer == layers - 1
            for part in range(last if final else 0, parts):
                source, target = active + part * stride, (layer * parts + part) * stride
                index = 0
                while used[part, index] < old:
                    weigh(forms, matrix, source, target, (before, after), used[part, index])
                    index += 1
                column = old + part * before if count > old else 0
                pass_errors(forms, notes, matrix, source, target, (before, after), column)
                for unit in range(after):
                    row, bias = target + unit, biases[layer, unit] if part == 0 else 0.0
                    slack = load(notes, (row, SLACK))
                    store(notes, (row, SLACK), slack + rounding * (slack + abs(bias)) + tiny(forms))
                    store(forms, (row, 0), load(forms, (row, 0)) + bias)
                    measure(
                        forms, notes, row, used[part], given if final else start, count, rounding
                    )
            if final:
                break
            # The last hidden layer needs to give only the part that is asked for.
            first = last if layer == layers - 2 else 0
            for unit in range(after):
                z, lean = layer * parts * stride + unit, leans[layer, unit]
                sample(table, kinds[layer], load(forms, (z, 0)), load(notes, (z, RADIUS)))
                for part in range(first, parts):
                    own, out = z + part * stride, active + part * stride + unit
                    if part == 0 or (layer == 0 and seeds[part] >= 0):
                        # In the first layer a neuron's slope is just its weight.
                        scale = load(forms, (own, 0)) if part else repeated(1.0)
                        doubt = load(notes, (own, RADIUS)) if part else repeated(0.0)
                        factor = (scale, doubt)
                        activate(forms, notes, table, min(part, 1), (z, out), factor, count, lean)
                    elif seeds[part] >= 0:
                        multiply(
                            forms,
                            notes,
                            table,
                            start,
                            (z, own, out),
                            used[0],
                            count,
                            rounding,
                            lean,
                        )
                    else:
                        rows = (z, z + stride, own - stride, own, out)
                        second_derivative(
                            forms, notes, table, rows, used[last], count, rounding, lean
                        )
                    store(notes, (out, SLACK), rounding * load(notes, (out, RADIUS)))

        for term in range(counts[-1]):
            store(blame, (term,), 0.0)
        for unit in range(widths[-1]):
            row = active - stride + unit
            for term in range(given):
                store(outputs, (unit, term, group), load(forms, (row, term)))
            store(outputs, (unit, given, group), load(notes, (row, RADIUS)))
            pass_blame(forms, notes, blame, row, repeated(1.0), used[last], given, counts[-1])
        # An activation's error grows with about the square of its neuron's radii.
        for layer in range(layers - 2, -1, -1):
            for unit in range(widths[layer + 1]):
                z, count, share = layer * parts * stride + unit, counts[layer], repeated(0.0)
                if counts[layer + 1] > count:
                    for part in range(parts):
                        share += load(blame, (count + part * widths[layer + 1] + unit,))
                else:
                    share = load(notes, (z, RADIUS)) * load(notes, (active - stride, SLACK))
                pass_blame(forms, notes, blame, z, 1.4 * share, used[0], start, count)
                pass_blame(
                    forms, notes, blame, z + last * stride, 0.6 * share, used[0], start, given
                )
        for term in range(1, given):
            store(causes, (term - 1, group), load(blame, (term,)))
