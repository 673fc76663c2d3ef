"""Predicts the level of a flow curve, its mean log10 stress, from the formulation.

The level is a straight line on an unknown axis, plus a smooth departure, a rough one and each
batch's own error. The axis is ``asinh((value - pole)/width)``: a power law in the distance from a
pole, rounded off so that nothing diverges. That covers jamming, Krieger-Dougherty divergence, power
laws in concentration, and Arrhenius and WLF shifts. Axes and amplitudes are averaged over their
posterior, by sequential Monte Carlo.
"""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from numpy.linalg import eigh

from symphys.rheology.families.axes import Axis, distances
from symphys.rheology.families.tempering import posterior, resample
from symphys.symbolic.atoms import Array

SCALINGS = (
    "a straight line",
    "a power law about a fitted pole",
    "a power law",
    "a power law about close packing",
    "an Arrhenius or WLF shift",
)
_ODDS = {
    "fraction": (0.2, 0.4, 0.15, 1.0, 0),
    "temperature": (0.2, 0.4, 0, 0, 2.0),
    "other": (0.6, 0.4, 0.45, 0, 0),
    "logarithmic": (0.6, 0.4, 0, 0, 0),
    "category": (1, 0, 0, 0, 0),
}
_CLOSE_PACKING = 0.635
_SHARED, _EACH = 6, 5
"""Normal draws that a particle has for the whole family, and for each column."""
_MOST_PLACES = 40
_FEW_BATCHES = 20
"""Among more, no one batch sets an axis, and the ends are a small share of the error."""
_WORK = 150_000
"""Particles times the square of the number of formulations."""
_CAUTION = 0.3
"""The greatest share that is given to plain interpolation, against a wrong prior."""
_SLOPES = (0.3, 1.25)
"""Past the data, the level moves at between these multiples of its slope over the last gap."""
_LEAST_GAP = 0.1
_CACHED = 100_000
_MODE_PARTICLES, _ANCHORS = 12, 96


def _matern(distance: Array) -> Array:
    scaled = -np.sqrt(3) * distance
    return np.exp(scaled) * (1 - scaled)


def _apart(a: Array, b: Array) -> Array:
    """Return `distances` by one product of matrices, which is quicker and good to 1e-8."""
    if a.shape[-1] == 1:
        return np.abs(a - b.mT)
    squares = (-2 * a) @ b.mT
    squares += (a**2).sum(axis=-1)[..., None]
    squares += (b**2).sum(axis=-1)[..., None, :]
    return np.sqrt(np.abs(squares, out=squares), out=squares)


class _Warp:
    """One column's axis, for each particle."""

    def __init__(self, axis: Axis, effect: float, draws: Array) -> None:
        from scipy.special import ndtr

        odds = np.array(_ODDS[axis.kind]) * [1, 1, axis.low > 0, 1, 1]
        chance = np.cumsum(odds / odds.sum())[:-1]
        self.scaling = np.searchsorted(chance, ndtr(draws[:, :1]), "right")
        place, zero = draws[:, 1:2], -axis.low / axis.span
        # For temperature, a pole some 100 K below bends the axis as 1/(T - T0) does.
        poles_and_widths: tuple[tuple[Any, Any], ...] = (
            (-1e3, 1.0),
            (0.5 + np.sign(draws[:, 2:3]) * np.exp(1.2 * place), 0.35),
            (zero, 0.2 * abs(zero)),
            (zero + (_CLOSE_PACKING + 0.02 * place) / axis.span, 0.03 / axis.span),
            (0.5 - np.maximum(100 * np.exp(0.5 * place) / axis.span, 0.7), 0.1),
        )
        self.pole, width = (np.choose(self.scaling, v) for v in zip(*poles_and_widths, strict=True))
        self.width = width * np.exp(0.6 * draws[:, 3:4])
        self._start = np.arcsinh(-self.pole / self.width)
        self._rise = np.arcsinh((1 - self.pole) / self.width) - self._start
        # Critical exponents are of order one, so the size of the effect says where the pole is.
        usual, spread = (4.0, 0.9) if axis.kind == "temperature" else (2.0, 0.6)
        surprise = np.log(effect * np.log(10) / self._rise / usual) / spread
        curved = -2.5 * np.log1p(surprise**2 / 4) - np.log(spread)
        self.log_prior = np.where(self.scaling == 0, -0.9, curved)[:, 0]

    def __call__(self, t: Array) -> Array:
        """Beyond the data, the bend fades towards the tangent."""
        inside = np.clip(t, 0, 1)
        at, edge = (t - self.pole) / self.width, (inside - self.pole) / self.width
        tangent = np.arcsinh(edge) + (at - edge) / np.hypot(1, edge)
        bent = tangent + (np.arcsinh(at) - tangent) / (1 + np.abs(t - inside))
        return (bent - self._start) / self._rise - 0.5


