"""Gauss-Newton steps for a lone network along a path of falling weight decay.

On clean data this gains the digits that Adam cannot. The steps have geodesic acceleration
(Transtrum and Sethna, arXiv:1201.5885), and are solved through the smaller of the two Gram
matrices, since a network often has more weights than there are rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.recipes.priors import Prior
from symphys.training.recipes.regression import Regression, Run

_SHRINK = 0.65
_LEAST_DECAY = 1e-9
_PROBE = 0.1
_STEPS, _PATIENCE = 40, 8
_MEMBERS = 3
_GAIN = 0.5
"""The polish is kept only if it leaves less than this share of the held-out absolute error."""


def polished(
    regression: Regression,
    judges: list[Run],
    members: list[Run],
    count: int | None,
    work: float,
    random: np.random.Generator,
) -> tuple[list[Run], list[Run]] | None:
    """Return judges and members after as many steps as the held-out rows reward, if any."""
    size, total = regression.stack.size, len(regression.features)

    def affordable(rows: int) -> int:
        # Large matrix products run several times faster than the small ones of `descend`.
        return int(3 * work / (_STEPS * rows * size * (min(rows, size) + 300)))

    rows = total
    while rows > 500 and affordable(rows) < 2:
        rows = rows * 4 // 5
    if (runs := affordable(rows)) < 2:
        return None
    order = random.permutation(total)
    judges = [judge for judge in judges if len(judge.held)][: runs // 2]
    paths = [_path(regression, run, order[~np.isin(order, run.held)][:rows]) for run in judges]
    best, best_step = first, _ = regression.error(judges), 0
    for step, trial in enumerate(islice(zip(*paths, strict=True), _STEPS), 1):
        if (error := regression.error(trial)) < best:
            best, best_step, judges = error, step, list(trial)
        if step - best_step >= _PATIENCE:
            break
    if not best < _GAIN * first:
        return None
    members = members[: count or min(_MEMBERS, runs - len(judges))]
    paths = [_path(regression, run, order[:rows]) for run in members]
    return judges, [next(islice(path, best_step - 1, None)) for path in paths]


def _path(regression: Regression, run: Run, rows: np.ndarray) -> Iterator[Run]:
    """Yield the run after each step, for ever."""
    stack, (low, high), damping = regression.stack, regression.bounds, 10.0
    prior, position, decay = Prior(stack, run.gentle), run.coordinates, run.decay
    while True:
        penalty = decay * prior.shares(position)
        trace = stack.forward(prior.weights(position), regression.features[rows])
        residuals, slopes = regression.misfit(trace.outputs[:, 0], rows)
        jacobian = prior.pull(stack.jacobian(trace, slopes[:, None]))
        gradient = residuals @ jacobian + penalty * position
        cost = residuals @ residuals + penalty @ position**2
        # A weight is held back as it nears the bound it is heading for, and stops on it.
        room = np.where(gradient > 0, position - low, high - position)
        braking = np.abs(gradient) / np.maximum(room, 1e-100) / (1 + damping)
        scale = (room > 0) / np.sqrt(penalty + braking)
        solve = _ridge_solver(jacobian, scale)
        for attempt in range(8):
            step_for = solve(1 + damping)
            step = step_for(residuals, penalty * position)
            ahead = regression.residuals(prior.weights(position + _PROBE * step), rows)
            bend = 2 / _PROBE * ((ahead - residuals) / _PROBE - jacobian @ step)
            trial = np.clip(position + step + step_for(bend, 0.0) / 2, low, high)
            misses = regression.residuals(prior.weights(trial), rows)
            if misses @ misses + penalty @ trial**2 < cost:
                position, damping = trial, damping / (1.2 if attempt else 3)
                break
            damping = min(4 * damping + 1, 1e12)
        decay = max(decay * _SHRINK, _LEAST_DECAY)
        yield run._replace(coordinates=position)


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
