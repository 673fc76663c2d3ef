"""Solves a system for all rows at once: damped Newton steps inside a box, from several starts.

Arrays have a row for each unknown and a column for each row of data.
"""

from collections.abc import Callable

import numpy as np

from symphys.model.program.brackets import find_root, halved
from symphys.symbolic.atoms import Array

System = Callable[[Array, np.ndarray], tuple[Array, Array]]
"""From points and the rows that they belong to, the residuals and their Jacobian."""

_MAX_ITERATIONS = 200
_SCATTERED_STARTS = 24
_SIDE_BY_SIDE = 512
_SWEEPS = 3
_LEAST_DAMPING = 1e-6
_TO_THE_WALL = 0.99
# Newton's error squares at each step, so a step this small lands within rounding of the root.
_LAST_STEP = 1e-13
# Where rounding stalls the steps, they must be this small beside the root, or beside its bracket.
_STALLED_STEP, _STALLED_AT_ZERO = 1e-8, 1e-13
_OVERSHOOT = 64
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19)


def find_roots(system: System, low: Array, high: Array) -> Array:
    """Return a root between the corners for each row, or NaN where none is confirmed."""
    roots = np.full(low.shape, np.nan)
    rows = np.flatnonzero(((low <= high) & np.isfinite(high - low)).all(axis=0))
    first = 0
    while rows.size and first < 2 + _SCATTERED_STARTS:
        # On few rows the time goes to Python, so the later starts are followed side by side.
        count = 1 if first < 3 else max(_SIDE_BY_SIDE // rows.size, 1)
        numbers = range(first, min(first + count, 2 + _SCATTERED_STARTS))
        start = np.hstack([_start(k, system, rows, low[:, rows], high[:, rows]) for k in numbers])
        each = np.tile(rows, len(numbers))
        box = low[:, each], high[:, each]
        x = _descend(system, each, start, *box)
        found = _is_root(system, each, x, *box).reshape(len(numbers), -1)
        earliest = found.argmax(axis=0) * rows.size + np.arange(rows.size)
        solved = found.any(axis=0)
        roots[:, rows[solved]] = x[:, earliest[solved]]
        rows, first = rows[~solved], numbers.stop
    return roots


def _start(number: int, system: System, rows: np.ndarray, low: Array, high: Array) -> Array:
    if number == 0:
        return halved(low, high)
    return _swept(system, rows, low, high) if number == 1 else _scattered(number - 1, low, high)


def _scattered(index: int, low: Array, high: Array) -> Array:
    """Return a point of an even sequence, which every other time is even in decades."""
    share = (index * np.sqrt(_PRIMES[: len(low)]) % 1)[:, None]
    even = low + share * (high - low)
    if index % 2:
        return even
    near, far = np.minimum(np.abs(low), np.abs(high)), np.maximum(np.abs(low), np.abs(high))
    near = np.where((low > 0) | (high < 0), near, 1e-6 * np.minimum(far, 1))
    return np.clip(np.copysign(near**share * far ** (1 - share), even), low, high)


def _swept(system: System, rows: np.ndarray, low: Array, high: Array) -> Array:
    """Solve each equation for its own unknown in turn, which no flat stretch can mislead."""
    x = halved(low, high)
    for k in list(range(len(x))) * _SWEEPS:

        def residual(trial: Array, k: int = k) -> list[Array]:
            values, slopes = system(np.vstack([x[:k], trial, x[k + 1 :]]), rows)
            return [values[k], slopes[k, k]]

        root = find_root(residual, low[k], high[k])
        x[k] = np.where(np.isnan(root), x[k], root)
    return x


def inverted(jacobian: Array) -> Array:
    """Invert a matrix for each row of data. One that is singular or not finite gives NaN."""
    scale = np.abs(jacobian).max(axis=1, keepdims=True)
    matrices = np.moveaxis(jacobian / scale, 2, 0)
    usable = np.isfinite(matrices).all(axis=(1, 2))
    matrices[~usable] = np.eye(len(jacobian))
    usable &= np.linalg.slogdet(matrices)[0] != 0
    matrices[~usable] = np.eye(len(jacobian))
    inverse = np.moveaxis(np.linalg.inv(matrices), 0, 2) / scale.swapaxes(0, 1)
    return np.where(usable, inverse, np.nan)


def _times(matrix: Array, vector: Array) -> Array:
    return (matrix * vector).sum(axis=1)


def _floor(low: Array, high: Array) -> Array:
    return _STALLED_AT_ZERO * np.minimum(high - low, 1) + np.finfo(float).tiny


def _descend(system: System, rows: np.ndarray, start: Array, low: Array, high: Array) -> Array:
    """A step is kept if the next, by the same Jacobian, is shorter. No residual's scale matters."""
    x = start.copy()
    values, jacobian = system(x, rows)
    inverse = inverted(jacobian)
    step, damping = _times(inverse, values), np.ones(len(rows))
    for _ in range(_MAX_ITERATIONS):
        unsettled = (np.abs(step) > _LAST_STEP * np.abs(x)).any(axis=0)
        live = np.flatnonzero(unsettled & (damping > _LEAST_DAMPING))
        if not live.size:
            break
        here, full, ends = x[:, live], step[:, live], (low[:, live], high[:, live])
        walls = (here + _TO_THE_WALL * (end - here) for end in ends)
        trial = np.clip(here - damping[live] * full, *walls)
        values, jacobian = system(trial, rows[live])
        unit = np.abs(here) + np.abs(trial) + _floor(*ends)
        left = _times(inverse[..., live], values)
        new_inverse = inverted(jacobian)
        new_step = _times(new_inverse, values)
        better = np.linalg.norm(left / unit, axis=0) < np.linalg.norm(full / unit, axis=0)
        better &= np.isfinite(new_step).all(axis=0) & (trial != here).any(axis=0)
        moved = live[better]
        x[:, moved], step[:, moved] = trial[:, better], new_step[:, better]
        inverse[..., moved] = new_inverse[..., better]
        damping[live] = np.where(better, np.minimum(4 * damping[live], 1), damping[live] / 4)
    settled = (np.abs(step) <= _STALLED_STEP * np.abs(x) + _floor(low, high)).all(axis=0)
    return np.where(settled, np.clip(x - step, low, high), np.nan)


def _is_root(system: System, rows: np.ndarray, x: Array, low: Array, high: Array) -> np.ndarray:
    """Newton's step is also tiny beside a pole or a cusp, but there the residuals do not cross."""
    values, jacobian = system(x, rows)
    inverse = inverted(jacobian)
    step = _times(inverse, values)
    unit = _STALLED_STEP * np.abs(x) + _floor(low, high)
    length = np.abs(step / unit).max(axis=0)
    beyond = x - step * np.maximum(_OVERSHOOT, 0.01 / length)
    back = _times(inverse, system(beyond, rows)[0])
    went = (beyond - x) / unit
    crosses = np.abs((back - step) / unit - went).max(axis=0) < np.abs(went).max(axis=0) / 2
    outside = np.maximum(low - (x - step), (x - step) - high) > _LAST_STEP * np.abs(x) + _floor(
        low, high
    )
    return (length == 0) | ((length <= 1) & crosses & ~outside.any(axis=0))
