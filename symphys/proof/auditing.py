"""Decides rules: by signs, then by search, then by bounding and splitting."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from symphys.data.columns import Data, Label
from symphys.display import describe_point
from symphys.model.rules import Rule, RuleLike, Rules, as_rules
from symphys.model.values import Domain, as_count, as_jobs
from symphys.proof.claims.arguments import argument
from symphys.proof.claims.claim import Claim
from symphys.proof.claims.digits import exact_point
from symphys.proof.claims.scope import Scope
from symphys.proof.enclosures.networks import load_kernel
from symphys.proof.findings import VERDICTS, Audit, Finding, as_timeout
from symphys.proof.search.counterexamples import Search
from symphys.proof.search.splitting import Splitter
from symphys.symbolic.atoms import Array

_MANY_CELLS = 2000
LEAST_SECONDS = 0.5
"""Reasoning and search get this long even under a shorter timeout."""


def audit(
    model: Any,
    rules: Rules,
    domain: Domain | None = None,
    where: Rules = (),
    timeout: float | None = 60,
    *,
    data: Data = None,
    near: float | None = None,
    n_jobs: int = -1,
) -> Audit:
    """Prove each rule over a domain, or find a point at which it fails.

    "Proved" holds at every real point of the domain, rounding included. "Refuted" comes with a
    witness. Anything else is "undecided", with the cause and the share of the domain proved.

    Parameters
    ----------
    model
        A `Model` or a fit. With parameters per group, every group is audited.
    rules
        Inequalities such as ``"d(y, x) > 0"``.
    domain
        Ranges in place of the model's. A single number fixes an input.
    where
        Conditions such as ``"a + b <= 1"``, outside which the rules need not hold.
    timeout
        Seconds for all rules together, or None. Then, or on Ctrl-C, what is known is returned.
    data
        Rows of inputs. Each finding then says how far its worst point is from the nearest.
    near
        Audit only within this share of each input's range round some row of ``data``.
    n_jobs
        How many of joblib's workers share a hard proof; by default all. They are threads, unless
        ``joblib.parallel_config`` names another backend. The result does not depend on them.

    Examples
    --------
    >>> from symphys import Model
    >>> model = Model({"y": "x * exp(-x)"}, domain={"x": (0, 3)})
    >>> [finding.verdict for finding in audit(model, ["0 <= y < 0.37", "d(y, x) > 0"])]
    ['proved', 'refuted']
    >>> audit(model, "d(y, x) > 0", where="x < 1").verdict
    'proved'
    """
    scope = Scope.of(model, domain, where, data, near)
    return _audit(scope, rules, timeout, n_jobs, ended_by=(KeyboardInterrupt,))


def audit_or_abort(
    model: Any,
    rules: Rules,
    domain: Domain | None = None,
    where: Rules = (),
    timeout: float | None = 60,
    *,
    data: Data = None,
    near: float | None = None,
    n_jobs: int = -1,
) -> Audit:
    """Run `audit` as one step of a larger job, which Ctrl-C must stop as a whole."""
    return _audit(Scope.of(model, domain, where, data, near), rules, timeout, n_jobs, ended_by=())


def _audit(
    scope: Scope,
    rules: Rules,
    timeout: float | None,
    n_jobs: int,
    ended_by: tuple[type[BaseException], ...],
) -> Audit:
    seconds, groups = as_timeout(timeout), list(scope.groups())
    cases = [[_Case(rule, *group, as_jobs(n_jobs)) for group in groups] for rule in as_rules(rules)]
    for rule, *_ in cases:
        scope.model.check_rules([rule.rule])
        groups[0][1].model.program(*(part.margin for part in rule.rule.parts))
    with scope.working(), suppress(*ended_by):
        _decide(cases, seconds)
    return Audit(tuple(_merged(row, scope) for row in cases), scope, seconds)


def _decide(cases: Sequence[Sequence[_Case]], seconds: float) -> None:
    def still_open() -> list[_Case]:
        live = (row for row in cases if all(case.verdict != "refuted" for case in row))
        return [case for row in live for case in row if not case.is_settled]

    start = time.monotonic()
    deadline = start + max(seconds, LEAST_SECONDS)
    # No rule may take all the time, for the next might be proved at once.
    for position, case in enumerate(waiting := still_open()):
        if (now := time.monotonic()) < deadline and case in still_open():
            case.begin(now + (deadline - now) / min(len(waiting) - position, 3))
    deadline = start + seconds
    # Each case gets a fair share of the time, and goes on if the others leave some.
    while (waiting := still_open()) and time.monotonic() < deadline:
        for position, case in enumerate(waiting):
            if case.search and case in still_open():
                deadline += load_kernel(case.search.claim.networks)
                case.split((deadline - time.monotonic()) / (len(waiting) - position))


class _Case:
    """The audit of one rule for one group. It can give a finding at any moment."""

    def __init__(self, rule: Rule, labels: dict[str, Label], scope: Scope, n_jobs: int) -> None:
        self.rule, self.labels, self.scope, self._n_jobs = rule, labels, scope, n_jobs
        self.search: Search | None = None
        self._splitter: Splitter | None = None
        self._seconds = 0.0
        self._proof = ""

    @property
    def verdict(self) -> str:
        if self.search and self.search.witness is not None:
            return "refuted"
        return "proved" if self._proof else "undecided"

    @property
    def is_settled(self) -> bool:
        return self.verdict != "undecided" or bool(self._splitter and self._splitter.is_over)

    def begin(self, deadline: float) -> None:
        start = time.monotonic()
        claim = Claim(self.scope, [self.rule], (start + deadline) / 2)
        self.search = Search(claim)
        self.search.explore((time.monotonic() + deadline) / 2, descend=not claim.is_evident)
        if claim.is_evident and (self.search.entered or not self.scope.where):
            self._proof = argument(claim)
        elif self.search.entered and self.verdict == "undecided":
            self._try_whole_box(deadline)
        self._seconds += time.monotonic() - start

    def _try_whole_box(self, deadline: float) -> None:
        """Boxes round many rows overlap, so the one box that holds them all may be less work."""
        if (cells := self.scope.cells.shape[2]) < _MANY_CELLS:
            return
        halfway = (time.monotonic() + deadline) / 2
        search = Search(Claim(replace(self.scope, near=None), [self.rule], halfway))
        search.explore(halfway)
        if search.witness is None and not search.obstacle:
            halfway += load_kernel(search.claim.networks)
            splitter = Splitter(search, self._n_jobs)
            splitter.run(halfway, 4 * cells)
            if splitter.is_complete:
                self._proof = (
                    f"proved by bounding {splitter.judged:,} boxes, away from the data too"
                )

    def split(self, allowed: float) -> None:
        assert self.search
        start = time.monotonic()
        splitter = self._splitter = self._splitter or Splitter(self.search, self._n_jobs)
        try:
            splitter.run(start + allowed)
        finally:
            self._seconds += time.monotonic() - start
        if splitter.is_complete:
            if not splitter.has_points:
                raise self.scope.empty()
            self._proof = (
                f"proved by bounding {splitter.judged:,} box{'es' * (splitter.judged > 1)}"
            )

    def finding(self) -> Finding:
        search, worst, margin = self.search, None, None
        reason = self._proof or "the audit stopped before it could decide"
        if search and search.worst is not None:
            point = search.worst if search.witness is None else search.witness
            worst = self.scope.named(point) | self.labels
            with np.errstate(all="ignore"):
                margin = max(search.margin_at(point), -sys.float_info.max) + 0.0
        if self.verdict == "refuted":
            reason = f"fails at {exact_point(worst or {}) or 'every point'}"
        elif search and search.obstacle and not self._proof:
            reason = f"not proved, as {search.obstacle}"
        share, boxes = (self._splitter.share, self._splitter.judged) if self._splitter else (0.0, 0)
        share = 1.0 if self.verdict == "proved" else min(share, math.nextafter(1, 0))
        if self.labels and self.verdict == "undecided":
            reason = f"for {describe_point(self.labels)}, {reason}"
        details = (share, worst, margin, boxes, self._seconds, self.scope)
        return Finding(self.rule, self.verdict, reason, *details)


def _merged(cases: Sequence[_Case], scope: Scope) -> Finding:
    """Return the finding of the worst group, with the totals of all."""
    findings = [case.finding() for case in cases]
    worst = min(
        findings,
        key=lambda f: (VERDICTS.index(f.verdict), math.inf if f.margin is None else f.margin),
    )
    several = len(cases) > 1 and worst.verdict == "proved"
    return replace(
        worst,
        argument=f"proved for all {len(cases)} groups" if several else worst.argument,
        share=sum(finding.share for finding in findings) / len(findings),
        boxes=sum(finding.boxes for finding in findings),
        seconds=sum(finding.seconds for finding in findings),
        scope=scope,
    )


def worst_points(
    model: Any,
    rule: RuleLike,
    domain: Domain | None = None,
    where: Rules = (),
    *,
    count: int = 100,
    seed: int = 0,
) -> tuple[dict[str, Array], Array]:
    """Search for the points at which a rule has the least margin. This proves nothing.

    Returns
    -------
    columns, margins
        Up to ``count`` distinct valid points, worst first. A negative margin is a violation.

    Examples
    --------
    >>> from symphys import Model
    >>> points, margins = worst_points(Model({"y": "x**2"}), "y > 1", {"x": (0, 2)}, count=1)
    >>> points, margins
    ({'x': array([0.])}, array([-1.]))
    """
    scope = Scope.of(model, domain, where)
    with scope.working():
        claim = Claim(scope, as_rules(rule), -math.inf)
        points, margins = Search(claim, as_count(seed, "seed", 0), refuting=False).explore(math.inf)
    distinct = np.unique(np.vstack([margins, points])[:, margins < np.inf], axis=1)
    worst = distinct[:, : as_count(count, "count")]
    found = scope.columns(worst[1:])
    return {name: found[name] + np.zeros(worst.shape[1]) for name in scope.box}, worst[0]
