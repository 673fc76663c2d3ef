"""Closes the boxes round a point or a line on which a margin is exactly zero.

Algebra shows that the margin and its first few derivatives vanish there. By Taylor's theorem the
margin then has the sign of the next derivative, which enclosures can show.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import sympy

from symphys.model.program.steps import Assign, Step, dense_in, needed
from symphys.model.rule_parts import Convexity
from symphys.proof.algebra.restating import restated
from symphys.proof.algebra.signs import Reasoner, scalar
from symphys.proof.claims.claim import Claim
from symphys.proof.claims.goals import every, some
from symphys.proof.claims.statement import formulas_in
from symphys.proof.enclosures.intervals import Interval
from symphys.proof.enclosures.network_sizes import has_kinks
from symphys.symbolic.atoms import Array, Slope, names_in, symbol
from symphys.symbolic.operators import Applied

_MAX_ORDER = 7
_MAX_FLAT_INPUTS = 4

Places = Mapping[str, sympy.Expr]
"""A value for each of some inputs, which may depend on the other inputs."""


class Anchor:
    """Where some inputs take given values, the margin of a claim is not negative.

    On the way there from any point, the margin never rises: it is monotone in the ``steep`` inputs,
    and with those in place it starts flat and bends upward in the others.
    """

    def __init__(self, claim: Claim, places: Places, deadline: float) -> None:
        self._claim, self._places, self._deadline = claim, places, deadline
        self._free = replace(claim.statement, conditions=())
        self._margin = margin = symbol(claim.margins[0].name)
        given = {*claim.scope.box, *claim.statement.program.constants}.difference(places)
        self.is_sound = (
            given.issuperset(names_in(*places.values())) and self._there(margin).low >= 0
        )
        if not self.is_sound:
            return
        smooth = _is_smooth(needed(claim.steps, [margin.name]))
        flat = [x for x in places if smooth and self._vanishes(Slope(margin, symbol(x)))]
        # Each steep input, and a lone flat one, has its first derivative that does not vanish.
        self._orders = {x: 1 for x in places if x not in flat}
        minors = []
        if len(flat) == 1:
            orders = (
                k for k in range(2, _MAX_ORDER) if not self._vanishes(self._slope(flat[0], k))
            )
            self._orders[flat[0]] = next(orders, _MAX_ORDER)
        elif len(flat) > _MAX_FLAT_INPUTS:
            self.is_sound = False
            return
        elif flat:
            minors = [minor.margin for minor in Convexity(margin, tuple(flat), 1).minors]
        self._minors = len(minors)
        leading = [self._slope(x, order) for x, order in self._orders.items()]
        lower = [self._slope(x, k) for x in places for k in range(1, self._orders.get(x, 2))]
        self._prepare([*minors, *leading, *lower, margin])

    def _slope(self, name: str, order: int) -> sympy.Expr:
        return Slope(self._margin, *[symbol(name)] * order)

    def _vanishes(self, expression: sympy.Expr) -> bool:
        return bool(self._there(expression).magnitude == 0)

    def _there(self, expression: sympy.Expr) -> Interval:
        """Enclose an expression at the places, for all other inputs at which it has a value."""
        claim, statement = self._claim, self._free.about([(expression, False)])
        if statement.has_doublets:
            return Interval.point(math.nan)
        scope, name = claim.scope, statement.margins[0].name
        others = (x for x in scope.free if x not in self._places)
        ranges = {x: Interval(*map(np.float64, scope.box[x])) for x in others}
        constants = {**statement.program.constants, **scope.fixed}
        reasoner = Reasoner(ranges, constants, (), self._deadline, claim.clock)
        steps = [*(Assign(*item) for item in self._places.items()), *statement.program.steps]
        with reasoner.plainly():
            reasoner.follow(steps)
        restated(reasoner, steps, name, False)
        ends = scalar(reasoner.named(name).range)
        return ends if ends.defined else reasoner.knowledge.ranges.get(symbol(name), ends)

    def _prepare(self, derivatives: Sequence[sympy.Expr]) -> None:
        claim, places, scope = self._claim, self._places, self._claim.scope
        gaps = [*(symbol(x) - place for x, place in places.items()), *places.values()]
        statement = claim.statement.about([(gap, False) for gap in gaps])
        self._gaps = Claim(scope, (), self._deadline, claim.clock, statement)
        wide = dict(scope.box)
        for x, goal in zip(places, self._gaps.margins[len(places) :], strict=True):
            ends = scalar(self._gaps.reasoner.named(goal.name).range)
            wide[x] = (min(wide[x][0], float(ends.low)), max(wide[x][1], float(ends.high)))
            self.is_sound &= bool(ends.defined)
        # The way to the places may leave the domain and its conditions, so neither is assumed.
        statement = self._free.about([(each, False) for each in derivatives])
        scope = replace(scope, box=wide, where=(), near=None)
        self._derivatives = Claim(scope, (), self._deadline, claim.clock, statement)
        for goal in self._derivatives.margins[: self._minors + len(self._orders)]:
            self._derivatives.restate(goal)

    def holds(self, boxes: Array) -> np.ndarray:
        """Return the boxes in which the margin is met wherever the claim's conditions are."""
        count, places, whole = boxes.shape[2], self._places, self._derivatives.scope.whole
        near = self._gaps.enclose(boxes)
        found = [near.named(goal.name).range for goal in self._gaps.margins]
        gaps, hull = dict(zip(places, found, strict=False)), boxes.copy()
        for x, ends in zip(places, found[len(places) :], strict=True):
            side = self._claim.scope.free.index(x)
            hull[:, side] = np.fmin(hull[0, side], ends.low), np.fmax(hull[1, side], ends.high)
        values = self._derivatives.enclose(np.clip(hull, *whole))
        slopes = [values.named(goal.name).range for goal in self._derivatives.margins]
        leading = zip(self._orders.items(), slopes[self._minors :], strict=False)
        terms = [gaps[x].whole_power(order) * slope for (x, order), slope in leading]
        met = [ends.defined for ends in (*found, *slopes)]
        met += [ends.low >= 0 for ends in (*terms, *slopes[: self._minors])]
        if self._claim.margins[0].strict:
            met.append(some([term.positive for term in terms], count))
        return every(met, count)


def _is_smooth(steps: Sequence[Step]) -> bool:
    calls = (call for formula in formulas_in(steps) for call in formula.atoms(Applied))
    return not (any(call.operator.kink for call in calls) or any(map(has_kinks, dense_in(steps))))