class _Particles:
    """Gaussian processes for the level, one for each row of standard normal draws."""

    def __init__(self, axes: Sequence[Axis], effects: Array, draws: Array, batched: bool) -> None:
        own = draws[:, _SHARED:].reshape(len(draws), len(axes), _EACH)
        self.warps = [_Warp(axis, effects[k], own[:, k]) for k, axis in enumerate(axes)]
        self.effects, size = effects, float(np.linalg.norm(effects))
        smooth, rough, dosing, batch, mixed, loading = draws[:, :_SHARED].T[..., None, None]
        # A series in temperature is usually one sample, so it has no errors of preparation.
        tidy = 0.3 if all(axis.kind == "temperature" for axis in axes) else 1.0
        straight = np.mean([warp.scaling == 0 for warp in self.warps], axis=0)[..., None]
        self.named = np.array([axis.kind == "category" for axis in axes])
        # One particle in three also allows a parabola, for a level that peaks or saturates.
        self.bend = 0.6 * straight * np.exp(mixed) * (mixed > 0.43) * ~self.named
        self.lengths = 1.5 * np.exp(0.5 * own[:, None, :, 4]) * np.sqrt(size / effects)
        self.smooth = size * 0.09 * 4**straight * np.exp(1.3 * smooth)
        self.rough = size * tidy * 0.07 * np.exp(rough)
        self.mixed = 0.3 * np.exp(1.2 * mixed) / size
        self.scatter = (0.015 * size * np.exp(dosing)) ** 2 + (0.012 * np.exp(batch)) ** 2
        # Named batches are expected to differ, and each loading of one adds a little more.
        self.scatter *= 4 if batched else tidy**2
        self.loading = batched * (0.005 * np.exp(loading)) ** 2
        self.size = size

    def features(self, t: Array) -> tuple[Array, Array, Array]:
        """Return the terms of the trend, and the coordinates of the two departures."""
        u = np.stack([warp(t[:, k]) for k, warp in enumerate(self.warps)], axis=-1) * self.effects
        pairs = combinations(range(t.shape[1]), 2)
        # A category changes the other columns' slopes, even if not the mean level.
        v = np.where(self.named, 2 * self.size * (t - 0.5), u)
        products = [self.mixed * v[..., a, None] * v[..., b, None] for a, b in pairs]
        constant, bends = np.full_like(u[..., :1], 5 * self.size), self.bend * (t - 0.5) ** 2
        terms = np.concatenate([constant, 1.5 * u, bends * self.effects, *products], -1)
        return terms, t / self.lengths, u / (2 * self.size)

    def kernel(self, a: Sequence[Array], b: Sequence[Array]) -> Array:
        smooth = self.smooth**2 * _matern(_apart(a[1], b[1]))
        return a[0] @ b[0].mT + smooth + self.rough**2 * np.exp(-_apart(a[2], b[2]))

    def covariance(self, known: Sequence[Array], batches: np.ndarray) -> Array:
        shared = self.scatter * (batches[:, None] == batches)
        return self.kernel(known, known) + shared + self.loading * np.eye(len(batches))

    def log_evidence(self, t: Array, levels: Array, batches: np.ndarray) -> Array:
        # With the levels as a last row, one factorisation also gives their quadratic form.
        count, ceiling = len(t), 1e9
        bordered = np.full((len(self.smooth), count + 1, count + 1), ceiling)
        bordered[:, :count, :count] = self.covariance(self.features(t), batches)
        bordered[:, count, :count] = bordered[:, :count, count] = levels
        factor = np.linalg.cholesky(bordered)
        volume = np.log(np.einsum("pii->pi", factor)[:, :count]).sum(axis=1)
        fit = (factor[:, count, :count] ** 2).sum(axis=1)
        return sum(warp.log_prior for warp in self.warps) - volume - fit / 2


