"""The default strategy: hunt for each cell's worst error, and cut the axis that causes it."""

from dataclasses import replace

import numpy as np

from symphys.expansion import economy
from symphys.expansion.gauge import (
    HEADROOM,
    Patches,
    batches,
    embedded,
    pattern,
    place,
    scattered,
    worst_of,
)
from symphys.expansion.monomials import MOST_DEGREE, fits
from symphys.expansion.tiling import Status, Tiling
from symphys.symbolic.atoms import Array

_POOL = 2**18
_FOLDED_DEGREES = 2
_BLAMED_POINTS = 12
_RESPONSIBLE = 0.5
"""An axis is responsible for an error if it matters at least this much beside the worst axis."""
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
        self.allowed = _PROVABLE if tiling.certifier else HEADROOM
        self.top = self._source_degree() if economise else tiling.table.degree
        moving = tiling.table.moving
        shares = embedded(moving, scattered(sum(moving), _POOL))
        self.pool = place(tiling.partition.low[:1], tiling.partition.high[:1], shares)[:, 0]
        self.pool_values = self.gauge.values(self.pool)
        self.economise = economise and len(tiling.table) ** 2 <= economy.MOST_ENTRIES

    def _source_degree(self) -> int:
        table = self.tiling.table
        for top in range(min(table.degree + _FOLDED_DEGREES, MOST_DEGREE), table.degree, -1):
            affordable = fits(len(table.axes), top)
            if affordable and len(table) * len(table.truncated(top)) <= economy.MOST_ENTRIES:
                return top
        return table.degree

    def run(self) -> None:
        tiling = self.tiling
        nodes = np.zeros(1, np.intp)
        samples = max(pattern(tiling.table.moving).shape[2], len(tiling.table) // 2)
        while len(nodes) and not tiling.late:
            # The cells of a level are consecutive nodes.
            owners = tiling.partition.locate(self.pool) - nodes[0]
            live = np.flatnonzero(owners >= 0)
            live = live[np.argsort(owners[live], kind="stable")]
            self.pool, self.pool_values = self.pool[:, live], self.pool_values[live]
            owners = owners[live]
            failures = []
            for rows in batches(len(nodes), samples):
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
        series = tiling.expanded(nodes, self.top)
        pool, pool_values = self.pool[:, mine], self.pool_values[mine]
        # The last sample is a slot for the cell's worst point in the pool.
        shares = pattern(tiling.table.moving)
        points = place(series.low, series.high, np.dstack([shares, shares[:, :, :1]]))
        values = gauge.values(points)
        anywhere = np.isfinite(values).any(axis=1)
        anywhere[owners[np.isfinite(pool_values)]] = True
        tiling.give_up(nodes[~anywhere], Status.UNDEFINED, np.zeros_like(series.low[~anywhere]) > 0)
        left = np.flatnonzero(anywhere)
        for degree in tiling.degrees:
            fitted = economy.economised if self.economise else Patches.truncated
            patches = fitted(series, degree)
            errors = np.zeros(values.shape)
            errors[left] = gauge.between(values[left], patches[left].at(points[:, left]))
            hopeful = anywhere & (errors.max(axis=1) <= self.allowed)
            asked = np.flatnonzero(hopeful[owners])
            found = gauge.between(pool_values[asked], patches.owned(pool[:, asked], owners[asked]))
            np.maximum.at(errors[:, -1], owners[asked], found)
            peaks = asked[found == errors[owners[asked], -1]]
            points[:, owners[peaks], -1], values[owners[peaks], -1] = (
                pool[:, peaks],
                pool_values[peaks],
            )
            rows = np.flatnonzero(anywhere & (errors.max(axis=1) <= self.allowed))
            if len(rows):
                worst, places = gauge.climb(patches[rows], points[:, rows], errors[rows])
                errors[rows, -1], points[:, rows, -1] = worst, places
                values[rows, -1] = gauge.values(places)
                rows = rows[worst <= self.allowed]
                anywhere[rows[tiling.accept(nodes[rows], patches[rows], errors[rows, -1])]] = False
            left = np.flatnonzero(anywhere)
        places, worst = worst_of(points[:, left], errors[left], 1)
        plain = series.truncated(tiling.table.degree)[left]
        blame = self._blame(plain, points[:, left], values[left])
        return nodes[left], worst[:, 0], places[:, :, 0].T, blame

    def _blame(self, patches: Patches, points: Array, values: Array) -> Array:
        """Score each axis by how much the worst errors change when it alone is changed.

        That is halfway to the centre, as after a cut. Where the model has no value, it is to the
        other side of the cell, to see along which axes that matters.
        """
        gauge = self.gauge
        finite = np.isfinite(patches.coefficients)
        patches = replace(patches, coefficients=np.where(finite, patches.coefficients, 0))
        holed = np.isnan(values).any(axis=1)[:, None]
        points, errors = worst_of(points, gauge.between(values, patches.at(points)), _BLAMED_POINTS)
        blame = np.zeros(patches.low.shape)
        for axis in patches.table.axes:
            moved, centre = points.copy(), patches.centres[:, [axis]]
            moved[axis] = centre + (points[axis] - centre) * np.where(holed, -1, 0.5)
            after = gauge.errors(patches, moved)
            with np.errstate(invalid="ignore"):
                change = np.abs(after - errors).clip(max=errors)
            flipped = np.isinf(after) != np.isinf(errors)
            blame[:, axis] = np.where(np.isinf(errors).any(1)[:, None], flipped, change).sum(axis=1)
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
        choices = responsible & (widths >= 2 * tiling.least_widths)
        stuck = ~choices.any(axis=1)
        singular = stuck & ~uncertified
        tiling.give_up(nodes[singular], Status.SINGULAR, responsible[singular])
        rows = np.flatnonzero(~stuck)
        rows = np.sort(rows[np.argsort(-errors[rows], kind="stable")[: tiling.room]])
        axes = (scores * choices)[rows].argmax(axis=1)
        # The error of degree d falls as the width to the power d + 1. If that calls for three
        # parts, halving would end in four.
        parts = np.ceil((errors[rows] / self.allowed) ** (1 / (tiling.table.degree + 1)))
        parts = np.minimum(parts, widths[rows, axes] // tiling.least_widths[axes])
        return tiling.split(
            nodes[rows], axes, np.select([parts == 3, parts == 5], [1 / 3, 0.4], 0.5)
        )
