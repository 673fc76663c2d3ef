"""Finds errors that rows share, in a batch or along a curve, and what that costs a law's fit."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.rows.curves import Chain, Curves
from symphys.training.rows.neighbours import agreement, pattern_at
from symphys.training.rows.observations import Observations
from symphys.training.rows.points import firsts_of

CLEAR = 3.4
"""Independent errors agree by this many standard errors about once in 3,000 fits."""
_RARE = 1e-3
_MOST_ROWS, _MOST_JUDGED, _STRETCH = 3000, 5000, 250
_FEW = range(7, 25)
"""So few residuals can hardly agree by `CLEAR` standard errors."""
_STEPS = 1e-5 * np.eye(3, 2, -1)


class Serial(NamedTuple):
    """A ``share`` of the variance keeps ``memory`` of itself from one row to the next."""

    chain: Chain
    share: float
    memory: float

    @property
    def inflation(self) -> float:
        """The factor on the variance of the mean of one curve."""
        rows = len(self.chain.linked) / np.count_nonzero(~self.chain.linked)
        return 1 + self.share * (min((1 + self.memory) / (1 - self.memory), rows) - 1)

    def _bands(self) -> tuple[Array, Array]:
        """Return the inverse of the remembered part's correlations, which is tridiagonal."""
        beside = self.chain.linked[1:] * (-self.memory / (1 - self.memory**2))
        diagonal = np.ones(len(self.chain.linked))
        diagonal[1:] -= (lent := self.memory * beside)
        diagonal[:-1] -= lent
        return diagonal, beside

    def between(self, basis: Array) -> Array:
        """Return ``basis.T @ correlations @ basis``."""
        from scipy.linalg import lapack

        own = basis.T.take(self.chain.places, axis=1).T
        remembered = lapack.dptsv(*self._bands(), own)[2] - own
        return basis.T @ basis + self.share * (own.T @ remembered)

    def surprise(self, columns: Array) -> float:
        """Return the restricted deviance of the last of some rows as residuals of the others."""
        from scipy.linalg import lapack

        (diagonal, beside), rest = self._bands(), 1 - self.share
        product = diagonal * columns
        product[:, 1:] += beside * columns[:, :-1]
        product[:, :-1] += beside * columns[:, 1:]
        matrix = rest * diagonal + self.share, rest * beside
        pivots, _, solved, _ = lapack.dptsv(*matrix, product.T, True, True, True)
        gram = columns.dot(solved)
        gram.flat[:: len(gram) + 1] += 1e-9 * (gram.diagonal() + 1e-30)
        *fitted, left = (2 * np.log(lapack.dpotrf(gram)[0].diagonal())).tolist()
        links = np.count_nonzero(self.chain.linked)
        volume = np.log(pivots).sum() + links * math.log1p(-(self.memory**2))
        return float(volume + sum(fitted) + (len(pivots) - len(fitted)) * left)


def cluster_share(rows: Observations, residuals: Array, spent: float) -> float:
    """Return the share of variance that is common to a cluster's rows, or 0 if it is not clear."""
    if rows.are_apart:
        return 0.0
    from scipy.special import fdtrc

    used = rows.precisions > 0
    cells = (rows.clusters + len(rows) * np.arange(len(used))[:, None])[used]
    sizes, sums = np.bincount(cells), np.bincount(cells, values := residuals[used])
    count, between = np.count_nonzero(sizes), float(sums.dot(sums / np.maximum(sizes, 1)))
    freedoms = max(count - spent, 1), len(cells) - count
    if not (freedoms[1] and between):
        return 0.0
    within = max(float(values.dot(values)) - between, 1e-12 * between)
    ratio = between / freedoms[0] / (within / freedoms[1])
    clear = rows.batches is not None or fdtrc(*freedoms, ratio) < _RARE
    return max(ratio - 1, 0) / (max(ratio - 1, 0) + len(cells) / count) * float(clear)


