"""Takes up further ways to close boxes, once they seem worth their cost."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from symphys.proof.claims.claim import Claim
from symphys.proof.claims.twins import twins
from symphys.proof.clocks import WorkClock
from symphys.proof.enclosures.network_sizes import fits_singles
from symphys.proof.search.closing import Closer
from symphys.proof.search.counterexamples import Search
from symphys.proof.search.judging import judge
from symphys.proof.search.parts import Boxes, Cutter
from symphys.symbolic.atoms import Array

_TOUCHING = 1e-9
_MOST_SIDES = 3
"""With a network in more inputs, its slopes cost more than they close."""
_TRIED = 128
_BOXES_FOR_IDENTITY = 5000
_SECONDS_IN_DOUBLES = 0.5
"""A proof that takes less work than this never waits for a second kernel to compile."""
_LOSS = 0.15


class Reviewer:
    """Chooses how the boxes of a claim are judged, from what the search has seen so far.

    ``delay`` is the time that has gone into compiling, which no limit counts.
    """

    def __init__(self, search: Search) -> None:
        self._search, self._claim = search, search.claim
        self.delay = 0.0

    @cached_property
    def _twins(self) -> list[Claim]:
        found = twins(self._claim, clock := WorkClock())
        self._claim.clock.charge(clock.now())
        return found

    def reviewed(self, cutter: Cutter, waiting: Boxes, judged: int) -> Cutter:
        boxes = waiting.boxes[:, :, :: max(1, waiting.size // _TRIED)]
        cutter = self._with_algebra(cutter, boxes, judged)
        singles = self._can_spare_digits(cutter, boxes, judged)
        return cutter if singles == cutter.singles else replace(cutter, singles=singles)

    def _can_spare_digits(self, cutter: Cutter, boxes: Array, judged: int) -> bool:
        """Whether a proof is long, and what singles would lose is small beside its least margin."""
        claim = cutter.judged
        is_long = claim.cost(judged) > _SECONDS_IN_DOUBLES
        if (
            cutter.closer
            or claim.doubts
            or not (is_long and any(map(fits_singles, claim.networks)))
        ):
            return False
        self.delay += self._claim.load_kernel(singles=True)
        self._claim.clock.charge(2 * claim.cost(boxes.shape[2]))
        doubles, singles = (judge(claim, boxes, singles=each).bound for each in (False, True))
        least = claim.sample(claim.scope.inside(boxes, 0.5))[0].min()
        least = least if cutter.twin else min(least, self._search.margin)
        # The loss grows with a box's own error, beside which a small part does not matter.
        return bool(np.all(doubles - singles < _LOSS * (least - np.minimum(doubles, 0))))

    def _with_algebra(self, cutter: Cutter, boxes: Array, judged: int) -> Cutter:
        search, claim, scope = self._search, self._claim, self._claim.scope
        identities = [goal for goal in claim.margins if goal.name in claim.statement.identities]
        if judged > _BOXES_FOR_IDENTITY and not all(g.holds(claim.reasoner) for g in identities):
            search.obstacle = search.obstacle or "algebra does not show that its sides are equal"
        touching = search.margin <= _TOUCHING * search.greatest or scope.unbounded
        if touching and (not claim.networks or len(scope.free) <= _MOST_SIDES):
            search.try_exactly()
            if cutter.closer or search.witness is not None:
                return cutter
            claim.clock.charge((closer := Closer(claim)).clock.now())
            return Cutter(claim, closer)
        if cutter.closer or cutter.twin or not judged or not self._twins:
            return cutter
        closed = [self._closed(twin, boxes) for twin in self._twins]
        # A twin that closes as many has fewer factors to mislead the choice of cuts.
        if max(closed) < max(self._closed(claim, boxes), 1):
            return cutter
        return Cutter(claim, None, (best := int(np.argmax(closed)), self._twins[best]))

    def _closed(self, claim: Claim, boxes: Array) -> int:
        self._claim.clock.charge(claim.cost(boxes.shape[2]))
        found = judge(claim, boxes)
        return int(np.sum(found.holds & ~found.outside))
