"""Predicts the shape of a flow curve from its level and its formulation.

Curves slide along one master curve as their level changes, at an unknown number of decades of rate
for each decade of stress. The master curve is a blend of flow laws. A Gaussian process carries what
the laws miss, and how the shape drifts. Rates and stresses are decimal logarithms throughout.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symphys.rheology.families.axes import distances
from symphys.rheology.families.master import Master
from symphys.symbolic.atoms import Array

_SLIDES = (-2.0, -1.3, -0.7, 0.0, 0.6, 1.2, 2.0)
_POINTS_A_CURVE, _TUNING_CURVES, _TUNING_POINTS, _MOST_POINTS = 20, 12, 200, 900
_LONG, _SHORT, _DRIFT, _RIPPLE = 4.0, 1.0, 1.5, 0.7
"""Correlation lengths in decades of rate."""
_AMPLITUDES = np.log([0.5, 0.02, 0.15, 0.03, 0.1, 0.1, 0.003, 0.005, 0.003, 0.005])
"""The usual size of: the master curve's long and short departures; drift in line with the level,
smooth in it, in line with the formulation and rough in it; a curve's own departure; ripples that
all curves share, and a curve's own; noise."""
_AMPLITUDE_SPREAD = 1.5
_PROBES, _MOST_PASSES, _SETTLED = 12, 4, 0.01
_OWN = [6, 8, 9]
_REACH = 0.3
"""This many decades past the master curve's data, the laws continue it alone."""


class Points(NamedTuple):
    """Readings, each with the number of its curve and a weight."""

    x: Array
    y: Array
    curve: np.ndarray
    weight: Array

    def take(self, rows: np.ndarray) -> "Points":
        return Points(*(values[rows] for values in self))

    def binned(self) -> "Points":
        """Average the neighbours along each dense curve."""
        x, y, curve, weight = self.take(np.lexsort((self.x, self.curve)))
        sizes = np.bincount(curve)
        rank = np.arange(len(x)) - (np.cumsum(sizes) - sizes)[curve]
        key = curve * _POINTS_A_CURVE + rank * _POINTS_A_CURVE // sizes[curve]
        _, first, cell = np.unique(key, return_index=True, return_inverse=True)
        total = np.bincount(cell, weight)
        x, y = (np.bincount(cell, weight * values) / total for values in (x, y))
        return Points(x, y, curve[first], total / np.bincount(cell))

    def thinned(self, most: int) -> "Points":
        """Keep about ``most`` points, at other rates on each curve."""
        return self.take(np.arange(len(self.x)) * 0.6180339887 % 1 < most / len(self.x))


def matern(offset: Array, length: float) -> Array:
    scaled = np.abs(offset) * (-np.sqrt(5) / length)
    return ((scaled / 3 - 1) * scaled + 1) * np.exp(scaled)


class _Curves(NamedTuple):
    """Levels, and standardised formulations."""

    level: Array
    place: Array
    spread: float

    def kernels(self, other: "_Curves") -> Array:
        """The four ways in which the shape drifts from curve to curve."""
        a, b = self.level[:, None], other.level
        rough = np.exp(-distances(self.place, other.place) / 4)
        return np.array([a * b, matern(a - b, 3 * self.spread), self.place @ other.place.T, rough])


