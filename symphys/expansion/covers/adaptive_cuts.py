"""The default strategy: hunt for each cell's worst error, and cut the axis that causes it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from symphys.display import progress
from symphys.expansion.covers import chebyshev
from symphys.expansion.covers.tiling import Status, Tiling, middle
from symphys.expansion.regions.bisection import bisect
from symphys.expansion.series.error_search import (
    Patches,
    batches,
    embedded,
    pattern,
    place,
    scattered,
    worst_of,
)
from symphys.symbolic.atoms import Array

_POOL = 2**18
_BLAMED_POINTS = 12
_RESPONSIBLE = 0.5
"""An axis is responsible for an error if it matters at least this much beside the worst axis."""
_ALONE = 0.95
_CURABLE = 0.7
_SHORTEST_PEEL = 1 / 16
_PEEL_STEPS = 7
_PROVABLE = 0.8
"""A proof needs room between the true error and the tolerance."""


class Hunt:
    """Refines a tiling, a level at a time.

    A cell's own samples thin out as cells grow, so a dense pool of points over the whole domain
    is shared among them, to catch narrow bumps. Each failure's worst place joins the pool, so
    that what a cell has found its halves cannot forget.
    """

    def __init__(self, tiling: Tiling, economise: bool) -> None:
        self.tiling, self.gauge = tiling, tiling.gauge
        self.allowed = _PROVABLE if tiling.certifier else self.gauge.headroom
        moving = tiling.table.moving
        shares = embedded(moving, scattered(sum(moving), _POOL))
        self.pool = place(tiling.partition.low[:1], tiling.partition.high[:1], shares)[:, 0]
        self.pool_values = self.gauge.values(self.pool)
        self.economise = economise and chebyshev.affordable(tiling.table)
        own = chebyshev.nodes(tiling.table).shape[2] if self.economise else len(tiling.table)
        self.samples = pattern(moving).shape[2] + own

    def run(self) -> None:
        tiling = self.tiling
        nodes = np.zeros(1, np.intp)
        while len(nodes) and not tiling.late:
            # The cells of a level are consecutive nodes.
            owners = tiling.partition.locate(self.pool) - nodes[0]
            live = np.flatnonzero(owners >= 0)
            live = live[np.argsort(owners[live], kind="stable")]
            self.pool, self.pool_values = self.pool[:, live], self.pool_values[live]
            owners = owners[live]
            failures = []
            stage = f"Cover, {len(tiling.partition.leaves):,} of at most {tiling.max_cells:,} cells"
            for rows in progress(batches(len(nodes), self.samples), stage):
                if tiling.late:
                    return
                mine = slice(*np.searchsorted(owners, [rows.start, rows.stop]))
                failures.append(self._examine(nodes[rows], mine, owners[mine] - rows.start))
            failed, errors, places, blame = map(np.concatenate, zip(*failures, strict=True))
            self.pool = np.hstack([self.pool, places.T])
            self.pool_values = np.r_[self.pool_values, self.gauge.values(places.T)]
            nodes = self._cut(failed, errors, blame)

    def _examine(self, nodes: np.ndarray, mine: slice, owners: np.ndarray) -> tuple[Array, ...]:
        """Cover the cells that pass at some degree, the lowest first, and describe the rest."""
        tiling, gauge = self.tiling, self.gauge
        low, high = tiling.partition.low[nodes], tiling.partition.high[nodes]
        candidates = self._candidates(low, high)
        pool, pool_values = self.pool[:, mine], self.pool_values[mine]
        # The last sample is a slot for the worst point that the pool or a climb finds.
        shares = pattern(tiling.table.moving)
        points = place(low, high, np.dstack([shares, shares[:, :, :1]]))
        values = gauge.values(points)
        errors = np.zeros(values.shape)
        open_ = ~np.all(np.isnan(values), axis=1)
        open_[owners[np.isfinite(pool_values)]] = True
        tiling.give_up(nodes[~open_], Status.UNDEFINED, np.zeros(low[~open_].shape, bool))

        def passing() -> np.ndarray:
            return open_ & (errors.max(axis=1) <= self.allowed)

        for degree in tiling.degrees:
            patches = candidates(degree)
            errors[open_] = gauge.between(values[open_], patches[open_].at(points[:, open_]))
            asked = np.flatnonzero(passing()[owners])
            found = gauge.between(pool_values[asked], patches.owned(pool[:, asked], owners[asked]))
            np.maximum.at(errors[:, -1], owners[asked], found)
            peaks = asked[found == errors[owners[asked], -1]]
            points[:, owners[peaks], -1] = pool[:, peaks]
            values[owners[peaks], -1] = pool_values[peaks]
            if len(rows := np.flatnonzero(passing())):
                worst, places = gauge.climb(patches[rows], points[:, rows], errors[rows])
                errors[rows, -1], points[:, rows, -1] = worst, places
                values[rows, -1] = gauge.values(places)
                rows = np.flatnonzero(passing())
                open_[rows] = ~tiling.accept(nodes[rows], patches[rows], errors[rows, -1])
        places, worst = worst_of(points[:, open_], errors[open_], 1)
        plain = tiling.expanded(nodes[open_], tiling.table.degree)
        blame = self._blame(plain, points[:, open_], values[open_])
        return nodes[open_], worst[:, 0], places[:, :, 0].T, blame

    def _candidates(self, low: Array, high: Array) -> Callable[[int], Patches]:
        """Return a function from a degree to the polynomials that these boxes would have."""
        table = self.tiling.table
        if not self.economise:
            return self.tiling.about(middle(low, high), low, high, table.degree).truncated
        values = self.gauge.values(place(low, high, chebyshev.nodes(table)))
        return partial(chebyshev.economised, low, high, values, table)

    def _glance(self, low: Array, high: Array) -> Array:
        """Estimate the error that some boxes would have as cells, with no hunt."""
        shares, worst = pattern(self.tiling.table.moving), np.empty(len(low))
        for rows in batches(len(low), self.samples):
            ends = low[rows], high[rows]
            patches = self._candidates(*ends)(self.tiling.table.degree)
            worst[rows] = self.gauge.errors(patches, place(*ends, shares)).max(axis=1)
        return worst / self.allowed

    def _blame(self, patches: Patches, points: Array, values: Array) -> Array:
        """Score each axis by how much the Taylor polynomial's worst errors change when it does.

        That is halfway to the centre, as after a cut. In a cell torn by a hole or a zero, it is to
        the centre or the other side, to see along which axes that matters.
        """
        gauge = self.gauge
        finite = np.isfinite(patches.coefficients)
        patches = replace(patches, coefficients=np.where(finite, patches.coefficients, 0))
        torn = np.ptp(gauge.kinds(values), axis=1, keepdims=True) > 0
        points, errors = worst_of(points, gauge.between(values, patches.at(points)), _BLAMED_POINTS)
        kinds = gauge.kinds(gauge.values(points))
        blame, across = np.zeros(patches.low.shape), np.resize([-1, 0], _BLAMED_POINTS)
        for axis in patches.table.axes:
            moved, centre = points.copy(), patches.centres[:, [axis]]
            moved[axis] = centre + (points[axis] - centre) * np.where(torn, across, 0.5)
            after = gauge.values(moved)
            with np.errstate(invalid="ignore"):
                change = np.abs(gauge.between(after, patches.at(moved)) - errors).clip(max=errors)
            change[~np.isfinite(change)] = 0
            blame[:, axis] = np.where(torn, gauge.kinds(after) != kinds, change).sum(axis=1)
        return blame

    def _cut(self, nodes: np.ndarray, errors: Array, blame: Array) -> np.ndarray:
        """Split the failed cells, the worst first if the budget is short. Return their halves."""
        tiling = self.tiling
        widths = tiling.widths(nodes)
        shares = tiling.shares(widths)
        uncertified = errors <= self.allowed
        blameless = uncertified | ~blame.any(axis=1)
        # Of axes that matter alike, as across a slanting ridge, cut the longest.
        scores = np.where(blameless[:, None], shares, blame * shares**0.1)
        responsible = (scores >= _RESPONSIBLE * scores.max(axis=1, keepdims=True)) & (shares > 0)
        wide = widths >= 2 * tiling.least_widths
        choices = responsible & wide
        # A cell is singular only if the axes that cannot be cut would fail it by themselves.
        rows = np.flatnonzero(~choices.any(axis=1) & wide.any(axis=1) & ~uncertified)
        low, high = tiling.partition.low[nodes], tiling.partition.high[nodes]
        flat = [np.where(wide, middle(low, high), end)[rows] for end in (low, high)]
        rows = rows[self._glance(*flat) <= _CURABLE]
        choices[rows] = wide[rows]
        stuck = ~choices.any(axis=1)
        singular = stuck & ~uncertified
        tiling.give_up(nodes[singular], Status.SINGULAR, responsible[singular])
        rows = np.flatnonzero(~stuck)
        rows = np.sort(rows[np.argsort(-errors[rows], kind="stable")[: tiling.room]])
        axes = np.where(choices, scores + 1e-12 * shares, -1)[rows].argmax(axis=1)
        alone = scores[rows, axes] >= _ALONE * scores[rows].sum(axis=1)
        return tiling.split(nodes[rows], axes, self._where(nodes[rows], axes, errors[rows], alone))

    def _where(
        self, nodes: np.ndarray, axes: np.ndarray, errors: Array, alone: np.ndarray
    ) -> Array:
        """Return the share of its side at which to cut each cell.

        When one axis is alone to blame and a few parts will do, the cut peels off the longest
        piece that passes, which along a line makes the fewest cells.
        """
        tiling = self.tiling
        least = tiling.least_widths[axes] / tiling.widths(nodes)[np.arange(len(nodes)), axes]
        # The error of degree d falls as the width to the power d + 1. If that calls for three
        # parts, halving would end in four.
        parts = (errors / self.allowed) ** (1 / (tiling.table.degree + 1))
        shares = np.select([np.ceil(parts) == 3, np.ceil(parts) == 5], [1 / 3, 0.4], 0.5)
        rows = np.flatnonzero(alone & (parts > 1) & (parts * _SHORTEST_PEEL < 1))
        low, high = tiling.partition.low[nodes[rows]], tiling.partition.high[nodes[rows]]
        along = np.eye(low.shape[1], dtype=bool)[axes[rows]]

        def measure(share: Array) -> Array:
            return (
                self._glance(low, np.where(along, low + (high - low) * share[:, None], high)) * 1.02
            )

        piece = bisect(measure, len(rows), _PEEL_STEPS)[-1].passing
        shares[rows] = np.where((piece >= _SHORTEST_PEEL) & (piece < 1), piece, shares[rows])
        return shares.clip(least, 1 - least)
