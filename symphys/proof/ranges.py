"""Guaranteed ranges of any quantity or derivative over a domain."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from symphys.data.columns import Data
from symphys.display import Displayed, Table
from symphys.errors import ModelError, RequirementError
from symphys.model.rules import Rule, Rules
from symphys.model.values import Domain, as_jobs, as_number
from symphys.proof.algebra.signs import scalar
from symphys.proof.claims.claim import Claim
from symphys.proof.claims.digits import describe_scope, exact_point
from symphys.proof.claims.scope import Scope
from symphys.proof.clocks import LEAST_SECONDS, REAL_TIME, as_timeout
from symphys.proof.search.counterexamples import Search
from symphys.proof.search.decisions import Point
from symphys.proof.search.splitting import Splitter
from symphys.symbolic.printing import quote, source_text


@dataclass(frozen=True, repr=False)
class Range(Displayed):
    """Bounds that an expression keeps at every real point of a domain, rounding included.

    Attributes
    ----------
    low, high
        The guaranteed bounds. ``low, high = found`` unpacks them.
    least, greatest
        The extreme values seen, at the points ``least_at`` and ``greatest_at``.
    note
        Why the bounds are further from those values than was asked, if they are.
    """

    expression: str
    low: float
    high: float
    least: float
    greatest: float
    least_at: Point | None
    greatest_at: Point | None
    note: str
    scope: Scope

    def __iter__(self) -> Any:
        return iter((self.low, self.high))

    def blocks(self) -> list[str | Table]:
        rows = [
            ("low", repr(self.low), self.least, exact_point(self.least_at or {})),
            ("high", repr(self.high), self.greatest, exact_point(self.greatest_at or {})),
        ]
        title = f"Range of {self.expression} over {describe_scope(self.scope)}"
        return [title, Table(("end", "guaranteed", "seen", "at"), rows), *filter(None, [self.note])]


def guaranteed_range(
    model: Any,
    expression: Any = None,
    domain: Domain | None = None,
    where: Rules = (),
    timeout: float | None = 60,
    *,
    tol: float = 1e-3,
    data: Data = None,
    near: float | None = None,
    n_jobs: int = -1,
) -> Range:
    """Bound the output, or any expression that a rule could hold, over a domain.

    Each bound is tightened until it is within ``tol`` times the range's width of a value that is
    reached. At the timeout the bounds are wider, and still guaranteed. The other
    arguments are those of `audit`.

    Examples
    --------
    >>> from symphys import Model
    >>> low, high = guaranteed_range(Model({"y": "x * exp(-x)"}), "d(y, x)", {"x": (0, 3)})
    >>> -0.137 < low <= -math.exp(-2), 1 <= high < 1.002
    (True, True)
    """
    start = time.monotonic()
    scope, seconds = Scope.of(model, domain, where, data, near, unbounded=True), as_timeout(timeout)
    text = quote(scope.model.output) if expression is None else source_text(expression)
    if (tol := as_number(tol, "tol")) <= 0:
        raise ModelError(f"tol is a share of the range's width, above zero, so not {tol:g}.")
    jobs, groups, limit = as_jobs(n_jobs), list(scope.groups()), start + max(seconds, LEAST_SECONDS)
    every: list[Least] = []
    with scope.working(), REAL_TIME.until(limit):
        scope.model.draft(text)
        rules = [Rule(f"({text}) {mark} 0") for mark in (">=", "<=")]
        for rule, (labels, own) in product(rules, groups):
            every.append(Least(own, rule, labels, limit, jobs, tol))
        tighten(every, start + seconds)
    for end in every:
        end.check(text)
    ends = [every[: len(groups)], every[len(groups) :]]
    if len(ends[1]) < len(groups):
        note = "Nothing is known, as the time was up before the search could begin."
        return Range(text, -math.inf, math.inf, math.nan, math.nan, None, None, note, scope)
    low, high = (min(end.bound for end in side) for side in ends)
    least, greatest = (min(side, key=lambda end: end.search.margin) for side in ends)
    note = next((end.note for end in every if not end.is_tight), "")
    seen = (least.search.margin, -greatest.search.margin + 0.0, least.point, greatest.point)
    return Range(text, low + 0.0, -high + 0.0, *seen, note, scope)


def tighten(ends: Sequence[Least], deadline: float) -> None:
    """Give each search a fair share of the time, and then of what the others leave."""
    for _ in range(2):
        waiting = [end for end in ends if not (end.is_tight or end.splitter.is_over)]
        for position, end in enumerate(waiting):
            deadline += end.search.claim.load_kernel()
            now = time.monotonic()
            end.splitter.run(now + (deadline - now) / (len(waiting) - position))


class Least:
    """The search for the least margin of one rule in one group."""

    def __init__(
        self, scope: Scope, rule: Rule, labels: Point, deadline: float, n_jobs: int, tol: float
    ) -> None:
        claim = Claim(scope, [rule], deadline)
        self.search, self._labels = Search(claim, refuting=False), labels
        self.search.explore(time.monotonic() + (deadline - time.monotonic()) / 4)
        self.splitter = Splitter(self.search, n_jobs, tol)
        low = float(scalar(claim.reasoner.named(claim.margins[0].name).range).low)
        self._reasoned = -math.inf if claim.doubts or math.isnan(low) else low

    @property
    def bound(self) -> float:
        return max(self._reasoned, self.splitter.bound)

    @property
    def is_tight(self) -> bool:
        return self.splitter.is_complete or self.bound >= (self.splitter.floor or 0.0)

    @property
    def point(self) -> Point | None:
        worst = self.search.worst
        return None if worst is None else self.search.claim.scope.named(worst) | self._labels

    @property
    def note(self) -> str:
        cause = self.search.obstacle or "the search stopped early"
        return f"The bounds may be far from the values that are reached, as {cause}."

    def check(self, text: str) -> None:
        if self.splitter.is_complete and not self.splitter.has_points:
            raise self.search.claim.scope.empty()
        if self.search.is_invalid:
            raise RequirementError(
                f"{text} has no range over this domain, as {self.search.obstacle}. Narrow the "
                "domain, or leave that part out with where."
            )
