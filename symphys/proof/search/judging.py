"""Judges a batch of boxes, and cuts those that are still open where it helps their bound most."""

from __future__ import annotations

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from symphys.proof.claims.claim import Claim
from symphys.proof.claims.goals import Goal, every, lowest, some, within
from symphys.proof.claims.scope import Scope
from symphys.proof.enclosures.affine import Form, shares
from symphys.proof.enclosures.expressions import Evaluator
from symphys.symbolic.atoms import Array

_NARROWEST = 2.0**-50
"""No side is cut below this share of the domain."""
_SLOPE_WEIGHT = 0.2
_GAIN = 0.6
"""A cut removes about this much of a side's share of the radius."""
_MOST_CUTS_AHEAD = 3


class Judgement(NamedTuple):
    """For each box: what is certain, a lower bound on its margin, and the promise of each side.

    ``shortfall`` is the share of the margin's radius that has to go before the box can hold.
    ``met`` says where each goal holds, the members of others included.
    """

    holds: np.ndarray
    fails: np.ndarray
    invalid: np.ndarray
    outside: np.ndarray
    inside: np.ndarray
    valid: np.ndarray
    bound: Array
    scores: Array
    downhill: Array
    shortfall: Array
    met: dict[Goal, np.ndarray]


def judge(
    claim: Claim,
    boxes: Array,
    floor: float | None = None,
    leaning: bool = True,
    singles: bool = False,
) -> Judgement:
    """Judge boxes. With a ``floor``, a box holds once its margin cannot be below that."""
    count = boxes.shape[2]
    values = claim.enclose(boxes, leaning=leaning, singles=singles)
    conditions = claim.enclose_conditions(boxes)
    lows = [lowest(goal, values) for goal in claim.margins]
    met = [goal.holds(values) for goal in claim.margins] if floor is None else [lows[0] >= floor]
    valid = claim.is_valid(values, count)
    scores = np.zeros(boxes.shape[1:])
    for goal, holds in zip(claim.margins, met, strict=True):
        scores += ~holds * _promise(goal, values)
    if floor is not None and claim.conditions and (own := _deciding(claim.margins[0], values)):
        # A margin that is narrow beside its shortfall cannot close a box; only a condition can.
        scores *= np.fmin(1, 2 * own.radius / np.abs(floor - lows[0]))
    for goal in claim.doubts:
        scores += ~goal.holds(values) * _promise(goal, values)
    for goal in claim.conditions:
        scores += ~goal.holds(conditions) * _promise(goal, conditions) / 2
    # A form that has no value cannot tell that one side has been cut enough.
    scores = np.where(valid, scores, scores * claim.scope.widths(boxes))
    form = _deciding(claim.margins[0], values)
    # What is known holds wherever the conditions do, so a box that contradicts it is outside.
    known = values.knowledge.ranges if claim.conditions else {}
    empty = [own.range.low > own.range.high for key, own in values.values.items() if key in known]
    return Judgement(
        holds=valid & every(met, count),
        fails=valid & some([goal.fails(values) for goal in claim.margins], count),
        invalid=some([goal.fails(values) for goal in claim.doubts], count),
        outside=some([*(goal.fails(conditions) for goal in claim.conditions), *empty], count),
        inside=every([goal.holds(conditions) for goal in claim.conditions], count),
        valid=valid,
        bound=np.where(valid, reduce(np.minimum, lows), -np.inf),
        scores=scores * np.isfinite(boxes).all(axis=(0, 1)),
        downhill=-form.slopes if form else scores * 0,
        shortfall=((floor or 0) - lows[0]) / (form.radius if form else np.full(count, np.inf)),
        met={goal: every([goal.holds(values)], count) for goal in within(claim.margins)},
    )


