"""The work on one part of a proof, which any thread, process or machine can do."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from threading import Event
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from symphys.model.rules import as_rules
from symphys.proof.claims.claim import Claim
from symphys.proof.claims.scope import Scope
from symphys.proof.claims.twins import twins
from symphys.proof.clocks import Clock, WorkClock
from symphys.proof.search.closing import Closer
from symphys.proof.search.judging import cuts_needed, halved, judge
from symphys.symbolic.atoms import Array

_PROBES = 8
_NARROWEST_IN_SINGLES = 2.0**-12
"""A side cut below this share of the domain may be waiting for more digits."""


class Boxes(NamedTuple):
    """Boxes, each with a lower bound on the margin inside it."""

    boxes: Array
    bounds: Array

    @property
    def size(self) -> int:
        return len(self.bounds)

    def take(self, index: slice | np.ndarray) -> Boxes:
        if isinstance(index, slice):
            return Boxes(self.boxes[:, :, index], self.bounds[index])
        # Indexing would lay the result out box by box, which slows all that follows.
        rows = np.flatnonzero(index) if index.dtype == bool else index
        return Boxes(self.boxes.take(rows, axis=2), self.bounds[rows])


def joined(piles: Sequence[Boxes]) -> Boxes:
    return Boxes(*(np.concatenate(parts, axis=-1) for parts in zip(*piles, strict=True)))


class Plan(NamedTuple):
    """A round's parts. Each judges up to ``steps`` batches, or until ``room`` boxes are open."""

    parts: int
    batch: int
    steps: int
    room: int


class Outcome(NamedTuple):
    """What became of some boxes.

    Attributes
    ----------
    pieces, stuck
        The boxes that are still open, and those that cutting cannot help.
    probes, doubtful
        Points at which the margin may be least, and points at which the model may be invalid.
    proved, outside
        The volumes on which the claim holds, and on which the conditions do not.
    bound
        The least margin that is possible in the boxes that are no longer open.
    cost
        About how many seconds the work takes on an idle core.
    """

    pieces: Boxes
    stuck: Boxes
    probes: Array
    doubtful: Array
    judged: int = 0
    proved: float = 0.0
    outside: float = 0.0
    bound: float = math.inf
    cost: float = 0.0


