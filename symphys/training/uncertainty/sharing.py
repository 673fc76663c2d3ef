"""Finds errors that rows share, in a batch or along a curve, and what that costs a law's fit."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.rows.neighbours import agreement, pattern
from symphys.training.rows.observations import Observations

CLEAR = 3.4
"""Independent errors agree by this many standard errors about once in 3,000 fits."""
_RARE = 1e-3
_MOST_ROWS, _MOST_JUDGED, _STRETCH = 3000, 5000, 250


class Chain(NamedTuple):
    """Places of residuals in order along curves, and whether each follows on from the last."""

    places: np.ndarray
    linked: np.ndarray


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

    def _bands(self) -> Array:
        """Return the inverse of the remembered part's correlations, which is tridiagonal."""
        gain = self.chain.linked * self.memory / (1 - self.memory**2)
        return np.array([-gain, 1 + self.memory * (gain + np.roll(gain, -1))])

    def between(self, basis: Array) -> Array:
        """Return ``basis.T @ correlations @ basis``."""
        from scipy.linalg import solveh_banded

        own = basis[self.chain.places]
        return basis.T @ basis + self.share * own.T @ (solveh_banded(self._bands(), own) - own)

    def surprise(self, columns: Array) -> float:
        """Return the restricted deviance of the last column as residuals of the others."""
        from scipy.linalg import cho_solve_banded, cholesky_banded

        inverse = self._bands()
        product = inverse[1, :, None] * columns
        product[1:] += inverse[0, 1:, None] * columns[:-1]
        product[:-1] += inverse[0, 1:, None] * columns[1:]
        root = cholesky_banded((1 - self.share) * inverse + [[0], [self.share]])
        gram = columns.T @ cho_solve_banded((root, False), product)
        gram += 1e-9 * np.diag(gram.diagonal() + 1e-30)
        *fitted, left = 2 * np.log(np.linalg.cholesky(gram).diagonal())
        volume = 2 * np.log(root[1]).sum() + self.chain.linked.sum() * math.log1p(-(self.memory**2))
        return float(volume + sum(fitted) + (len(columns) - len(fitted)) * left)


def cluster_share(rows: Observations, residuals: Array, spent: float) -> float:
    """Return the share of variance that is common to a cluster's rows, or 0 if it is not clear."""
    if rows.clusters.max() + 1 == len(rows):
        return 0.0
    from scipy.special import fdtrc

    used = rows.precisions > 0
    cells = (rows.clusters + len(rows) * np.arange(len(used))[:, None])[used]
    sizes, sums = np.bincount(cells), np.bincount(cells, residuals[used])
    count, between = np.count_nonzero(sizes), float((sums**2 / np.maximum(sizes, 1)).sum())
    freedoms = max(count - spent, 1), len(cells) - count
    if not (freedoms[1] and between):
        return 0.0
    within = max(float((residuals[used] ** 2).sum()) - between, 1e-12 * between)
    ratio = between / freedoms[0] / (within / freedoms[1])
    clear = rows.batches is not None or fdtrc(*freedoms, ratio) < _RARE
    return max(ratio - 1, 0) / (max(ratio - 1, 0) + len(cells) / count) * float(clear)


def apart(rows: Observations, residuals: Array) -> tuple[np.ndarray, Array]:
    """Return rows and residuals that, if these are noise, owe nothing to their clusters."""
    clusters, used = rows.clusters, rows.precisions > 0
    if clusters.max() + 1 == len(rows):
        return np.arange(len(rows)), residuals
    sums, counts = (
        np.array([np.bincount(clusters, own) for own in of]) for of in (residuals, used)
    )
    means = (sums / np.maximum(counts, 1))[:, clusters]
    if are_replicates(rows):
        return np.sort(np.unique(clusters, return_index=True)[1]), means
    return np.arange(len(rows)), (residuals - means) * used


def are_replicates(rows: Observations) -> bool:
    """Whether the clusters are rows with equal inputs, and no batches or runs."""
    firsts = np.unique(rows.clusters, return_index=True)[1][rows.clusters]
    columns = [rows.columns[name] for name in rows.inputs]
    return rows.batches is None and all((own[firsts] == own).all() for own in columns)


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
    kept = kept[np.arange(len(kept)) // _STRETCH % (1 + len(kept) // _MOST_JUDGED) == 0]
    if len(kept) <= CLEAR**2:
        return False, None
    scores = []
    for places, linked in _chains(rows, kept):
        ordered = values.take(places)
        scores.append(agreement(ordered[1:] * linked[1:], ordered[:-1]))
    if max(scores) > CLEAR:
        return True, list(_chains(rows, np.arange(len(rows))))[np.argmax(scores)]
    if len(rows.inputs) < 2:
        return False, None
    errors = np.divide(values, rows.precisions, out=0 * values, where=rows.precisions > 0)
    return pattern(rows.take(kept), errors[:, kept]) > CLEAR, None


def _chains(rows: Observations, kept: np.ndarray) -> Iterator[Chain]:
    """Yield the rows along each input: with the others held, then not; and in the table's order."""
    labels = [codes for _, codes in rows.groups.values()]
    labels += [] if rows.batches is None else [rows.batches]
    inputs = [rows.columns[name] for name in rows.inputs]
    orders = [(along, labels) for along in (*inputs, np.arange(len(rows)))]
    if len(inputs) > 1:
        orders += [(x, [*labels, *(k for k in inputs if k is not x)]) for x in inputs]
    if not labels and len(inputs) == len(rows.targets) == 1 and rows.precisions.all():
        # One curve, whose two orders are often the same.
        linked, along = np.arange(len(kept)) > 0, inputs[0].take(kept)
        if (along[1:] < along[:-1]).any():
            yield Chain(kept.take(np.argsort(along, kind="stable")), linked)
        yield Chain(kept, linked)
        return
    targets, places = np.nonzero(rows.precisions[:, kept])
    picks: np.ndarray = kept[places]
    for axis, held in orders:
        keys = np.array([axis[picks], *(own[picks] for own in held), targets])
        order = np.lexsort(keys)
        keys, linked = keys[1:, order], np.zeros(len(order), bool)
        linked[1:] = (keys[:, 1:] == keys[:, :-1]).all(axis=0)
        yield Chain((targets * len(rows) + picks)[order], linked)


def serial_of(chain: Chain, basis: Array, residuals: Array) -> Serial:
    """Return the correlation along curves that is likeliest, allowing for what a fit absorbs."""
    from scipy.optimize import minimize

    first = Chain(chain.places[:_MOST_ROWS], chain.linked[:_MOST_ROWS])
    columns = np.column_stack([basis[first.places], residuals[first.places]])
    longest = math.log(len(first.linked) / np.count_nonzero(~first.linked) + 1)

    def serial(x: Array) -> Serial:
        return Serial(first, x[0], math.exp(-math.exp(-x[1])))

    bounds = [(0.0, 0.9999), (-1.0, longest)]
    found = minimize(lambda x: serial(x).surprise(columns), [0.8, 1.0], bounds=bounds, tol=1e-5)
    return serial(found.x)._replace(chain=chain)
