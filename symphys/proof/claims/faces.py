"""Closes boxes on which a margin is least on a face, and is met there.

No enclosure of a whole box can do so where the margin touches zero, or where the box has no end.
"""

import numpy as np

from symphys.proof.claims.claim import Claim
from symphys.proof.claims.goals import every
from symphys.proof.enclosures.expressions import Knowledge
from symphys.symbolic.atoms import Array, Slope, symbol

_FAR = 1e300


class Faces:
    """The slopes of a claim's one margin along each side of its domain."""

    def __init__(self, claim: Claim, deadline: float) -> None:
        self._claim, scope, margin = claim, claim.scope, symbol(claim.margins[0].name)
        slopes = claim.statement.about([(Slope(margin, symbol(x)), False) for x in scope.free])
        self._slopes = Claim(scope, (), deadline, claim.clock, slopes)
        for goal in self._slopes.margins:
            self._slopes.restate(goal)
        known = claim.reasoner.knowledge.ranges
        self._signs = {x: known[x] for x in map(symbol, scope.free) if x in known}

    def holds(self, boxes: Array) -> np.ndarray:
        claim, count, faces = self._claim, boxes.shape[2], boxes.copy()
        sides = [self._signs.get(symbol(name)) for name in claim.scope.free]
        for position, sign in enumerate(sides):
            if sign:
                faces[:, position] = np.clip(faces[:, position], sign.low, sign.high)
        # The way to a face must meet the conditions. They may leave out only where an input is 0.
        conditions = claim.enclose_conditions(faces, knowledge=Knowledge(self._signs))
        usable = every([goal.holds(conditions) for goal in claim.conditions], count)
        usable &= claim.is_valid(claim.enclose(faces, forms=False), count)
        gradients = self._slopes.enclose(faces)
        for position, (goal, sign) in enumerate(zip(self._slopes.margins, sides, strict=True)):
            slope, (low, high) = gradients.named(goal.name).range, faces[:, position]
            first = (low, np.where(np.isinf(low), np.minimum(high, -_FAR), low))
            last = (np.where(np.isinf(high), np.maximum(low, _FAR), high), high)
            face = np.where(slope.low >= 0, first, np.where(slope.high <= 0, last, (low, high)))
            is_left_out = bool(sign and sign.nonzero) & (face == 0).all(axis=0)
            faces[:, position] = np.where(is_left_out, (low, high), face)
        return usable & claim.margins[0].holds(claim.enclose(faces))
