"""Bounds and splits boxes until a claim is proved on all of them, refuted, or out of time."""

from __future__ import annotations

import math
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from symphys.proof.judging import halved, holds_on_faces, judge
from symphys.proof.search import Search
from symphys.symbolic.atoms import Array

_WIDE_VALUES = 2**21
"""Until the waiting boxes take this many doubles, the oldest go first; afterwards the newest."""
_MOST_VALUES = 2**24
_BATCHES_A_CORE = 6
_SMALL_BATCH = 128
_BEAM = 24
_PROBES = 8
_BOXES_PAST_OBSTACLE = 4000
_TOUCHING = 1e-6


class Pile(NamedTuple):
    """Boxes, each with a lower bound on the margin inside it."""

    boxes: Array
    bounds: Array

    @property
    def size(self) -> int:
        return len(self.bounds)

    def take(self, index: slice | np.ndarray) -> Pile:
        return Pile(self.boxes[:, :, index], self.bounds[index])


def joined(piles: list[Pile]) -> Pile:
    return Pile(*(np.concatenate(parts, axis=-1) for parts in zip(*piles, strict=True)))


class Outcome(NamedTuple):
    """What became of one batch. ``bound`` is the least among the boxes that were closed."""

    pieces: Pile
    stuck: Pile
    proved: float
    outside: float
    bound: float
    probes: Array
    doubtful: Array