class Trend:
    """The level as a function of the scaled formulation."""

    def __init__(
        self,
        axes: Sequence[Axis],
        t: Array,
        levels: Array,
        seed: int,
        batches: np.ndarray | None = None,
    ) -> None:
        from scipy.special import ndtri
        from scipy.stats.qmc import Sobol

        random = np.random.default_rng(seed)
        self._axes, self._seed, self._named = axes, seed, batches is not None
        self._t, self._centre = t, levels.mean()
        self._levels = levels - self._centre
        effects = _effects(t, self._levels)
        particles = partial(_Particles, axes, effects, batched=batches is not None)
        batches = np.arange(len(t)) if batches is None else batches
        # Whole batches are taken, since their curves show what a batch shares.
        order = np.argsort(random.permutation(batches.max() + 1)[batches], kind="stable")
        rows = np.sort(order[:_MOST_PLACES])
        power = int(np.clip(np.log2(_WORK / len(rows) ** 2), 7, 12))
        cube = Sobol(_SHARED + _EACH * len(axes), seed=random).random_base2(power)
        draws, weights = posterior(
            lambda z: particles(z).log_evidence(t[rows], self._levels[rows], batches[rows]),
            np.clip(ndtri(cube), -4.5, 4.5),
            random,
        )
        kept = int(np.clip(_WORK / len(t) ** 2, 3, 600 if len(axes) == 1 else 64))
        chosen, counts = np.unique(resample(weights, kept), return_counts=True)
        self._particles, self._weights = particles(draws[chosen]), counts / kept
        self._few = particles(draws[resample(weights, min(kept, _MODE_PARTICLES))])
        self._known, self._batches = self._particles.features(t), batches
        self._inverse = np.linalg.inv(self._particles.covariance(self._known, batches))
        scatter = self._particles.scatter + self._particles.loading
        self.scatter = float(self._weights @ np.sqrt(scatter.ravel()))
        self._batched = len(set(batches)) < len(t)
        self.scalings = {
            axis.name: np.bincount(warp.scaling[:, 0], self._weights, len(SCALINGS))
            for axis, warp in zip(axes, self._particles.warps, strict=True)
            if axis.kind != "category"
        }

    def __call__(self, t: Array) -> tuple[Array, Array]:
        """Return the level at each formulation, and the standard error of a new batch's."""
        (level, doubt), edge = self._blended(t), np.clip(t, 0, 1)
        if (past := (t != edge).any(axis=1)).any():
            held = self._restrained(t[past], edge[past], level[past])
            doubt[past], level[past] = np.hypot(doubt[past], (level[past] - held) / 2), held
        return self._centre + level, np.hypot(doubt, self.scatter)

    def modes(self, t: Array, count: int) -> Array:
        """Return the leading ways in which the levels at these formulations may err together."""
        few, near = self._few, np.flatnonzero((np.abs(t - 0.5) < 0.8).all(axis=1))
        anchors = near[np.unique((np.arange(_ANCHORS) * 0.6180339887 % 1 * len(near)).astype(int))]
        known, chosen = few.features(self._t), few.features(t[anchors])
        inverse = np.linalg.inv(few.covariance(known, self._batches))
        explained = inverse @ few.kernel(known, chosen)
        covariances, means = [], []
        for wanted in map(few.features, np.array_split(t, 1 + len(t) // 500)):
            cross = few.kernel(wanted, known)
            covariances.append((few.kernel(wanted, chosen) - cross @ explained).mean(axis=0))
            means.append((cross @ (inverse @ self._levels)[..., None])[..., 0].T)
        apart = np.vstack(means) - np.vstack(means).mean(axis=1, keepdims=True)
        covariance = np.vstack(covariances) + apart @ apart[anchors].T / apart.shape[1]
        sizes, directions = (own[..., ::-1][..., :count] for own in eigh(covariance[anchors]))
        modes = covariance @ directions / np.sqrt(np.maximum(sizes, 1e-10 * sizes[0]))
        return np.pad(modes, ((0, 0), (0, count - len(sizes))))

    def left_out(self) -> Array:
        """Return each curve's level as it would have been predicted without its batch."""
        pulls, found = self._inverse @ self._levels, np.zeros(len(self._t))
        batches = self._batches if np.ptp(self._batches) else np.arange(len(found))
        few = len(np.unique(batches)) <= _FEW_BATCHES
        for own in (np.flatnonzero(batches == k) for k in np.unique(batches)):
            if few and 0 < np.ptp(np.delete(self._t, own, 0), axis=0).min() < 1 - 1e-9:
                found[own] = self._extrapolated(own)
                continue
            block = self._inverse[:, own][:, :, own]
            errors = np.linalg.solve(block, pulls[:, own, None])[..., 0]
            # Each particle loses the credit that it had from this batch.
            surprise = ((errors * pulls[:, own]).sum(axis=1) - np.linalg.slogdet(block)[1]) / 2
            weights = self._weights * np.exp(surprise - surprise.max())
            found[own] = self._levels[own] - weights @ errors / weights.sum()
        return self._centre + found

    def _extrapolated(self, own: np.ndarray) -> Array:
        """Fit afresh without an end of a range, which had set the axis and its bend."""
        t, levels = np.delete(self._t, own, 0), np.delete(self._levels, own)
        batches = np.delete(self._batches, own) if self._named else None
        lows, spans = t.min(axis=0), np.ptp(t, axis=0)
        axes = [
            axis._replace(low=axis.low + low * axis.span, span=span * axis.span)
            for axis, low, span in zip(self._axes, lows, spans, strict=True)
        ]
        rest = Trend(axes, (t - lows) / spans, levels, self._seed, batches)
        return rest((self._t[own] - lows) / spans)[0]

    def _restrained(self, t: Array, edge: Array, level: Array) -> Array:
        """No data show how a curved axis goes on, so it may not stray far from a straight line."""
        start, straight = self._blended(edge)[0], np.zeros(len(t))
        for k, column in enumerate(self._t.T):
            if (past := t[:, k] != edge[:, k]).any():
                values, inner = np.unique(column), edge[past]
                below, above = max(values[1], _LEAST_GAP), min(values[-2], 1 - _LEAST_GAP)
                inner[:, k] = np.where(t[past, k] < 0, below, above)
                slope = (start[past] - self._blended(inner)[0]) / (edge[past, k] - inner[:, k])
                straight[past] += slope * (t - edge)[past, k]
        return start + np.clip(level - start, *np.sort(np.outer(_SLOPES, straight), axis=0))

    def _blended(self, t: Array) -> tuple[Array, Array]:
        # In pieces whose kernels stay in the processor's cache.
        pieces = min(1 + len(t) * self._inverse[..., 0].size // _CACHED, len(t))
        parts = [self._predict(part) for part in np.array_split(t, pieces)]
        level, doubt = np.concatenate(parts, axis=1)
        # Plain interpolation would take the differences between batches for the formulation's.
        shift = 0 if self._batched else self._interpolated(t) - level
        return level + _CAUTION * shift * doubt**2 / (doubt**2 + shift**2 / 2), doubt

    def _predict(self, t: Array) -> tuple[Array, Array]:
        particles, wanted = self._particles, self._particles.features(t)
        cross = particles.kernel(wanted, self._known)
        gains = cross @ self._inverse
        prior = (wanted[0] ** 2).sum(axis=-1) + (particles.smooth**2 + particles.rough**2)[..., 0]
        means, variances = gains @ self._levels, prior - (gains * cross).sum(axis=-1)
        mean = self._weights @ means
        # The mean of the roots: a few wild particles would swamp the root of the mean.
        return mean, self._weights @ np.sqrt(np.maximum(variances, 1e-12) + (means - mean) ** 2)

    def _interpolated(self, t: Array) -> Array:
        """A taut spline through the measured levels, which knows no physics."""

        def kernel(a: Array) -> Array:
            apart = distances(a, self._t) / 10
            return 100 * (1 + (a - 0.5) @ (self._t - 0.5).T + _matern(apart)) + np.exp(-apart)

        return kernel(t) @ np.linalg.solve(
            kernel(self._t) + 1e-5 * np.eye(len(self._t)), self._levels
        )


def _effects(t: Array, levels: Array) -> Array:
    """Return roughly how far each column moves the level over its range."""
    centred = t - t.mean(axis=0)
    slopes = np.linalg.solve(centred.T @ centred + 1e-2 * np.eye(t.shape[1]), centred.T @ levels)
    shares = np.abs(slopes) + (levels - centred @ slopes).std() + 0.01
    return (np.ptp(levels) + 0.02) * shares / shares.sum()
