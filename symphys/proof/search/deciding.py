"""Decides rules: by signs, then by search, then by bounding and splitting."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from symphys.data.columns import Label
from symphys.display import describe_point
from symphys.model.rules import Rule
from symphys.proof.claims.arguments import argument
from symphys.proof.claims.branches import branches
from symphys.proof.claims.claim import Claim
from symphys.proof.claims.digits import exact_point
from symphys.proof.claims.scope import Scope
from symphys.proof.clocks import LEAST_SECONDS, Clock
from symphys.proof.search.counterexamples import Search
from symphys.proof.search.decisions import VERDICTS, Decision
from symphys.proof.search.splitting import Splitter

_MANY_CELLS = 2000


def decide(
    scope: Scope,
    rules: Sequence[Rule],
    seconds: float,
    n_jobs: int,
    clock: Clock,
    ended_by: tuple[type[BaseException], ...],
) -> list[Decision]:
    """Decide each rule for every group, until the time is up or one of ``ended_by`` is raised."""
    groups = list(scope.groups())
    parts = [(labels, part) for labels, own in groups for part in branches(own)]
    cases = [[_Case(rule, *part, n_jobs, clock) for part in parts] for rule in rules]
    scope.model.check_rules(rules)
    start = clock.now()
    # A rule that cannot be lowered is refused before time goes into the others.
    with clock.until(start + seconds / 2):
        for rule in rules:
            groups[0][1].model.program(*(part.margin for part in rule.parts))
    with scope.working(), suppress(*ended_by):
        _share_time(cases, seconds - (clock.now() - start), clock)
    for row in cases:
        if any(all(case.is_empty for case in row if case.labels == labels) for labels, _ in groups):
            raise scope.empty()
    return [_merged([case for case in row if not case.is_empty], scope) for row in cases]


def _share_time(cases: Sequence[Sequence[_Case]], seconds: float, clock: Clock) -> None:
    def still_open() -> list[_Case]:
        live = (row for row in cases if all(case.verdict != "refuted" for case in row))
        return [case for row in live for case in row if not case.is_settled]

    start = clock.now()
    deadline = start + max(seconds, LEAST_SECONDS)
    # No rule may take all the time, for the next might be proved at once.
    for position, case in enumerate(waiting := still_open()):
        if (now := clock.now()) < deadline and case in still_open():
            with clock.until(end := now + (deadline - now) / min(len(waiting) - position, 3)):
                case.begin(end)
    deadline = start + seconds
    # Each case gets a fair share of the time, and goes on if the others leave some.
    while (waiting := still_open()) and clock.now() < deadline:
        for position, case in enumerate(waiting):
            if case in still_open() and clock.now() < deadline:
                deadline += case.search.claim.load_kernel() if case.search else 0
                end = clock.now() + (deadline - clock.now()) / (len(waiting) - position)
                with clock.until(end):
                    deadline += (case.split if case.search else case.begin)(end) or 0


class _Case:
    """The audit of one rule for one group and branch. It can give a finding at any moment."""

    def __init__(
        self, rule: Rule, labels: dict[str, Label], scope: Scope, n_jobs: int, clock: Clock
    ) -> None:
        self._clock = clock
        self.rule, self.labels, self.scope, self._n_jobs = rule, labels, scope, n_jobs
        self.search: Search | None = None
        self._splitter: Splitter | None = None
        self._seconds = 0.0
        self._proof = ""
        self.is_empty = False

    @property
    def verdict(self) -> str:
        if self.search and self.search.witness is not None:
            return "refuted"
        return "proved" if self._proof else "undecided"

    @property
    def is_settled(self) -> bool:
        return self.verdict != "undecided" or bool(self._splitter and self._splitter.is_over)

    def begin(self, deadline: float) -> None:
        start, clock = time.monotonic(), self._clock
        claim = Claim(self.scope, [self.rule], (clock.now() + deadline) / 2, clock=clock)
        search = Search(claim)
        search.explore((self._clock.now() + deadline) / 2, descend=not claim.is_evident)
        self.search = search
        if claim.is_evident and (self.search.entered or not self.scope.where):
            self._proof = argument(claim)
        elif self.search.entered and self.verdict == "undecided":
            self._try_whole_box(deadline)
        self._seconds += time.monotonic() - start

    def _try_whole_box(self, deadline: float) -> None:
        """Boxes round many rows overlap, so the one box that holds them all may be less work."""
        if (cells := self.scope.cells.shape[2]) < _MANY_CELLS:
            return
        halfway = (self._clock.now() + deadline) / 2
        search = Search(
            Claim(replace(self.scope, near=None), [self.rule], halfway, clock=self._clock)
        )
        search.explore(halfway)
        if search.witness is None and not search.obstacle:
            halfway += search.claim.load_kernel()
            splitter = Splitter(search, self._n_jobs)
            splitter.run(halfway, 4 * cells)
            if splitter.is_complete:
                self._proof = (
                    f"proved by bounding {splitter.judged:,} boxes, away from the data too"
                )

    def split(self, deadline: float) -> float:
        """Return the delay for compiling."""
        assert self.search
        start = time.monotonic()
        splitter = self._splitter = self._splitter or Splitter(self.search, self._n_jobs)
        try:
            delay = splitter.run(deadline)
        finally:
            self._seconds += time.monotonic() - start
        if splitter.is_complete:
            self.is_empty = not splitter.has_points
            self._proof = (
                f"proved by bounding {splitter.judged:,} box{'es' * (splitter.judged > 1)}"
                + ", with algebra" * splitter.uses_algebra
            )
        return delay

    def decision(self) -> Decision:
        search, worst, margin = self.search, None, None
        reason = self._proof or "the audit stopped before it could decide"
        if search and search.worst is not None:
            point = search.worst if search.witness is None else search.witness
            worst = self.scope.named(point) | self.labels
            with np.errstate(all="ignore"):
                margin = max(search.margin_at(point), -sys.float_info.max) + 0.0
            # Rounding can put a margin that is proved to touch zero just below it.
            margin = max(margin, 0.0) if self.verdict == "proved" else margin
        if self.verdict == "refuted":
            reason = f"fails at {exact_point(worst or {}) or 'every point'}"
        elif search and search.obstacle and not self._proof:
            reason = f"not proved, as {search.obstacle}"
        share, boxes = (self._splitter.share, self._splitter.judged) if self._splitter else (0.0, 0)
        share = 1.0 if self.verdict == "proved" else min(share, math.nextafter(1, 0))
        if self.labels and self.verdict == "undecided":
            reason = f"for {describe_point(self.labels)}, {reason}"
        details = (share, worst, margin, boxes, self._seconds, self.scope)
        return Decision(self.rule, self.verdict, reason, *details)


def _merged(cases: Sequence[_Case], scope: Scope) -> Decision:
    """Return the finding of the worst group, with the totals of all."""
    findings = [case.decision() for case in cases]
    worst = min(
        findings,
        key=lambda f: (VERDICTS.index(f.verdict), math.inf if f.margin is None else f.margin),
    )
    groups = len({tuple(case.labels.items()) for case in cases})
    several = groups > 1 and worst.verdict == "proved"
    return replace(
        worst,
        argument=f"proved for all {groups} groups" if several else worst.argument,
        share=sum(finding.share for finding in findings) / len(findings),
        boxes=sum(finding.boxes for finding in findings),
        seconds=sum(finding.seconds for finding in findings),
        scope=scope,
    )