@dataclass(frozen=True)
class Cutter:
    """Judges boxes and cuts the open ones. What it returns depends on nothing but the boxes.

    A thread cannot be killed, so those that share a cutter leave their work once ``stop`` is set.
    """

    claim: Claim
    closer: Closer | None = None
    twin: tuple[int, Claim] | None = None
    singles: bool = False
    stop: Event = field(default_factory=Event, compare=False)

    @property
    def judged(self) -> Claim:
        """The claim itself, or the twin that has taken its place, which is held with its number."""
        return self.twin[1] if self.twin else self.claim

    def step(self, pile: Boxes, floor: float | None) -> Outcome:
        """Judge one batch. With a ``floor``, a box holds once its margin cannot be below that."""
        claim, scope, boxes, closer = self.judged, self.claim.scope, pile.boxes, self.closer
        with np.errstate(all="ignore"):
            singles = self.singles and scope.widths(boxes).min(initial=1) > _NARROWEST_IN_SINGLES
            found = judge(claim, boxes, floor, singles=singles)
            holds = (
                found.holds if floor is None else found.holds | found.valid & (pile.bounds >= floor)
            )
            holds &= ~found.outside
            cost = claim.cost(pile.size)
            if closer and (rest := found.valid & ~found.outside & ~holds).any():
                met = {goal: mask[rest] for goal, mask in found.met.items()}
                holds[rest] = closer.holds(boxes[:, :, rest], met)
                cost += 2 * closer.ways * claim.cost(int(rest.sum()))
            if closer and scope.unbounded and (rest := ~found.outside & ~holds).any():
                holds[rest], spent = closer.tails(boxes[:, :, rest])
                cost += spent
            bounds = np.maximum(found.bound, np.where(found.valid, pile.bounds, -np.inf))
            abandoned = found.invalid & found.inside
            rows = np.flatnonzero(~(holds | found.outside | abandoned))
            # A small batch costs as much as a larger one, so it is cut several times over.
            least = min(int(math.log2(claim.small_batch / max(len(rows), 1))), 5)
            scores = found.scores[:, rows]
            times = np.maximum(cuts_needed(scores, found.shortfall[rows]), least)
            pieces, parents, stuck = halved(
                scope, pile.take(rows).boxes, scores, times, bool(closer)
            )
            abandoned[rows[stuck]] = True
            worst = rows[np.argpartition(bounds[rows], min(_PROBES, len(rows)) - 1)[:_PROBES]]
            corners = (np.sign(np.nan_to_num(found.downhill[:, worst])) + 1) / 2
            centres = scope.inside(boxes[:, :, worst], 0.5)
            return Outcome(
                Boxes(pieces, bounds[rows[parents]]),
                Boxes(boxes, bounds).take(abandoned),
                np.hstack([centres, scope.inside(boxes[:, :, worst], corners)]),
                centres[:, ~found.valid[worst]],
                pile.size,
                scope.volume(pile.take(holds).boxes),
                scope.volume(boxes[:, :, found.outside]),
                bounds.min(initial=np.inf, where=holds | abandoned),
                cost,
            )

    def work(self, pile: Boxes, floor: float | None, plan: Plan, seconds: float) -> Outcome:
        """Judge the batches of one part, always of the boxes that are nearest to holding."""
        clock, batch, none = self.claim.clock.apart(), plan.batch, pile.take(slice(0))
        deadline = clock.now() + seconds
        outcomes = [Outcome(none, none, none.boxes[0], none.boxes[0])]
        while pile.size and len(outcomes) <= plan.steps and clock.now() < deadline:
            order = (
                np.argsort(pile.bounds, kind="stable")
                if pile.size > batch
                else np.arange(pile.size)
            )
            outcome = self.step(pile.take(order[-batch:]), floor)
            clock.charge(outcome.cost)
            pile = joined([pile.take(order[:-batch]), outcome.pieces])
            outcomes.append(outcome._replace(pieces=none))
            if outcome.stuck.size or pile.size > plan.room or self.stop.is_set():
                break
        _, stuck, probes, doubtful, judged, proved, outside, bounds, costs = zip(
            *outcomes, strict=True
        )
        return Outcome(
            pile,
            joined(stuck),
            np.hstack(probes),
            np.hstack(doubtful),
            sum(judged),
            sum(proved),
            sum(outside),
            min(bounds),
            sum(costs),
        )

    @cached_property
    def name(self) -> str:
        return f"symphys-{uuid4()}"

    @cached_property
    def _recipe(self) -> tuple[Any, ...]:
        claim = self.claim
        scope = json.dumps(replace(claim.scope, rows=None, near=None).to_dict())
        ways = (bool(self.closer), self.twin and self.twin[0], self.singles)
        return scope, tuple(map(str, claim.rules)), claim.is_reasoned, type(claim.clock), *ways

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, self._recipe


@lru_cache(maxsize=4)
def _rebuilt(
    scope: str,
    rules: tuple[str, ...],
    reasoned: bool,
    clock: type[Clock],
    closes: bool,
    twin: int | None,
    singles: bool,
) -> Cutter:
    """A worker reasons about a claim once, however many parts of it arrive."""
    deadline = math.inf if reasoned else -math.inf
    with np.errstate(all="ignore"):
        claim = Claim(Scope.from_dict(json.loads(scope)), as_rules(rules), deadline, clock())
        known = [] if twin is None else list(enumerate(twins(claim, WorkClock())))
        other = next((each for each in known if each[0] == twin), None)
        return Cutter(claim, Closer(claim) if closes else None, other, singles)
