"""Looks for points at which a claim fails: by sampling, then by following gradients downhill."""

from __future__ import annotations

import math

import numpy as np

from symphys.display import describe_point
from symphys.proof.claims.claim import Claim
from symphys.proof.claims.goals import some, within
from symphys.symbolic.atoms import Array

_SAMPLES = 4096
_STARTS = 48
_STEPS = 96
_PATIENCE = 8
_NUDGE = 1e-6
_CHECKED = 24
_REMOTE = 1e12
_EXACT_POINTS = 3
_EXACT_SECONDS = 0.1


class Search:
    """What evaluation at points has shown of a claim.

    Attributes
    ----------
    witness
        A point at which an enclosure shows that the model is valid and the claim false.
    worst, margin
        The valid point with the least margin so far, and that margin.
    obstacle
        Why the claim cannot be proved, once that is known.
    is_invalid
        Whether that is a point at which the model is invalid or has a pole.
    """

    def __init__(self, claim: Claim, seed: int = 0, refuting: bool = True) -> None:
        self.claim = claim
        self.witness: Array | None = None
        self.worst: Array | None = None
        self.margin = math.inf
        self.greatest = -math.inf
        self.obstacle: str | None = None
        self.entered = self.is_invalid = False
        self._refuting = refuting
        self._random = np.random.default_rng(seed)

    def explore(self, deadline: float, descend: bool = True) -> tuple[Array, Array]:
        """Search the whole domain. Return points and their margins, infinite if invalid."""
        scope = self.claim.scope
        count = min(_SAMPLES, 16 * self.claim.batch) if scope.free else 1
        cells = scope.cells[:, :, self._random.integers(scope.cells.shape[2], size=count)]
        shares = self._scatter(count)
        points = scope.inside(cells, shares)
        margins = self.probe(points)
        if descend and scope.free and self.claim.clock.now() < deadline:
            # Half the starts are the lowest samples. The rest keep the search out of one valley.
            low = np.argsort(margins, kind="stable")[: count // 4]
            starts = np.append(low[: _STARTS // 2], low[:: max(1, 2 * len(low) // _STARTS)])
            ends = self._descend(cells[:, :, starts], shares[:, starts], deadline)
            points, margins = np.hstack([points, ends]), np.append(margins, self.probe(ends))
        if descend and self.witness is None and self.worst is not None:
            self.probe(self._rounded(self.worst))
        return points, margins

    def _scatter(self, count: int) -> Array:
        """Draw places in a box. Half have inputs at or very near an end, where rules fail most."""
        random = self._random
        shares = random.random((len(self.claim.scope.free), count))
        moved = random.random(shares.shape) < random.uniform(-1, 1.2, count)
        gaps = 10 ** random.uniform(-9, -1, shares.shape) * (random.random(count) < 0.25)
        return np.where(moved, np.abs(shares.round() - gaps), shares)

    def _descend(self, cells: Array, shares: Array, deadline: float) -> Array:
        """Step each input against its slope, by a stride that shrinks when the slope turns."""
        scope, (sides, count) = self.claim.scope, shares.shape
        around = np.tile(cells, sides + 1)
        best, least = shares, np.full(count, np.inf)
        strides, downhill = np.full(shares.shape, 0.08), np.zeros(shares.shape)
        earlier = least
        for step in range(1, _STEPS + 1):
            nudges = np.where(shares > 0.5, -_NUDGE, _NUDGE)
            tried = shares[:, None] + np.eye(sides, sides + 1, 1)[:, :, None] * nudges[:, None]
            points = scope.inside(around, tried.reshape(sides, -1))
            margins = self._margins(points)[0].reshape(sides + 1, count)
            lost = margins[0] == np.inf
            best = np.where(margins[0] < least, shares, best)
            least = np.minimum(least, margins[0])
            ahead = np.where(
                lost, downhill, np.nan_to_num(np.sign((margins[0] - margins[1:]) * nudges))
            )
            strides *= np.where(lost | (ahead * downhill < 0), 0.4, 1.25)
            strides, downhill = np.minimum(strides, 0.3), ahead
            shares = np.clip(np.where(lost, best, shares) + strides * downhill, 0, 1)
            if step % _PATIENCE == 0:
                # Go on only while some start, at its present pace, could soon pass the goal.
                goal = 0 if self._refuting and least.min() > 0 else least.min()
                hopeful = least - 8 * (earlier - least) < goal - 1e-3 * abs(goal)
                if step >= 3 * _PATIENCE and not hopeful.any():
                    break
                earlier = least
            if self.claim.clock.now() > deadline:
                break
        return scope.inside(cells, best)

    def _rounded(self, point: Array) -> Array:
        """A strict rule often fails only where a margin is exactly zero, at a round number."""
        scope = self.claim.scope
        low, high = scope.whole
        reach = np.where(np.isfinite(high - low), high / 2 - low / 2, 1 + np.abs(point[:, None]))
        digits = np.arange(7) - np.floor(np.log10(reach))
        points = np.round(point[:, None] * 10**digits) / 10**digits
        cells = scope.cells[:, :, None]
        return points[
            :, ((cells[0] <= points[..., None]) & (points[..., None] <= cells[1])).all(0).any(1)
        ]

    def _margins(self, points: Array) -> tuple[Array, np.ndarray]:
        margins, inside, valid = self.claim.sample(points)
        self.claim.clock.charge(self.claim.sample_cost(points.shape[1]))
        self.entered |= bool(inside.any())
        return np.where(inside & valid, margins, np.inf), inside & ~valid

    def probe(self, points: Array) -> Array:
        """Take note of some points of the domain, and return their margins."""
        if not points.shape[1]:
            return np.empty(0)
        margins, invalid = self._margins(points)
        # Far out on a range without end, floats overflow where the model has a value.
        remoteness = np.abs(points[list(self.claim.scope.unbounded)]).max(axis=0, initial=0)
        invalid &= remoteness < _REMOTE
        if invalid.any():
            self.suspect(np.array([points, points])[:, :, [invalid.argmax()]])
        self.greatest = margins.max(initial=self.greatest, where=margins < np.inf)
        order = np.argsort(margins, kind="stable")
        if margins[order[0]] < self.margin:
            self.worst, self.margin = points[:, order[0]], float(margins[order[0]])
        strict = any(goal.strict for goal in self.claim.margins)
        failing = order[(margins[order] < 0) | (strict & (margins[order] == 0))]
        failing = failing[np.argsort(remoteness[failing] > _REMOTE, kind="stable")]
        if self._refuting and len(failing):
            self._confirm(points[:, failing[:: math.ceil(len(failing) / _CHECKED)]])
        return margins

    def _confirm(self, points: Array) -> None:
        """Keep the first point whose failure is not an effect of rounding."""
        claim, count, boxes = self.claim, points.shape[1], np.array([points, points])
        values = claim.enclose(boxes, forms=False)
        claim.clock.charge(claim.cost(count) / 2)
        failed = some([goal.fails(values) for goal in claim.margins], count)
        failed &= claim.is_valid(values, count) & claim.is_inside(boxes)
        if failed.any():
            found = points[:, failed.argmax()]
            if self.witness is None or self.margin_at(found) < self.margin_at(self.witness):
                self.witness = found

    def try_exactly(self) -> None:
        """Look by algebra for a round point at which a strict margin is exactly zero."""
        claim, scope = self.claim, self.claim.scope
        if self.worst is None or not any(goal.strict for goal in within(claim.margins)):
            return
        points = self._rounded(self.worst)
        margins = self._margins(points)[0]
        tiny = np.unique(points[:, np.abs(margins) <= 1e-12 * abs(self.greatest)], axis=1)
        for point in tiny.T[:_EXACT_POINTS]:
            held = scope.narrowed({name: (at, at) for name, at in scope.named(point).items()})
            deadline = claim.clock.now() + _EXACT_SECONDS
            there = Claim(held, (), deadline, claim.clock, claim.statement)
            for goal in within(there.margins):
                there.restate(goal)
            fails = any(np.all(goal.fails(there.reasoner)) for goal in there.margins)
            box = np.array([point, point])[:, :, None]
            if fails and claim.is_inside(box) & claim.is_valid(claim.enclose(box, forms=False), 1):
                self.witness = point
                return

    def margin_at(self, point: Array) -> float:
        return float(self.claim.sample(point[:, None])[0][0])

    def suspect(self, box: Array, otherwise: str | None = None) -> None:
        """Record why the claim cannot be proved on a point or a box too small to split."""
        if self.obstacle is None and (otherwise or self.claim.is_inside(box).all()):
            cause = self.claim.obstacle(box)
            self.is_invalid, cause = bool(cause), cause or otherwise
            low, high = box[:, :, 0]
            point = self.claim.scope.named(np.clip(0, low, high))
            self.obstacle = cause and f"{cause} at {describe_point(point) or 'every point'}"