class _Frame:
    """The process for one rate of sliding."""

    def __init__(self, slide: float, curves: _Curves, master: Callable[[Array], Array]) -> None:
        self.slide, self.curves, self.master = slide, curves, master

    def _parts(self, points: Points) -> tuple[Array, Array, Array]:
        """Return the covariance of each amplitude, that of the free terms, and the data."""
        level = self.curves.level[points.curve]
        x = points.x + self.slide * level
        apart, pairs = x[:, None] - x, np.ix_(points.curve, points.curve)
        drift, ripple = matern(apart, _DRIFT), matern(points.x[:, None] - points.x, _RIPPLE)
        same = points.curve[:, None] == points.curve
        parts = [matern(apart, _LONG), matern(apart, _SHORT)]
        parts += [drift * kernel[pairs] for kernel in self.curves.kernels(self.curves)]
        parts += [drift * same, ripple, ripple * same, np.diag(1 / points.weight)]
        free = 25 * (1 + np.outer(level, level)) + np.outer(x, x) + 1e-7 * np.eye(len(x))
        return np.array(parts), free, points.y - self.master(x)

    def tune(self, points: Points, start: Array) -> None:
        """Find the most probable amplitudes."""
        from scipy.linalg import lapack
        from scipy.optimize import minimize

        parts, free, y = self._parts(points)
        flat = parts.reshape(len(parts), -1)

        def cost(logs: Array) -> tuple[float, Array]:
            variances, odd = np.exp(2 * logs), (logs - _AMPLITUDES) / _AMPLITUDE_SPREAD
            factor = np.linalg.cholesky(free + (variances @ flat).reshape(free.shape))
            inverse = lapack.dpotri(factor, lower=True)[0]
            inverse += np.tril(inverse, -1).T
            pull = inverse @ y
            value = (y @ pull + odd @ odd) / 2 + np.log(factor.diagonal()).sum()
            slopes = variances * (flat @ (inverse - np.outer(pull, pull)).ravel())
            return value, slopes + odd / _AMPLITUDE_SPREAD

        bounds, options = [(-9, 2)] * len(start), {"ftol": 1e-4, "maxiter": 30}
        found = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        self.logs, self.variances = found.x, np.exp(2 * found.x)
        # Tempered, as no frame is exactly right.
        self.score = -0.7 * found.fun - self.slide**2 / 2

    def condition(self, points: Points) -> None:
        """Tabulate each curve's pull, so that a prediction costs only a weighted sum."""
        parts, free, y = self._parts(points)
        self._covariance = free + np.tensordot(self.variances, parts, 1)
        self._pull = pull = np.linalg.solve(self._covariance, y)
        level = self.curves.level[points.curve]
        x = points.x + self.slide * level
        self._grid = np.linspace(x.min() - _REACH, x.max() + _REACH, 240)
        apart = self._grid[:, None] - x
        shared = self.variances[0] * matern(apart, _LONG) + self.variances[1] * matern(
            apart, _SHORT
        )
        self._shared = (shared + 25 + np.outer(self._grid, x)) @ pull
        self.rise = 25 * float(level @ pull)
        owners = points.curve[:, None] == np.arange(len(self.curves.level))
        self._drifts = (matern(apart, _DRIFT) * pull) @ owners
        self._ripples = points.x, self.variances[7] * pull

    def left_out(self, points: Points) -> Array:
        """Return the errors of shape at the points of `condition`, each without its own curve."""
        inverse, pull = np.linalg.inv(self._covariance), self._pull
        errors = np.zeros(len(pull))
        for own in (points.curve == curve for curve in np.unique(points.curve)):
            found = np.linalg.solve(inverse[np.ix_(own, own)], pull[own])
            errors[own] = found - np.average(found, weights=points.weight[own])
        return errors

    def __call__(self, x: Array, wanted: _Curves) -> Array:
        """Return the stress of each wanted curve, one a row, at the rates ``x``."""
        weights = np.tensordot(self.variances[2:6], wanted.kernels(self.curves), 1)
        tables = self._shared + weights @ self._drifts.T
        slid = x + self.slide * wanted.level[:, None]
        learned = np.array([np.interp(a, self._grid, b) for a, b in zip(slid, tables, strict=True)])
        ripples = matern(x[:, None] - self._ripples[0], _RIPPLE) @ self._ripples[1]
        return self.master(slid) + learned + self.rise * wanted.level[:, None] + ripples

    def doubt(self, wanted: _Curves) -> Array:
        """Return the variance of a new curve's shape."""

        def kernel(a: _Curves, b: _Curves) -> Array:
            return 1 + np.tensordot(self.variances[2:6], a.kernels(b), 1)

        known, cross = kernel(self.curves, self.curves), kernel(wanted, self.curves)
        gains = cross @ np.linalg.inv(known + (self.variances[6] + 1e-8) * np.eye(len(known)))
        own = [wanted.level**2, 1, (wanted.place**2).sum(axis=1), 1]
        prior = 1 + sum(v * k for v, k in zip(self.variances[2:6], own, strict=True))
        return np.maximum(prior - (gains * cross).sum(axis=1), 0)


