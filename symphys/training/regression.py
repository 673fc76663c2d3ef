"""A table as a lone network sees it, and projected Adam for many such networks side by side."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from symphys.display import progress
from symphys.symbolic.atoms import Array
from symphys.training.stack import Stack

_FIRST_LAYER, _BIAS = 0.2, 0.1
"""How strongly these weights decay, next to the others."""

_BLOCK_VALUES = 2**16
"""Networks run together in groups whose layers hold about this many values, to stay in cache."""


@dataclass(frozen=True, eq=False)
class Regression:
    """Standardised features, and the way from the last layer to a residual.

    ``misfit(outputs, rows)`` gives those rows' residuals, of order one for a constant model, and
    their slopes with respect to the outputs.
    """

    stack: Stack
    bounds: tuple[Array, Array]
    features: Array
    misfit: Callable[[Array, Any], tuple[Array, Array]]

    def outputs(self, weights: Array, rows: Any) -> Array:
        """Return one network's last layer at some rows."""
        return self.stack.forward(weights, self.features[rows]).outputs[:, 0]

    def residuals(self, weights: Array, rows: Any) -> Array:
        return self.misfit(self.outputs(weights, rows), rows)[0]

    def decay_shares(self, weights: Array) -> Array:
        """Return each weight's share of the decay. An input that is little used decays faster."""
        shares = np.ones_like(weights)
        matrices = self.stack.matrices(shares)
        use = np.mean(self.stack.matrices(weights)[0][..., :-1, :] ** 2, axis=-1, keepdims=True)
        use /= use.mean(axis=-2, keepdims=True) + 1e-20
        matrices[0][..., :-1, :] = _FIRST_LAYER * (use + 1e-3) ** -0.7
        for matrix in matrices:
            matrix[..., -1, :] = _BIAS
        matrices[-1][..., -1, :] = 1e-3
        return shares


def descend(
    regression: Regression,
    weights: Array,
    rows: list[np.ndarray],
    decays: Array,
    steps: int,
    batch: int,
    random: np.random.Generator,
) -> Array:
    """Train each network on its own rows, to minimise ``|residuals|² + decay * |weights|²``."""
    group = max(1, _BLOCK_VALUES // (batch * max(regression.stack.widths)))
    groups = np.array_split(np.arange(len(weights)), -(-len(weights) // group))
    return np.concatenate(
        [
            _adam(regression, weights[g], [rows[k] for k in g], decays[g], steps, batch, random)
            for g in groups
        ]
    )


def _adam(
    regression: Regression,
    start: Array,
    rows: list[np.ndarray],
    decays: Array,
    steps: int,
    batch: int,
    random: np.random.Generator,
) -> Array:
    stack = regression.stack
    weights, features, low, high, decays = (
        _single(values) for values in (start, regression.features, *regression.bounds, decays)
    )
    decays = (decays / _single(list(map(len, rows))))[:, None]
    constrained = np.isfinite(low).any() or np.isfinite(high).any()
    peak = 0.03 * min(1.0, 20 / max(stack.widths[1:])) ** 0.75
    momentum, power = np.zeros_like(weights), np.zeros_like(weights)
    batches = _batches(rows, batch, random)
    for step in progress(range(steps), "Training"):
        if step % 50 == 0:
            penalty = decays * regression.decay_shares(weights)
            # Unused weights would decay into subnormal numbers, on which processors crawl.
            for values, least in ((weights, 1e-7), (momentum, 1e-15), (power, 1e-30)):
                values[np.abs(values) < least] = 0
        chosen = next(batches)
        trace = stack.forward(weights, features.take(chosen, axis=0))
        residuals, slopes = regression.misfit(trace.outputs[..., 0], chosen)
        # A row where the target is undefined or overflows must not take the others with it.
        pull = np.fmin(np.fmax(residuals * slopes, -100), 100) / batch
        gradient = stack.gradient(trace, _single(pull)[..., None])
        gradient += penalty * weights
        momentum += 0.1 * (gradient - momentum)
        power += 0.01 * (gradient * gradient - power)
        rate = peak * min(1.0, (step + 1) / 50, 2 * (1 - step / steps))
        weights -= rate * (1 - 0.99 ** (step + 1)) ** 0.5 * momentum / (np.sqrt(power) + 1e-8)
        if constrained:
            np.minimum(np.maximum(weights, low, out=weights), high, out=weights)
    return np.clip(weights.astype(float), *regression.bounds)


def _single(values: Any) -> Any:
    return np.array(values, np.float32)


def _batches(rows: list[np.ndarray], batch: int, random: np.random.Generator) -> Any:
    """Yield one batch for each network, going through its rows in a new order each epoch."""
    count = max(50, -(-max(map(len, rows)) // batch))

    def shuffled(own: Array) -> Array:
        epochs = np.tile(own, (-(-count * batch // len(own)), 1))
        return random.permuted(epochs, axis=1).ravel()[: count * batch].reshape(count, batch)

    while True:
        yield from np.stack(list(map(shuffled, rows)), axis=1)
