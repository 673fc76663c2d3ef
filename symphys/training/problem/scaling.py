"""Chooses from the data the scales on which a network sees its inputs and gives its output."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from symphys.errors import DataError
from symphys.model.net import Net
from symphys.model.values import Box
from symphys.symbolic.atoms import Array

_SKEWED = 1.0


def spread(values: Array) -> tuple[Array, Array]:
    """Return the centre and a positive scale of each column, at any magnitude."""
    size = np.abs(values).max(axis=0)
    size = np.where(size > 0, size, 1.0)
    unit = values / size
    deviation = unit.std(axis=0)
    return unit.mean(axis=0) * size, np.where(deviation > 1e-12, deviation, 1.0) * size


def _skewness(values: Array) -> float:
    centre, scale = spread(values)
    return float(np.mean(((values - centre) / scale) ** 3))


def _evened_by_log(values: Array, offset: float) -> bool:
    skewness = _skewness(values)
    return skewness > _SKEWED and abs(_skewness(np.log(values + offset))) < skewness / 2


def _log_offset(values: Array) -> float | None:
    """Return c if ``log(x + c)`` makes a skewed column even. With c > 0, zero stays valid."""
    if values.min() < 0 or _skewness(values) <= _SKEWED:
        return None
    positive = values[values > 0]
    offsets = np.geomspace(positive.min() / 4, np.median(positive), 12)
    offset = min(offsets, key=lambda c: abs(_skewness(np.log(values + c))))
    return float(f"{offset:.2g}") if _evened_by_log(values, offset) else None


def with_logs(net: Net, inputs: Mapping[str, Array], domain: Box) -> Net:
    """Return the network with its skewed inputs on a log scale, unless the user has chosen."""
    if net.log is not None:
        return net
    offsets = {
        name: _log_offset(inputs[name])
        for name in net.inputs
        if name not in net.curvature and domain.get(name, (0, 0))[0] >= 0
    }
    return replace(net, log={name: c for name, c in offsets.items() if c is not None})


def with_positive_output(net: Net, observed: Array, needed: bool) -> Net:
    """Return the network with an exponential output, if it is ``needed`` or the data are skewed."""
    if net.bounds or net.curvature or observed.min() <= 0:
        return net
    return replace(net, bounds=(0, None)) if needed or _evened_by_log(observed, 0) else net


def features(net: Net, inputs: Mapping[str, Array]) -> Array:
    """Return the matrix that enters the first layer, before it is standardised."""
    columns = {name: inputs[name] for name in net.inputs}
    for name, offset in (net.log or {}).items():
        if columns[name].min() + offset <= 0:
            raise DataError(
                f"The network takes the logarithm of {name!r}, which goes down to "
                f"{columns[name].min():g}. Give an offset, as in log={{{name!r}: c}}, "
                "or leave it out."
            )
        columns[name] = np.log(columns[name] + offset)
    return np.column_stack(list(columns.values()))


def before_link(net: Net, observed: Array) -> Array:
    """Return roughly the last layer's values that would give these outputs."""

    def log_gap(gap: Array) -> Array:
        inside = gap[gap > 0]
        return np.log(np.maximum(gap, inside.min() if inside.size else 1e-3 * spread(observed)[1]))

    low, high = net.bounds or (-math.inf, math.inf)
    if math.isinf(high):
        return observed if math.isinf(low) else log_gap(observed - low)
    return (0 if math.isinf(low) else log_gap(observed - low)) - log_gap(high - observed)