class Surface:
    """The curves of a family, as a function of their level and scaled formulation."""

    def __init__(self, points: Points, t: Array) -> None:
        self._x0, self._t0, self._t_scale = points.x.mean(), t.mean(axis=0), t.std(axis=0)
        points = points._replace(x=points.x - self._x0)
        binned = points.binned()
        self._probes = np.quantile(binned.x, (np.arange(_PROBES) + 0.5) / _PROBES)
        self.levels = _rough_levels(binned, self._probes)
        self._fit(binned, t, np.zeros_like)
        # Later passes have the laws, less regard for stray readings, and better levels for the
        # curves that were measured over only a part of the rates.
        for _ in range(_MOST_PASSES):
            self.master = self._laws(binned)
            before, (self.levels, points, noise) = self.levels, self._review(points, t)
            self._fit(points.binned(), t, lambda x: self.master(x + self._x0) - self._y0)
            if (self.levels - before).std() < _SETTLED * self.levels.std() + 1e-3:
                break
        own = self._weights @ [frame.variances[_OWN].sum() for frame in self._frames]
        self.noise = max(noise, float(np.sqrt(own)))
        order = np.argsort(self.levels)
        # A curve drawn at its own level must lie on its readings, which the process alone, having
        # set aside each curve's own departure, does not ensure.
        shortfalls = self._shortfall(self.levels, t)
        offsets = self._review(points, t)[0] - self.levels + shortfalls
        self._anchors = self.levels[order], (offsets - shortfalls / 2)[order]

    def _review(self, points: Points, t: Array) -> tuple[Array, Points, float]:
        """Return the levels of the completed curves, the points with new weights, and the noise."""
        grid = np.linspace(points.x.min(), points.x.max(), 200)
        errors = points.y - read_off(grid, self._drawn(grid, self.levels, t), points)
        usual = max(1.4826 * float(np.median(np.abs(errors))), 0.02)
        weight = 1 / (1 + (errors / (5 * usual)) ** 4)
        offsets = np.bincount(points.curve, weight * errors) / np.bincount(points.curve, weight)
        noise = np.sqrt(np.average((errors - offsets[points.curve]) ** 2, weights=weight))
        levels = self._drawn(self._probes, self.levels, t).mean(axis=1) + offsets
        return levels, points._replace(weight=weight), float(noise)

    def _laws(self, points: Points) -> Master:
        """Fit the laws to the central curve, over all the rates that slide on to it."""
        frame = self._frames[int(self._weights.argmax())]
        slid = points.x + frame.slide * frame.curves.level[points.curve]
        x = np.quantile(slid, np.linspace(0, 1, 25))
        central = _Curves(np.zeros(1), np.zeros((1, len(self._t0))), frame.curves.spread)
        return Master.of(x + self._x0, frame(x, central)[0] + self._y0)

    def _curves(self, levels: Array, t: Array) -> _Curves:
        return _Curves(levels - self._y0, (t - self._t0) / self._t_scale, self.levels.std() + 0.02)

    def _fit(self, points: Points, t: Array, master: Callable[[Array], Array]) -> None:
        self._y0 = self.levels.mean()
        points, curves = points._replace(y=points.y - self._y0), self._curves(self.levels, t)
        spaced = np.linspace(0, len(t) - 1, _TUNING_CURVES).round().astype(int)
        tuning = points.take(np.isin(points.curve, np.argsort(self.levels)[spaced]))
        frames, start = [_Frame(slide, curves, master) for slide in _SLIDES], _AMPLITUDES
        for frame in frames:
            frame.tune(tuning.thinned(_TUNING_POINTS), start)
            start = frame.logs
        scores = np.array([frame.score for frame in frames])
        weights = np.exp(scores - scores.max())
        kept = np.flatnonzero(weights > 0.02)
        self._frames, self._weights = [frames[k] for k in kept], weights[kept] / weights[kept].sum()
        self._points = points.thinned(_MOST_POINTS)
        for frame in self._frames:
            frame.condition(self._points)

    def _drawn(self, x: Array, levels: Array, t: Array) -> Array:
        wanted = self._curves(levels, t)
        return self._y0 + np.tensordot(self._weights, [f(x, wanted) for f in self._frames], 1)

    def _shortfall(self, levels: Array, t: Array) -> Array:
        return levels - self._drawn(self._probes, levels, t).mean(axis=1)

    def __call__(self, x: Array, levels: Array, t: Array) -> Array:
        """Return the stress at the rates ``x``, one row for each level and formulation."""
        # Far from the data, a curve's mean strays from the level that it was drawn for. Each is an
        # estimate of the same thing, so they meet halfway.
        gap = self._shortfall(levels, t) / 2 + np.interp(levels, *self._anchors)
        return self._drawn(x - self._x0, levels, t) + gap[:, None]

    def left_out(self) -> Array:
        """Return each curve's mean squared error of shape, as predicted from the others."""
        errors = self._frames[self._weights.argmax()].left_out(self._points)
        curve = self._points.curve
        counts = np.bincount(curve, minlength=len(self.levels))
        return np.bincount(curve, errors**2, len(counts)) / np.maximum(counts, 1)

    def doubt(self, levels: Array, t: Array) -> Array:
        """Return the standard error of the shape at each level and formulation."""
        wanted = self._curves(levels, t)
        return np.sqrt(self._weights @ [frame.doubt(wanted) for frame in self._frames])


def read_off(grid: Array, table: Array, points: Points) -> Array:
    """Interpolate each point in its own curve's row of a table."""
    position = np.interp(points.x, grid, np.arange(len(grid)))
    left = np.minimum(position.astype(int), len(grid) - 2)
    share = position - left
    return table[points.curve, left] * (1 - share) + table[points.curve, left + 1] * share


def _rough_levels(points: Points, probes: Array) -> Array:
    """Return the levels at which one smooth shape, moved up and down, fits every curve."""

    def shapes(x: Array) -> Array:
        return np.column_stack([x, matern(x[:, None] - probes, _LONG)])

    owners = points.curve[:, None] == np.arange(points.curve.max() + 1)
    both = np.column_stack([shapes(points.x), points.y])
    means = owners.T @ both / owners.sum(axis=0)[:, None]
    terms, y = np.hsplit(both - means[points.curve], [-1])
    shape = np.linalg.solve(terms.T @ terms + 1e-3 * np.eye(terms.shape[1]), terms.T @ y)[:, 0]
    return means[:, -1] + (shapes(probes).mean(axis=0) - means[:, :-1]) @ shape
