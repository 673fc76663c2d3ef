"""Bounds and splits boxes until a claim is proved on all of them, refuted, or out of time.

Which boxes are judged together depends on the counts alone, never on the clock or the number of
workers, so a run that finishes gives the same result everywhere.
"""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from symphys.proof.search.counterexamples import Search
from symphys.proof.search.parts import Boxes, Cutter, Outcome, Plan, joined
from symphys.proof.search.reviewing import Reviewer
from symphys.proof.search.workers import outcomes_of
from symphys.symbolic.atoms import Array

_MOST_VALUES = 2**24
"""The boxes that wait or are being worked on take at most about this many doubles: 128 MB."""
_WIDE_VALUES = 2**19
"""Until the waiting boxes take this many doubles, the oldest go first; afterwards the newest."""
_STEPS_A_PART = (6, 32)
_PARTS = (4, 64)
_BATCHES_ALONE = 6
_BEAM = 24
_BOXES_PAST_OBSTACLE = 1500
_FIRST_REVIEW = 1000
_STUCK_KEPT = 128


class Splitter:
    """A branch and bound over the boxes of a claim, which can be stopped and run on.

    With a ``tolerance`` it brackets the least margin instead of proving its sign, and a box is
    closed once its bound reaches ``goal``, if that has been set.
    """

    def __init__(self, search: Search, n_jobs: int, tolerance: float | None = None) -> None:
        self.search, self.claim = search, search.claim
        self.judged = 0
        self.goal: float | None = None
        self._n_jobs, self._tolerance = n_jobs, tolerance
        self._proved = self._outside = 0.0
        self._bound = self._budget = math.inf
        self._next_dive = 4096
        cells = self.claim.scope.cells
        self._piles = deque([Boxes(cells, np.full(cells.shape[2], -np.inf))])
        self._lent: deque[Boxes] = deque()
        self._box_values = 2 * cells.shape[1] + 1
        self._newest_first = False
        self._cutter = Cutter(self.claim)
        self._next_review = 0 if tolerance is None else math.inf
        self._reviewer = Reviewer(search)
        self._stuck = self._piles[0].take(slice(0))

    @property
    def is_complete(self) -> bool:
        """Whether every box has been closed."""
        return not (self._piles or self._lent or self._stuck.size)

    @property
    def uses_algebra(self) -> bool:
        return bool(self._cutter.closer or self._cutter.twin)

    @property
    def has_points(self) -> bool:
        return self._bound < math.inf

    @property
    def share(self) -> float:
        """The share of the domain on which the claim is proved."""
        scope = self.claim.scope
        inside = scope.volume(scope.cells) - self._outside
        return min(self._proved / inside, 1.0) if inside > 0 else 0.0

    @property
    def bound(self) -> float:
        """A lower bound on the margin over the whole domain."""
        return float(min([self._bound, *(pile.bounds.min() for pile in self._piles + self._lent)]))

    @property
    def is_over(self) -> bool:
        """Whether more time would not help."""
        return (
            not (self._piles or self._lent)
            or self.search.witness is not None
            or self.judged >= self._budget
        )

    @property
    def floor(self) -> float | None:
        """With a tolerance, the bound that a box must reach."""
        least, greatest = self.search.margin, self.search.greatest
        if self._tolerance is None:
            return None
        if self.goal is not None:
            return self.goal
        return least - self._tolerance * (greatest - least) - 1e-12 * abs(least)

    def run(self, deadline: float, most: float = math.inf) -> float:
        """Work until the deadline, or until ``most`` boxes have been judged.

        Time that goes into compiling puts the deadline off, and is returned.
        """
        batch, end, self._reviewer.delay = self.claim.batch, deadline, 0.0
        self._piles.extend(self._lent)
        self._lent.clear()
        while not self.is_over and self.judged < most and self.claim.clock.now() < deadline:
            if self.judged >= self._next_review and not self.search.obstacle:
                self._review()
                deadline = end + self._reviewer.delay
            waiting = sum(pile.size for pile in self._piles)
            if self.search.obstacle:
                self._budget = min(
                    self._budget,
                    self.judged + min(_BOXES_PAST_OBSTACLE, 20 * batch, 8 / self.claim.cost(1)),
                )
            elif max(waiting, self.judged // 8) >= self._next_dive:
                self._next_dive *= 16
                self._dive(deadline)
                if self.search.witness is None:
                    self.search.explore(deadline)
                continue
            if not self._newest_first and waiting * self._box_values > _WIDE_VALUES:
                # Easy boxes go on top, so that a timeout leaves as much proved as it can.
                pile = joined(self._piles)
                self._piles = deque([pile.take(np.argsort(pile.bounds, kind="stable"))])
                self._newest_first = True
            elif not self._newest_first and self._tolerance is not None and waiting > batch:
                # The lowest boxes go first, so that a timeout leaves the best bound that it can.
                pile = joined(self._piles)
                self._piles = deque([pile.take(np.argsort(-pile.bounds, kind="stable"))])
            # A box that is judged leaves a few at most, so a round gets only a share of the room.
            room = (_MOST_VALUES // self._box_values - waiting) // 4
            plan = self._plan(waiting, room, deadline)
            if plan.parts > 1 and self.judged > _BATCHES_ALONE * batch and not self.search.obstacle:
                self._share_out(min(waiting, plan.parts * plan.batch), plan, deadline)
            else:
                self._lend(min(waiting, batch, max(16, room // 8)))
                self._absorb(self._cutter.step(self._lent[0], self.floor))
        return self._reviewer.delay

    def lowest(self, count: int) -> Array:
        """Return the boxes of lowest bound among those that are not closed."""
        return _lowest(joined([self._stuck, *self._piles, *self._lent]), count).boxes

    def _review(self) -> None:
        before = self._cutter
        self._cutter = self._reviewer.reviewed(before, joined(self._piles), self.judged)
        self._next_review = max(4 * self.judged, _FIRST_REVIEW)
        if self._cutter.twin and not before.twin:
            # The cuts so far were chosen for another margin, and would only multiply the work.
            cells = self.claim.scope.cells
            self._piles = deque([Boxes(cells, np.full(cells.shape[2], -np.inf))])
            self._proved = self._outside = 0.0

    def _plan(self, waiting: int, room: int, deadline: float) -> Plan:
        """A round does half the work so far: first in more parts, and then in longer ones."""
        claim = self.claim
        share = 4 if self.judged < _PARTS[1] * claim.batch else 2
        batch = max(claim.batch // share, min(claim.batch, 2 * claim.small_batch))
        batches = self.judged // (2 * batch)
        wanted = int(np.clip(batches // _STEPS_A_PART[0], *_PARTS))
        parts = min(wanted, room // (2 * batch), 8 * waiting // batch)
        steps = int(np.clip(batches // max(parts, 1), *_STEPS_A_PART))
        parts = min(parts, claim.clock.affords(deadline, steps * claim.cost(batch)))
        return Plan(parts, batch, steps, 2 * room // max(parts, 1))

    def _share_out(self, count: int, plan: Plan, deadline: float) -> None:
        self._lend(count)
        taken, search = self._lent[0], self.search
        # Dealt like cards, the parts are alike in difficulty and end together.
        piles = [taken.take(slice(start, None, plan.parts)) for start in range(plan.parts)]
        self._lent = deque(piles)
        outcomes = outcomes_of(self._cutter, piles, self.floor, plan, deadline, self._n_jobs)
        for outcome in outcomes:
            if search.witness is None:
                self._absorb(outcome)
        self._piles.extend(self._lent)
        self._lent.clear()

    def _lend(self, count: int) -> None:
        """Set boxes aside for work. Should it be interrupted, they still count as open."""
        taken, piles = [], self._piles.copy()
        while count:
            pile = piles.pop() if self._newest_first else piles.popleft()
            if pile.size > count:
                rest, pile = pile.take(slice(-count)), pile.take(slice(-count, None))
                # A view would keep the whole pile in memory.
                whole = rest.bounds.base
                rest = joined([rest]) if whole is not None and whole.size > 2 * rest.size else rest
                (piles.append if self._newest_first else piles.appendleft)(rest)
            taken.append(pile)
            count -= pile.size
        self._lent.append(joined(taken[::-1]))
        self._piles = piles

    def _absorb(self, outcome: Outcome) -> None:
        if outcome.pieces.size:
            self._piles.append(outcome.pieces)
        if outcome.stuck.size:
            self._stuck = _lowest(joined([self._stuck, outcome.stuck]), _STUCK_KEPT)
        self._bound = min(self._bound, outcome.bound)
        self._lent.popleft()
        self.judged += outcome.judged
        self._proved += outcome.proved
        self._outside += outcome.outside
        self._inspect(outcome)

    def _inspect(self, outcome: Outcome) -> None:
        """Try the most suspicious points, and learn from any box that is stuck."""
        self.claim.clock.charge(outcome.cost)
        self.search.probe(outcome.probes)
        if outcome.doubtful.size:
            self.search.suspect(np.array([outcome.doubtful[:, :1]] * 2))
        if outcome.stuck.size:
            box, bound = outcome.stuck.take(slice(1))
            cause = "the margin cannot be told from zero, or changes at a kink,"
            if bound[0] == -math.inf:
                cause = "the margin has no lower bound, as at a kink that bends the wrong way,"
            self.search.suspect(box, cause)

    def _dive(self, deadline: float) -> None:
        """Follow only the worst boxes down, to meet a violation or an obstacle early."""
        pile, search = joined(self._piles), self.search
        while pile.size and search.witness is None and not search.obstacle:
            order = np.argsort(pile.bounds, kind="stable")
            # Among equal bounds a spread of boxes is likelier to keep hold of a pole.
            tied = order[pile.bounds[order] <= pile.bounds[order[min(_BEAM, pile.size) - 1]]]
            outcome = self._cutter.step(pile.take(tied[:: max(1, len(tied) // _BEAM)]), self.floor)
            self._inspect(outcome)
            pile = outcome.pieces
            if self.claim.clock.now() > deadline:
                return


def _lowest(pile: Boxes, count: int) -> Boxes:
    return pile.take(np.argsort(pile.bounds, kind="stable")[:count])
