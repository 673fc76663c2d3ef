"""Local searches of a landscape, and the multipliers that they leave for a proof."""

from __future__ import annotations

import time
from collections.abc import Iterator

import numpy as np

from symphys.design.optima.landscape import Landscape
from symphys.symbolic.atoms import Array

_NUDGE = 1e-6
_ROOMS = (1e-11, 1e-8, 1e-5, 1e-3)
"""Shares of its size by which a condition is to be met, so that rounding cannot undo it."""
_ACTIVE = 1e-6


def descend(landscape: Landscape, start: Array, deadline: float) -> Iterator[Array]:
    """Yield a local optimum, and then others that lie further inside the conditions."""
    from scipy.optimize import minimize

    if not landscape.scope.free:
        return
    local = _Local(landscape, start)
    rows = np.flatnonzero(landscape.nearest_parts(landscape(start[:, None])))
    kinds = {"eq": rows[landscape.is_equality[rows]], "ineq": rows[~landscape.is_equality[rows]]}

    def stop(_: Array) -> None:
        if time.monotonic() > deadline:
            raise StopIteration

    shares = local.start
    for room in _ROOMS if len(kinds["ineq"]) else _ROOMS[:1]:
        constraints = [
            {
                "type": kind,
                "fun": lambda at, own, less: local(at)[0][own] - less,
                "jac": lambda at, own, less: local(at)[1][own],
                "args": (own, room * (kind == "ineq")),
            }
            for kind, own in kinds.items()
            if len(own)
        ]
        shares = minimize(
            lambda at: (local(at)[0][0], local(at)[1][0].copy()),
            shares,
            jac=True,
            method="SLSQP",
            bounds=[(0, 1)] * len(shares),
            constraints=constraints,
            callback=stop,
            options={"ftol": 1e-13, "maxiter": 60},
        ).x
        if not np.isfinite(shares).all():
            return
        shares = np.where(np.abs(shares - shares.round()) < 1e-13, shares.round(), shares)
        point = landscape.scope.inside(local.cell, shares[:, None])
        if not landscape.violation(landscape(point))[0] < 1e-3:
            return
        yield point[:, 0]


def prices(landscape: Landscape, point: Array) -> dict[int, float]:
    """Return the Lagrange multiplier of each condition that must hold and that binds here."""
    from scipy.optimize import lsq_linear

    local, sizes = _Local(landscape, point), landscape.sizes
    values, slopes = local(local.start)
    rows = [low for low, high in landscape.clauses if high == low + 1 and values[low] < _ACTIVE]
    inner = np.abs(local.start - 0.5) < 0.5 - _ACTIVE
    if not rows or not inner.any():
        return {}
    least = np.where(landscape.is_equality[rows], -np.inf, 0)
    found = lsq_linear(slopes[rows][:, inner].T, slopes[0, inner], (least, np.inf)).x
    pairs = zip(rows, found, strict=True)
    return {row: float(v * sizes[0] / sizes[row]) for row, v in pairs if 1e-6 < abs(v) < 1e6}


def conflict(landscape: Landscape) -> dict[int, float]:
    """Return weights for the conditions that fail where they are nearest to holding together."""
    from scipy.optimize import least_squares

    rows = [low for low, high in landscape.clauses if high == low + 1]
    starts = landscape.ranked(landscape.sample, 1)
    if len(rows) < 2 or not starts.size:
        return {}
    local = _Local(landscape, starts[:, 0])

    def misses(shares: Array) -> Array:
        values = local(shares)[0][rows]
        return np.where(landscape.is_equality[rows], values, np.minimum(values, 0))

    def slopes(shares: Array) -> Array:
        return local(shares)[1][rows] * (misses(shares) != 0)[:, None]

    left = least_squares(misses, local.start, slopes, (0, 1), gtol=None, max_nfev=200).fun
    weights = -left / (np.abs(left).max() or 1.0) / landscape.sizes[rows]
    return {row: weight for row, weight in zip(rows, weights.tolist(), strict=True) if weight}


class _Local:
    """A landscape's scaled values and slopes, in shares of the cell that holds a point."""

    def __init__(self, landscape: Landscape, point: Array) -> None:
        self.landscape, scope = landscape, landscape.scope
        low, high = scope.warped(scope.cells)
        shares = np.nan_to_num((scope.warped(point[:, None]) - low) / (high - low))
        nearest = np.abs(shares - 0.5).max(axis=0, initial=0).argmin()
        self.cell, self.start = scope.cells[:, :, [nearest]], shares[:, nearest].clip(0, 1)
        self._last: tuple[bytes, Array, Array] | None = None

    def __call__(self, shares: Array) -> tuple[Array, Array]:
        if not self._last or self._last[0] != shares.tobytes():
            landscape, sides = self.landscape, len(shares)
            steps = _NUDGE * np.eye(sides)
            around = (shares[:, None] + np.c_[np.zeros(sides), steps, -steps]).clip(0, 1)
            values = landscape(landscape.scope.inside(self.cell, around))
            values /= landscape.sizes[:, None]
            widths = (around[:, 1 : 1 + sides] - around[:, 1 + sides :]).diagonal()
            slopes = (values[:, 1 : 1 + sides] - values[:, 1 + sides :]) / widths
            # Where the model has no value, the search is sent back.
            worst = np.r_[1e6, np.full(len(values) - 1, -1e6)]
            centre = np.where(np.isfinite(values[:, 0]), values[:, 0], worst)
            self._last = shares.tobytes(), centre, np.nan_to_num(slopes, posinf=0, neginf=0)
        return self._last[1:]
