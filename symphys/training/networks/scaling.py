"""Chooses from the data the scales on which a network sees its inputs and gives its output."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from symphys.errors import DataError
from symphys.model.model import Model
from symphys.model.net import Net
from symphys.symbolic.atoms import Array, symbol
from symphys.training.networks.network import Scale

_SKEWED, _DECADES = 1.0, 25
_WIDEST_GAP, _MOST_SHRINK = 1 / 6, 8.0
_CONDITIONS = (10, 20)
"""With more conditions than these, the rows begin to show how rough the way between them is."""


def spread(values: Array) -> tuple[Array, Array]:
    """Return the centre and a positive scale of each column, at any magnitude."""
    size = np.abs(values).max(axis=0)
    size = np.where(size > 0, size, 1.0)
    unit = values / size
    deviation = unit.std(axis=0)
    return unit.mean(axis=0) * size, np.where(deviation > 1e-12, deviation, 1.0) * size


def scale_of(values: Array) -> Scale:
    """Return the scale of a matrix with a row for each unit."""
    return Scale(*spread(values.T))


def gaps_of(values: Array) -> Array:
    """Return for each row the width of the gap in which a point of its range is likely to lie."""
    # A few far values leave gaps that say nothing of the rest.
    inner = np.clip(values, *np.quantile(values, [0.05, 0.95], axis=1, keepdims=True))
    gaps = np.diff(np.sort(inner), axis=1)
    return (gaps**2).sum(axis=1) / np.maximum(gaps.sum(axis=1), 1e-300)


def resolved_scale(values: Array) -> Scale:
    """Return a scale that keeps inputs with few levels small, beside the best resolved one.

    Weight decay then favours what is nearly straight between the levels, where no row can object.
    """
    scale = scale_of(values)
    standard = scale.standard(values)
    return scale._replace(size=scale.size * coarseness(standard, gaps_of(standard)))


def coarseness(standard: Array, gaps: Array) -> Array:
    """Return how many times coarser than the best resolved input each is, if conditions are few."""
    finest = max(gaps.min(where=gaps > 0, initial=np.inf), _WIDEST_GAP)
    if not (coarse := gaps > finest).any():
        return np.ones(len(gaps))
    levels = list(map(_levels, standard[coarse], gaps[coarse]))
    doubt = np.interp(np.unique(levels, axis=1).shape[1], _CONDITIONS, (1, 0))
    return np.clip(gaps / finest, 1, _MOST_SHRINK) ** doubt


def _levels(values: Array, gap: float) -> np.ndarray:
    """Number the levels that values belong to. A level may have been held only roughly."""
    ordered = np.sort(values)
    return np.searchsorted(ordered[:-1][np.diff(ordered) > gap / 4], values)


def spans_decades(values: Array) -> bool:
    """Whether positive values crowd towards zero, as even ones that merely start there do not."""
    least, most = values.min(), values.max()
    if not (least > 0 and _DECADES * np.quantile(values, 0.1) < most):
        return False
    # Of a few levels, the first alone fills that share. The next must be close to it too.
    levels = np.unique(values)
    return bool(len(levels) == 2 or min(2 * (len(levels) - 1), _DECADES) * levels[1] < most)


def _skewness(values: Array) -> float:
    centre, scale = spread(values)
    return float(np.mean(((values - centre) / scale) ** 3))


def _evened_by_log(values: Array, offset: float) -> bool:
    skewness = _skewness(values)
    return skewness > _SKEWED and abs(_skewness(np.log(values + offset))) < skewness / 2


def _log_offset(values: Array) -> float | None:
    """Return c if ``log(x + c)`` makes a crowded column even. With c > 0, zero stays valid."""
    # A few values of an even column can lie near zero by chance, but not a quarter of them.
    wide = spans_decades(values) and 12 * np.quantile(values, 0.25) < values.max()
    if values.min() < 0 or not (wide or _skewness(values) > _SKEWED):
        return None
    positive = values[values > 0]
    offsets = np.geomspace(positive.min() / 4, np.median(positive), 12)
    # Over decades, power laws are common, and only the plain logarithm makes them straight.
    offset = (
        offsets[0] / 10 if wide else min(offsets, key=lambda c: abs(_skewness(np.log(values + c))))
    )
    return float(f"{offset:.2g}") if wide or _evened_by_log(values, offset) else None


def with_logs(net: Net, inputs: Array, model: Model, free: Collection[str] = ()) -> Net:
    """Return the network with its skewed inputs on a log scale, but for the ``free`` ones."""
    offsets = {
        name: _log_offset(values)
        for name, values in zip(net.inputs, inputs, strict=True)
        if name not in net.curvature and name not in free
    }
    chosen = {k: c for k, c in offsets.items() if c is not None and not _goes_negative(model, k)}
    return replace(net, log=chosen)


def _goes_negative(model: Model, name: str) -> bool:
    """Whether a quantity is seen below zero somewhere in the domain that the model has."""
    if name in model.inputs:
        return model.domain.get(name, (0, 0))[0] < 0
    program, domain = model.draft(symbol(name)), model.domain
    used = {other for step in program.steps for other in step.inputs}.intersection(model.inputs)
    if not used.issubset(domain) or not all(step.layers for step in program.dense_steps):
        return False
    shares = np.random.default_rng(0).uniform(-0.5, 1.5, (len(model.inputs), 500))
    ranges = [domain.get(other, (0, 0)) for other in model.inputs]
    points = [np.interp(own, (0, 1), ends) for own, ends in zip(shares, ranges, strict=True)]
    return bool((program.evaluate(dict(zip(model.inputs, points, strict=True)))[0] < 0).any())


def inside(net: Net) -> float:
    """Return an ordinary value within a network's bounds."""
    low, high = net.bounds or (-math.inf, math.inf)
    return (
        1.0
        if low < 1 < high
        else min(low + 1, (low + high) / 2)
        if low >= 1
        else max(high - 1, (low + high) / 2)
    )


def with_positive_output(net: Net, observed: Array, needed: bool) -> Net:
    """Return the network with an exponential output, if it is ``needed`` or the data are skewed."""
    if net.bounds or net.curvature or observed.min() <= 0:
        return net
    return replace(net, bounds=(0, None)) if needed or _evened_by_log(observed, 0) else net


def check_logs(net: Net, inputs: Mapping[str, Array]) -> None:
    for name, offset in (net.log or {}).items():
        if name in inputs and inputs[name].min() + offset <= 0:
            raise DataError(
                f"The network takes the logarithm of {name!r}, which goes down to "
                f"{inputs[name].min():g}. Give an offset, as in log={{{name!r}: c}}, "
                "or leave it out."
            )


def features(net: Net | None, inputs: Array) -> Array:
    """Return the matrix that enters the first layer, given the inputs before any logarithm."""
    found = inputs.copy()
    for name, offset in (net.log if net else {}).items():
        assert net
        found[net.inputs.index(name)] = np.log(inputs[net.inputs.index(name)] + offset)
    return found


def before_link(net: Net, observed: Array) -> Array:
    """Return roughly the last layer's values that would give these outputs."""

    def log_gap(gap: Array) -> Array:
        inside = gap[gap > 0]
        return np.log(np.maximum(gap, inside.min() if inside.size else 1e-3 * spread(observed)[1]))

    low, high = net.bounds or (-math.inf, math.inf)
    if math.isinf(high):
        return observed if math.isinf(low) else log_gap(observed - low)
    return (0 if math.isinf(low) else log_gap(observed - low)) - log_gap(high - observed)