def apart(rows: Observations, residuals: Array) -> tuple[np.ndarray, Array]:
    """Return rows and residuals that, if these are noise, owe nothing to their clusters."""
    if rows.are_apart:
        return np.arange(len(rows)), residuals
    clusters, used = rows.clusters, rows.precisions > 0
    means = np.empty(residuals.shape)
    for place in range(len(means)):
        sums, counts = np.bincount(clusters, residuals[place]), np.bincount(clusters, used[place])
        means[place] = (sums / np.maximum(counts, 1)).take(clusters)
    if rows.are_replicates:
        firsts = firsts_of(clusters)
        return np.sort(firsts[firsts < len(rows)]), means
    return np.arange(len(rows)), (residuals - means) * used


def correlated(
    rows: Observations, residuals: Array, basis: Array | None = None
) -> tuple[bool, Chain | None]:
    """Return whether residuals are plainly not noise, and the curves along which most so.

    Batches pull a fit along its ``basis``, in shape (targets, rows, columns). That is no pattern.
    """
    kept, values = apart(rows, residuals)
    if rows.batches is not None and basis is not None and basis.size:
        pulls = np.array([apart(rows, own)[1] for own in np.moveaxis(basis, 2, 0)])
        sizes = np.linalg.lstsq(pulls.reshape(len(pulls), -1).T, values.ravel(), rcond=1e-8)[0]
        values = values - np.tensordot(sizes, pulls, 1)
    # In a large table, stretches of consecutive rows show what the whole would.
    if (every := 1 + len(kept) // _MOST_JUDGED) > 1:
        places = (np.arange(0, len(kept), every * _STRETCH)[:, None] + np.arange(_STRETCH)).ravel()
        kept = kept[places[places < len(kept)]]
    if len(kept) < _FEW.start:
        return False, None
    curves, best, clearest = Curves(rows, kept), CLEAR, None
    for along, held in curves.kinds():
        places, linked = curves.chain(along, held)
        ordered = values.take(places)
        if (score := agreement(ordered[1:] * linked[1:], ordered[:-1])) > best:
            best, clearest = score, (along, held)
        elif not clearest and len(ordered) in _FEW and _is_smooth(ordered, linked):
            clearest = along, held
    if clearest:
        return True, Curves(rows, np.arange(len(rows))).chain(*clearest)
    if len(rows.inputs) < 2 or len(kept) <= CLEAR**2:
        return False, None
    return pattern_at(rows, kept, values) > CLEAR, None


def _is_smooth(ordered: Array, linked: np.ndarray) -> bool:
    """Whether second differences are as small as those of noise are once in 3,000 fits."""
    triples = linked[2:] & linked[1:-1]
    bends = (ordered[2:] - 2 * ordered[1:-1] + ordered[:-2])[triples]
    if (count := len(bends)) < _FEW.start - 2:
        return False
    # The limit follows simulated normal errors round their mean.
    middles, limit = np.append(ordered[1:-1][triples], ordered[[0, -1]]), 1.7 + 55 / (count - 2.6)
    return bool(middles.dot(middles) / (count + 2) > limit * bends.dot(bends) / (6 * count))


def serial_of(chain: Chain, basis: Array, residuals: Array) -> Serial:
    """Return the correlation along curves that is likeliest, allowing for what a fit absorbs."""
    from scipy.optimize import minimize

    first = Chain(chain.places[:_MOST_ROWS], chain.linked[:_MOST_ROWS])
    columns = np.vstack([basis.T.take(first.places, axis=1), residuals[first.places]])
    longest = math.log(len(first.linked) / np.count_nonzero(~first.linked) + 1)

    def serial(x: Array) -> Serial:
        # In the logarithms of the forgotten share and of the length, the valley is straight.
        return Serial(first, -math.expm1(-x[0]), math.exp(-math.exp(-x[1])))

    def surprise(x: Array) -> tuple[float, Array]:
        here, *moved = (serial(x + step).surprise(columns) / scale for step in _STEPS)
        return here, (np.array(moved) - here) / _STEPS.max()

    bounds, scale = [(0.0, math.log(1e4)), (-1.0, longest)], math.sqrt(len(first.linked))
    options = {"ftol": 0, "gtol": 0.03 / scale, "maxfun": 30}
    found = minimize(surprise, [1.0, 1.0], jac=True, bounds=bounds, options=options)
    return serial(found.x)._replace(chain=chain)