def _deciding(goal: Goal, values: Evaluator) -> Form | None:
    """Return a goal's form. Of several members, that of the one on which each box depends."""
    forms = [form for each in goal.members if (form := _deciding(each, values))]
    if len(forms) < max(len(goal.members), 1):
        return values.named(goal.name).form
    room = np.nan_to_num([form.centre / form.radius for form in forms])
    chosen = room.argmax(axis=0) if goal.is_choice else room.argmin(axis=0)
    if goal.is_choice and (own := values.named(goal.name)).form:
        # The alternatives may do more together than any does alone.
        alone = reduce(np.maximum, [lowest(each, values) for each in goal.members])
        chosen = np.where(own.range.low > alone, len(forms), chosen)
        forms.append(own.form)
    fields = zip(*((f.centre, f.slopes, f.error, f.blame) for f in forms), strict=True)
    masks = [chosen == place for place in range(len(forms))]
    return Form(*(np.select(masks, field) for field in fields))


def _promise(goal: Goal, values: Evaluator) -> Array | float:
    form = _deciding(goal, values)
    if form is None:
        return 0.0
    weights = form.blame + _SLOPE_WEIGHT * np.abs(form.slopes)
    return np.fmax(shares(weights), 0)


def cuts_needed(scores: Array, shortfall: Array) -> np.ndarray:
    """Return how often to cut each box, so that pieces with no chance of holding are not judged."""
    columns, weights = np.arange(len(shortfall)), shares(scores)
    times = np.ones(len(columns), int)
    for _ in range(_MOST_CUTS_AHEAD - 1 if len(weights) else 0):
        axes = weights.argmax(axis=0)
        shortfall = shortfall - _GAIN * weights[axes, columns]
        times += shortfall > 0
        weights[axes, columns] /= 2
    return times


def halved(
    scope: Scope, boxes: Array, scores: Array, times: Any = 1, round_cuts: bool = False
) -> tuple[Array, np.ndarray, np.ndarray]:
    """Cut boxes along their most promising sides, ``times`` times each.

    Returns the pieces, the box that each came from, and which boxes were too small to cut.
    """
    if not scope.free:
        return boxes[:, :, :0], np.zeros(0, int), np.ones(boxes.shape[2], bool)
    widths = scope.widths(boxes)
    scores = scores + 1e-9 * widths
    parents, stuck = np.arange(boxes.shape[2]), np.zeros(boxes.shape[2], bool)
    times = times + np.zeros(len(parents), int)
    most = times.max(initial=0)
    for turn in range(most):
        columns, axes = np.arange(len(parents)), scores.argmax(axis=0)
        low, high = boxes[0, axes, columns], boxes[1, axes, columns]
        cuts = low / 2 + high / 2
        better = {k: np.sqrt(low + c) * np.sqrt(high + c) - c for k, c in scope.offsets.items()}
        better |= {k: scope.inside(boxes, 0.5)[k] for k in scope.unbounded}
        for position, cut in better.items():
            cuts = np.where((axes == position) & (low < cut) & (cut < high), cut, cuts)
        if round_cuts:
            grid = 2 ** np.floor(np.log2(np.minimum(cuts - low, high - cuts).clip(0, 1e300)))
            cuts = np.round(cuts / grid) * grid
        cuttable = (low < cuts) & (cuts < high) & (turn < times[parents])
        if turn == 0:
            cuttable &= widths[axes, columns] > _NARROWEST
            stuck = ~cuttable
        # After the first turn a piece that cannot be cut stays whole, to be judged.
        lower = columns[cuttable] if turn == 0 else columns
        kept = np.append(lower, columns[cuttable])
        pieces, place = boxes.take(kept, axis=2), np.arange(len(kept))
        ends = (place < len(lower)).astype(int)
        pieces[ends, axes[kept], place] = np.where(cuttable, cuts, high)[kept]
        boxes, parents = pieces, parents[kept]
        if turn + 1 < most:
            scores = scores[:, kept]
            scores[axes[kept], place] /= 2
    return boxes, parents, stuck
