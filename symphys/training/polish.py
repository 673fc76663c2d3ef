"""Gauss-Newton steps for a lone network along a path of falling weight decay.

On clean data this gains the digits that Adam cannot. The steps have geodesic acceleration
(Transtrum and Sethna, arXiv:1201.5885), and are solved through the smaller of the two Gram
matrices, since a network often has more weights than there are rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.regression import Regression

_SHRINK = 0.65
_LEAST_DECAY = 1e-9
_PROBE = 0.1


def polish(
    regression: Regression, weights: Array, rows: np.ndarray, decay: float
) -> Iterator[Array]:
    """Yield the weights after each step, for ever."""
    stack, (low, high), damping = regression.stack, regression.bounds, 10.0
    while True:
        penalty = decay * regression.decay_shares(weights)
        trace = stack.forward(weights, regression.features[rows])
        residuals, slopes = regression.misfit(trace.outputs[:, 0], rows)
        jacobian = stack.jacobian(trace, slopes[:, None])
        gradient = residuals @ jacobian + penalty * weights
        cost = residuals @ residuals + penalty @ weights**2
        # A weight is held back as it nears the bound it is heading for, and stops on it.
        room = np.where(gradient > 0, weights - low, high - weights)
        braking = np.abs(gradient) / np.maximum(room, 1e-100) / (1 + damping)
        scale = (room > 0) / np.sqrt(penalty + braking)
        solve = _ridge_solver(jacobian, scale)
        for attempt in range(8):
            step_for = solve(1 + damping)
            step = step_for(residuals, penalty * weights)
            ahead = regression.residuals(weights + _PROBE * step, rows)
            bend = 2 / _PROBE * ((ahead - residuals) / _PROBE - jacobian @ step)
            trial = np.clip(weights + step + step_for(bend, 0.0) / 2, low, high)
            misses = regression.residuals(trial, rows)
            if misses @ misses + penalty @ trial**2 < cost:
                weights, damping = trial, damping / (1.2 if attempt else 3)
                break
            damping = min(4 * damping + 1, 1e12)
        decay = max(decay * _SHRINK, _LEAST_DECAY)
        yield weights


def _ridge_solver(jacobian: Array, scale: Array) -> Callable[[float], Callable[..., Array]]:
    """For a ridge, give the step s that minimises ``|J s + r|² + 2 p·s + ridge |s / scale|²``."""
    from scipy.linalg.lapack import dpotrf, dpotrs

    moving = scale > 0
    scaled = (jacobian if moving.all() else jacobian[:, moving]) * scale[moving]
    wide = scaled.shape[1] > scaled.shape[0]
    gram = scaled @ scaled.T if wide else scaled.T @ scaled

    def for_ridge(ridge: float) -> Callable[..., Array]:
        shifted = gram.copy()
        shifted.flat[:: len(gram) + 1] += ridge
        # A factor spoilt by rounding gives a poor step, which is refused like any other.
        factor = dpotrf(shifted.T, lower=True, overwrite_a=True, clean=False)[0]

        def step_for(residuals: Array, pull: Any) -> Array:
            pull, step = (pull * scale)[moving] / ridge, np.zeros(len(scale))
            if wide:
                step[moving] = pull + dpotrs(factor, residuals - scaled @ pull, True)[0] @ scaled
            else:
                step[moving] = dpotrs(factor, residuals @ scaled + ridge * pull, True)[0]
            return -scale * step

        return step_for

    return for_ridge
