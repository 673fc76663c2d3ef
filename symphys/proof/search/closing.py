"""Closes boxes that a margin's own enclosure cannot: by other forms of it, faces and anchors."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from symphys.errors import SymphysError
from symphys.proof.claims.anchors import Anchor
from symphys.proof.claims.claim import Claim
from symphys.proof.claims.faces import Faces
from symphys.proof.claims.goals import Goal, every, some, within
from symphys.proof.claims.statement import Margin, Statement
from symphys.proof.clocks import WorkClock
from symphys.proof.search.zeros import zeros
from symphys.symbolic.atoms import Array, symbol

_SECONDS, _SECONDS_EACH = 6.0, 0.6
"""Of counted work, so that every worker arrives at the same closer."""
_MOST_ANCHORS = 6
_MOST_TAILS = 4
_TAIL_SECONDS = 0.1

Assumed = tuple[Margin, ...]


class Closer:
    """Further ways to meet each goal of a claim, for where a margin touches zero."""

    def __init__(self, claim: Claim) -> None:
        self.claim, self.clock = claim, WorkClock()
        self._ways: dict[tuple[Goal, Assumed], list[Claim | Faces | Anchor]] = {}
        for goal in claim.margins:
            self._study(goal, ())

    @property
    def _deadline(self) -> float:
        return min(self.clock.now() + _SECONDS_EACH, _SECONDS)

    def _claim(self, statement: Statement) -> Claim:
        return Claim(self.claim.scope, (), self._deadline, self.clock, statement)

    def _study(self, goal: Goal, assumed: Assumed) -> None:
        for member in goal.members:
            self._study(member, assumed + _otherwise(goal, member))
        ways = self._ways[goal, assumed] = []
        if goal.members or np.all(goal.holds(self.claim.reasoner)) or self.clock.now() > _SECONDS:
            return
        strict = bool(goal.strict)
        # A derivative that no rule asked for may be past a limit, or have no value.
        with suppress(SymphysError):
            own = self._claim(self.claim.statement.about([(symbol(goal.name), strict)], assumed))
            other = own.restate(own.margins[0])
            known = own.reasoner.knowledge.ranges.get(symbol(goal.name))
            if known and known.holds(strict):
                ways.append(own)
                return
            forms = [] if other is None else [self._claim(own.statement.about([(other, strict)]))]
            ways += [own] * bool(assumed) + forms
            for form in [own, *forms]:
                ways.append(Faces(form, self._deadline))
                for places in islice(zeros(form), _MOST_ANCHORS):
                    if (anchor := Anchor(form, places, self._deadline)).is_sound:
                        ways.append(anchor)

    @property
    def ways(self) -> int:
        return sum(map(len, self._ways.values()))

    def holds(self, boxes: Array, met: Mapping[Goal, np.ndarray]) -> np.ndarray:
        """Return which boxes hold, of some that are valid, given the goals that each has met."""
        holds = np.ones(boxes.shape[2], bool)
        for goal in self.claim.margins:
            holds &= self._meets(goal, (), boxes, met, holds)
        return holds

    def _meets(
        self,
        goal: Goal,
        assumed: Assumed,
        boxes: Array,
        met: Mapping[Goal, np.ndarray],
        wanted: np.ndarray,
    ) -> np.ndarray:
        holds = met[goal].copy()
        if goal.members:
            members = [
                self._meets(each, assumed + _otherwise(goal, each), boxes, met, wanted & ~holds)
                for each in goal.members
            ]
            return holds | (some if goal.is_choice else every)(members, len(holds))
        for way in self._ways[goal, assumed]:
            if (rows := wanted & ~holds).any():
                holds[rows] = way.holds(boxes[:, :, rows])
        return holds

    def tails(self, boxes: Array) -> tuple[np.ndarray, float]:
        """Reason afresh on a few boxes without end, where intervals subtract infinities.

        Returns which hold, and the cost.
        """
        scope, clock = self.claim.scope, WorkClock()
        holds, endless = np.zeros(boxes.shape[2], bool), np.isinf(boxes).sum(axis=(0, 1)) > 0
        widest = np.argsort(-scope.widths(boxes).prod(axis=0), kind="stable")
        for index in widest[endless[widest]][:_MOST_TAILS]:
            sides = dict(zip(scope.free, map(tuple, boxes[:, :, index].T.tolist()), strict=True))
            part = replace(scope, box=scope.box | sides)
            own = Claim(part, (), clock.now() + _TAIL_SECONDS, clock, self.claim.statement)
            for goal in within(own.margins):
                own.restate(goal)
            holds[index] = own.is_evident
        return holds, clock.now()


def _otherwise(goal: Goal, member: Goal) -> Assumed:
    """One alternative need hold only where the others fail."""
    others = [each for each in goal.members if each != member and not each.members]
    return tuple((-symbol(each.name), not each.strict) for each in others) * goal.is_choice