class Splitter:
    """A branch and bound over the boxes of a claim.

    With a ``tolerance`` it brackets the least margin instead of proving its sign.
    """

    def __init__(self, search: Search, tolerance: float | None = None) -> None:
        self.search, self.claim, self.tolerance = search, search.claim, tolerance
        self.judged = 0
        self.has_points = False
        self.is_complete = False
        self._proved = self._outside = 0.0
        self._bound = math.inf
        cells = self.claim.scope.cells
        self._piles = deque([Pile(cells, np.full(cells.shape[2], -np.inf))])
        self._waiting = cells.shape[2]
        self._box_values = 2 * cells.shape[1] + 1
        self._newest_first = False
        touching = tolerance is None and abs(search.margin) <= _TOUCHING * search.greatest
        affordable = not self.claim.networks or cells.shape[1] <= 2
        self._slopes = self.claim.slopes() if touching and affordable else None

    @property
    def share(self) -> float:
        """The share of the domain on which the claim is proved."""
        return 1.0 if self.is_complete else min(self._proved / max(1 - self._outside, 1e-300), 1.0)

    @property
    def bound(self) -> float:
        """A lower bound on the margin over the whole domain."""
        return float(min([self._bound, *(pile.bounds.min() for pile in self._piles)]))

    def run(self, deadline: float) -> None:
        search, budget, next_dive = self.search, math.inf, 4096
        with ThreadPoolExecutor(thread_name_prefix="symphys") as threads:
            while self._piles and search.witness is None and time.monotonic() < deadline:
                if search.obstacle:
                    budget = min(budget, self.judged + _BOXES_PAST_OBSTACLE)
                    if self.judged >= budget:
                        return
                elif self._waiting >= next_dive:
                    next_dive *= 16
                    self._dive(deadline)
                    continue
                self._round(threads, budget - self.judged)
        self.is_complete = not self._piles and search.witness is None and not search.obstacle

    def _round(self, threads: ThreadPoolExecutor, most: float) -> None:
        if not self._newest_first and self._waiting * self._box_values > _WIDE_VALUES:
            # Easy boxes go on top, so that a timeout leaves as much proved as it can.
            pile = joined(list(self._piles))
            self._piles = deque([pile.take(np.argsort(pile.bounds, kind="stable"))])
            self._newest_first = True
        batch, room = self.claim.batch, _MOST_VALUES // self._box_values - self._waiting
        cores = _cores() if self._waiting > batch else 1
        count = int(min(self._waiting, most, batch * cores * _BATCHES_A_CORE, max(16, room // 8)))
        taken = self._take(count)
        size = math.ceil(count / (cores * math.ceil(count / (batch * cores))))
        batches = [taken.take(slice(start, start + size)) for start in range(0, count, size)]
        # Should the round be interrupted, its boxes still count against the bound.
        closed, self._bound = self._bound, min(self._bound, taken.bounds.min())
        outcomes = []
        for start in range(0, len(batches), cores * _BATCHES_A_CORE):
            wave = batches[start : start + cores * _BATCHES_A_CORE]
            outcomes += (threads.map if len(wave) > 1 else map)(self._step, wave)
        for outcome in outcomes:
            if outcome.pieces.size:
                self._piles.append(outcome.pieces)
            self._waiting += outcome.pieces.size
            self._proved += outcome.proved
            self._outside += outcome.outside
            self.has_points |= outcome.bound < math.inf
        self._bound = min(closed, *(outcome.bound for outcome in outcomes))
        self.judged += count
        self._inspect(outcomes)

    def _take(self, count: int) -> Pile:
        taken = []
        self._waiting -= count
        while count:
            pile = self._piles.pop() if self._newest_first else self._piles.popleft()
            if pile.size > count:
                rest, pile = pile.take(slice(-count)), pile.take(slice(-count, None))
                (self._piles.append if self._newest_first else self._piles.appendleft)(rest)
            taken.append(pile)
            count -= pile.size
        return joined(taken[::-1])

    def _step(self, pile: Pile) -> Outcome:
        claim, scope, search, boxes = self.claim, self.claim.scope, self.search, pile.boxes
        floor = None
        if self.tolerance is not None:
            floor = search.margin - self.tolerance * (search.greatest - search.margin)
            floor -= 1e-12 * abs(search.margin)
        with np.errstate(all="ignore"):
            found = judge(claim, boxes, floor)
            holds = found.holds & ~found.outside
            if self._slopes and (candidates := found.valid & found.inside & ~holds).any():
                holds[candidates] = holds_on_faces(claim, self._slopes, boxes[:, :, candidates])
            bounds = np.maximum(found.bound, np.where(found.valid, pile.bounds, -np.inf))
            abandoned = found.invalid & found.inside
            rows = np.flatnonzero(~(holds | found.outside | abandoned))
            # A small batch costs as much as a larger one, so it is cut several times over.
            times = max(1, min(5, int(math.log2(min(_SMALL_BATCH, claim.batch) / max(len(rows), 1)))))
            pieces, parents, stuck = halved(
                scope, boxes[:, :, rows], found.scores[:, rows], times, bool(self._slopes)
            )
            abandoned[rows[stuck]] = True
            worst = rows[np.argpartition(bounds[rows], min(_PROBES, len(rows)) - 1)[:_PROBES]]
            corners = (np.sign(np.nan_to_num(found.downhill[:, worst])) + 1) / 2
            centres = scope.inside(boxes[:, :, worst], 0.5)
            return Outcome(
                Pile(pieces, bounds[rows[parents]]),
                Pile(boxes, bounds).take(abandoned),
                scope.volume(boxes[:, :, holds]),
                scope.volume(boxes[:, :, found.outside]),
                bounds.min(initial=np.inf, where=holds | abandoned),
                np.hstack([centres, scope.inside(boxes[:, :, worst], corners)]),
                centres[:, ~found.valid[worst]],
            )

    def _inspect(self, outcomes: list[Outcome]) -> None:
        """Try the most suspicious points of some batches, and learn from any box that is stuck."""
        self.search.probe(np.hstack([outcome.probes for outcome in outcomes]))
        for outcome in outcomes:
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
        pile, search = joined(list(self._piles)), self.search
        while pile.size and search.witness is None and not search.obstacle:
            order = np.argsort(pile.bounds, kind="stable")
            # Among equal bounds a spread of boxes is likelier to keep hold of a pole.
            tied = order[pile.bounds[order] <= pile.bounds[order[min(_BEAM, pile.size) - 1]]]
            outcome = self._step(pile.take(tied[:: max(1, len(tied) // _BEAM)]))
            self._inspect([outcome])
            pile = outcome.pieces
            if time.monotonic() > deadline:
                return


def _cores() -> int:
    from joblib import cpu_count

    return cpu_count()
