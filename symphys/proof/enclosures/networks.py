"""Encloses a network or one of its partial derivatives.

Layer-by-layer intervals keep the signs that the weights imply, need no compiler and are tight at
a point. The compiled kernel gives the far narrower affine forms.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations
from operator import add, mul

import numpy as np

from symphys.model.program.dense import partitions
from symphys.model.program.steps import Dense
from symphys.proof.enclosures import affine
from symphys.proof.enclosures.affine import Enclosure
from symphys.proof.enclosures.expressions import Knowledge, derivatives
from symphys.proof.enclosures.intervals import Interval
from symphys.proof.enclosures.network_sizes import HINGE, has_forms, needs_intervals
from symphys.proof.enclosures.patterns import slope_over_patterns
from symphys.symbolic.atoms import Array
from symphys.symbolic.operators import OPERATORS
from symphys.symbolic.range_rules import ABSOLUTE_ERROR


def enclose_network(
    step: Dense, inputs: Sequence[Enclosure], knowledge: Knowledge
) -> list[Enclosure]:
    """Return an enclosure of each output of a step, closest on the side that is known to matter."""
    forms = [value.form for value in inputs if value.form]
    if not forms:
        return [Enclosure(interval) for interval in _ranges(step, inputs)]
    sides = len(forms[0].slopes)
    if not has_forms(step, sides):
        reach = np.abs(step.layers[0].weights).sum(axis=1)
        moves = [k * v.form.spread for k, v in zip(reach, inputs, strict=True) if v.form]
        spread = reduce(add, moves)
        return [Enclosure(ends, affine.flat(ends, spread)) for ends in _ranges(step, inputs)]

    from symphys.proof.enclosures.zonotopes import network_forms

    blank = np.broadcast_to(0.0, forms[0].slopes.shape)
    every = [value.form or affine.flat(value.range, blank) for value in inputs]
    finite = np.isfinite(reduce(add, (form.size for form in every)))
    if needs_intervals(step) or not finite.all():
        ranges = _ranges(step, inputs)
    else:
        defined = reduce(np.logical_and, (value.range.defined for value in inputs))
        ranges = [Interval(-np.inf, np.inf).only(defined)] * len(step.outputs)
    wanted = np.array([knowledge.leans.get(name, 0.0) for name in step.outputs])
    found = network_forms(step, every, wanted, knowledge.singles)
    results = []
    for ends, output in zip(ranges, found, strict=True):
        form = output.form
        assert form
        if not finite.all():
            form = replace(form, error=np.where(finite, form.error, np.inf))
        results.append(affine.settled(ends.within(output.range.only(finite)), form, forms))
    return results


def _ranges(step: Dense, inputs: Sequence[Enclosure]) -> list[Interval]:
    parts = [part for v in inputs for part in (v.range.low, v.range.high, v.range.nonzero)]
    shape = np.broadcast_shapes(*map(np.shape, parts))
    stacked = np.array(np.broadcast_arrays(*parts)).reshape(len(inputs), 3, -1)
    value = Interval(stacked[:, 0], stacked[:, 1], stacked[:, 2] > 0)
    defined = value.defined.all(axis=0)
    wrt = step.wrt
    slopes = {
        index: Interval.point(np.eye(len(inputs))[:, index[:1]] * (len(index) == 1))
        for order in range(len(wrt))
        for index in combinations(wrt, order + 1)
    }
    gates = []
    for weights, bias, activation in step.layers:
        value = _weighted(weights, value) + Interval.point(bias[:, None])
        slopes = {index: _weighted(weights, slope) for index, slope in slopes.items()}
        if activation == HINGE:
            floor = np.append(np.full(bias.size - 1, -np.inf), 0.0)[:, None]
            value = Interval(np.maximum(value.low, floor), np.maximum(value.high, floor))
        elif activation != "identity":
            value, *outer = derivatives(OPERATORS[activation], value, len(wrt))
            slopes = {index: _chain(outer, slopes, index) for index in slopes}
            gates += outer[:1]
    result = (slopes[wrt] if wrt else value).only(defined)
    if len(wrt) == 1 and {layer.activation for layer in step.layers} - {"identity"} == {"relu"}:
        result = result.within(slope_over_patterns(step, gates))
    every = np.arange(defined.size).reshape(shape)
    return [result[unit, every] for unit in range(len(step.outputs))]


def _chain(
    outer: list[Interval], inner: dict[tuple[int, ...], Interval], index: tuple[int, ...]
) -> Interval:
    terms = []
    for blocks in partitions(index):
        factors = [inner[block].whole_power(blocks.count(block)) for block in dict.fromkeys(blocks)]
        terms.append(reduce(mul, factors, outer[len(blocks) - 1]))
    return reduce(add, terms)


def _weighted(weights: Array, value: Interval) -> Interval:
    """Enclose ``weights.T @ value`` by sums of terms of one sign, whose rounding keeps the sign."""
    sizes = np.maximum(np.concatenate([weights, -weights]).T, 0)
    links = np.sign(sizes)
    error = affine.rounding(2 * len(weights))

    def upper(highs: Array) -> Array:
        gains, losses = np.maximum(highs, 0), np.maximum(-highs, 0)
        unbounded = np.isinf(gains)
        gain = sizes @ np.where(unbounded, 0, gains) * (1 + error)
        gain += ABSOLUTE_ERROR * np.sign(links @ np.sign(gains))
        loss = np.minimum(sizes @ losses, 1e308) * (1 - error) - ABSOLUTE_ERROR
        return np.where(links @ unbounded > 0, np.inf, gain - np.maximum(loss, 0))

    rises = np.concatenate([value.high, -value.low])
    falls = np.concatenate([-value.low, value.high])
    one_sided = (links @ (rises > 0) == 0) | (links @ (falls > 0) == 0)
    moves = np.abs(np.sign(weights.T)) @ value.signed > 0
    return Interval(-upper(falls), upper(rises), one_sided & moves)
