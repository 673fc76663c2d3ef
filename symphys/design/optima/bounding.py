"""Closes in on a least value from both sides: by checked points, and by proved bounds."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from symphys.data.columns import Label
from symphys.design.optima.descent import conflict, descend, prices
from symphys.design.optima.landscape import Landscape
from symphys.model.rules import Rule
from symphys.proof.claims.claim import Claim
from symphys.proof.ranges import Least
from symphys.symbolic.atoms import Array

_FIRST_STARTS, _LATER_STARTS = 8, 2
_FIRST_BOXES, _GROWTH = 256, 3
_SAME, _CLOSE = 1e-10, 1e-7
_LOWEST_BOXES = 64
_BOXES_TO_A_BOUND = 1000


class Contender:
    """One group's best checked ``point``, its ``value``, and a ``bound`` on all its points."""

    def __init__(
        self,
        landscape: Landscape,
        labels: dict[str, Label],
        deadline: float,
        hint: Array | None = None,
    ) -> None:
        self.landscape, self.labels, self._deadline = landscape, labels, deadline
        scope = replace(landscape.scope, where=landscape.checkable())
        self._checker = Claim(scope, [Rule(f"({landscape.objective}) >= 0")], deadline)
        self.point: Array | None = None
        self.value = self._reached = math.inf
        self.least: Least | None = None
        self._bounding = self._is_plain = False
        if hint is not None:
            self._improve(hint[:, None], 1)
        self._improve(landscape.sample, _FIRST_STARTS if hint is None else _LATER_STARTS)

    def _improve(self, points: Array, count: int) -> None:
        for start in self.landscape.ranked(points, count).T:
            self._offer(start)
            if time.monotonic() < self._deadline:
                self._descend(start)
        if self.point is not None and self.landscape.scope.near is None:
            # A search stops just short of a limit such as x >= 0, which a round number meets.
            low, high = self.landscape.scope.whole[:, :, 0]
            unit = 10 ** (8 - np.floor(np.log10(high / 2 - low / 2)))
            self._offer((np.round(self.point * unit) / unit).clip(low, high))

    def _descend(self, start: Array) -> None:
        """Offer a local optimum, unless another start has led to one as good, as most do."""
        points = descend(self.landscape, start, self._deadline)
        if (first := next(points, None)) is not None:
            value = float(self.landscape(first[:, None])[0, 0])
            size = min(self.landscape.sizes[0], abs(value))
            if value < self._reached and any(map(self._offer, chain([first], points))):
                # If only a point well inside passed the check, another start may do better.
                is_close = self.value - value < _CLOSE * size
                self._reached = value - _SAME * size if is_close else self._reached

    def _offer(self, point: Array) -> bool:
        """Keep a better point if it is shown to be allowed. Return False if it fails that check."""
        value = float(self.landscape(point[:, None])[0, 0])
        if not value < self.value:
            return True
        claim, box = self._checker, np.array([point, point])[:, :, None]
        if not (claim.is_inside(box) & claim.is_valid(claim.enclose(box, forms=False), 1)).all():
            return False
        if not self.landscape.allows(point):
            return False
        self.point, self.value = point, value
        return True

    def _relaxed(self) -> str:
        """Return an expression that equals the objective wherever the conditions hold.

        A box that straddles a binding condition gets only a first-order bound from the objective.
        The Lagrangian is never above the objective at an allowed point and is flat at the optimum,
        so the greater of the two is the same there, with bounds of second order.
        """
        plain = f"({self.landscape.objective})"
        if (
            self._is_plain
            or self.point is None
            or not (weights := prices(self.landscape, self.point))
        ):
            return plain
        return f"max({plain}, {plain} - ({self.landscape.combination(weights)}))"

    def begin(self, n_jobs: int, tol: float, bounding: bool) -> None:
        """Start a proof of a bound, or else only of there being no allowed point."""
        scope, self._bounding = self.landscape.scope, bounding
        if self.point is None and (weights := conflict(self.landscape)):
            # The conditions imply their weighted sum, which rules out boxes that each alone cannot.
            implied = Rule(f"{self.landscape.combination(weights)} >= 0")
            scope = replace(scope, where=(*scope.where, implied))
        rule = Rule(f"{self._relaxed() if bounding else 0} >= 0")
        self.least = Least(scope, rule, {**self.labels}, self._deadline, n_jobs, tol)

    @property
    def bound(self) -> float:
        """No allowed point has a lower value. It is infinite if there is no allowed point."""
        if not self.least:
            return -math.inf
        return self.least.bound if self._bounding or self.least.bound == math.inf else -math.inf

    @property
    def judged(self) -> int:
        return self.least.splitter.judged if self.least else 0

    def retreat(self, n_jobs: int, tol: float) -> None:
        """Start again with the plain objective, if the relaxed one leaves boxes with no bound."""
        lost = self.least and self.least.splitter.bound == -math.inf
        if lost and self._bounding and not self._is_plain and self.judged > _BOXES_TO_A_BOUND:
            self._is_plain = True
            self.begin(n_jobs, tol, True)

    def is_done(self, goal: float) -> bool:
        return bool(self.least and self.least.splitter.is_over) or self.bound >= goal

    def advance(self, goal: float, deadline: float) -> float:
        """Split further, and search from the worst boxes. Return the time spent on compiling."""
        assert self.least
        splitter, search, scope = self.least.splitter, self.least.search, self.landscape.scope
        splitter.goal, waited = goal, search.claim.load_kernel()
        self._deadline += waited
        splitter.run(deadline + waited, max(_FIRST_BOXES, _GROWTH * splitter.judged))
        points = scope.inside(splitter.lowest(_LOWEST_BOXES), 0.5)
        if search.worst is not None:
            points = np.column_stack([points, search.worst])
        if points.shape[1]:
            self._improve(points, _LATER_STARTS)
        return waited


def allowed_gap(best: Contender, tol: float) -> float:
    """Return a share of the best value, kept within reach of how much the objective varies."""
    spread, size = float(best.landscape.sizes[0]), abs(best.value)
    return tol * min(max(size, 1e-3 * spread), spread) + 1e-12 * size


def close_in(
    contenders: Sequence[Contender], deadline: float, tol: float, n_jobs: int
) -> Contender:
    """Return the best contender, once no bound is far below its value or the time is over."""
    bounding = None
    while True:
        best = min(contenders, key=lambda own: own.value)
        if bounding != (best.point is not None):
            bounding = best.point is not None
            for own in contenders:
                if own.bound < math.inf:
                    own.begin(n_jobs, tol, bounding)
        # A margin under the allowed gap lets a slightly better point be found without a new round.
        goal = math.inf if best.point is None else best.value - 0.99 * allowed_gap(best, tol)
        waiting = [own for own in contenders if not own.is_done(goal)]
        if not waiting or time.monotonic() >= deadline:
            return best
        weakest = min(waiting, key=lambda own: (own.bound, own.judged))
        deadline += weakest.advance(goal, deadline)
        weakest.retreat(n_jobs, tol)
